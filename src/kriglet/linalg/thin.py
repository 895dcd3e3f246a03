"""Sparse Cholesky factorisation column by column, for graphs that consist mostly of paths, such as networks.

Their factors have only a few entries in each column, so that dense blocks would hold little but zeros. Column j of the
factor L has `values[starts[j] : starts[j + 1]]` in the `rows` of that range, which increase from j itself.
"""

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.linalg.dissection import dissect
from kriglet.linalg.lanes import LANES, whole_lanes
from kriglet.linalg.row_lanes import load, store
from kriglet.linalg.sparse import SparseFactor, SparsePattern
from kriglet.runtime.compilation import compiled

_MOST_IN_COLUMN = 24  # on average; dense blocks are quicker beyond


class ThinPattern:
    """As `SparsePattern`. `entries` are the places of the matrix's own values among those of the factor."""

    workspace_bytes = 0

    def __init__(self, order: Integers, starts: Integers, rows: Integers, entries: Integers) -> None:
        self.order, self.starts, self.rows, self.entries = order, starts, rows, entries
        self.factor_bytes = 8 * len(rows)

    @classmethod
    def of(cls, size: int, rows: Integers, columns: Integers, points: Floats | None) -> "Pattern":
        """A `SparsePattern` instead, if the factor turns out not to be thin."""
        groups = dissect(size, rows, columns, points)
        order = np.concatenate(groups)
        if points is not None:  # within a group, go along the path
            order = order[np.lexsort((*points[order].T, np.repeat(np.arange(len(groups)), list(map(len, groups)))))]
        place = np.empty(size, np.int64)
        place[order] = np.arange(size)
        later, earlier = np.maximum(place[rows], place[columns]), np.minimum(place[rows], place[columns])
        lower = sparse.csr_array((np.ones(len(later), dtype=bool), (later, earlier)), shape=(size, size))
        starts, filled = _fill_in(lower.indptr.astype(np.int64), lower.indices.astype(np.int64), _MOST_IN_COLUMN * size)
        if not len(filled):
            return SparsePattern(size, rows, columns, points)
        return cls(order, starts, filled, _find(starts, filled, later, earlier))

    def factorise(self, values: Floats) -> "ThinFactor":
        factor = np.asarray(np.bincount(self.entries, values, len(self.rows)), dtype=float)
        if not _factorise(self.starts, self.rows, factor):
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        return ThinFactor(self, factor)


class ThinFactor:
    """As `SparseFactor`."""

    def __init__(self, pattern: ThinPattern, values: Floats) -> None:
        self._pattern, self._arrays = pattern, (pattern.starts, pattern.rows, values)

    @property
    def log_det(self) -> float:
        return 2 * float(np.log(self._arrays[2][self._pattern.starts[:-1]]).sum())

    def solve(self, columns: Floats) -> Floats:
        return self._substituted(columns, forward=True, backward=True)

    def whiten(self, columns: Floats, transposed: bool = False) -> Floats:
        return self._substituted(columns, forward=not transposed, backward=transposed)

    def selected_inverse(self) -> Floats:
        return _invert(*self._arrays)[self._pattern.entries]

    def inverse_forms(self, rows: sparse.csr_array) -> Floats:
        ordered = rows[:, self._pattern.order]
        places = ordered.indptr.astype(np.int64), ordered.indices.astype(np.int64)
        return _inverse_forms(*self._arrays, *places, ordered.data.astype(float))

    def _substituted(self, columns: Floats, forward: bool, backward: bool) -> Floats:
        order, count = self._pattern.order, columns.shape[1]
        block = np.empty((len(order), whole_lanes(count)))
        block[:, :count], block[:, count:] = columns, 0
        _substitute(*self._arrays, order, forward, backward, block)
        return np.ascontiguousarray(block[:, :count])


Pattern = SparsePattern | ThinPattern
Cholesky = SparseFactor | ThinFactor


@compiled
def _fill_in(firsts: Integers, columns: Integers, most: int) -> tuple[Integers, Integers]:
    """The factor's pattern from the lower triangle's, by rows (Liu 1986). It is empty if it has over `most` entries."""
    size = len(firsts) - 1
    parent, seen = np.empty(size, np.int64), np.empty(size, np.int64)
    starts, ends, rows = np.zeros(size + 1, np.int64), np.zeros(size, np.int64), np.empty(0, np.int32)
    for is_counted in (False, True):
        total = 0
        for row in range(size):
            seen[row], parent[row] = row, -1
            if is_counted:
                rows[ends[row]] = row
            ends[row] += 1
            for entry in range(firsts[row], firsts[row + 1]):
                column = columns[entry]
                while seen[column] != row:
                    if is_counted:
                        rows[ends[column]] = row
                    if parent[column] < 0:
                        parent[column] = row
                    ends[column] += 1
                    total += 1
                    seen[column] = row
                    column = parent[column]
            if total > most:
                return starts, rows
        if not is_counted:
            for column in range(size):
                starts[column + 1] = starts[column] + ends[column]
                ends[column] = starts[column]
            rows = np.empty(starts[size], np.int32)
    return starts, rows


