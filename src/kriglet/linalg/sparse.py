"""Sparse Cholesky factorisation: multifrontal, on dense LAPACK blocks, and the same on any number of threads.

As with the dense one, that holds inside `single_threaded_blas()`.

>>> pattern = SparsePattern(2, rows=np.array([0, 1, 1]), columns=np.array([0, 0, 1]))
>>> pattern.factorise(np.array([2.0, 1.0, 1.0])).selected_inverse().round(12)
array([ 1., -1.,  2.])
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.linalg import blas
from kriglet.linalg.dense import TILE
from kriglet.linalg.dissection import dissect
from kriglet.linalg.fronts import Front, FrontTree, Panels
from kriglet.linalg.selected_inversion import selected_inverse, selected_inverse_derivative
from kriglet.runtime.threads import parallel_map, spans


class SparsePattern:
    """Where a symmetric matrix has entries, analysed once for any values. Nothing of the factor's size is allocated.

    Entry k lies at `(rows[k], columns[k])` and at its mirror image, so list each pair in one triangle only, either
    one. Entries at the same place add up. `points`, with a row of coordinates for each row of the matrix, help
    to find a good order of elimination; NaN marks a row that has no place.
    """

    def __init__(self, size: int, rows: Integers, columns: Integers, points: Floats | None = None) -> None:
        self._tree = FrontTree(dissect(size, rows, columns, points), rows, columns)

    @property
    def factor_bytes(self) -> int:
        """The memory that a factor keeps."""
        return 8 * sum(front.height * front.width for front in self._tree.fronts)

    @property
    def workspace_bytes(self) -> int:
        """The further memory that factorising takes on one thread, and about what selected inversion takes."""
        return 8 * self._tree.peak_corner_size()

    @property
    def operations(self) -> float:
        """The floating-point operations in one factorisation."""
        return sum(front.operations for front in self._tree.fronts)

    def factorise(self, values: Floats) -> "SparseFactor":
        """Raises `np.linalg.LinAlgError` unless the matrix with these entries is positive definite."""
        return SparseFactor(self._tree, self._tree.upward(values, _eliminate))


def _eliminate(front: Front, panel: Floats, corner: Floats) -> None:
    top, below = panel[: front.width], panel[front.width :]
    blas.cholesky(top)
    blas.divide_right(top, below, transposed=True)
    blas.subtract_square(corner, below)


class SparseFactor:
    """A = R R', where R is triangular in the order of elimination. Columns have the shape (rows, count)."""

    def __init__(self, tree: FrontTree, panels: Panels) -> None:
        self._tree, self._panels = tree, panels

    @property
    def pivots(self) -> Floats:
        """The squared diagonal of R: of a covariance, each row's variance given those eliminated before it."""
        result = np.empty(len(self._tree.order))
        result[self._tree.order] = np.concatenate([self._panels[front].diagonal() for front in self._tree.fronts])
        return result**2

    @property
    def log_det(self) -> float:
        return float(np.log(self.pivots).sum())

    def solve(self, columns: Floats) -> Floats:
        """A^-1 columns."""
        return self._apply(columns, self._forward, self._backward)

    def whiten(self, columns: Floats, transposed: bool = False) -> Floats:
        """W columns, where W = R^-1 and so W'W = A^-1; or W' columns, which gives white noise the precision A."""
        return self._apply(columns, self._backward if transposed else self._forward)

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        """R columns, which undoes `whiten` and gives white noise the covariance A; or R' columns."""
        return self._apply(columns, self._multiply_transposed if transposed else self._multiply)

    def inverse_forms(self, rows: sparse.csr_array) -> Floats:
        """c' A^-1 c for each sparse row c."""
        ordered, result = rows[:, self._tree.order].sorted_indices(), np.empty(rows.shape[0])
        # Rows that begin in one front reach the same few others, so they are taken together.
        by_first_entry = np.argsort(np.append(ordered.indices, 0)[ordered.indptr[:-1]], kind="stable")

        def run(some: slice) -> None:
            part = ordered[by_first_entry[some]].tocoo()
            block, reached = np.zeros(part.shape[::-1]), np.zeros(part.shape[1], dtype=bool)
            block[part.col, part.row], reached[part.col] = part.data, True
            forms = np.zeros(part.shape[0])
            for front in self._tree.fronts:
                if reached[front.columns].any():
                    self._substitute(front, block)
                    reached[front.border] = True
                    forms += np.square(block[front.columns]).sum(axis=0)
            result[by_first_entry[some]] = forms

        parallel_map(run, spans(rows.shape[0], TILE))
        return result

    def selected_inverse(self) -> Floats:
        """A^-1 at the pattern's entries."""
        return selected_inverse(self._tree, self._panels)

    def selected_inverse_derivative(self, direction: Floats) -> Floats:
        """-A^-1 D A^-1 at the pattern's entries: the derivative of A^-1 along the D whose entries are `direction`."""
        return selected_inverse_derivative(self._tree, self._panels, direction)

    def _apply(self, columns: Floats, *sweeps: Callable[[Floats], None]) -> Floats:
        order, result = self._tree.order, np.empty(columns.shape)
        if columns.ndim != 2 or len(columns) != len(order):
            raise ValueError(f"columns must have the shape ({len(order)}, count); got {columns.shape}")

        def run(some: slice) -> None:
            block = np.ascontiguousarray(columns[order, some], dtype=float)
            for sweep in sweeps:
                sweep(block)
            result[order, some] = block

        parallel_map(run, spans(columns.shape[1], TILE))
        return result

    def _forward(self, block: Floats) -> None:
        for front in self._tree.fronts:
            self._substitute(front, block)

    def _substitute(self, front: Front, block: Floats) -> None:
        panel, own = self._panels[front], block[front.columns]
        blas.divide_left(panel[: front.width], own)
        block[front.border] -= panel[front.width :] @ own

    def _backward(self, block: Floats) -> None:
        for front in reversed(self._tree.fronts):
            panel, own = self._panels[front], block[front.columns]
            own -= panel[front.width :].T @ block[front.border]
            blas.divide_left(panel[: front.width], own, transposed=True)

    def _multiply(self, block: Floats) -> None:
        for front in reversed(self._tree.fronts):
            product = self._panels[front] @ block[front.columns]
            block[front.columns] = product[: front.width]
            block[front.border] += product[front.width :]

    def _multiply_transposed(self, block: Floats) -> None:
        for front in self._tree.fronts:
            block[front.columns] = self._panels[front].T @ np.vstack([block[front.columns], block[front.border]])
