"""The free parameters of all effects as one vector, with bounds and starts that follow from the data's scales."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import spatial

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.matern import RANGE
from kriglet.covariances.names import FAMILY
from kriglet.covariances.parameters import (
    NUGGET,
    TIME_RANGE,
    Given,
    Kind,
    Parameter,
    Penalty,
    Values,
    of_effect,
    siblings_of,
    split_components,
)
from kriglet.covariances.search import Guess, Scales, Search
from kriglet.covariances.wendland import SUPPORT
from kriglet.domains.layout import scaled
from kriglet.model.effects import Setting
from kriglet.model.sampling import Sampling
from kriglet.solvers.interface import Plan

# These are factors on the stretches that the sampling suggests.
_FIRST_STRETCHES = {anisotropy.VERTICAL.of(): (1e-2, 1e-1, 1e1, 1e2), anisotropy.AXES.of(): (1 / 30, 30)}
_MANY_SITES = 2000  # the prior of so many hardly feels their spacing
_FIRST_SHARE = 0.2  # of the residual variance, for each effect beside the field
_FIRST_LENGTH = 0.1  # of the extent, for a further field


class SearchSpace:
    def __init__(self, given: Given, plan: Plan, variance: float, own: Values | None = None) -> None:
        """`own` holds the starts of a family's parameters."""
        self._own = own or {}
        self._given, self._sampling, has_time = given, plan.sampling, TIME_RANGE.of(0) in given
        self._scales = {effect.name: plan.sampling.scales(effect, variance, has_time) for effect in plan.effects}
        self.fixed = {each: float(value) for each, value in given.items() if value is not None}
        self.free = tuple(each for each in given if each not in self.fixed)
        self.searches: list[Search] = [each.kind.search(*self._context(each)) for each in self.free]
        self.is_linear = np.array([search.is_linear for search in self.searches], dtype=float)
        self.lower, self.upper = np.array([search.bounds for search in self.searches]).reshape(-1, 2).T.copy()
        self.longest_step = np.array([search.step for search in self.searches])

    def cap(self, ceilings: Mapping[Kind, float]) -> None:
        """Lower the upper bounds of the field's parameters of these kinds."""
        for k, (each, search) in enumerate(zip(self.free, self.searches, strict=True)):
            if not each.effect and each.kind in ceilings:
                self.upper[k] = min(self.upper[k], search.position(ceilings[each.kind]))

    @classmethod
    def around(cls, setting: Setting, plan: Plan) -> "SearchSpace":
        """That of a finished search, with the fitted variance in the place of the residuals'."""
        given = {each: None if each in setting.free else value for each, value in setting.values.items()}
        variance = sum(value for each, value in of_effect(setting.values, "").items() if each.kind.is_variance)
        return cls(
            given, plan, variance, {each: value for each, value in setting.values.items() if each.effect == FAMILY}
        )

    def _context(self, parameter: Parameter) -> tuple[Scales, Any]:
        if parameter in self._own:
            return replace(self._scales[""], variance=self._own[parameter]), {}
        return self._scales[parameter.effect], siblings_of(parameter, self._given)

    def penalties(self) -> list[Penalty]:
        """The priors of the free parameters."""
        found: list[Penalty | None] = []
        size = self._size()
        for each in self.free:
            own = {other: value for other, value in self._given.items() if other.effect == each.effect}
            prior = each.kind.prior(each, replace(self._context(each)[0], **size), own)
            found += prior if isinstance(prior, list) else [prior]
        return [each for each in found if each]

    def _size(self) -> dict[str, Any]:
        sampling = self._sampling
        if sampling.nodes:
            return {"diameter": sampling.extent}
        sites = np.concatenate([layout.points[:, : sampling.dimension] for layout in sampling.layouts])
        sites = sites - sites.mean(axis=0)
        radius = math.sqrt(np.square(scaled(sites, sampling.axis_scales)).sum(axis=1).max())
        scatter = sites.T @ sites
        return {
            "spacing": _spacing(sampling),
            "diameter": 2 * radius,
            "scatter": scatter / (scatter.diagonal() * np.square(sampling.axis_scales or 1)).sum(),
        }

    @property
    def has_free_scale(self) -> bool:
        """Whether the covariance as a whole may be multiplied by any factor."""
        return not any(value for each, value in self.fixed.items() if each.kind.is_variance)

    def position(self, values: Values) -> Floats:
        """Parameters that `values` lacks take their usual start."""
        values = values if set(self.free) <= set(values) else {**self.values(next(self.starts())), **values}
        return np.array([search.position(values[each]) for each, search in zip(self.free, self.searches, strict=True)])

    def values(self, position: Floats) -> dict[Parameter, float]:
        found = zip(self.free, self.searches, position.tolist(), strict=True)
        values = self.fixed | {each: search.value(at) for each, search, at in found}
        return {each: values[each] for each in self._given}

    def rescaled(self, position: Floats, scale: float) -> Floats:
        is_variance = np.array([each.kind.is_variance for each in self.free], dtype=bool)
        return np.where(self.is_linear, position * scale, position + is_variance * math.log(scale))

    def stretched_starts(self) -> Iterator[Floats]:
        """The starts of a single component again, with much longer and much shorter ranges along one axis."""
        for stretch, factors in _FIRST_STRETCHES.items():
            if stretch in self.free and len(split_components(self._given)[0]) == 1:
                along = np.array([each.kind is stretch.kind for each in self.free])
                yield from (start + along * math.log(factor) for factor in factors for start in self.starts())

    def starts(self) -> Iterator[Floats]:
        """For the field: short to long ranges in space and time, each with little noise and with much."""
        scales, count = self._scales[""], len(split_components(self._given)[0])
        kinds = {each.kind for each in self.free if not each.effect}
        lengths = np.geomspace(scales.spacing, max(scales.extent / 4, scales.spacing), max(4, count + 1))
        span = 0.0 if scales.times is None else np.ptp(scales.times)
        for ranges, share, duration in itertools.product(
            itertools.combinations(lengths, count) if kinds & {RANGE, SUPPORT} else [lengths],
            (0.02, 0.5) if NUGGET in kinds else (0.0,),
            span * np.array([0.01, 0.1, 1]) if TIME_RANGE in kinds else (0.0,),
        ):
            values = dict(self._own)
            for each in (each for each in self.free if each not in self._own):
                total = self._scales[each.effect].variance
                guess = Guess((1 - share) * total / count, ranges[each.component or 0], duration, share * total)
                if each.effect:
                    guess = Guess(_FIRST_SHARE * total, _FIRST_LENGTH * scales.extent, duration, _FIRST_SHARE * total)
                values[each] = each.kind.start(*self._context(each), guess)
            yield self.position(values)

    def at_bounds(self, position: Floats) -> dict[Parameter, str]:
        """The parameters that have reached a bound, and which one."""
        slack = np.array([getattr(search, "rounding", 1e-6) for search in self.searches])
        sides = {"lower": position <= self.lower + slack, "upper": position >= self.upper - slack}
        return {
            each: side for side, reached in sides.items() for each, at in zip(self.free, reached, strict=True) if at
        }


def _spacing(sampling: Sampling) -> float:
    """The median distance to the second nearest site. Unlike the sampling's own, it ignores how the axes are turned."""
    sites = sampling.densest.points[:, : sampling.dimension]
    if len(sites) > _MANY_SITES or len(sites := np.unique(scaled(sites, sampling.axis_scales), axis=0)) < 3:
        return sampling.spacing
    return float(np.median(spatial.KDTree(sites).query(sites, [3])[0]))
