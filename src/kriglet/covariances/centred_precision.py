"""The intrinsic CAR's precision: a graph's Laplacian, and a dense term that holds the level of each piece."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.precision import Block, Precision
from kriglet.linalg.updated import UpdatedFactor


@dataclass(frozen=True, eq=False)
class CentredPrecision(Precision):
    """exp(level) (S + firmness U U'). The columns U, `pieces`, are the unit eigenvectors that S leaves nearly free.

    Solves and draws treat those directions apart, since taking their huge variance off again would cost digits.
    """

    pieces: sparse.csr_array
    firmness: float

    @cached_property
    def update(self) -> sparse.csr_array:
        return self.pieces * math.sqrt(self._stiffness)

    @property
    def log_det(self) -> float:
        matrix, unscaled = self.operator.matrix, self.pieces * math.sqrt(self.firmness)
        factor = UpdatedFactor(matrix.factor(0.0, 1.0), unscaled, matrix.rows, matrix.columns)
        return self.log_det_without_factors + factor.log_det

    def times(self, columns: Floats, derivatives: Sequence[Block] | None = None) -> Floats:
        weight = self._stiffness * (1.0 if derivatives is None else derivatives[0].level)
        return super().times(columns, derivatives) + weight * self._levels(columns[0])

    def solve(self, columns: Floats) -> Floats:
        levels = self._levels(columns[0])
        solved = super().solve(columns - levels)
        return solved - self._levels(solved[0]) + levels / self._stiffness

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        free, levels = super().draw(count, random), random.standard_normal((self.pieces.shape[1], count))
        return free - self._levels(free) + self.pieces @ levels / math.sqrt(self._stiffness)

    @property
    def _stiffness(self) -> float:
        return self.firmness * math.exp(self.blocks[0].level)

    def _levels(self, columns: Floats) -> Floats:
        """At each area, the mean over its piece."""
        return self.pieces @ (self.pieces.T @ columns)
