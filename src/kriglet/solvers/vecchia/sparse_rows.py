"""Products and solves with a sparse matrix whose rows all have the same length.

Row i has `weights[i]` in the columns `sets[i]`, and its last entry on the diagonal. Padding (-1) has weight zero.
All arrays are C-ordered. Columns go through vector lanes eight at a time, and a few that are left one by one.
"""

import numpy as np

from kriglet.arrays import Floats, Integers, Mask
from kriglet.linalg.lanes import LANES, filled
from kriglet.linalg.row_lanes import columns_in_lanes, load, prefetch, store
from kriglet.runtime.compilation import compiled, compiled_part

_ROWS_IN_TILE = 256
_ROWS_AHEAD = 12  # A solve takes the rows in an order that the processor cannot foresee.
_CACHE_LINE = 64  # bytes


@compiled_part
def _prefetch_row(matrix: Floats | Integers, row: int) -> None:
    for column in range(0, matrix.shape[1], _CACHE_LINE // matrix.itemsize):
        prefetch(matrix, row, column)
    prefetch(matrix, row, matrix.shape[1] - 1)


@compiled_part
def _collect(sets: Integers, weights: Floats, row: int, entries: int, columns: Floats, out: Floats, at: int) -> None:
    """Put the row's first entries times the columns in `out[at]`."""
    width = columns.shape[1]
    for k in range(0, columns_in_lanes(width), LANES):
        totals = filled(0.0)
        for entry in range(np.uint64(entries)):
            totals += weights[row, entry] * load(columns, max(sets[row, entry], 0), k)
        store(out, at, k, totals)
    for k in range(np.uint64(columns_in_lanes(width)), np.uint64(width)):
        total = 0.0
        for entry in range(np.uint64(entries)):
            total += weights[row, entry] * columns[np.uint64(max(sets[row, entry], 0)), k]
        out[at, k] = total


@compiled_part
def _deal(sets: Integers, weights: Floats, row: int, entries: int, values: Floats, at: int, out: Floats) -> None:
    """Add the row's first entries times `values[at]` to their rows of `out`."""
    width = out.shape[1]
    for k in range(0, columns_in_lanes(width), LANES):
        some = load(values, at, k)
        for entry in range(np.uint64(entries)):
            other = max(sets[row, entry], 0)
            store(out, other, k, load(out, other, k) + weights[row, entry] * some)
    for k in range(np.uint64(columns_in_lanes(width)), np.uint64(width)):
        value = values[at, k]
        for entry in range(np.uint64(entries)):
            out[np.uint64(max(sets[row, entry], 0)), k] += weights[row, entry] * value


@compiled
def multiply(sets: Integers, weights: Floats, transposed: bool, columns: Floats, out: Floats) -> None:
    """Fill the zeros `out` with W columns, or W' columns."""
    for row in range(len(sets)):
        if transposed:
            _deal(sets, weights, row, sets.shape[1], columns, row, out)
        else:
            _collect(sets, weights, row, sets.shape[1], columns, out, row)


@compiled
def substitute(sets: Integers, weights: Floats, order: Integers, transposed: bool, columns: Floats) -> None:
    """Overwrite `columns` with W^-1 columns, or W^-T columns, eliminating only the rows in `order`.

    A row's other members come before it in `order`, or not at all.
    """
    last, width = sets.shape[1] - 1, np.uint64(columns.shape[1])
    values = np.empty((1, columns.shape[1]))
    for turn in range(len(order)):
        later = min(turn + _ROWS_AHEAD, len(order) - 1)
        row, coming = (order[-1 - turn], order[-1 - later]) if transposed else (order[turn], order[later])
        _prefetch_row(sets, coming)
        _prefetch_row(weights, coming)
        reciprocal = 1 / weights[row, last]
        if transposed:
            for k in range(width):
                columns[row, k] *= reciprocal
                values[0, k] = -columns[row, k]
            _deal(sets, weights, row, last, values, 0, columns)
        else:
            _collect(sets, weights, row, last, columns, values, 0)
            for k in range(width):
                columns[row, k] = (columns[row, k] - values[0, k]) * reciprocal


def local_order(sets: Integers, order: Integers) -> Integers:
    """Another order for `substitute`, which does not leap about in memory as max-min order does.

    Rows are stored in spatial order. They are taken tile by tile, each with the first tile that needs it.
    """
    tiles = np.arange(sets.max(initial=0) + 1, dtype=np.int32) // _ROWS_IN_TILE
    _bring_forward(sets, order, tiles)
    return order[np.argsort(tiles[order], kind="stable")]


@compiled
def _bring_forward(sets: Integers, order: Integers, tiles: Integers) -> None:
    for row in order[::-1]:
        tile = tiles[row]
        for other in sets[row]:
            if other >= 0:
                tiles[other] = min(tiles[other], tile)


@compiled
def mark_ancestors(sets: Integers, order: Integers, marked: Mask) -> None:
    """Also mark all that a marked row depends on, however indirectly."""
    for row in order[::-1]:
        if marked[row]:
            for other in sets[row]:
                if other >= 0:
                    marked[other] = True
