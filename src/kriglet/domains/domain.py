"""What fits, predictions and maps ask of a domain. The answers given here are those of continuous, unbounded space."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers, Mask

if TYPE_CHECKING:
    from kriglet.domains.nodal import Nodal

Embedding = Callable[[Floats], Floats]
DescribeRows = Callable[[Integers], str]


class Domain(ABC):
    geographic = False
    is_flat = False
    """Whether distances are plain ones along the axes of the coordinates, each of which may have its own unit."""
    is_bounded = False
    """Whether sites can lie off it."""
    is_extensible = True
    """Whether the default covariance may go beyond a single component."""
    is_linear = False
    """Whether it consists of the lines of its `outline`."""
    size = 0
    """The number of nodes."""

    @property
    def nodes(self) -> "Nodal | None":
        """Itself, if fields live on its nodes."""
        return None

    @property
    def neighbours(self) -> sparse.csr_array | None:
        """The adjacency matrix, if the sites are areas."""
        return None

    @abstractmethod
    def embedding(self, coordinates: Floats, names: Sequence[str]) -> Embedding:
        """The map from coordinates to points on the domain."""

    @abstractmethod
    def describe(self, dimension: int) -> str: ...

    def flatten(self, points: Floats) -> Floats | None:
        """A map of the points, or None if no map keeps their distances."""
        return None

    def stretchable_axes(self, points: Floats) -> set[int]:
        """The axes along which an anisotropy can act."""
        return set()

    def piece_of(self, points: Floats) -> Integers:
        """The number of each point's connected piece; -1 for an area without neighbours."""
        return np.zeros(len(points), dtype=np.intp)

    def outline(self, names: Sequence[str]) -> Floats:
        """Its border or its lines, as (segments, 2 ends, coordinates)."""
        return np.empty((0, 2, len(names)))

    def covers(self, coordinates: Floats, names: Sequence[str], corners: Floats | None = None) -> Mask:
        """Which of these sites lie on the domain. If they are the centres of cells, give a corner of each."""
        return np.ones(len(coordinates), dtype=bool)

    def notable_moves(self, coordinates: Floats, names: Sequence[str], describe: DescribeRows) -> Floats:
        """How far each site lies off the domain; 0 if that is too little to matter."""
        return np.zeros(len(coordinates))

    def remarks(self, coordinates: Floats, names: Sequence[str], describe: DescribeRows) -> list[str]:
        """What was repaired or moved. A site that cannot be placed is an error."""
        return []

    def error(self, range_: float, smoothness: float) -> float:
        """About the largest error that the nodes cause in a Matérn covariance, as a share of its variance."""
        return 0.0

    def unresolved(self, points: Floats, semivariance: Callable[[Floats], Floats]) -> Floats:
        """At each point, the variance of a field less its interpolation between the nodes."""
        return np.zeros(len(points))

    def for_covariates(self) -> Self:
        """The same domain, without what only the error obeys."""
        return self

    def for_scales(self, sites: int, spacing: float) -> Self:
        """Fine enough to blur a covariate over more than the sites' spacing. A short range may have asked for more."""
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
