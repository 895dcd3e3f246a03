"""A few covariances that together stand for the posterior of the parameters.

They are found by adaptive importance sampling (Cornuet et al. 2012) on a fixed sequence of points, so a fit is the
same on every run. Any factor on the whole covariance is integrated out exactly.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from kriglet.arrays import Floats
from kriglet.covariances.anisotropy import STRETCHES
from kriglet.covariances.parameters import NUGGET, Values
from kriglet.covariances.search import IntervalSearch
from kriglet.inference.gls import Alternative, Estimate
from kriglet.inference.model import Model
from kriglet.inference.objective import objective_of
from kriglet.inference.search.prior import Prior
from kriglet.inference.search.space import SearchSpace
from kriglet.solvers.interface import Detail

_MOST, _FEWEST = 8, 4
_ROWS_FOR_ONE = 500  # for each parameter; estimating p parameters from n rows adds about p / n to a squared error
_TRIALS, _ROUNDS = 4, 3  # in each round, for each alternative
_WIDEST, _WIDENING = 1.5, 1.25  # the first proposal's deviation in any position; and each one's over the posterior's
_TRUST = 4  # how many effective points a round needs for the next proposal to follow it halfway
# A prior that is flat in a variance's logarithm has all its mass near zero. These powers of the shares prevent that.
_POWER_OF_EFFECT, _POWER_OF_NOISE = 0.75, 0.25


def with_alternatives(model: Model, fitted: Estimate) -> Estimate:
    """Under a family they are those of the working model, whose likelihood is alike near the estimate."""
    size = max(model.regression.rows, model.specification.domain.size)
    count = min(_MOST, _ROWS_FOR_ONE * (len(fitted.setting.free) - 1) // size)
    if fitted.log_prior is None or count < _FEWEST:
        return fitted
    density = _Density(*model.working(fitted))
    if not len(density.centre):
        return fitted
    points, weights, values = _sampled(density, _TRIALS * count)
    if not weights.any():
        return fitted
    # Evenly spaced picks along the last position, mostly that of the noise, vary far less than random ones.
    order = np.argsort(points[:, -1], kind="stable")
    picks = order[np.searchsorted(np.cumsum(weights[order]), (np.arange(count) + 0.5) / count)]
    found = (
        Alternative(float(times / count), replace(fitted.setting, values=values[k], free=()))
        for k, times in zip(*np.unique(picks, return_counts=True), strict=True)
    )
    return replace(fitted, alternatives=tuple(found))


class _Density:
    """The posterior in the positions of the search, but with every variance as a logarithm."""

    def __init__(self, model: Model, fitted: Estimate) -> None:
        self._plan, self._setting = model.plan, fitted.setting
        space = SearchSpace.around(fitted.setting, model.plan)
        self._objective, self._prior = objective_of(model.regression, "reml"), Prior(space)
        free, values = space.free, fitted.setting.values
        # A stretch's sign follows the axes, so sampling it would make the map depend on how they are turned.
        moving = [k for k, each in enumerate(free) if each not in fitted.at_bounds and each.kind not in STRETCHES]
        variances = [k for k in moving if free[k].kind.is_variance]
        squares = {effect.name: effect.mean_square for effect in model.effects}
        self._mean_squares = {free[k]: squares[free[k].effect] for k in variances}
        known = 0.0 if model.noise is None else float(np.median(model.noise))
        self._known_noise = known + space.fixed.get(NUGGET.of(), 0.0)
        per_unit = np.where(space.is_linear, [values[each] for each in free], 1.0)
        precision = (fitted.information * np.outer(per_unit, per_unit))[np.ix_(moving, moving)]
        covariance = np.linalg.inv(precision + np.eye(len(moving)) / _WIDEST**2)
        df = model.regression.rows - model.regression.terms
        self._inflation = None
        if variances and space.has_free_scale and self._objective.can_rescale:
            # Only ratios are sampled, by holding the first variance.
            held, self._inflation = moving.index(variances[0]), df / max(df - 2, 1)
            ratios = np.eye(len(moving))
            ratios[:, held] -= [k in variances for k in moving]
            ratios = np.delete(ratios, held, axis=0)
            covariance = ratios @ covariance @ ratios.T
            del moving[held]
        self._moving = [(free[k], space.searches[k]) for k in moving]
        self.covariance = covariance
        self.centre = np.array(
            [
                math.log(values[each]) if search.is_linear else search.position(values[each])
                for each, search in self._moving
            ]
        )

    def at(self, point: Floats) -> tuple[float, Values]:
        """The log density, and the parameters with the expected factor on the whole covariance."""
        values, log_density = dict(self._setting.values), 0.0
        for (each, search), position in zip(self._moving, point.tolist(), strict=True):
            if not (search.is_linear or search.bounds[0] <= position <= search.bounds[1]):
                return -math.inf, values
            values[each] = math.exp(position) if search.is_linear else search.value(position)
            if isinstance(search, IntervalSearch):  # its values are equally likely
                log_density += special.log_expit(position) + special.log_expit(-position)
        sizes = {each: values[each] * square for each, square in self._mean_squares.items()}
        total = sum(sizes.values()) + self._known_noise
        for each, size in sizes.items():
            log_density += (_POWER_OF_NOISE if each == NUGGET.of() else _POWER_OF_EFFECT) * math.log(size / total)
        with suppress(np.linalg.LinAlgError):
            setting, rescale = replace(self._setting, values=values, free=()), np.empty(0) if self._inflation else None
            found = self._objective.at(self._plan, setting, Detail.VALUE, rescale)
            log_density += found.value + self._prior.log_density(values)
            scale = found.scale * (self._inflation or 1.0)
            return log_density, {each: float(value * scale**each.kind.is_variance) for each, value in values.items()}
        return -math.inf, values


def _sampled(density: _Density, count: int) -> tuple[Floats, Floats, list[Values]]:
    """Points, their weights and their parameters. Each round's `count` points come from a better proposal."""
    centre, covariance = density.centre, density.covariance
    points, proposals = np.empty((0, len(centre))), []
    found: list[tuple[float, Values]] = []
    for normals in _normal_points(_ROUNDS * count, len(centre)).reshape(_ROUNDS, count, -1):
        root = _WIDENING * np.linalg.cholesky(covariance)
        proposals.append((centre, root))
        points = np.vstack([points, centre + normals @ root.T])
        found += map(density.at, points[-count:])
        of_proposals = special.logsumexp([_log_normal_density(points, *each) for each in proposals], axis=0)
        log_weights = np.array([each[0] for each in found]) - of_proposals
        if not np.isfinite(log_weights.max()):
            weights = np.zeros(len(points))
            continue
        weights = special.softmax(log_weights)
        trust = 1 / (1 + _TRUST * weights @ weights)
        deviations = points - weights @ points
        centre = centre + trust * (weights @ points - centre)
        covariance = covariance + trust ** len(centre) * ((deviations.T * weights) @ deviations - covariance)
    return points, weights, [each[1] for each in found]


def _log_normal_density(points: Floats, centre: Floats, root: Floats) -> Floats:
    white = linalg.solve_triangular(root, (points - centre).T, lower=True)
    return -np.square(white).sum(axis=0) / 2 - np.log(root.diagonal()).sum()


def _normal_points(count: int, dimension: int) -> Floats:
    """Evenly spread, and in opposite pairs: a Kronecker sequence with the generalised golden ratio."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    uniform = (0.5 + np.arange(1, count // 2 + 1)[:, None] / ratio ** np.arange(1, dimension + 1)) % 1
    return (special.ndtri(uniform)[:, None] * [[1], [-1]]).reshape(count, dimension)
