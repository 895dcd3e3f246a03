"""Linear finite elements on segments or triangles: the matrices of the Laplacian, and the basis at any point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers, Mask
from kriglet.domains.domain import DescribeRows
from kriglet.domains.finite_elements.cell_tree import CellTree, in_three_dimensions
from kriglet.domains.geometry.topology import distinct_edges, sides
from kriglet.errors import InputError


@dataclass(frozen=True, eq=False)
class Located:
    """For each point, the nearest place on the elements."""

    cell: Integers
    weights: Floats
    """Barycentric, in the order of the cell's nodes."""
    position: Floats
    moved: Floats
    """The distance from the point to `position`."""


@dataclass(frozen=True, eq=False)
class Elements:
    """Segments or triangles whose nodes lie in a Euclidean space of one to three dimensions."""

    nodes: Floats
    cells: Integers
    boundary: Mask

    @property
    def dimension(self) -> int:
        return self.cells.shape[1] - 1

    @cached_property
    def sizes(self) -> Floats:
        """Each cell's length or area."""
        return self._edge_lengths if self.dimension == 1 else np.linalg.norm(self._normals(), axis=1) / 2

    @property
    def longest_edge(self) -> float:
        return float(self._edge_lengths.max())

    @property
    def typical_edge(self) -> float:
        """The mean edge of the cell around a random point, which crowds of tiny cells do not sway."""
        return float(np.average(self._edge_lengths.reshape(len(self.cells), -1).mean(axis=1), weights=self.sizes))

    def mass(self, density: Floats | float = 1.0) -> Floats:
        """The lumped mass: each node's share of the length or area, times a density for each cell."""
        corners = self.dimension + 1
        shares = np.repeat(density * self.sizes / corners, corners)
        return np.bincount(self.cells.ravel(), shares, len(self.nodes)).astype(float)

    def consistent_mass(self) -> sparse.csr_array:
        corners = self.dimension + 1
        return self._assemble((1 + np.eye(corners)) / (corners * (corners + 1)))

    def stiffness(self, diffusion: Floats | None = None) -> sparse.csr_array:
        """The weak form of -div(diffusion grad), for one scalar or one tensor in the nodes' space for each cell."""
        gradients = self._gradients()
        tensors = np.asarray(1.0 if diffusion is None else diffusion)
        fluxes = gradients @ tensors if tensors.ndim > 1 else gradients * tensors.reshape(-1, 1, 1)
        return self._assemble(fluxes @ gradients.transpose(0, 2, 1))

    def refined(self) -> "Elements":
        """Every triangle cut into four. The present nodes come first, in their order."""
        edges, edge_of_side, uses = distinct_edges(sides(self.cells))
        nodes = np.vstack([self.nodes, self.nodes[edges].mean(axis=1)])
        on_boundary = (uses == 1) & self.boundary[edges].all(axis=1)
        corners_and_middles = np.hstack([self.cells, len(self.nodes) + edge_of_side.reshape(len(self.cells), -1)])
        children = [[0, 5, 4], [5, 1, 3], [4, 3, 2], [3, 4, 5]]
        cells = corners_and_middles[:, children].reshape(-1, 3)
        return Elements(nodes, cells, np.r_[self.boundary, on_boundary])

    def locate(self, points: Floats, describe: DescribeRows) -> Located:
        if (unusable := ~np.isfinite(points).all(axis=1)).any():
            raise InputError(f"The coordinates are not finite in {describe(np.flatnonzero(unusable))}.")
        cell, weights = self._tree.nearest(points)
        position = np.einsum("nk,nke->ne", weights, self.nodes[self.cells[cell]])
        return Located(cell, weights, position, np.linalg.norm(points - position, axis=1))

    def basis(self, located: Located) -> sparse.csr_array:
        """The matrix that takes values at the nodes to values at the points."""
        count, corners = located.weights.shape
        rows, columns = np.repeat(np.arange(count), corners), self.cells[located.cell].ravel()
        return sparse.csr_array((located.weights.ravel(), (rows, columns)), shape=(count, len(self.nodes)))

    def between_corners(self, cells: Integers) -> Floats:
        """The distances among each cell's nodes, as (cells, corners, corners)."""
        side = [[0, 0], [0, 0]] if self.dimension == 1 else [[0, 2, 1], [2, 0, 0], [1, 0, 0]]
        return self._edge_lengths.reshape(len(self.cells), -1)[cells][:, side] * (1 - np.eye(self.dimension + 1))

    @cached_property
    def _tree(self) -> CellTree:
        return CellTree(self.nodes[self.cells])

    @cached_property
    def _edge_lengths(self) -> Floats:
        return np.linalg.norm(self._side_vectors(), axis=1)

    def _side_vectors(self) -> Floats:
        start, end = sides(self.cells).T
        return self.nodes[end] - self.nodes[start]

    def _normals(self) -> Floats:
        """Of length twice the area."""
        vectors = in_three_dimensions(self._side_vectors())
        return np.cross(vectors[0::3], vectors[1::3])

    def _gradients(self) -> Floats:
        """Of each cell's basis functions, as (cells, corners, axes)."""
        vectors = self._side_vectors()
        if self.dimension == 1:
            scale = np.linalg.norm(vectors, axis=1, keepdims=True) * self.sizes[:, None]
            slope = np.divide(vectors, scale, out=np.zeros_like(vectors), where=scale > 0)
            return np.stack([-slope, slope], axis=1)
        inward = np.cross(self._normals()[:, None], in_three_dimensions(vectors).reshape(-1, 3, 3))
        return inward[..., : self.nodes.shape[1]] / np.square(2 * self.sizes)[:, None, None]

    def _assemble(self, means: Floats) -> sparse.csr_array:
        """Integrate over the cells, given the mean over each of the product of each two basis functions."""
        corners = self.dimension + 1
        rows, columns = np.repeat(self.cells, corners, axis=1).ravel(), np.tile(self.cells, corners).ravel()
        values = (means * self.sizes[:, None, None]).ravel()
        return sparse.csr_array((values, (rows, columns)), shape=(len(self.nodes),) * 2)
