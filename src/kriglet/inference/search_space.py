"""The free covariance parameters as a vector, with bounds and starting points that follow from the data's scales."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy, names, wendland
from kriglet.covariances.matern import SMOOTHNESS_LIMITS
from kriglet.covariances.on_domain import dependence_intervals
from kriglet.solvers.system import System

_SUPPORT_PER_RANGE = 5.0  # about that of a Wendland and a Matérn that look alike
_LARGEST_LOGIT, _FIRST_DEPENDENCE = 12.0, 0.7
# These are factors on the stretches that the sampling suggests.
_FIRST_STRETCHES = {anisotropy.VERTICAL: (1e-2, 1e-1, 1e1, 1e2), "stretch_axes": (1 / 30, 30)}
_WIDEST_STRETCH = 1e6
# A diagonal, or the globe's axis, has no unit of its own to make up for. Thinner stripes, free to take any bearing,
# can always be laid through a few like values, and would often win on noise.
_WIDEST_WITHOUT_UNIT = 20.0


class SearchSpace:
    """Each parameter is searched as its logarithm, except a nugget, whose estimate is often exactly zero, and a
    dependence, which has an interval of its own."""

    def __init__(self, given: Mapping[str, float | None], system: System, variance: float) -> None:
        self._given, self._system, self._variance = given, system, variance
        self.fixed = {name: float(value) for name, value in given.items() if value is not None}
        self.names = tuple(name for name in given if name not in self.fixed)
        self._kinds = np.array([names.kind_of(name) for name in self.names], dtype=str)
        self.is_linear = (self._kinds == "nugget") * 1.0
        self._intervals = dependence_intervals(system.nodes, dict.fromkeys(self.names))
        self._sampled = anisotropy.stretches_of_scales(system.axis_scales or (1.0,))
        self._limits = np.array([self._limits_and_step(name) for name in self.names]).reshape(-1, 3).T
        self.lower, self.upper = (self.position(dict(zip(self.names, row, strict=True))) for row in self._limits[:2])
        self.longest_step = self._limits[2]

    def _limits_and_step(self, name: str) -> tuple[float, float, float]:
        suffix = name.removeprefix(kind := names.kind_of(name))
        if interval := self._intervals.get(name):
            return interval.value(-_LARGEST_LOGIT), interval.value(_LARGEST_LOGIT), 2.0
        match kind:
            case "variance":
                return 1e-8 * self._variance, 1e8 * self._variance, 4.0
            case "range":
                return self._system.spacing / 100, 10 * self._system.extent, 1.0
            case "support":
                return self._system.spacing / 10, 10 * _SUPPORT_PER_RANGE * self._system.extent, 1.0
            case "smoothness" if f"support{suffix}" in self._given:
                axes = self._system.dimension + (f"time_range{suffix}" in self._given)
                return *wendland.smoothness_limits(self.fixed.get(f"mu{suffix}"), axes), 0.6
            case "smoothness":
                return *SMOOTHNESS_LIMITS, 0.6
            case "nugget":
                return 0.0, math.inf, math.inf
            case "time_range":
                return (
                    float(np.median(np.diff(self._system.times))) / 100,
                    1000 * float(np.ptp(self._system.times)),
                    1.0,
                )
            case "stretch":
                centre = self._sampled[name.removeprefix(names.PERSISTENT)]
                has_unit = name == "stretch_axes" or (name.endswith(anisotropy.VERTICAL) and self._system.axis_scales)
                reach = _WIDEST_STRETCH if has_unit else _WIDEST_WITHOUT_UNIT
                return centre / reach, centre * reach, 0.7
        return 0.05, 20.0, 0.7  # the factor for one standard deviation of a covariate

    @property
    def has_free_scale(self) -> bool:
        """Whether the covariance as a whole may be multiplied by any factor."""
        return not any(value for name, value in self.fixed.items() if names.kind_of(name) in ("variance", "nugget"))

    def position(self, values: Mapping[str, float]) -> Floats:
        pairs = zip(self.names, self.is_linear, strict=True)
        forward = {name: interval.position for name, interval in self._intervals.items()}
        return np.array(
            [values[name] if is_linear else forward.get(name, math.log)(values[name]) for name, is_linear in pairs]
        )

    def values(self, position: Floats) -> dict[str, float]:
        nuggets = position * (position > 1e-15 * self._variance)  # a step to zero may leave rounding error
        free = np.where(self.is_linear, nuggets, np.exp(position * (1 - self.is_linear)))
        free = np.where(self._kinds == "smoothness", free.clip(*self._limits[:2]), free)
        values = self.fixed | dict(zip(self.names, free.tolist(), strict=True))
        values |= {name: each.value(position[self.names.index(name)]) for name, each in self._intervals.items()}
        return {name: values[name] for name in self._given}

    def rescaled(self, position: Floats, scale: float) -> Floats:
        return position * scale**self.is_linear + (self._kinds == "variance") * math.log(scale)

    def stretched_starts(self) -> Iterator[Floats]:
        """The starts of a single component again, with much longer and much shorter ranges along one axis."""
        for name, factors in _FIRST_STRETCHES.items():
            if name in self.names and len(names.suffixes(self._given)) == 1:
                along = np.array(self.names) == name
                yield from (start + along * math.log(factor) for factor in factors for start in self.starts())

    def starts(self) -> Iterator[Floats]:
        """Short to long ranges in space and time, each with little noise and with much."""
        system, suffixes, kinds = self._system, names.suffixes(self._given), set(self._kinds)
        lengths = np.geomspace(system.spacing, max(system.extent / 4, system.spacing), max(4, len(suffixes) + 1))
        for ranges, share, duration in itertools.product(
            itertools.combinations(lengths, len(suffixes)) if kinds & {"range", "support"} else [lengths],
            (0.02, 0.5) if "nugget" in kinds else (0.0,),
            np.ptp(system.times) * np.array([0.01, 0.1, 1]) if "time_range" in kinds else (0.0,),
        ):
            by_kind = {"variance": (1 - share) * self._variance / len(suffixes), "nugget": share * self._variance}
            by_kind |= {"range": lengths[-2], "time_range": duration}
            values = {name: by_kind.get(kind, 1.0) for name, kind in zip(self.names, self._kinds, strict=True)}
            values |= self._sampled
            values[names.PERSISTENT + anisotropy.VERTICAL] = values[anisotropy.VERTICAL]
            values |= {name: _FIRST_DEPENDENCE * interval.high for name, interval in self._intervals.items()}
            for suffix, length in zip(suffixes, ranges, strict=False):
                values[f"range{suffix}"] = length / math.sqrt(self.fixed.get(f"smoothness{suffix}", 1.0))
                values[f"support{suffix}"] = _SUPPORT_PER_RANGE * length
            position = self.position(values)
            yield np.where(self._kinds == "smoothness", position.clip(self.lower, self.upper), position)

    def at_bounds(self, position: Floats) -> dict[str, str]:
        """The parameters that have reached a bound, and which one."""
        slack = np.where(self.is_linear, 1e-15 * self._variance, 1e-6)
        sides = {"lower": position <= self.lower + slack, "upper": position >= self.upper - slack}
        return {
            name: side for side, reached in sides.items() for name, at in zip(self.names, reached, strict=True) if at
        }
