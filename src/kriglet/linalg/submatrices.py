"""Many small principal submatrices of one positive definite matrix A, treated in stacks of equal size.

Subset r picks the columns E_r of the identity, and S_r = E_r (E_r' A E_r)^-1 E_r' is its inverse among zeros. Columns
have the shape (rows of A, subsets, count).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers, Mask
from kriglet.runtime.threads import parallel_map, spans

_VALUES_AT_ONCE = 100_000


class Stack(NamedTuple):
    """Subsets of one size."""

    subsets: Integers  # their numbers, as one column
    members: Integers  # as (subsets, size), in rising order

    def of(self, matrix: Floats) -> Floats:
        return matrix[self.members[:, :, None], self.members[:, None]]

    @property
    def in_columns(self) -> tuple[Integers, Integers]:
        """The index that gives (subsets, size, count)."""
        return self.members, self.subsets


def stacks_of(is_member: Mask) -> list[Stack]:
    """From a row for each subset. Empty ones are left out."""
    sizes, stacks = is_member.sum(axis=1), []
    for size in np.unique(sizes[sizes > 0]).tolist():
        alike = np.flatnonzero(sizes == size)
        for some in spans(len(alike), 1 + _VALUES_AT_ONCE // size**2):
            stacks.append(Stack(alike[some, None], np.nonzero(is_member[alike[some]])[1].reshape(-1, size)))
    return stacks


class Submatrices:
    def __init__(self, matrix: Floats, stacks: Sequence[Stack]) -> None:
        self._matrix, self._stacks = matrix, stacks
        self._inverses = parallel_map(lambda stack: np.linalg.inv(stack.of(matrix)), stacks)

    @property
    def log_det(self) -> float:
        """Summed over the subsets."""
        return float(sum(2 * np.log(root.diagonal(axis1=1, axis2=2)).sum() for _, root in self.roots()))

    def roots(self) -> Iterator[tuple[Stack, Floats]]:
        """For each submatrix, the lower triangular T with T'T equal to it."""
        for stack in self._stacks:
            yield stack, np.linalg.cholesky(stack.of(self._matrix)[:, ::-1, ::-1])[:, ::-1, ::-1].mT

    def inverses(self) -> Iterator[tuple[Stack, Floats]]:
        return zip(self._stacks, self._inverses, strict=True)

    def solve(self, columns: Floats) -> Floats:
        """S_r times the columns of each subset."""
        solved = np.zeros(columns.shape)
        for stack, inverse in self.inverses():
            solved[stack.in_columns] = inverse @ columns[stack.in_columns]
        return solved

    def inverse_sum(self, between: Floats | None = None) -> Floats:
        """The sum of S_r, or of S_r `between` S_r."""
        total = np.zeros(self._matrix.size)
        for stack, inverse in self.inverses():
            places = stack.members[:, :, None] * len(self._matrix) + stack.members[:, None]
            terms = inverse if between is None else inverse @ stack.of(between) @ inverse
            np.add.at(total, places.ravel(), terms.ravel())
        return total.reshape(self._matrix.shape)

    def traces_of_products(self, matrices: Sequence[Floats]) -> Floats:
        """The sum of tr(S_r B S_r C), for each pair B and C."""

        def of_stack(pair: tuple[Stack, Floats]) -> Floats:
            relative = np.array([pair[1] @ pair[0].of(each) for each in matrices])
            return np.tensordot(relative, relative.mT, ([1, 2, 3], [1, 2, 3]))

        return sum(parallel_map(of_stack, list(self.inverses())), np.zeros((len(matrices),) * 2))
