"""Cholesky factorisation of small matrices, one in each vector lane.

A matrix is its lower triangle, packed row by row, followed by `SPARE_ROWS` rows of zeros that let the
factorisation work in whole blocks. The factor overwrites it, with the reciprocal of each diagonal entry.

Work goes in blocks of four rows, or four vectors, by two columns: eight independent sums keep the multipliers busy.
Where registers are few, a block is taken in halves. Vectors come in fours, `stride_of(size)` apart,
and end in a zero if the size is odd.
"""

from collections.abc import Callable

from kriglet.linalg.lanes import Lanes, Pointer, advance, filled, has_many_registers, if_above, in_registers, root
from kriglet.runtime.compilation import compiled_part

SPARE_ROWS = BLOCK = 4


def packed_size(size: int) -> int:
    return (size + SPARE_ROWS) * (size + SPARE_ROWS + 1) // 2


def stride_of(size: int) -> int:
    return size + size % 2


@compiled_part
def row_of(matrix: Pointer, i: int) -> Pointer:
    return advance(matrix, (i * (i + 1)) >> 1)


@compiled_part
def _reciprocal_root(pivot: Lanes, floor: float) -> Lanes:
    return if_above(pivot, floor, 1.0 / root(pivot))


@compiled_part
def factorise(matrix: Pointer, size: int, floor: float) -> None:
    """Factorise in place. A row whose pivot is at most `floor` repeats earlier rows and gets weight zero."""
    for i in range(0, size, BLOCK):  # Row by row, so that the rows in hand stay in the fastest cache.
        a, b, c, d = row_of(matrix, i), row_of(matrix, i + 1), row_of(matrix, i + 2), row_of(matrix, i + 3)
        for j in range(0, i, 2):
            _forward(matrix, j, j, (a, b, c, d))
        _factorise_corner(a, b, c, d, i, floor)


@compiled_part
def _factorise_corner(a: Pointer, b: Pointer, c: Pointer, d: Pointer, i: int, floor: float) -> None:
    """The block on the diagonal of rows i to i + 3, whose earlier entries are done."""
    aa, ba, ca, da = a[i], b[i], c[i], d[i]
    bb, cb, db, cc, dc, dd = b[i + 1], c[i + 1], d[i + 1], c[i + 2], d[i + 2], d[i + 3]
    for k in range(i):
        aa, ba, ca, da = aa - a[k] * a[k], ba - b[k] * a[k], ca - c[k] * a[k], da - d[k] * a[k]
        bb, cb, db = bb - b[k] * b[k], cb - c[k] * b[k], db - d[k] * b[k]
        cc, dc, dd = cc - c[k] * c[k], dc - d[k] * c[k], dd - d[k] * d[k]
    aa = _reciprocal_root(aa, floor)
    ba, ca, da = ba * aa, ca * aa, da * aa
    bb = _reciprocal_root(bb - ba * ba, floor)
    cb, db = (cb - ca * ba) * bb, (db - da * ba) * bb
    cc = _reciprocal_root(cc - ca * ca - cb * cb, floor)
    dc = (dc - da * ca - db * cb) * cc
    a[i], b[i], c[i], d[i] = aa, ba, ca, da
    b[i + 1], c[i + 1], d[i + 1], c[i + 2], d[i + 2] = bb, cb, db, cc, dc
    d[i + 3] = _reciprocal_root(dd - da * da - db * db - dc * dc, floor)


def _in_halves_if_need_be(step: Callable[[Pointer, int, int, tuple], None]) -> Callable[..., None]:
    @compiled_part
    def on_block(factor: Pointer, j: int, end: int, rows: tuple) -> None:
        if has_many_registers():
            step(factor, j, end, rows)
        else:
            step(factor, j, end, (rows[0], rows[1]))
            step(factor, j, end, (rows[2], rows[3]))

    return on_block


