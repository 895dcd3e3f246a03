"""The columns of a matrix's row, taken through vector lanes even where they do not fill the last eight.

That needs masked loads and stores, which are quick only with AVX-512. Elsewhere, the last columns go one by one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kriglet.linalg.lanes import LANES, VECTOR, has_avx512, lanes_type, shuffle
from kriglet.runtime.compilation import intrinsic

_FEWEST_MASKED = 3  # One or two columns are quicker on their own.
_INDICES, _ALIGNMENT = ir.VectorType(ir.IntType(64), LANES), ir.IntType(32)(8)


def _address(context: Any, builder: Any, matrix: Any, arguments: Any) -> Any:
    source = context.make_array(matrix)(context, builder, arguments[0])
    offset = builder.add(builder.mul(arguments[1], builder.extract_value(source.shape, 1)), arguments[2])
    return builder.bitcast(builder.gep(source.data, [offset]), VECTOR.as_pointer())


def _masked(context: Any, builder: Any, name: str, matrix: Any, arguments: Any) -> Any:
    """LLVM's masked load or store, of the lanes that lie within the row."""
    width = builder.extract_value(context.make_array(matrix)(context, builder, arguments[0]).shape, 1)
    left = builder.insert_element(_INDICES(ir.Undefined), builder.sub(width, arguments[2]), ir.IntType(32)(0))
    mask = builder.icmp_signed("<", _INDICES(list(range(LANES))), shuffle(builder, left, left, [0] * LANES))
    where = [_address(context, builder, matrix, arguments), _ALIGNMENT, mask]
    result, operands = (VECTOR, [*where, VECTOR(None)]) if name == "load" else (ir.VoidType(), [arguments[3], *where])
    kind = ir.FunctionType(result, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v8f64.p0"), operands)


@intrinsic
def columns_in_lanes(_typing: Any, _width: Any) -> Any:
    """How many of a row's first columns should go through lanes."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        [width] = arguments
        rest = builder.urem(width, width.type(LANES))
        is_masked = builder.icmp_unsigned(">=", rest, width.type(_FEWEST_MASKED if has_avx512(context) else LANES))
        return builder.select(is_masked, width, builder.sub(width, rest))

    return types.intp(types.intp), generate


@intrinsic
def load(_typing: Any, matrix: Any, _row: Any, _column: Any) -> Any:
    """`matrix[row, column : column + LANES]` of a C-ordered array, from a column that `columns_in_lanes` counts."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if has_avx512(context):
            return _masked(context, builder, "load", matrix, arguments)
        return builder.load(_address(context, builder, matrix, arguments), align=8)

    return lanes_type(matrix, types.intp, types.intp), generate


@intrinsic
def store(_typing: Any, matrix: Any, _row: Any, _column: Any, _value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if has_avx512(context):
            _masked(context, builder, "store", matrix, arguments)
        else:
            builder.store(arguments[3], _address(context, builder, matrix, arguments), align=8)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, lanes_type), generate


@intrinsic
def prefetch(_typing: Any, matrix: Any, _row: Any, _column: Any) -> Any:
    """Start to bring `matrix[row, column]` into the cache."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word, byte = ir.IntType(32), ir.IntType(8)
        address = builder.bitcast(_address(context, builder, matrix, arguments), byte.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to be read, into every level, as data
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp), generate
