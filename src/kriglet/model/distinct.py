"""The distinct points among some rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.domains.layout import spatial_order


@dataclass(frozen=True)
class Distinct:
    points: Floats  # in spatial order
    of_row: Integers

    @classmethod
    def among(cls, points: Floats, dimension: int | None = None) -> "Distinct":
        """Only the first `dimension` columns are spatial; by default all are."""
        dimension = dimension or points.shape[1]
        order = spatial_order(points[:, :dimension], *points.T[dimension:])
        is_new = np.r_[True, np.diff(points[order], axis=0).any(axis=1)]
        of_row = np.empty(len(points), dtype=np.intp)
        of_row[order] = np.cumsum(is_new) - 1
        return cls(points[order[is_new]], of_row)

    def projector(self, multiplier: Floats | None = None) -> sparse.csr_array:
        """Z, of shape (rows, distinct points), which gives each row its point's value times its multiplier."""
        rows = len(self.of_row)
        entries = np.ones(rows) if multiplier is None else multiplier
        return sparse.csr_array((entries, self.of_row, np.arange(rows + 1)), (rows, len(self.points)))
