"""The sparse factor of Vecchia's approximation."""

from dataclasses import dataclass

from kriglet.arrays import Floats
from kriglet.solvers.interface import Factor
from kriglet.solvers.vecchia.matrix import ShardedMatrix


@dataclass(frozen=True)
class VecchiaFactor(Factor):
    whitening: ShardedMatrix

    def whiten(self, columns: Floats) -> Floats:
        return self.whitening.times(columns)

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        return self.whitening.solve(columns, transposed)

    def solve(self, columns: Floats) -> Floats:
        return self.whitening.times(self.whiten(columns), transposed=True)

    def inverse_diagonal(self) -> Floats:
        return self.whitening.column_squares()
