"""The free covariance parameters as a vector, with bounds and starting points that follow from the data's scales."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.matern import SMOOTHNESS_LIMITS


class SearchSpace:
    """Each parameter is searched as its logarithm, except the nugget, whose estimate is often exactly zero."""

    def __init__(self, given: Mapping[str, float | None], spacing: float, extent: float, variance: float) -> None:
        self.fixed = {name: float(value) for name, value in given.items() if value is not None}
        self.names = tuple(name for name in given if name not in self.fixed)
        self._spacing, self._extent, self._variance = spacing, extent, variance
        limits_and_steps = {
            "variance": (1e-8 * variance, 1e8 * variance, 4.0),
            "range": (spacing / 100, 10 * extent, 1.0),
            "smoothness": (*SMOOTHNESS_LIMITS, 0.6),
            "nugget": (0.0, math.inf, math.inf),
        }
        self.is_linear = np.array([float(name == "nugget") for name in self.names])
        self.lower = self.position({name: row[0] for name, row in limits_and_steps.items()})
        self.upper = self.position({name: row[1] for name, row in limits_and_steps.items()})
        self.longest_step = np.array([limits_and_steps[name][2] for name in self.names])

    @property
    def has_free_scale(self) -> bool:
        """Whether the covariance as a whole may be multiplied by any factor."""
        return "variance" in self.names and not self.fixed.get("nugget")

    def position(self, values: Mapping[str, float]) -> Floats:
        return np.array([values[name] if name == "nugget" else math.log(values[name]) for name in self.names])

    def values(self, position: Floats) -> dict[str, float]:
        pairs = zip(self.names, position, strict=True)
        values = self.fixed | {name: max(float(x), 0.0) if name == "nugget" else math.exp(x) for name, x in pairs}
        return values | {"smoothness": float(np.clip(values["smoothness"], *SMOOTHNESS_LIMITS))}

    def rescaled(self, position: Floats, scale: float) -> Floats:
        is_variance = np.array([name == "variance" for name in self.names])
        return position * scale**self.is_linear + is_variance * math.log(scale)

    def starts(self) -> Iterator[Floats]:
        """Short to long ranges, each with little noise and with much."""
        smoothness = self.fixed.get("smoothness", 1.0)
        lengths = np.geomspace(self._spacing, max(self._extent / 4, self._spacing), 4 if "range" in self.names else 1)
        for length in lengths:
            for share in (0.02, 0.5) if "nugget" in self.names else (0.0,):
                variances = {"variance": (1 - share) * self._variance, "nugget": share * self._variance}
                yield self.position({**variances, "range": length / math.sqrt(smoothness), "smoothness": smoothness})

    def at_bounds(self, position: Floats) -> dict[str, str]:
        """The parameters that have reached a bound, and which one."""
        slack = 1e-6 * (1 - self.is_linear)
        sides = {"lower": position <= self.lower + slack, "upper": position >= self.upper - slack}
        return {
            name: side for side, reached in sides.items() for name, at in zip(self.names, reached, strict=True) if at
        }
