"""B A^-1 B' for sparse rows B and many matrices A of one pattern, which go side by side in vector lanes.

It is minus the Schur complement of A in [[A, B'], [B, 0]]. So the rows of B join the multifrontal elimination as its
last front, each meets only the fronts above its own entries, and no factor is kept.

A front's *panel* holds its packed leading block, padded to whole blocks, and then its border's rows at that width.
Its *corner* holds the lower triangle, row by row, of what is to be subtracted from later fronts.
"""

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.linalg.batched import BLOCK, dots, factorise, packed_size, row_of, solve_lower
from kriglet.linalg.dissection import dissect
from kriglet.linalg.fronts import Front, FrontTree
from kriglet.linalg.lanes import LANES, advance, aligned_empty, aligned_zeros, filled, lanes_of, whole_lanes
from kriglet.runtime.compilation import compiled, compiled_part


class InverseProducts:
    """The pattern is given as to `SparsePattern`."""

    def __init__(self, rows: Integers, columns: Integers, points: Floats | None, vectors: sparse.csr_array) -> None:
        (count, size), border = vectors.shape, vectors.tocoo()
        groups = [*dissect(size, rows, columns, points), size + np.arange(count)]
        self._fronts = FrontTree(groups, np.r_[rows, size + border.row], np.r_[columns, border.col]).fronts
        self._border = border.data

    def __call__(self, first: Floats, second: Floats, weights: Floats) -> Floats:
        """For the entries `first + weight * second` and each weight, the product's lower triangle, row by row."""
        padded = aligned_empty(whole_lanes(len(weights)) // LANES, LANES)
        padded.ravel()[:] = np.pad(weights, (0, padded.size - len(weights)), mode="edge")
        first, second = np.r_[first, self._border], np.r_[second, 0 * self._border]
        corners: dict[Front, Floats] = {}
        for front in self._fronts:
            width, border = front.width, len(front.border)
            stride = width + -width % BLOCK
            sizes = width, stride, packed_size(stride)
            panel = aligned_zeros(len(padded), sizes[2] + (border + BLOCK) * stride, LANES)
            for child, rows in front.children:
                _subtract_from_panel(panel, sizes, rows, corners[child])
            if front is self._fronts[-1]:
                break
            corners[front] = corner = aligned_empty(len(padded), packed_size(border), LANES)
            _eliminate(panel, sizes, front.places, first[front.entries], second[front.entries], padded, border, corner)
            for child, rows in front.children:
                _add_to_corner(corner, width, rows, corners.pop(child))
        lower = panel[:, : width * (width + 1) // 2].transpose(0, 2, 1)
        return -lower.reshape(padded.size, -1)[: len(weights)]


@compiled_part
def _start_of(row: int, sizes: tuple) -> int:
    """Of a row in a panel."""
    width, stride, packed = sizes
    return (row * (row + 1)) >> 1 if row < width else packed + (row - width) * stride


@compiled
def _subtract_from_panel(panels: Floats, sizes: tuple, rows: Integers, children: Floats) -> None:
    leading = np.searchsorted(rows, sizes[0])
    for batch in range(len(panels)):
        panel, child = lanes_of(panels[batch]), lanes_of(children[batch])
        for i in range(len(rows)):
            target, source = advance(panel, _start_of(rows[i], sizes)), row_of(child, i)
            for j in range(min(i + 1, leading)):
                target[rows[j]] -= source[j]


@compiled
def _add_to_corner(corners: Floats, width: int, rows: Integers, children: Floats) -> None:
    leading = np.searchsorted(rows, width)
    for batch in range(len(corners)):
        corner, child = lanes_of(corners[batch]), lanes_of(children[batch])
        for i in range(leading, len(rows)):
            target, source = row_of(corner, rows[i] - width), row_of(child, i)
            for j in range(leading, i + 1):
                target[rows[j] - width] += source[j]


@compiled
def _eliminate(
    panels: Floats,
    sizes: tuple,
    places: Integers,
    first: Floats,
    second: Floats,
    weights: Floats,
    border: int,
    corners: Floats,
) -> None:
    """Add the matrix's own entries, factorise the panel, and write the square of its border's rows to the corner."""
    width, stride, packed = sizes
    for batch in range(len(panels)):
        panel, corner, weight = lanes_of(panels[batch]), lanes_of(corners[batch]), lanes_of(weights)[batch]
        for entry, place in enumerate(places):
            panel[_start_of(place // width, sizes) + place % width] += first[entry] + weight * second[entry]
        for row in range(width, stride):
            row_of(panel, row)[row] = filled(1.0)
        below = advance(panel, packed)
        factorise(panel, stride, 0.0)
        for i in range(0, border, BLOCK):
            solve_lower(panel, advance(below, i * stride), BLOCK, stride)
        for i in range(border):  # What runs past the end of a row is overwritten by the next.
            for j in range(0, i + 1, BLOCK):
                dots(advance(below, j * stride), advance(below, i * stride), stride, advance(row_of(corner, i), j), 1)
