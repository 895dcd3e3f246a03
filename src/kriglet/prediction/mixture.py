"""Predictions averaged over the covariances that the data allow."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kriglet.arrays import Floats
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.objective import objective_of
from kriglet.model.effects import Setting
from kriglet.solvers.interface import Detail


def members(model: Model, estimate: Estimate) -> list[Estimate]:
    """One for each alternative, or else for the estimate itself."""
    settings = [each.setting for each in estimate.alternatives] or [estimate.setting]
    return [with_setting(model, estimate.plain, each) for each in settings]


def mixed(estimate: Estimate, moments: Iterable[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The mean and variance of the mixture, from those of the `members`."""
    weights = np.array([each.weight for each in estimate.alternatives] or [1.0])
    means, variances = map(np.array, zip(*moments, strict=True))
    mean = weights @ means
    return mean, weights @ (variances + np.square(means - mean))


def with_setting(model: Model, estimate: Estimate, setting: Setting) -> Estimate:
    """With this covariance, and the GLS that it gives on the model's rows."""
    regression = model.regression
    objective = objective_of(regression, model.specification.method)
    fitted = objective.at(model.plan, replace(setting, free=()), Detail.VALUE)
    return replace(
        estimate,
        setting=setting,
        coefficients=np.linalg.solve(regression.triangle, fitted.coefficients),
        covariance_root=np.linalg.solve(regression.triangle, fitted.covariance_root),
    )
