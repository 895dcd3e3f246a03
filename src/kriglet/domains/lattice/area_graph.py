"""A lattice as models see it. A site's one coordinate is the number of its area, and distances are steps."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.domains.domain import DescribeRows, Embedding
from kriglet.domains.lattice.lattice import Lattice
from kriglet.domains.nodal import Nodal
from kriglet.domains.operator import Operator
from kriglet.errors import InputError
from kriglet.linalg.shifted import Shifted
from kriglet.linalg.updated import UpdatedFactor

# The Laplacian can be factorised once the level of each connected piece has a variance, here in units of the model's.
WIDEST_LEVEL = 1e7


class AreaGraph(Nodal):
    dimension = 2

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self._neighbours = lattice, lattice.adjacency.sum(axis=1)
        self.size = len(lattice.ids)

    def __reduce__(self) -> tuple:
        return AreaGraph, (self.lattice,)

    @cached_property
    def adjacency(self) -> Operator:
        return self._operator(self.lattice.adjacency)

    @cached_property
    def averaging(self) -> Operator:
        """The adjacency with rows that sum to 1."""
        scale = sparse.diags_array(self._neighbours.clip(1) ** -0.5)
        return self._operator(scale @ self.lattice.adjacency @ scale, scale.diagonal())

    @cached_property
    def laplacian(self) -> Operator:
        return self._operator(sparse.diags_array(self._neighbours) - self.lattice.adjacency)

    @cached_property
    def anchored(self) -> Operator:
        """The Laplacian, made just invertible. An area without neighbours is independent, with variance 1."""
        return self._anchored(np.ones(self.size))

    @cached_property
    def standardised(self) -> Operator:
        """As `anchored`, but scaled so that on each piece the variances have the geometric mean 1."""
        return self._anchored(self.scaling)

    @cached_property
    def scaling(self) -> Floats:
        """At each area, the geometric mean of its piece's `centred_variances`."""
        return np.exp(np.bincount(self._piece, np.log(self.centred_variances)) / np.bincount(self._piece))[self._piece]

    @cached_property
    def centred_variances(self) -> Floats:
        """The diagonal of the Laplacian's pseudo-inverse, and 1 for an area without neighbours."""
        matrix = self.anchored.matrix
        inverse = UpdatedFactor(matrix.factor(0.0, 1.0), self.pieces, matrix.rows, matrix.columns).selected_inverse()
        diagonal = sparse.coo_array((inverse, (matrix.rows, matrix.columns))).diagonal()
        return diagonal - self.pieces.power(2) @ (1 / (1 + self.slack))

    @cached_property
    def piece_sizes(self) -> Integers:
        """For each column of `pieces`."""
        return np.bincount(self.pieces.indices)

    @property
    def slack(self) -> Floats:
        """The eigenvalue that anchoring gives each column of `pieces`."""
        return 1 / (WIDEST_LEVEL * self.piece_sizes)

    @cached_property
    def pieces(self) -> sparse.csr_array:
        """For each connected piece of several areas, a column of length 1 that is constant on it."""
        areas = np.flatnonzero(self._neighbours)
        _, piece, sizes = np.unique(self._piece[areas], return_inverse=True, return_counts=True)
        return sparse.csr_array((sizes[piece] ** -0.5, (areas, piece)), shape=(self.size, len(sizes)))

    @cached_property
    def extent(self) -> float:
        from scipy.sparse import csgraph

        steps = 1.0 * (self._piece == np.bincount(self._piece).argmax())
        for _ in range(2):  # the area farthest from any area lies on the rim
            steps = csgraph.dijkstra(self.lattice.adjacency, indices=steps.argmax(), unweighted=True)
            steps[np.isinf(steps)] = -1
        return max(float(steps.max()), 1.0)

    @property
    def edge(self) -> float:
        return 1.0

    def embedding(self, coordinates: Floats, names: Sequence[str]) -> Embedding:
        return np.ascontiguousarray

    def flatten(self, points: Floats) -> Floats | None:
        if self.lattice.positions is None:
            raise InputError("This needs to know where the areas lie. Give the lattice polygons or positions.")
        return self.lattice.positions[points[:, 0].astype(np.intp)]

    @property
    def neighbours(self) -> sparse.csr_array:
        return self.lattice.adjacency

    def piece_of(self, points: Floats) -> Integers:
        return np.where(self._neighbours, self._piece, -1)[points[:, 0].astype(np.intp)]

    def scales(self, points: Floats) -> tuple[float, float]:
        return math.sqrt(self.size / len(np.unique(points))), self.extent

    def describe(self, dimension: int) -> str:
        return self.lattice.describe()

    def remarks(self, coordinates: Floats, names: Sequence[str], describe: DescribeRows) -> list[str]:
        if not self._neighbours.any():
            raise InputError("No area of the lattice has a neighbour, so there is no dependence to model.")
        return list(self.lattice.repairs)

    def to_state(self) -> dict[str, Any]:
        return {"kind": "Lattice", "geometry": self.lattice.to_state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(Lattice.from_state(state["geometry"]))

    @cached_property
    def _piece(self) -> Integers:
        from scipy.sparse import csgraph

        return csgraph.connected_components(self.lattice.adjacency)[1]

    def _anchored(self, scaling: Floats) -> Operator:
        laplacian = sparse.diags_array(self._neighbours) - self.lattice.adjacency
        anchors = np.where(self._neighbours, self.pieces.astype(bool) @ self.slack, 1)
        return self._operator(sparse.diags_array(scaling) @ laplacian + sparse.diags_array(anchors))

    def _operator(self, matrix: sparse.sparray, scale: Floats | None = None) -> Operator:
        selection = sparse.diags_array(np.ones(self.size) if scale is None else scale, format="csr")
        return Operator(
            Shifted(sparse.csr_array(matrix), None, self.lattice.positions),
            lambda points: selection[points[:, 0].astype(np.intp)],
            None if scale is None else scale**2,
        )
