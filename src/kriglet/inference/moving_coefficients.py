"""The coefficients' error that comes from that of the parameters.

For a Gaussian response the two are independent. Under a family they are not: a larger variance goes with a lower
intercept for counts, and with steeper slopes for presences.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from kriglet.arrays import Floats
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.objective import objective_of
from kriglet.inference.search.space import SearchSpace
from kriglet.solvers.interface import Detail

_WIDEST = 1.0  # the standard error of a parameter's logarithm, up to which a straight line describes its effect


def with_moving_coefficients(model: Model, fitted: Estimate) -> Estimate:
    """The covariance gains the squared moves of the coefficients over one standard error along each parameter."""
    setting, regression, plan = fitted.setting, model.regression, model.plan.rough or model.plan
    inside = [k for k, each in enumerate(setting.free) if each not in fitted.at_bounds]
    if not inside or not regression.terms:
        return fitted
    moving = [setting.free[k] for k in inside]
    given = {each: None if each in moving else value for each, value in setting.values.items()}
    space = SearchSpace(given, plan, regression.residual_variance, regression.starts)
    order = [setting.free.index(each) for each in space.free]
    centre, objective = space.position(setting.values), objective_of(regression, model.specification.method)
    widths = _WIDEST * np.where(space.is_linear, regression.residual_variance, 1.0)
    # Along the principal axes the parameters' errors are independent.
    sizes, axes = np.linalg.eigh(fitted.information[np.ix_(order, order)] * np.outer(widths, widths))
    steps = widths * (axes * np.sign(axes.sum(axis=0) + 1e-9) / np.sqrt(sizes.clip(0) + 1)).T

    def coefficients(position: Floats) -> Floats:
        moved = replace(setting, values=space.values(position), free=())
        return objective.at(plan, moved, Detail.VALUE).coefficients

    moves = []
    with suppress(np.linalg.LinAlgError):
        at_centre = coefficients(centre)
        for step in steps:
            ends = [np.clip(centre + side * step, space.lower, space.upper) for side in (1, -1)]
            end = max(ends, key=lambda each: round(float(np.linalg.norm((each - centre) / widths)), 9))
            moves.append(np.linalg.solve(regression.triangle @ fitted.covariance_root, coefficients(end) - at_centre))
    widening = np.linalg.cholesky(np.eye(regression.terms) + sum(np.outer(each, each) for each in moves))
    inverse = np.linalg.inv(widening)
    derivatives = inverse @ fitted.relative_derivatives @ inverse.T
    return replace(fitted, covariance_root=fitted.covariance_root @ widening, relative_derivatives=derivatives)
