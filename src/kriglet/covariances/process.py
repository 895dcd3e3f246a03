"""A Gaussian process with every parameter set: what solvers compute with."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances import mixture
from kriglet.covariances.pairs import PairFunctions


@dataclass(frozen=True)
class Process:
    """A Matérn field plus independent noise.

    Derivatives are taken in the `free` parameters: in the nugget itself, which may be zero, and in the
    logarithm of each other one. `jitter` is extra noise, as a share of the field's variance.
    """

    values: Mapping[str, float]
    dimension: int
    free: tuple[str, ...] = ()
    jitter: float = 0.0

    def __reduce__(self) -> tuple:
        # Leave the tables behind: a copy would lose their alignment.
        return Process, (self.values, self.dimension, self.free, self.jitter)

    @property
    def variance(self) -> float:
        return self.values["variance"]

    @property
    def noise(self) -> float:
        return self.values["nugget"] + self.jitter * self.variance

    @cached_property
    def functions(self) -> PairFunctions:
        """The field's covariance, then its derivative in each free parameter of its shape."""
        return self._tabulate([self._weights[name] for name in ("variance", *self._shape_parameters)])

    @property
    def chain(self) -> Floats:
        """Each free parameter's derivative as a combination of those that solvers take.

        Solvers differentiate along the later `functions`, then the field's covariance itself, then the identity.
        """
        directions = [*self._shape_parameters, "variance", "nugget"]
        chain = np.eye(len(directions))
        chain[-2, -1] = self.jitter * self.variance
        return chain[[directions.index(name) for name in self.free]]

    def blurred(self, times: tuple[float, ...]) -> PairFunctions:
        """The field's covariance with its own image under the heat kernel, for each time."""
        if times not in self._blurred:
            weights, unit = self._weights["variance"], self.values["range"]
            self._blurred[times] = self._tabulate([mixture.blur(weights, t / unit**2, self.dimension) for t in times])
        return self._blurred[times]

    @cached_property
    def _blurred(self) -> dict[tuple[float, ...], PairFunctions]:
        return {}

    @property
    def _shape_parameters(self) -> list[str]:
        return [name for name in self.free if name not in ("variance", "nugget")]

    @cached_property
    def _weights(self) -> dict[str, Floats]:
        return mixture.matern_weights(1.0, self.values["smoothness"])

    def _tabulate(self, weights: list[Floats]) -> PairFunctions:
        metric = np.eye(self.dimension) / self.values["range"]
        return PairFunctions(mixture.tabulate(self.variance * np.array(weights)), metric)
