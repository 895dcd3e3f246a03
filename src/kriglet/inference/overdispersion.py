"""Whether the overdispersion of counts is a log-normal nugget, or the negative binomial's gamma.

Clumps and extra zeros skew the rows' own effects to the left. A normal nugget can meet them only with a huge variance,
and its upper tail then makes every mean several times too high.
"""

from contextlib import suppress

import numpy as np

from kriglet.covariances.parameters import NUGGET
from kriglet.inference.gls import SingularFit
from kriglet.inference.model import Model
from kriglet.inference.procedure import Fitted, fit_as_specified
from kriglet.model.families.counts import NegativeBinomial, Poisson
from kriglet.model.families.links import LOG

_ALIKE = 0.25  # the nugget below which the two distributions hardly differ
_LONG_TAILED = 1.0  # the nugget above which a mean rests on effects that the data seldom show
_CLEAR_GAIN = 2.0  # in log-likelihood


def fit_with_best_overdispersion(model: Model, amends: bool) -> Fitted:
    """As `fit_as_specified`. Refits of the result keep its family."""
    asked, fitted = model.specification, fit_as_specified(model, amends)
    is_open = "nugget" in asked.chosen and asked.domain.neighbours is None
    if not (is_open and isinstance(asked.family, Poisson) and asked.family.link == LOG):
        return fitted
    if (nugget := fitted.estimate.setting.values[NUGGET.of()]) < _ALIKE:
        return fitted
    chosen = tuple("family" if name == "nugget" else name for name in asked.chosen)
    with suppress(SingularFit, np.linalg.LinAlgError):
        rival = fit_as_specified(model.changed(family=NegativeBinomial(LOG), nugget=0.0, chosen=chosen), amends)
        needed = -_CLEAR_GAIN if nugget > _LONG_TAILED else _CLEAR_GAIN
        if _score(rival) - _score(fitted) > needed:
            return rival
    return fitted


def _score(fitted: Fitted) -> float:
    """With BIC's price for each parameter, but without the priors, of which only the nugget has one."""
    estimate = fitted.pilot.estimate
    return estimate.loglik - fitted.pilot.penalty * len(estimate.setting.free)
