"""The look-up of eight squared distances at once, in the tables that `covariances/tables/table.py` lays out."""

from typing import Any

from llvmlite import ir
from numba import types

from kriglet.covariances.tables.table import OCTAVES, PIECE_BITS, PIECES, PIECES_PER_OCTAVE, TERMS, WIDEST_BUNDLE
from kriglet.linalg.lanes import LANES, VECTOR, array_data, exchanged, shuffle, splat
from kriglet.runtime.compilation import intrinsic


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
