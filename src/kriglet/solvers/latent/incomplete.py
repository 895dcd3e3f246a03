"""The incomplete Cholesky factor L of U'U + D, and that matrix's inverse, both on one pattern.

Row i holds `columns[starts[i] : starts[i + 1]]`: earlier rows or padding (-1), and last i itself. The factorisation is
that of Schäfer, Katzfuss and Owhadi (2021). Takahashi's recursion, with the entries beyond the pattern taken as zero,
is its exact adjoint. So the inverse gives the true derivatives of the approximate log-determinant.
"""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.linalg.lanes import LANES
from kriglet.linalg.row_lanes import columns_in_lanes, load, store
from kriglet.runtime.compilation import compiled, compiled_part

# Data can only raise a pivot. One that the dropped entries lower below this share of the prior's is a breakdown.
_LEAST_SQUARED_PIVOT = 0.25
_ONE = np.uint64(1)


@compiled_part
def _span(starts: Integers, row: int) -> tuple[np.uint64, np.uint64]:
    """The row's first entry, and its diagonal one."""
    return np.uint64(starts[row]), np.uint64(starts[row + 1] - 1)


@compiled
def factorise(starts: Integers, columns: Integers, prior: Floats, factor: Floats) -> bool:
    """Turn D into L, and say whether that worked. Until its turn, a row holds D + U'U - L'L so far."""
    spread = np.zeros((len(starts), 2))  # the current rows of U and L by column, after one place for the padding
    for row in range(len(starts) - 2, -1, -1):
        first, last = _span(starts, row)
        own = prior[last]
        square = own * own + factor[last]
        if not square > _LEAST_SQUARED_PIVOT * own * own:
            return False
        pivot = np.sqrt(square)
        factor[last] = pivot
        for entry in range(first, last):
            place = np.uint64(columns[entry] + 1)
            factor[entry] = (own * prior[entry] + factor[entry]) / pivot
            spread[place, 0], spread[place, 1] = prior[entry], factor[entry]
        for entry in range(first, last):
            if columns[entry] >= 0:
                (start, stop), of_prior, of_factor = _span(starts, columns[entry]), prior[entry], factor[entry]
                for shared in range(start, stop + _ONE):
                    place = np.uint64(columns[shared] + 1)
                    factor[shared] += of_prior * spread[place, 0] - of_factor * spread[place, 1]
        for entry in range(first, last):
            place = np.uint64(columns[entry] + 1)
            spread[place, 0] = spread[place, 1] = 0.0
    return True


@compiled
def invert(
    starts: Integers, columns: Integers, prior: Floats, factor: Floats, inverse: Floats, adjoint: Floats
) -> None:
    """Fill `inverse`, and `adjoint` with half the derivative of log det(L'L) - log det(U'U) in each entry of U."""
    # By column: the current row's regression weights and its row of U, then the inverse times each of those.
    spread = np.zeros((len(starts), 4))
    for row in range(len(starts) - 1):
        first, last = _span(starts, row)
        reciprocal = 1 / factor[last]
        for entry in range(first, last):
            place = np.uint64(columns[entry] + 1)
            spread[place, 0], spread[place, 1] = -factor[entry] * reciprocal, prior[entry]
            spread[place, 2] = spread[place, 3] = 0.0
        for entry in range(first, last):
            if columns[entry] >= 0:
                (start, stop), weight, of_prior = (
                    _span(starts, columns[entry]),
                    -factor[entry] * reciprocal,
                    prior[entry],
                )
                with_weights, with_prior = inverse[stop] * weight, inverse[stop] * of_prior
                for shared in range(start, stop):
                    place, covariance = np.uint64(columns[shared] + 1), inverse[shared]
                    with_weights += covariance * spread[place, 0]
                    with_prior += covariance * spread[place, 1]
                    spread[place, 2] += covariance * weight
                    spread[place, 3] += covariance * of_prior
                place = np.uint64(columns[entry] + 1)
                spread[place, 2] += with_weights
                spread[place, 3] += with_prior
        variance, own = reciprocal * reciprocal, 0.0
        for entry in range(first, last):
            place = np.uint64(columns[entry] + 1)
            inverse[entry] = covariance = spread[place, 2] if place else 0.0
            adjoint[entry] = spread[place, 3] + covariance * prior[last] if place else 0.0
            variance += covariance * spread[place, 0]
            own += covariance * spread[place, 1]
            spread[place, 0] = spread[place, 1] = 0.0
        inverse[last], adjoint[last] = variance, own + variance * prior[last] - 1 / prior[last]


@compiled
def solve(starts: Integers, columns: Integers, factor: Floats, values: Floats) -> None:
    """Overwrite `values` with (L'L)^-1 values. Their columns go through vector lanes, and the rest one by one."""
    width = values.shape[1]
    for row in range(len(values) - 1, -1, -1):
        first, last = _span(starts, row)
        for k in range(0, columns_in_lanes(width), LANES):
            some = load(values, row, k) / factor[last]
            for entry in range(first, last):
                other = max(columns[entry], 0)
                store(values, other, k, load(values, other, k) - factor[entry] * some)
            store(values, row, k, some)
        for j in range(np.uint64(columns_in_lanes(width)), np.uint64(width)):
            value = values[row, j] / factor[last]
            for entry in range(first, last):
                values[np.uint64(max(columns[entry], 0)), j] -= factor[entry] * value
            values[row, j] = value
    for row in range(len(values)):
        first, last = _span(starts, row)
        for k in range(0, columns_in_lanes(width), LANES):
            some = load(values, row, k)
            for entry in range(first, last):
                some -= factor[entry] * load(values, max(columns[entry], 0), k)
            store(values, row, k, some / factor[last])
        for j in range(np.uint64(columns_in_lanes(width)), np.uint64(width)):
            value = values[row, j]
            for entry in range(first, last):
                value -= factor[entry] * values[np.uint64(max(columns[entry], 0)), j]
            values[row, j] = value / factor[last]


@compiled
def bring_forward(starts: Integers, columns: Integers, order: Integers, tiles: Integers) -> None:
    """Put each row in the first tile that needs it."""
    for row in order[::-1]:
        for other in columns[starts[row] : starts[row + 1]]:
            tiles[other] = min(tiles[other], tiles[row])


@compiled
def find_entries(starts: Integers, columns: Integers, rows: Integers, wanted: Integers, by_row: Integers) -> Integers:
    """The entry of each pair of a row and a column. `by_row` brings equal rows together."""
    entries, of_column, latest = np.empty(len(rows), np.int64), np.zeros(len(starts), np.int64), -1
    for k in by_row:
        if rows[k] != latest:
            latest = rows[k]
            for entry in range(starts[latest], starts[latest + 1]):
                of_column[columns[entry] + 1] = entry
        entries[k] = of_column[wanted[k] + 1]
    return entries
