"""The columns of a factor with many levels. No two share a row, so they are orthogonal already, and sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers

_FEWEST = 40  # fewer columns than these cost less as dense ones


class LevelColumns(NamedTuple):
    own: slice  # of the design
    others: Integers
    lengths: Floats
    basis: sparse.csr_array  # the columns over their lengths. Every row has one entry, which may be zero.

    def taken_out(self, columns: Floats) -> Floats:
        """Subtract from the columns their part along the basis, in place, and give its coefficients."""
        coefficients = np.zeros((len(self.lengths), columns.shape[1]))
        for _ in range(2):  # The second pass removes what rounding left of a large mean.
            part = self.basis.T @ columns
            columns -= self.basis @ part
            coefficients += part
        return coefficients


def level_columns(design: Floats) -> LevelColumns | None:
    """The longest run of such columns, if it is long."""
    rows, width = design.shape
    if width < _FEWEST:
        return None
    used = np.ascontiguousarray((design != 0).T)
    own, start, is_taken = slice(0, 0), 0, np.zeros(rows, dtype=bool)
    for number, column in enumerate(used):
        if not column.any():
            return None
        if (is_taken & column).any():
            start, is_taken[:] = number, False
        is_taken |= column
        if number + 1 - start > own.stop - own.start:
            own = slice(start, number + 1)
    if (count := own.stop - own.start) < _FEWEST:
        return None
    level = used[own].argmax(axis=0)
    values = design[np.arange(rows), own.start + level]
    lengths = np.sqrt(np.bincount(level, values**2, count))
    basis = sparse.csr_array((values / lengths[level], level, np.arange(rows + 1)), (rows, count))
    return LevelColumns(own, np.delete(np.arange(width), own), lengths, basis)
