"""Cholesky factorisation of small matrices, one in each vector lane.

A matrix is its lower triangle, packed row by row, followed by `SPARE_ROWS` rows of zeros that let the
factorisation work in whole blocks. The factor overwrites it, with the reciprocal of each diagonal entry.
"""

from kriglet.linalg.lanes import Lanes, Pointer, advance, filled, if_above, root
from kriglet.runtime.compilation import compiled_part

SPARE_ROWS = 4


def packed_size(size: int) -> int:
    return (size + SPARE_ROWS) * (size + SPARE_ROWS + 1) // 2


@compiled_part
def row_of(matrix: Pointer, i: int) -> Pointer:
    return advance(matrix, (i * (i + 1)) >> 1)


@compiled_part
def _reciprocal_root(pivot: Lanes, floor: float) -> Lanes:
    return if_above(pivot, floor, 1.0 / root(pivot))


@compiled_part
def factorise(matrix: Pointer, size: int, floor: float) -> None:
    """Factorise in place. A row whose pivot is at most `floor` repeats earlier rows and gets weight zero."""
    for j in range(0, size, 2):
        left, right = row_of(matrix, j), row_of(matrix, j + 1)
        first, between, second = left[j], right[j], right[j + 1]
        for k in range(j):
            first -= left[k] * left[k]
            between -= left[k] * right[k]
            second -= right[k] * right[k]
        first = _reciprocal_root(first, floor)
        between *= first
        second = _reciprocal_root(second - between * between, floor)
        left[j], right[j], right[j + 1] = first, between, second

        # Four rows by two columns: eight independent sums keep the multipliers busy.
        for i in range(j + 2, size, 4):
            a, b, c, d = row_of(matrix, i), row_of(matrix, i + 1), row_of(matrix, i + 2), row_of(matrix, i + 3)
            a0, b0, c0, d0 = a[j], b[j], c[j], d[j]
            a1, b1, c1, d1 = a[j + 1], b[j + 1], c[j + 1], d[j + 1]
            for k in range(j):
                u, v = left[k], right[k]
                a0, b0, c0, d0 = a0 - a[k] * u, b0 - b[k] * u, c0 - c[k] * u, d0 - d[k] * u
                a1, b1, c1, d1 = a1 - a[k] * v, b1 - b[k] * v, c1 - c[k] * v, d1 - d[k] * v
            a0, b0, c0, d0 = a0 * first, b0 * first, c0 * first, d0 * first
            a[j], a[j + 1] = a0, (a1 - a0 * between) * second
            b[j], b[j + 1] = b0, (b1 - b0 * between) * second
            c[j], c[j + 1] = c0, (c1 - c0 * between) * second
            d[j], d[j + 1] = d0, (d1 - d0 * between) * second


@compiled_part
def dot(left: Pointer, right: Pointer, size: int) -> Lanes:
    total = filled(0.0)
    for k in range(size):
        total += left[k] * right[k]
    return total


@compiled_part
def solve_lower(factor: Pointer, vector: Pointer, size: int) -> None:
    """Overwrite `vector` with L^-1 vector."""
    for i in range(size):
        row = row_of(factor, i)
        vector[i] = (vector[i] - dot(row, vector, i)) * row[i]


@compiled_part
def solve_upper(factor: Pointer, vector: Pointer, size: int) -> None:
    """Overwrite `vector` with L^-T vector."""
    for i in range(size - 1, -1, -1):
        row = row_of(factor, i)
        solved = vector[i] * row[i]
        vector[i] = solved
        for k in range(i):
            vector[k] -= row[k] * solved
