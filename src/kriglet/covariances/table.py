"""Any function of distance as a piecewise polynomial in squared distance.

The leading bits of a float name its piece and the remaining bits give the position within it, so a look-up
needs no Bessel function, root or logarithm. A piece's eight coefficients fill one cache line. Tables that are read at
the same distances can be interleaved as a *bundle*, which halves the cost of each.

A function that ends at the squared distance q = 1 is singular there, as it is at 0. Its table is *folded*: the lower
octaves hold q up to 1/2, and the upper ones hold 1 - q, so that the pieces shrink towards both ends.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from kriglet.arrays import Floats
from kriglet.linalg.lanes import (
    LANES,
    VECTOR,
    Lanes,
    aligned_empty,
    array_data,
    at_most,
    clamp,
    exchanged,
    if_above,
    shuffle,
    splat,
)
from kriglet.runtime.compilation import compiled_part, intrinsic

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
def key_of(scale: Lanes, squared: Lanes) -> Lanes:
    """A squared distance, times `scale`, in the form that `locate` reads."""
    return at_most(scale * squared + _SMALLEST_KEY, _LARGEST_KEY)


@compiled_part
def folded(key: Lanes) -> Lanes:
    """A result of `key_of`, as the key to a folded table."""
    from_start = clamp(key * _KEY_PER_SQUARED, _SMALLEST_KEY, _LARGEST_KEY)
    from_end = clamp(1.0 - key, _BEYOND_THE_END, _BELOW_HALF) * _KEY_PER_COMPLEMENT
    return if_above(0.5, key, from_start) + if_above(key, _BELOW_HALF, from_end)


@intrinsic
def locate(_typing: Any, key: Any, out: Any) -> Any:
    """Put the numbers of the keys' pieces, as 16-bit integers, in `out[0]`, and the positions in them in `out[1]`."""
    words, below = ir.VectorType(ir.IntType(64), LANES), 52 - PIECE_BITS

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits, out = builder.bitcast(arguments[0], words), arguments[1]
        pieces = builder.trunc(builder.lshr(bits, words([below] * LANES)), ir.VectorType(ir.IntType(16), LANES))
        from_one = builder.or_(builder.and_(bits, words([(1 << below) - 1] * LANES)), words([1023 << 52] * LANES))
        position = builder.fsub(builder.bitcast(from_one, VECTOR), VECTOR([1 + 0.5 / PIECES_PER_OCTAVE] * LANES))
        builder.store(pieces, builder.bitcast(out, pieces.type.as_pointer()))
        builder.store(position, builder.gep(out, [ir.IntType(64)(1)]))
        return context.get_dummy_value()

    return types.none(key, out), generate


def _looking_up(width: int) -> Any:
    """Make the look-up of a bundle of `width` tables.

    Each lane's piece is loaded whole, since gathers are much slower. Loads limit the speed, so the pieces' numbers
    are read four at a time. Horner's rule joins a piece's lines before they are transposed, so that the whole bundle
    pays for one transposition.
    """
    integer, groups = ir.IntType(64), TERMS // width

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tables, which, located, out, stride = arguments
        table = builder.bitcast(array_data(context, builder, signature.args[0], tables), VECTOR.as_pointer())
        first_line = integer(width * (((1023 + OCTAVES.start) << PIECE_BITS) - 1))
        table = builder.gep(table, [builder.sub(builder.mul(which, integer(PIECES + 2)), first_line)])
        numbers, positions = (builder.bitcast(located, each.as_pointer()) for each in (integer, ir.DoubleType()))
        # LLVM would split an ordinary load into four again.
        fours, rows = [builder.load_atomic(builder.gep(numbers, [integer(k)]), "unordered", 8) for k in (0, 1)], []
        for lane in range(LANES):
            number = builder.and_(builder.lshr(fours[lane // 4], integer(16 * (lane % 4))), integer(0xFFFF))
            piece = builder.gep(table, [builder.mul(number, integer(width))])
            lines = [builder.load(builder.gep(piece, [integer(line)])) for line in range(width)]
            own = splat(builder, builder.load(builder.gep(positions, [integer(LANES + lane)])))
            rows.append(_horner(builder, lines, own))
        position = builder.load(builder.gep(located, [integer(1)]))
        for _ in range(width.bit_length() - 1):
            position = builder.fmul(position, position)
        for slot, value in enumerate(_summed_groups(builder, rows, groups, position)):
            builder.store(value, builder.gep(out, [builder.mul(stride, integer(slot))]))
        return context.get_dummy_value()

    @intrinsic
    def look_up(_typing: Any, tables: Any, _which: Any, located: Any, out: Any, _stride: Any) -> Any:
        """Evaluate the bundle at `tables[which]` at a result of `locate`. Its table k fills `out[k * stride]`."""
        return types.none(tables, types.intp, located, out, types.intp), generate

    return look_up


def _summed_groups(builder: Any, vectors: list[Any], groups: int, position: Any) -> list[Any]:
    """Each lane's vector holds polynomials of `groups` terms. Return each polynomial's value in all lanes.

    This is a transposition. Its first rounds bring two terms together, which Estrin's rule joins at once, so that
    later rounds have fewer vectors to move.
    """
    rows = dict(enumerate(vectors))
    for bit in (1, 2, 4):
        pairs, rows = {i: exchanged(builder, rows[i], rows[i | bit], bit) for i in rows if not i & bit}, {}
        for i, (low, high) in pairs.items():
            if bit < groups:
                power = shuffle(builder, position, position, [i + lane % (2 * bit) for lane in range(LANES)])
                rows[i] = _horner(builder, [low, high], power)
            else:
                rows[i], rows[i | bit] = low, high
        position = builder.fmul(position, position)
    return [rows[i] for i in sorted(rows)]


def _horner(builder: Any, coefficients: list[Any], position: Any) -> Any:
    value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = builder.fadd(builder.fmul(value, position, flags=["contract"]), coefficient, flags=["contract"])
    return value


look_up, look_up_two, look_up_four = map(_looking_up, (1, 2, WIDEST_BUNDLE))
