"""Domains on which a field is its values at finitely many nodes: meshes, networks and lattices."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

from kriglet.arrays import Floats
from kriglet.domains.domain import Domain
from kriglet.domains.operator import Operator
from kriglet.linalg.resolvents import Resolvents

_LONGEST_RANGE = 10  # in extents


class Nodal(Domain):
    is_bounded, is_extensible = True, False
    dimension: int
    """Its own, whatever the space that it lies in."""

    @property
    def nodes(self) -> "Nodal":
        return self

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
    def scales(self, points: Floats) -> tuple[float, float]:
        """The spacing and the extent of sites that are in spatial order."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]: ...

    @cached_property
    def resolvents(self) -> Resolvents:
        return Resolvents(self.laplacian.matrix, (_LONGEST_RANGE * self.extent) ** -2.0)
