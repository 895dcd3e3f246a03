"""Any function of distance as a piecewise polynomial in squared distance.

The leading bits of a float name its piece and the remaining bits give the position within it, so a look-up
needs no Bessel function, root or logarithm. A piece's eight coefficients fill one cache line. Tables that are read at
the same distances can be interleaved as a *bundle*, which halves the cost of each.

A function that ends at the squared distance q = 1 is singular there, as it is at 0. Its table is *folded*: the lower
octaves hold q up to 1/2, and the upper ones hold 1 - q, so that the pieces shrink towards both ends.
"""

import numpy as np

from kriglet.arrays import Floats
from kriglet.linalg.lanes import LANES, Lanes, aligned_empty, clamp, if_above
from kriglet.runtime.compilation import compiled_part

TERMS = LANES
WIDEST_BUNDLE = 4
PIECE_BITS = 3
PIECES_PER_OCTAVE = 1 << PIECE_BITS
# Squared distances, in the table's unit, from 2**-140 (below the precision of any coordinate) to 2**14.
OCTAVES = range(-140, 14)
PIECES = len(OCTAVES) * PIECES_PER_OCTAVE
_SMALLEST_KEY, _LARGEST_KEY = 0.99 * 2.0**OCTAVES.start, 2.0**OCTAVES.stop
_END_OCTAVES = 53  # of 1 - q, from a float's precision up to 1/2; the lowest stands for all that lies beyond the end
_FOLD = OCTAVES.stop - _END_OCTAVES
_KEY_PER_SQUARED, _KEY_PER_COMPLEMENT = 2.0 ** (_FOLD + 1), 2.0 ** (OCTAVES.stop + 1)
_BEYOND_THE_END, _BELOW_HALF = 2.0 ** (-_END_OCTAVES - 1), float(np.nextafter(0.5, 0))

_NODES = -0.5 * np.cos(np.pi * (np.arange(TERMS) + 0.5) / TERMS)
# The polynomials are in the distance from the middle of a piece, as a share of the start of its octave.
_NODES_TO_COEFFICIENTS = np.linalg.inv(np.vander(_NODES, increasing=True)).T * PIECES_PER_OCTAVE ** np.arange(TERMS)


def nodes(octaves: Floats) -> Floats:
    """The squared distances at which a function is sampled, of shape (octaves, pieces, terms)."""
    within = 1 + (np.arange(PIECES_PER_OCTAVE)[:, None] + 0.5 + _NODES) / PIECES_PER_OCTAVE
    return np.exp2(octaves)[:, None, None] * within


def folded_nodes() -> tuple[Floats, Floats]:
    """q and 1 - q at the nodes of a folded table."""
    squared = nodes(np.arange(OCTAVES.start, _FOLD, dtype=float)) / _KEY_PER_SQUARED
    complement = nodes(np.arange(_FOLD, OCTAVES.stop, dtype=float)) / _KEY_PER_COMPLEMENT
    complement[0] = 0
    return np.concatenate([squared, 1 - complement]), np.concatenate([1 - squared, complement])


def interpolate(values: Floats) -> Floats:
    """Polynomial coefficients from values at `nodes`."""
    # Taking out a piece's level first keeps rounding errors at the size of its variation.
    coefficients = (values - values[..., :1]) @ _NODES_TO_COEFFICIENTS
    coefficients[..., 0] += values[..., 0]
    return coefficients


def assemble(coefficients: Floats, at_zero: Floats) -> Floats:
    """Tables for `look_up`, with one piece for all distances below the octaves and one for all above."""
    tables = aligned_empty(len(at_zero), PIECES + 2, TERMS)
    tables[:, 0] = tables[:, -1] = 0
    tables[:, 0, 0] = at_zero
    tables[:, 1:-1] = coefficients.reshape(len(at_zero), PIECES, TERMS)
    return tables


def stacked(tables: list[Floats]) -> Floats:
    """Single tables as one array for `look_up`."""
    return np.stack(tables, out=aligned_empty(len(tables), PIECES + 2, TERMS))


def interleave(tables: list[Floats], bundle: Floats) -> None:
    """Fill the memory of as many tables with these 1, 2 or 4, as a bundle.

    Each of its pieces has a cache line for each table. Of w lines, line t holds all tables' terms t, t + w, and so on.
    """
    width = len(tables)
    lines = bundle.reshape(PIECES + 2, width, width, -1)
    for slot, each in enumerate(tables):
        for term in range(TERMS):
            lines[:, term % width, slot, term // width] = each[:, term]


@compiled_part
def key_of(squared: Lanes) -> Lanes:
    """A squared distance in the form that `locate` reads."""
    return clamp(squared, _SMALLEST_KEY, _LARGEST_KEY)


@compiled_part
def folded(key: Lanes) -> Lanes:
    """A result of `key_of`, as the key to a folded table."""
    from_start = key_of(key * _KEY_PER_SQUARED)
    from_end = clamp(1.0 - key, _BEYOND_THE_END, _BELOW_HALF) * _KEY_PER_COMPLEMENT
    return if_above(0.5, key, from_start) + if_above(key, _BELOW_HALF, from_end)
