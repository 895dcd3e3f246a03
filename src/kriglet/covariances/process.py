"""A Gaussian process with every parameter set: what solvers compute with.

Its points have a column for each spatial axis, then the time if it has a time range, then a standardised
covariate for each of its `covariates`, in their order.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.parameters import (
    NUGGET,
    RANGE_BY,
    TIME_RANGE,
    VARIANCE,
    Kind,
    Parameter,
    Values,
    join_components,
    split_components,
)
from kriglet.covariances.tables import mixture
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.covariances.tables.tabulation import tabulated
from kriglet.covariances.wendland import SUPPORT

# Noise, as a share of the field's variance, that keeps a very smooth field factorisable.
JITTER = 1e-10


@dataclass(frozen=True)
class Process:
    """A field, the sum of any number of components, plus independent values of the nugget's variance.

    Derivatives are taken in the `free` parameters: in a nugget or a slope itself, which may be zero, and in the
    logarithm of each other one. `jitter` adds to the nugget, as a share of the field's variance.
    """

    values: Values
    dimension: int  # of space
    free: tuple[Parameter, ...] = ()
    jitter: float = 0.0

    def __reduce__(self) -> tuple:
        # Leave the tables behind: a copy would lose their alignment.
        return Process, (self.values, self.dimension, self.free, self.jitter)

    @cached_property
    def components(self) -> list[dict[Kind, float]]:
        return split_components(self.values)[0]

    @property
    def variance(self) -> float:
        """The field's variance, where any covariates that drive it are at their means."""
        return sum(part[VARIANCE] for part in self.components)

    @property
    def nugget(self) -> float:
        return self.values[NUGGET.of()]

    @property
    def noise(self) -> float:
        return self.nugget + self.jitter * self.variance

    @cached_property
    def without_noise(self) -> "Process":
        return replace(self, values={**self.values, NUGGET.of(): 0.0}, free=(), jitter=JITTER)

    @cached_property
    def single_components(self) -> list["Process"]:
        """Each component as a process of its own, without noise."""
        whole, shared = self.without_noise, split_components(self.without_noise.values)[1]
        parts = [replace(whole, values=join_components([part], shared)) for part in self.components]
        return [whole] if len(parts) == 1 else parts

    def variance_at(self, points: Floats) -> Floats:
        if not self.covariates:
            return np.full(len(points), self.variance)
        return self.variance * self.place(points)[:, self.axes] ** 2

    def expect(self, points: Floats) -> None:
        """A hint that covariances among these points will be wanted for many values of the parameters."""

    @cached_property
    def functions(self) -> PairFunctions:
        """The field's covariance, then its derivative in each of the `shape_parameters`."""
        return tabulated(self)

    @property
    def shape_parameters(self) -> list[Parameter]:
        """The free parameters whose derivatives need functions of their own."""
        others = NUGGET.of(), self._scaling
        return [each for each in self.free if each not in others]

    @cached_property
    def _scaling(self) -> Parameter | None:
        """The variance to which the field's whole covariance is proportional, if there is one."""
        return VARIANCE.of(0) if sum(kind.is_variance for part in self.components for kind in part) == 1 else None

    @cached_property
    def chain(self) -> Floats:
        """Each free parameter's derivative as a combination of those that solvers take.

        Solvers differentiate along the later `functions`, then the field's covariance itself, then the identity.
        """
        directions = [*self.shape_parameters, self._scaling, NUGGET.of()]
        chain = np.eye(len(directions))
        for row, each in zip(chain, directions[:-1], strict=False):
            row[-1] = self.jitter * self.values[each] if each and each.kind is VARIANCE else 0.0
        return chain[[directions.index(each) for each in self.free]]

    @property
    def metric(self) -> Floats:
        """The map from points to coordinates in which near sites are the most correlated ones."""
        shortest = min(self.components, key=self.length)
        return self._map(self.axis_weights(shortest, self.length(shortest)))

    def blurred(self, times: tuple[float, ...]) -> PairFunctions:
        """One isotropic Matérn's covariance with its own image under the heat kernel, for each time."""
        if times not in self._blurred:
            [(unit, smoothness)] = self.matern_shapes
            weights = self.variance * mixture.matern_weights(1.0, smoothness)["variance"]
            tables = mixture.tabulate(np.array([mixture.blur(weights, t / unit**2, self.dimension) for t in times]))
            self._blurred[times] = PairFunctions.radial(tables, self.dimension, unit)
        return self._blurred[times]

    @property
    def matern_shapes(self) -> list[tuple[float, float]]:
        """The range and smoothness of each Matérn component."""
        return [(part[RANGE], part[SMOOTHNESS]) for part in self.components if RANGE in part]

    def length(self, component: dict[Kind, float]) -> float:
        """A component's range, or its support."""
        return component[SUPPORT if SUPPORT in component else RANGE]

    @property
    def support_map(self) -> Floats | None:
        """The map from points to coordinates in which the covariance is zero from distance 1 on, if there is one."""
        if not all(SUPPORT in part for part in self.components):
            return None
        return self._map(np.min([self.axis_weights(part, part[SUPPORT]) for part in self.components], axis=0))

    def axis_weights(self, component: dict[Kind, float], unit: float) -> Floats:
        """What turns a component's differences in space and time into a squared distance in `unit`."""
        in_time = [(self.length(component) / component[TIME_RANGE]) ** 2] if self.has_time else []
        return np.array([1.0] * self.dimension + in_time) / unit**2

    @cached_property
    def has_time(self) -> bool:
        return TIME_RANGE.of(0) in self.values

    @property
    def axes(self) -> int:
        """Of space and time."""
        return self.dimension + self.has_time

    @cached_property
    def covariates(self) -> list[Parameter]:
        """The parameters that make the covariance depend on a covariate."""
        return [each for each in self.values if each.column]

    @cached_property
    def stretches(self) -> dict[Kind, float]:
        return {each.kind: value for each, value in self.values.items() if each.kind in anisotropy.STRETCHES}

    def place(self, points: Floats) -> Floats:
        """The points as `PairFunctions` reads them."""
        places = points[:, : self.axes] @ self._isotropic_map
        if not self.covariates:
            return places
        covariates, slopes = points[:, self.axes :], np.log([self.values[each] for each in self.covariates])
        on_range = np.array([each.kind is RANGE_BY for each in self.covariates])
        deviation = np.exp(covariates @ (slopes * ~on_range) / 2)
        squared_range = np.exp(2 * covariates @ (slopes * on_range))
        return np.column_stack([places, deviation, squared_range, covariates])

    @cached_property
    def _blurred(self) -> dict[tuple[float, ...], PairFunctions]:
        return {}

    @cached_property
    def _isotropic_map(self) -> Floats:
        whole = np.eye(self.axes)
        if self.stretches:
            whole[: self.dimension, : self.dimension] = anisotropy.isotropic_map(self.stretches, self.dimension)
        return whole

    def _map(self, axis_weights: Floats) -> Floats:
        return np.vstack([self._isotropic_map * np.sqrt(axis_weights), np.zeros((len(self.covariates), self.axes))])
