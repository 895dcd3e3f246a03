"""A mesh or network at one resolution, with the finite-element Laplacian (Lindgren, Rue and Lindström 2011)."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import optimize, sparse, special

from kriglet.arrays import Floats, Integers, Mask
from kriglet.domains.continuous.spaces import Embedding
from kriglet.domains.finite_elements.element_domain import ElementDomain
from kriglet.domains.finite_elements.elements import DescribeRows, Located
from kriglet.domains.finite_elements.medium import Medium
from kriglet.domains.layout import extent, local_spacings, spatial_order
from kriglet.domains.mesh.mesh import Mesh
from kriglet.domains.network.network import Network
from kriglet.domains.nodal import Nodal
from kriglet.domains.operator import Operator
from kriglet.errors import InputError
from kriglet.io.advice import with_advice
from kriglet.linalg.shifted import Shifted

MOST_DEFAULT_NODES = 30_000
_FIRST_NODES, _FIRST_NODES_PER_SITE = 1000, 3
TOLERATED_ERROR = 0.01
# These leave room for the rational approximation, and for the range to change on the finer mesh.
_ACCEPTED_ERROR, _AIMED_ERROR = 0.007, 0.006
_MOST_SPACINGS_IN_EDGE = 3  # beyond that a field can hide between the nodes, and no fitted range asks for finer ones
_COARSENING = 2.5
_NOTABLE_MOVE = 0.1  # of an edge; less than that is lost in the elements' own error


class Discretised(Nodal):
    """`asked` is the edge to use unless the user has set one. With `reflecting`, a Dirichlet boundary is ignored."""

    def __init__(self, medium: Medium, asked: float | None, reflecting: bool = False) -> None:
        self._medium, self._geometry, self._asked = medium, medium.domain, asked
        self.elements, self.dimension = medium.domain.elements(asked), medium.domain.dimension
        self.size, self.geographic = len(self.elements.nodes), medium.domain.geographic
        self.is_linear = self.dimension == 1
        self._is_held = self.elements.boundary & (medium.domain.boundary == "dirichlet" and not reflecting)
        if self._is_held.all():
            raise InputError("Every node lies on the boundary, where the field is held at 0. Set a finer resolution.")
        self._kappa, self._diffusion = medium.on_cells(self.elements)
        self._unrefined: Self | None = None  # It is kept only so that it need not be made again.

    def __reduce__(self) -> tuple:
        return self.from_state, (self.to_state(),)

    @cached_property
    def laplacian(self) -> Operator:
        # kappa stretches the domain: it scales lengths, areas and gradients alike, and so keeps the variance.
        elements, free = self.elements, ~self._is_held
        mass = elements.mass(self._kappa**self.dimension)
        stiffness = elements.stiffness((self._diffusion.T * self._kappa ** (self.dimension - 2)).T)
        scale = sparse.diags_array(mass**-0.5, format="csc")[:, free]
        matrix, links = sparse.csr_array(scale.T @ stiffness @ scale), elements.consistent_mass()[free][:, free]

        def basis(points: Floats) -> sparse.csr_array:
            return sparse.csr_array(elements.basis(elements.locate(points, _describe_sites)) @ scale)

        return Operator(Shifted(matrix, links, elements.nodes[free]), basis)

    @cached_property
    def extent(self) -> float:
        return extent(self.elements.nodes) * float(np.max(self._stretch, initial=1))

    @cached_property
    def edge(self) -> float:
        return self.elements.typical_edge * self._mean_stretch

    def embedding(self, coordinates: Floats, names: Sequence[str]) -> Embedding:
        return lambda some: self._geometry.locate(self.elements, some, names, _describe_sites).position

    def scales(self, points: Floats) -> tuple[float, float]:
        stretch = self._mean_stretch
        return stretch * float(np.median(local_spacings(points, self.dimension))), stretch * extent(points)

    def describe(self, dimension: int) -> str:
        varying = "" if self._medium.is_uniform else "; a non-uniform medium"
        nodes = f"{self.size:,} nodes about {self.elements.typical_edge:.3g} apart"
        return f"{self._geometry.describe()}; {nodes}{varying}"

    def remarks(self, coordinates: Floats, names: Sequence[str], describe: DescribeRows) -> list[str]:
        located = self._geometry.locate(self.elements, coordinates, names, describe)
        moved, remarks = located.moved, []
        if count := np.count_nonzero(moved):
            unit = " km" * self.geographic
            remarks.append(
                f"{count:,} sites were moved onto the domain: by {np.median(moved[moved > 0]):.2g}{unit} in the "
                f"median, and at most by {moved.max():.2g}{unit} ({describe(np.array([moved.argmax()]))})."
            )
        return [*self._geometry.repairs, *remarks, *self._crowding(located)]

    @property
    def geometry(self) -> ElementDomain:
        return self._geometry

    def outline(self, names: Sequence[str]) -> Floats:
        return self._geometry.outline(names)

    def notable_moves(self, coordinates: Floats, names: Sequence[str], describe: DescribeRows) -> Floats:
        moved = self._geometry.locate(self.elements, coordinates, names, describe).moved
        return moved * (moved > _NOTABLE_MOVE * self.elements.typical_edge)

    def covers(self, coordinates: Floats, names: Sequence[str], corners: Floats | None = None) -> Mask:
        return self._geometry.covers(self.elements, coordinates, names, corners)

    def for_covariates(self) -> Self:
        return self._reflecting if self._is_held.any() else self

    @classmethod
    def first(cls, medium: Medium, sites: int) -> Self:
        first = cls(medium, edge := _first_edge(medium, sites))
        medium.keep(edge, first.elements)  # smoothers stay on these nodes when the fit goes on to finer ones
        return first

    def for_count(self, sites: int) -> Self:
        if self._unrefined is not None and self._unrefined._asked == _first_edge(self._medium, sites):
            return self._unrefined
        return self.first(self._medium, sites)

    def for_scales(self, sites: int, spacing: float) -> Self:
        if self._geometry.resolution or (self._asked or math.inf) > _first_edge(self._medium, sites) / _COARSENING:
            return self
        coarser = self.for_count(sites).for_spacing(spacing)
        return coarser if coarser.size < self.size else self

    def for_field(self, range_: float, smoothness: float) -> Self:
        # A rougher field converges so slowly that no affordable mesh would do.
        smoothness = max(smoothness, 1.0)
        if self.error(range_, smoothness) <= _ACCEPTED_ERROR:
            return self
        ratio = optimize.brentq(lambda ratio: _error(ratio, smoothness, self.dimension) - _AIMED_ERROR, 1e-3, 10)
        return self._refined(ratio * range_)

    def for_spacing(self, spacing: float) -> Self:
        return self._refined(spacing) if self.edge > _MOST_SPACINGS_IN_EDGE * spacing else self

    def coarser(self) -> Self | None:
        if self._geometry.resolution:
            return None
        coarser = type(self)(self._medium, _COARSENING * (self._asked or self.elements.typical_edge))
        return coarser if coarser.size < self.size else None

    def error(self, range_: float, smoothness: float) -> float:
        return _error(self.edge / range_, smoothness, self.dimension)

    def unresolved(self, points: Floats, semivariance: Callable[[Floats], Floats]) -> Floats:
        located = self.elements.locate(points, _describe_sites)
        weights = located.weights
        between = self.elements.between_corners(located.cell) * self._stretch[located.cell, None, None]
        squares = np.einsum("nab,nb->na", between**2, weights)
        to_corners = np.sqrt((squares - (squares * weights).sum(axis=1, keepdims=True) / 2).clip(0))
        among = np.einsum("na,nab,nb->n", weights, semivariance(between), weights)
        return 2 * (weights * semivariance(to_corners)).sum(axis=1) - among

    def to_state(self) -> dict[str, Any]:
        geometry = {"kind": type(self._geometry).__name__, "geometry": self._geometry.to_state()}
        return {**geometry, "asked": self._asked, "medium": self._medium.to_state(self.elements)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        kind: Any = {"Mesh": Mesh, "Network": Network}[state["kind"]]
        return cls(Medium.from_state(kind.from_state(state["geometry"]), state["medium"]), state["asked"])

    def _refined(self, edge: float) -> Self:
        asked = max(edge / self._mean_stretch, _edge_for(self._medium, MOST_DEFAULT_NODES))
        if self._geometry.resolution or (self._asked is not None and asked > 0.9 * self._asked):
            return self
        finer = type(self)(self._medium, asked)
        finer._unrefined = self._unrefined or self
        return finer if finer.size > self.size else self

    def _crowding(self, located: Located) -> Iterator[str]:
        edge = np.median(self.elements.between_corners(located.cell).max(axis=(1, 2)))
        points = located.position[spatial_order(located.position)]
        spacing = float(np.median(local_spacings(points, self.dimension)))
        # Where the fit could have had finer nodes, it has chosen these for a smooth field.
        if edge > _MOST_SPACINGS_IN_EDGE * spacing and self._refined(self._mean_stretch * spacing) is self:
            yield with_advice(
                f"The sites are about {spacing:.2g} apart and the nodes around them {edge:.2g}, so dependence over "
                "shorter distances is taken for noise.",
                "A smaller resolution, or a smaller domain, would show it.",
            )

    @cached_property
    def _mean_stretch(self) -> float:
        return float(np.average(self._stretch, weights=self.elements.sizes))

    @cached_property
    def _reflecting(self) -> Self:
        return type(self)(self._medium, self._asked, reflecting=True)

    @cached_property
    def _stretch(self) -> Floats:
        """How much longer the medium makes each cell, at most."""
        diffusion = self._diffusion
        return self._kappa / np.sqrt(diffusion if diffusion.ndim == 1 else np.linalg.eigvalsh(diffusion)[:, 0])


def _first_edge(medium: Medium, sites: int) -> float:
    return _edge_for(medium, min(max(_FIRST_NODES, _FIRST_NODES_PER_SITE * sites), max(MOST_DEFAULT_NODES, sites)))


def _edge_for(medium: Medium, nodes: int) -> float:
    share = medium.domain.size / nodes
    return share if medium.domain.dimension == 1 else math.sqrt(share / math.sin(math.pi / 3))


def _error(ratio: float, smoothness: float, dimension: int) -> float:
    """For an edge of `ratio` ranges. The largest error is the variance lost in the middle of a cell, which is in
    proportion to the field's semivariance along an edge."""
    ratio = min(max(ratio, 1e-6), 100)
    correlation = 2 ** (1 - smoothness) / special.gamma(smoothness) * ratio**smoothness * special.kv(smoothness, ratio)
    share = 0.5 if dimension == 1 else np.interp(smoothness, [0.5, 1], [0.6, 0.45])  # as measured on even meshes
    return float(share * (1 - correlation))


def _describe_sites(positions: Integers) -> str:
    return f"{len(positions):,} of the sites, first number {positions[0] + 1:,}"
