"""The precision of an intrinsic field: a graph's Laplacian, and a dense term that holds the level of each piece."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.nodal.precision import Block, Precision


@dataclass(frozen=True)
class CentredBlock(Block):
    """exp(level) S + U diag(exp(log_stiffness)) U'; or the derivatives of those numbers."""

    log_stiffness: Floats  # for each piece


@dataclass(frozen=True, eq=False)
class CentredPrecision(Precision):
    """Its first block is a `CentredBlock`. The columns U, `pieces`, are unit eigenvectors that S leaves nearly free.

    Solves and draws treat those directions apart, since taking their huge variance off again would cost digits.
    """

    pieces: sparse.csr_array
    slack: Floats  # the eigenvalue of S on each piece

    @cached_property
    def update(self) -> sparse.csr_array:
        update = sparse.csr_array(self.pieces.multiply(np.sqrt(self._stiffness)))
        update.resize(len(self.blocks) * self.operator.matrix.size, update.shape[1])
        return update

    def update_derivative(self, derivatives: Sequence[Block]) -> Floats:
        first = derivatives[0]
        return first.log_stiffness if isinstance(first, CentredBlock) else super().update_derivative(derivatives)

    @property
    def log_det(self) -> float:
        return super().log_det + float(np.log(self._gains).sum())

    def log_det_derivative(self, derivatives: Sequence[Block]) -> float:
        of_gains = (self.update_derivative(derivatives) - derivatives[0].level) @ (1 - 1 / self._gains)
        return super().log_det_derivative(derivatives) + float(of_gains)

    def times(self, columns: Floats, derivatives: Sequence[Block] | None = None) -> Floats:
        product = super().times(columns, derivatives)
        weights = self._stiffness * (1.0 if derivatives is None else self.update_derivative(derivatives))
        product[0] += self._levels(columns[0], weights[:, None])
        return product

    def solve(self, columns: Floats) -> Floats:
        centred = np.array(columns)
        centred[0] -= self._levels(columns[0])
        solved = super().solve(centred)
        solved[0] += self._levels(columns[0], self._level_variances) - self._levels(solved[0])
        return solved

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        free = Precision(self.operator, self.blocks[:1]).draw(count, random)
        levels = np.sqrt(self._level_variances) * random.standard_normal((self.pieces.shape[1], count))
        others = Precision(self.operator, self.blocks[1:]).draw(count, random)
        return free - self._levels(free) + self.pieces @ levels + others

    @cached_property
    def _stiffness(self) -> Floats:
        assert isinstance(self.blocks[0], CentredBlock)
        return np.exp(self.blocks[0].log_stiffness)

    @property
    def _level_variances(self) -> Floats:
        """Along the columns of U, as one column."""
        return 1 / (self._stiffness + np.exp(self.blocks[0].level) * self.slack)[:, None]

    @cached_property
    def _gains(self) -> Floats:
        """The factor by which each piece's dense term raises the determinant. It shares the rounding of S's factor."""
        solved = self.operator.matrix.factor(0.0, 1.0).solve(self.pieces.sum(axis=1)[:, None])[:, 0]
        return 1 + self._stiffness / np.exp(self.blocks[0].level) * (self.pieces.T @ solved)

    def _levels(self, columns: Floats, weights: Floats | float = 1.0) -> Floats:
        """At each area, the mean over its piece, times that piece's weight."""
        return self.pieces @ (weights * (self.pieces.T @ columns))
