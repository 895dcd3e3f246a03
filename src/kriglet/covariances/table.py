"""Any function of distance as a piecewise polynomial in squared distance.

The leading bits of a float name its piece and the remaining bits give the position within it, so a look-up
needs no Bessel function, root or logarithm. A piece's eight coefficients fill one cache line.

A function that ends at the squared distance q = 1 is singular there, as it is at 0. Its table is *folded*: the lower
octaves hold q up to 1/2, and the upper ones hold 1 - q, so that the pieces shrink towards both ends.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from kriglet.arrays import Floats
from kriglet.linalg.lanes import LANES, VECTOR, Lanes, aligned_zeros, array_data, clamp, if_above, lanes_type, shuffle
from kriglet.runtime.compilation import compiled_part, intrinsic

TERMS = LANES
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
_NODES_TO_COEFFICIENTS = np.linalg.inv(np.vander(_NODES, increasing=True)).T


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
    tables = aligned_zeros(len(at_zero), PIECES + 2, TERMS)
    tables[:, 0, 0] = at_zero
    tables[:, 1:-1] = coefficients.reshape(len(at_zero), PIECES, TERMS)
    return tables


def stacked(tables: list[Floats]) -> Floats:
    """Single tables as one array for `look_up`."""
    return np.stack(tables, out=aligned_zeros(len(tables), PIECES + 2, TERMS))


def _transpose(builder: Any, rows: list[Any]) -> list[Any]:
    for bit in (4, 2, 1):
        low = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
        high = [pick + bit for pick in low]
        rows = [shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low) for i in range(LANES)]
    return rows


@compiled_part
def key_of(squared: Lanes) -> Lanes:
    """A squared distance in the form that `look_up` reads."""
    return clamp(squared, _SMALLEST_KEY, _LARGEST_KEY)


@compiled_part
def folded(key: Lanes) -> Lanes:
    """A result of `key_of`, as the key to a folded table."""
    from_start = key_of(key * _KEY_PER_SQUARED)
    from_end = clamp(1.0 - key, _BEYOND_THE_END, _BELOW_HALF) * _KEY_PER_COMPLEMENT
    return if_above(0.5, key, from_start) + if_above(key, _BELOW_HALF, from_end)


@intrinsic
def look_up(_typing: Any, tables: Any, _which: Any, keys: Any, _index: Any) -> Any:
    """Evaluate `tables[which]` at `keys[index]`.

    Keys come from memory, where each lane's bits can be read on their own, and each lane's piece is loaded
    whole. Gathers, and moves from vector to integer registers, are much slower.
    """
    integer = ir.IntType(64)
    words = ir.VectorType(integer, LANES)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        key = builder.gep(arguments[2], [arguments[3]])
        mantissa = builder.shl(builder.bitcast(builder.load(key), words), words([PIECE_BITS] * LANES))
        one_to_two = builder.or_(builder.and_(mantissa, words([(1 << 52) - 1] * LANES)), words([1023 << 52] * LANES))
        position = builder.fsub(builder.bitcast(one_to_two, VECTOR), VECTOR([1.5] * LANES))

        table = builder.bitcast(array_data(context, builder, tables, arguments[0]), VECTOR.as_pointer())
        first_piece = integer(((1023 + OCTAVES.start) << PIECE_BITS) - 1)
        table = builder.gep(table, [builder.sub(builder.mul(arguments[1], integer(PIECES + 2)), first_piece)])
        pieces = []
        for lane in range(LANES):
            bits = builder.load(builder.gep(builder.bitcast(key, integer.as_pointer()), [integer(lane)]))
            pieces.append(builder.load(builder.gep(table, [builder.lshr(bits, integer(52 - PIECE_BITS))])))
        *coefficients, value = _transpose(builder, pieces)
        for coefficient in reversed(coefficients):
            value = builder.fadd(builder.fmul(value, position, flags=["contract"]), coefficient, flags=["contract"])
        return value

    return lanes_type(tables, types.intp, keys, types.intp), generate
