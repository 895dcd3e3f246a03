"""A sparse matrix of independent pieces, each with a dense term of rank one (Sherman and Morrison 1950)."""

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.linalg.sparse import SparseFactor


class UpdatedFactor:
    """A + U U', from the factor of A, whose pattern is `rows` and `columns`. Each column of U fills one piece of A."""

    def __init__(self, factor: SparseFactor, update: sparse.csr_array, rows: Integers, columns: Integers) -> None:
        self._factor, self._rows, self._columns = factor, rows, columns
        # The pieces do not interact, so one solve serves them all.
        solved = update.sum(axis=1)[:, None]
        solved = factor.solve(solved) if update.nnz else solved
        self.gains = 1 + update.T @ solved[:, 0]
        """The factor by which each term raises the determinant."""
        self.lost = sparse.csr_array(update.astype(bool).multiply(solved).multiply(self.gains**-0.5))
        """Z, such that the inverse is A^-1 - Z Z'."""

    @property
    def log_det(self) -> float:
        return self._factor.log_det + float(np.log(self.gains).sum())

    def solve(self, columns: Floats) -> Floats:
        solved = self._factor.solve(columns)
        return solved - self.lost @ (self.lost.T @ columns) if self.lost.nnz else solved

    def selected_inverse(self) -> Floats:
        inverse, lost = self._factor.selected_inverse(), self.lost.sum(axis=1)
        return inverse - lost[self._rows] * lost[self._columns] if self.lost.nnz else inverse
