"""Domains on which a field is its values at finitely many nodes: meshes, networks and lattices."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from kriglet.arrays import Floats, Mask
from kriglet.domains.continuous.spaces import Embedding
from kriglet.domains.finite_elements.elements import DescribeRows
from kriglet.domains.operator import Operator
from kriglet.linalg.resolvents import Resolvents

_LONGEST_RANGE = 10  # in extents


class Nodal(ABC):
    geographic = is_extensible = False
    dimension: int
    """Its own, whatever the space that it lies in."""
    size: int
    """The number of nodes."""

    @property
    @abstractmethod
    def laplacian(self) -> Operator:
        """Minus the Laplacian, scaled so that white noise has unit variance at each node."""

    @property
    @abstractmethod
    def extent(self) -> float:
        """About the longest distance."""

    @property
    @abstractmethod
    def edge(self) -> float:
        """The typical distance between neighbouring nodes."""

    @abstractmethod
    def embedding(self, coordinates: Floats, names: Sequence[str]) -> Embedding:
        """The map from coordinates to points on the domain."""

    @abstractmethod
    def scales(self, points: Floats) -> tuple[float, float]:
        """The spacing and the extent of sites that are in spatial order."""

    @abstractmethod
    def describe(self, dimension: int) -> str: ...

    @abstractmethod
    def remarks(self, coordinates: Floats, names: Sequence[str], describe: DescribeRows) -> list[str]:
        """What was repaired or moved. A site that cannot be placed is an error."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]: ...

    def covers(self, coordinates: Floats, names: Sequence[str], corners: Floats | None = None) -> Mask:
        """Which of these sites lie on the domain. If they are the centres of cells, give a corner of each."""
        return np.ones(len(coordinates), dtype=bool)

    def error(self, range_: float, smoothness: float) -> float:
        """About the largest error that the nodes cause in a Matérn covariance, as a share of its variance."""
        return 0.0

    def unresolved(self, points: Floats, semivariance: Callable[[Floats], Floats]) -> Floats:
        """At each point, the variance of a field less its interpolation between the nodes."""
        return np.zeros(len(points))

    def flatten(self, points: Floats) -> Floats | None:
        """No map keeps this domain's distances."""
        return None

    def stretchable_axes(self, points: Floats) -> set[int]:
        return set()

    def for_covariates(self) -> Self:
        """The same nodes, without what only the error obeys."""
        return self

    def for_count(self, sites: int) -> Self:
        """At the resolution on which a fit to so many sites begins."""
        return self

    def for_field(self, range_: float, smoothness: float) -> Self:
        """At the resolution that a Matérn field needs, or this very domain if it will do."""
        return self

    def for_spacing(self, spacing: float) -> Self:
        """At a resolution that tells sites so far apart from each other, or this very domain if it will do."""
        return self

    def coarser(self) -> Self | None:
        """With fewer nodes, unless the resolution is set or is already the coarsest."""
        return None

    @cached_property
    def resolvents(self) -> Resolvents:
        return Resolvents(self.laplacian.matrix, (_LONGEST_RANGE * self.extent) ** -2.0)
