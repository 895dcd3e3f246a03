"""Many small principal submatrices of one positive definite matrix A, treated in stacks of equal size.

Subset r picks the columns E_r of the identity, and S_r = E_r (E_r' A E_r)^-1 E_r' is its inverse among zeros. Columns
have the shape (rows of A, subsets, count).
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers, Mask
from kriglet.linalg.batched import BLOCK, factorise, packed_size, solve_lower, solve_upper, stride_of
from kriglet.linalg.lanes import LANES, aligned_zeros, lanes_of, whole_lanes
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans

_VALUES_AT_ONCE = 100_000


class Stack(NamedTuple):
    """Subsets of one size."""

    subsets: Integers  # their numbers, as one column
    members: Integers  # as (subsets, size), in rising order

    def of(self, matrix: Floats) -> Floats:
        return matrix.take(self.places(len(matrix)))

    def places(self, width: int) -> Integers:
        """In a flattened matrix."""
        return self.members[:, :, None] * width + self.members[:, None]

    @property
    def in_columns(self) -> tuple[Integers, Integers]:
        """The index that gives (subsets, size, count)."""
        return self.members, self.subsets


def stacks_of(is_member: Mask) -> list[Stack]:
    """From a row for each subset. Empty ones are left out."""
    sizes, stacks = is_member.sum(axis=1), []
    for size in np.unique(sizes[sizes > 0]).tolist():
        alike = np.flatnonzero(sizes == size)
        for some in spans(len(alike), whole_lanes(1 + _VALUES_AT_ONCE // size**2)):
            stacks.append(Stack(alike[some, None], np.nonzero(is_member[alike[some]])[1].reshape(-1, size)))
    return stacks


class Submatrices:
    def __init__(self, matrix: Floats, stacks: Sequence[Stack]) -> None:
        self._matrix, self._stacks = matrix, stacks
        found = parallel_map(partial(_inverted, np.ascontiguousarray(matrix)), stacks)
        self._inverses = [inverses for inverses, _ in found]
        self.log_det = sum(log_det for _, log_det in found)
        """Summed over the subsets."""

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
            terms = inverse if between is None else inverse @ stack.of(between) @ inverse
            np.add.at(total, stack.places(len(self._matrix)).ravel(), terms.ravel())
        return total.reshape(self._matrix.shape)

    def traces_of_products(self, matrices: Sequence[Floats]) -> Floats:
        """The sum of tr(S_r B S_r C), for each pair B and C."""

        def of_stack(pair: tuple[Stack, Floats]) -> Floats:
            relative = np.array([pair[1] @ pair[0].of(each) for each in matrices])
            return np.tensordot(relative, relative.mT, ([1, 2, 3], [1, 2, 3]))

        return sum(parallel_map(of_stack, list(self.inverses())), np.zeros((len(matrices),) * 2))


def _inverted(matrix: Floats, stack: Stack) -> tuple[Floats, float]:
    """The inverses of a stack, and the sum of its log-determinants."""
    count, size = stack.members.shape
    inverses, reciprocals = np.empty((count, size, size)), np.empty((count, size))
    stride = stride_of(size)
    room = aligned_zeros(packed_size(size), LANES), aligned_zeros(BLOCK * stride, LANES)
    _invert(matrix, np.ascontiguousarray(stack.members), stride, *room, inverses, reciprocals)
    if not reciprocals.min() > 0:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return inverses, -2 * float(np.log(reciprocals).sum())


@compiled
def _invert(
    matrix: Floats, members: Integers, stride: int, factors: Floats, vectors: Floats, out: Floats, reciprocals: Floats
) -> None:
    """One subset in each vector lane. `reciprocals` gets those of each factor's diagonal."""
    count, size = members.shape
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        factors[:] = 0
        for i in range(size):
            for lane in range(lanes):
                own = members[first + lane]
                row = matrix[own[i]]
                for j in range(i + 1):
                    factors[i * (i + 1) // 2 + j, lane] = row[own[j]]
        factorise(lanes_of(factors), size, 0.0)
        for start in range(0, size, BLOCK):
            vectors[:] = 0
            for i in range(start, min(start + BLOCK, size)):
                vectors[(i - start) * stride + i] = 1
            solve_lower(lanes_of(factors), lanes_of(vectors), BLOCK, stride)
            solve_upper(lanes_of(factors), lanes_of(vectors), BLOCK, stride)
            for i in range(start, min(start + BLOCK, size)):
                for lane in range(lanes):
                    reciprocals[first + lane, i] = factors[i * (i + 3) // 2, lane]
                    for j in range(size):
                        out[first + lane, i, j] = vectors[(i - start) * stride + j, lane]
