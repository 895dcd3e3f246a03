"""The default on a lattice: a CAR, a CAR with a nugget, BYM2, and a Matérn if the residuals are too smooth for a CAR.

A model without noise returns the data as the field, with no error. One row for each area seldom tells noise from a
rough field, so unless the noise is known, the default always has a nugget, which its prior keeps above zero.
"""

from contextlib import suppress

import numpy as np

from kriglet.covariances.autoregressions import BYM2, CAR
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.matern import Matern
from kriglet.covariances.parameters import NUGGET
from kriglet.errors import InputError
from kriglet.inference.choice.candidates import is_cheap
from kriglet.inference.choice.smooth_residuals import are_too_smooth
from kriglet.inference.feasibility import check_feasible
from kriglet.inference.gls import Estimate
from kriglet.inference.identification import areas_recur
from kriglet.inference.intervals import parameter_covariance
from kriglet.inference.model import Model
from kriglet.inference.refinement import fit_model
from kriglet.inference.unbounded import is_unbounded
from kriglet.runtime.workers import current_workers

_NUGGET = NUGGET.of()


def lattice_candidates(model: Model, fitted: Estimate, nugget: float | None) -> list[tuple[Model, Estimate]]:
    """From the fit of the plain CAR, which may be among them. Other domains have none. `nugget` is the user's."""
    if not model.observations.info.areas:
        return []
    is_open, has_noise = "nugget" in model.specification.chosen, model.has_sampling_noise
    is_raw = model.specification.nugget == 0 and not has_noise
    rivals: list[tuple[Covariance, float | None]] = [(CAR(), None)] * (is_open and model.specification.nugget == 0)
    # Beside known noise, a nugget would only repeat BYM2's unstructured part.
    rivals.append((BYM2(), 0.0 if is_open and has_noise and not areas_recur(model) else nugget))
    start = current_workers().start
    found = [fit for job in [start(_fits, model, *each) for each in rivals] for fit in job()]
    # An autoregression that finds no noise at all may be hiding it, by being rougher than the field.
    finds_no_noise = not has_noise and any(_lacks_noise(each) for _, each in found[-1:])
    if are_too_smooth(model, fitted) or (finds_no_noise and is_cheap(model)):
        found += _fits(model, Matern(), nugget)
    found = [fit for fit in found if not is_unbounded(*fit)]
    return found if found and is_open and is_raw else [(model, fitted), *found]


def _fits(model: Model, covariance: Covariance, nugget: float | None) -> list[tuple[Model, Estimate]]:
    """One fit, or none if the covariance is singular or has too many parameters for the rows."""
    with suppress(InputError, np.linalg.LinAlgError):
        check_feasible(rival := model.changed(covariance=covariance, nugget=nugget))
        return [fit_model(rival)]
    return []


def _lacks_noise(fitted: Estimate) -> bool:
    """Whether the likelihood alone would put the nugget at zero. The prior then keeps it within an error of that."""
    if _NUGGET not in (free := fitted.setting.free):
        return False
    return fitted.setting.values[_NUGGET] ** 2 <= parameter_covariance(fitted).diagonal()[free.index(_NUGGET)]
