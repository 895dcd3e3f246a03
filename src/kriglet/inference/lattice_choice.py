"""The default on a lattice: a CAR, a CAR with a nugget, BYM2, and a Matérn if the residuals are too smooth for a CAR.

A model without noise returns the data as the field, with no error. One row for each area seldom tells noise from a
rough field, so unless the noise is known, the default always allows for some.
"""

import math
from contextlib import suppress

import numpy as np

from kriglet.covariances.autoregressions import BYM2, CAR, MIXING
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.matern import Matern
from kriglet.covariances.parameters import NUGGET
from kriglet.inference.gls import Estimate, SingularFit, estimate
from kriglet.inference.identification import areas_recur
from kriglet.inference.intervals import parameter_covariance
from kriglet.inference.model import Model
from kriglet.inference.refinement import fit_model
from kriglet.inference.smooth_residuals import are_too_smooth

_NUGGET = NUGGET.of()
_HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)
_MOST_SHARE = 0.5  # of the residual variance; the mean of a flat prior, for data that say nothing of the nugget


def lattice_candidates(model: Model, fitted: Estimate, nugget: float | None) -> list[tuple[Model, Estimate]]:
    """From the fit of the plain CAR, which may be among them. Other domains have none. `nugget` is the user's."""
    if not model.observations.info.areas:
        return []
    is_open, is_raw = "nugget" in model.specification.chosen, model.specification.nugget == 0 and model.noise is None
    rivals: list[tuple[Covariance, float | None]] = [(CAR(), None)] * (is_open and model.specification.nugget == 0)
    # Beside known noise, a nugget would only repeat BYM2's unstructured part.
    rivals.append((BYM2(), 0.0 if is_open and model.noise is not None and not areas_recur(model) else nugget))
    if are_too_smooth(model, fitted):
        rivals.append((Matern(), nugget))
    found = []
    for covariance, own_nugget in rivals:
        with suppress(SingularFit, np.linalg.LinAlgError):
            if not _is_degenerate(*(fit := fit_model(model.changed(covariance=covariance, nugget=own_nugget)))):
                found.append(fit)
    return found if found and is_open and is_raw else [(model, fitted), *found]


def _is_degenerate(model: Model, fitted: Estimate) -> bool:
    """BYM2's full likelihood grows without bound as all that is independent vanishes, since its sum is then known."""
    values = fitted.setting.values
    if model.specification.method == "reml" or model.noise is not None or MIXING.of(0) not in values:
        return False
    field = model.field(fitted.setting)
    independent = field.nugget + (1 - values[MIXING.of(0)]) * field.variance
    return independent < 1e-4 * field.variance and bool({_NUGGET, MIXING.of(0)} & set(fitted.setting.free))


def with_plausible_noise(model: Model, fitted: Estimate) -> Estimate:
    """The default's fit, with a nugget no smaller than is to be expected when the estimate is zero.

    The likelihood is then about half a normal curve, and that is its mean.
    """
    asked, free = model.specification, fitted.setting.free
    if not model.observations.info.areas or "nugget" not in asked.chosen or model.noise is not None:
        return fitted
    if _NUGGET not in free:
        return fitted
    error = math.sqrt(parameter_covariance(fitted).diagonal()[free.index(_NUGGET)])
    least = min(_HALF_NORMAL_MEAN * error, _MOST_SHARE * model.regression.residual_variance)
    if fitted.setting.values[_NUGGET] >= least:
        return fitted
    given = model.parameters | {_NUGGET: least}
    held = estimate(model.plan, model.regression, given, asked.method, start=fitted.setting.values)
    return model.estimate(held.setting.values, tolerance=math.inf, resume=True)  # no step; the nugget gets its interval
