"""The full likelihood of an intrinsic field, which may have no maximum.

The field sums to zero, and the intercept fits the data's mean exactly. The density of that mean therefore grows without
bound as all that is independent vanishes. The restricted likelihood leaves the mean out.
"""

import warnings
from dataclasses import replace

from kriglet.covariances.autoregressions import LEVEL_VARIANCE, MIXING
from kriglet.covariances.nodal.intrinsic_process import IntrinsicProcess
from kriglet.covariances.parameters import NUGGET
from kriglet.errors import KrigletWarning
from kriglet.inference.gls import Estimate, loglik_at
from kriglet.inference.model import Model
from kriglet.model.effects import Setting

_NEXT_TO_NOTHING = 1e-4  # of the field's variance
_MIXING, _NUGGET = MIXING.of(0), NUGGET.of()


def is_unbounded(model: Model, fitted: Estimate) -> bool:
    """Whether the search has run that way."""
    is_full = model.specification.method == "ml" and not model.has_sampling_noise
    return is_full and _fixes_the_mean(model, fitted.setting) and bool({_NUGGET, _MIXING} & set(fitted.setting.free))


def with_bounded_likelihood(model: Model, fitted: Estimate) -> Estimate:
    """If there was no maximum, the estimate of REML, with the full likelihood that it has."""
    if not is_unbounded(model, fitted):
        return fitted
    warnings.warn(
        "The full likelihood of this intrinsic field has no maximum: it grows without bound as the independent "
        "variation vanishes. The covariance was estimated by REML instead, and loglik is the full likelihood there.",
        KrigletWarning,
        stacklevel=2,
    )
    restricted = model.changed(method="reml").estimate()
    setting = restricted.setting
    if _fixes_the_mean(model, setting):  # With no independent part at all, the sum has a variance of its own.
        ends = {each: end for each, end in ((_MIXING, 1.0), (_NUGGET, 0.0)) if each in setting.values}
        setting = Setting({**setting.values, **ends})
    return replace(restricted, loglik=loglik_at(model.plan, model.regression, setting, "ml"))


def _fixes_the_mean(model: Model, setting: Setting) -> bool:
    field, values = model.field(setting), setting.values
    if not isinstance(field, IntrinsicProcess):
        return False
    independent = field.nugget + (1 - values.get(_MIXING, 1.0)) * field.variance + values.get(LEVEL_VARIANCE.of(0), 0.0)
    return independent < _NEXT_TO_NOTHING * field.variance
