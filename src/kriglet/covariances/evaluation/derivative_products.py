"""Each derivative of a small covariance matrix times one vector, without storing any of those matrices.

They are taken bundle by bundle, so that the pieces in use stay in the fastest cache, and in each bundle row by row.
Row i of the lower triangle adds to entry i of the product, and its mirror image adds to the entries before.
"""

from collections.abc import Callable
from typing import Any

from kriglet.arrays import Floats
from kriglet.covariances.evaluation.look_up import look_up, look_up_four, look_up_two
from kriglet.covariances.evaluation.runs import is_non_stationary, locate_run, row_among, with_factors
from kriglet.covariances.evaluation.terms import Bundled
from kriglet.covariances.tables.table import WIDEST_BUNDLE
from kriglet.linalg.lanes import Pointer, advance, filled, in_registers
from kriglet.runtime.compilation import compiled_part


@compiled_part
def add_derivatives_times(
    bundled: Bundled,
    places: Pointer,
    width: int,
    size: int,
    vector: Pointer,
    scratch: Pointer,
    out: Pointer,
    stride: int,
) -> None:
    """Add the matrix of function k + 1 among `size` places, times `vector`, to `out + k * stride`, for every k.

    The `additions` are left to the caller.
    """
    tables, terms, first = bundled.tables, bundled.terms, 0
    located, scaled, unread, values = (
        scratch,
        advance(scratch, 2 * size),
        advance(scratch, 3 * size),
        advance(scratch, 4 * size),
    )
    while first < len(terms):
        lead = terms[first]
        is_plain = not is_non_stationary(lead, row_among(places, width, 0))
        sums = (
            _product_of(lead.plain_readers[0] * is_plain, out, stride, unread),
            _product_of(lead.plain_readers[1] * is_plain, out, stride, unread),
            _product_of(lead.plain_readers[2] * is_plain, out, stride, unread),
            _product_of(lead.plain_readers[3] * is_plain, out, stride, unread),
        )
        for i in range(size):
            run = row_among(places, width, i)
            locate_run(lead, run, located)
            if lead.bundle_width == 1:
                _row_of_one(tables, lead.table, located, i, vector, sums, values, size)
            elif lead.bundle_width == 2:
                _row_of_two(tables, lead.table, located, i, vector, sums, values, size)
            else:
                _row_of_four(tables, lead.table, located, i, vector, sums, values, size)
            for t in range(first, lead.bundle_end):
                term = terms[t]
                row, product = advance(values, term.slot * size), _product_of(term.function, out, stride, unread)
                if is_plain and term.is_plain_reader:
                    product[i] += term.at_zero * vector[i]
                else:
                    row[i] = filled(term.at_zero)
                    _add_row_and_column(with_factors(term, run, row, scaled), i, vector, product)
        first = lead.bundle_end


@compiled_part
def _product_of(function: int, out: Pointer, stride: int, unread: Pointer) -> Pointer:
    return advance(out, (function - 1) * stride) if function else unread


def _row_of(look_up_bundle: Any, width: int) -> Callable[..., None]:
    @compiled_part
    def row(
        tables: Floats, table: int, located: Pointer, i: int, vector: Pointer, sums: tuple, values: Pointer, size: int
    ) -> None:
        """Look up row i before the diagonal. Each table's entries go to `values`, and their part at once to `sums`."""
        entries, totals, own = in_registers(), in_registers(), vector[i]
        for slot in range(width):
            totals[slot] = filled(0.0)
        for j in range(i):
            look_up_bundle(tables, table, advance(located, 2 * j), entries, 1)
            other = vector[j]
            for slot in range(width):
                values[slot * size + j] = entries[slot]
                totals[slot] += entries[slot] * other
                sums[slot][j] += entries[slot] * own
        for slot in range(width):
            sums[slot][i] += totals[slot]

    return row


_row_of_one, _row_of_two, _row_of_four = map(_row_of, (look_up, look_up_two, look_up_four), (1, 2, WIDEST_BUNDLE))


@compiled_part
def _add_row_and_column(row: Pointer, i: int, vector: Pointer, out: Pointer) -> None:
    """What row i of a symmetric matrix's lower triangle, and its mirror image, add to the product with `vector`."""
    own = vector[i]
    even, odd = out[i] + row[i] * own, filled(0.0)
    for j in range(0, i - 1, 2):
        first, second = row[j], row[j + 1]
        even, odd = even + first * vector[j], odd + second * vector[j + 1]
        out[j], out[j + 1] = out[j] + first * own, out[j + 1] + second * own
    if i & 1:
        odd += row[i - 1] * vector[i - 1]
        out[i - 1] += row[i - 1] * own
    out[i] = even + odd