@_in_halves_if_need_be
@compiled_part
def _forward(factor: Pointer, j: int, end: int, rows: tuple) -> None:
    """Forward substitution in entries j and j + 1 of some rows, which reads their entries up to `end`."""
    left, right, firsts, seconds = row_of(factor, j), row_of(factor, j + 1), in_registers(), in_registers()
    for r in range(len(rows)):
        firsts[r], seconds[r] = rows[r][j], rows[r][j + 1]
    for k in range(end):
        u, v = left[k], right[k]
        for r in range(len(rows)):
            firsts[r], seconds[r] = firsts[r] - rows[r][k] * u, seconds[r] - rows[r][k] * v
    first, between, second = left[j], right[j], right[j + 1]
    for r in range(len(rows)):
        solved = firsts[r] * first
        rows[r][j], rows[r][j + 1] = solved, (seconds[r] - solved * between) * second


@_in_halves_if_need_be
@compiled_part
def _backward(factor: Pointer, j: int, end: int, rows: tuple) -> None:
    """Back substitution in entries j + 1 and j of some rows, which reads their later entries up to `end`."""
    entries, firsts, seconds = advance(row_of(factor, end - 1), j), in_registers(), in_registers()
    for r in range(len(rows)):
        firsts[r], seconds[r] = rows[r][j], rows[r][j + 1]
    for k in range(end - 1, j + 1, -1):
        u, v, entries = entries[0], entries[1], advance(entries, -k)
        for r in range(len(rows)):
            firsts[r], seconds[r] = firsts[r] - rows[r][k] * u, seconds[r] - rows[r][k] * v
    first, between, second = row_of(factor, j)[j], row_of(factor, j + 1)[j], row_of(factor, j + 1)[j + 1]
    for r in range(len(rows)):
        solved = seconds[r] * second
        rows[r][j], rows[r][j + 1] = (firsts[r] - solved * between) * first, solved


@compiled_part
def _four(vectors: Pointer, stride: int) -> tuple:
    return vectors, advance(vectors, stride), advance(vectors, 2 * stride), advance(vectors, 3 * stride)


@compiled_part
def solve_lower(factor: Pointer, vectors: Pointer, count: int, stride: int) -> None:
    """Overwrite each vector with L^-1 vector."""
    for j in range(0, stride, 2):
        for start in range(0, count, BLOCK):
            _forward(factor, j, j, _four(advance(vectors, start * stride), stride))


@compiled_part
def solve_upper(factor: Pointer, vectors: Pointer, count: int, stride: int) -> None:
    """Overwrite each vector with L^-T vector."""
    for j in range(stride - 2, -1, -2):
        for start in range(0, count, BLOCK):
            _backward(factor, j, stride, _four(advance(vectors, start * stride), stride))


@compiled_part
def solve_upper_one(factor: Pointer, vector: Pointer, stride: int) -> None:
    """The same for a single vector, two rows at a time."""
    for j in range(stride - 2, -1, -2):
        left, right = row_of(factor, j), row_of(factor, j + 1)
        second = vector[j + 1] * right[j + 1]
        first = (vector[j] - second * right[j]) * left[j]
        vector[j], vector[j + 1] = first, second
        for k in range(j):
            vector[k] = vector[k] - right[k] * second - left[k] * first


@compiled_part
def dots(vectors: Pointer, other: Pointer, stride: int, out: Pointer, step: int) -> None:
    """The product of each of four vectors with another, into `out[0]`, `out[step]` and so on."""
    a, b, c, d = _four(vectors, stride)
    a0 = b0 = c0 = d0 = a1 = b1 = c1 = d1 = filled(0.0)
    for k in range(0, stride, 2):
        u, v = other[k], other[k + 1]
        a0, b0, c0, d0 = a0 + a[k] * u, b0 + b[k] * u, c0 + c[k] * u, d0 + d[k] * u
        a1, b1, c1, d1 = a1 + a[k + 1] * v, b1 + b[k + 1] * v, c1 + c[k + 1] * v, d1 + d[k + 1] * v
    out[0], out[step], out[2 * step], out[3 * step] = a0 + a1, b0 + b1, c0 + c1, d0 + d1


@compiled_part
def dot(left: Pointer, right: Pointer, stride: int) -> Lanes:
    even = odd = filled(0.0)
    for k in range(0, stride, 2):
        even, odd = even + left[k] * right[k], odd + left[k + 1] * right[k + 1]
    return even + odd