@compiled
def _find(starts: Integers, rows: Integers, later: Integers, earlier: Integers) -> Integers:
    entries = np.empty(len(later), np.int64)
    for k in range(len(later)):
        entries[k] = starts[earlier[k]]
        while rows[entries[k]] != later[k]:
            entries[k] += 1
    return entries


@compiled
def _factorise(starts: Integers, rows: Integers, values: Floats) -> bool:
    """In place. Each column updates the later ones, whose patterns hold the rest of its own."""
    for column in range(len(starts) - 1):
        first, stop = starts[column], starts[column + 1]
        if not 0 < values[first] < np.inf:
            return False
        pivot = np.sqrt(values[first])
        for entry in range(first, stop):
            values[entry] /= pivot
        for entry in range(first + 1, stop):
            target = starts[rows[entry]]
            for below in range(entry, stop):
                while rows[target] != rows[below]:
                    target += 1
                values[target] -= values[entry] * values[below]
    return True


@compiled
def _invert(starts: Integers, rows: Integers, values: Floats) -> Floats:
    """The inverse on the factor's pattern (Takahashi, Fagan and Chin 1973)."""
    inverse = np.zeros(len(values))
    for column in range(len(starts) - 2, -1, -1):
        first, stop = starts[column], starts[column + 1]
        for entry in range(first + 1, stop):
            known = starts[rows[entry]]
            inverse[entry] -= inverse[known] * values[entry]
            for below in range(entry + 1, stop):
                while rows[known] != rows[below]:
                    known += 1
                inverse[entry] -= inverse[known] * values[below]
                inverse[below] -= inverse[known] * values[entry]
        reciprocal = own = 1 / values[first]
        for entry in range(first + 1, stop):
            inverse[entry] *= reciprocal
            own -= inverse[entry] * values[entry]
        inverse[first] = own * reciprocal
    return inverse


@compiled
def _substitute(
    starts: Integers, rows: Integers, values: Floats, order: Integers, forward: bool, backward: bool, block: Floats
) -> None:
    """Divide by L, by L', or by both. `block` has the matrix's own order of rows, and whole lanes of columns."""
    for column in range(len(order) if forward else 0):
        reciprocal = 1 / values[starts[column]]
        for k in range(0, block.shape[1], LANES):
            own = reciprocal * load(block, order[column], k)
            store(block, order[column], k, own)
            for entry in range(starts[column] + 1, starts[column + 1]):
                row = order[rows[entry]]
                store(block, row, k, load(block, row, k) - values[entry] * own)
    for column in range(len(order) - 1 if backward else -1, -1, -1):
        reciprocal = 1 / values[starts[column]]
        for k in range(0, block.shape[1], LANES):
            own = load(block, order[column], k)
            for entry in range(starts[column + 1] - 1, starts[column], -1):
                own -= values[entry] * load(block, order[rows[entry]], k)
            store(block, order[column], k, reciprocal * own)


@compiled
def _inverse_forms(
    starts: Integers, rows: Integers, values: Floats, firsts: Integers, places: Integers, weights: Floats
) -> Floats:
    """Each sparse vector reaches only its entries' ancestors. They are taken in order, from a few paths at once."""
    size = len(starts) - 1
    forms, vector, paths = np.zeros(len(firsts) - 1), np.zeros(size), places.copy()
    for number in range(len(forms)):
        column = size
        for entry in range(firsts[number], firsts[number + 1]):
            vector[places[entry]] += weights[entry]
            column = min(column, places[entry])
        while column < size:
            first, stop = starts[column], starts[column + 1]
            own, vector[column] = vector[column] / values[first], 0.0
            forms[number] += own * own
            for entry in range(first + 1, stop):
                vector[rows[entry]] -= values[entry] * own
            following = size
            for path in range(firsts[number], firsts[number + 1]):
                if paths[path] == column:
                    paths[path] = rows[first + 1] if first + 1 < stop else size
                following = min(following, paths[path])
            column = following
    return forms
