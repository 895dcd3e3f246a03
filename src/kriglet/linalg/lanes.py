"""A vector of eight floats as a Numba type, so that a kernel solves eight small problems side by side.

Arithmetic on `Lanes` reads like scalar code. LLVM maps it to the widest registers the processor has.
"""

import math
import operator
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from kriglet.arrays import Floats
from kriglet.runtime.compilation import intrinsic

LANES = 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)

Lanes = Any  # only compiled code holds these two
Pointer = Any


class _LanesType(types.Type):
    pass


lanes_type = _LanesType("Lanes")
_pointer_type = types.CPointer(lanes_type)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a 64-byte boundary, as `lanes_of` needs."""
    return _aligned(np.zeros(math.prod(shape) + LANES), shape)


def aligned_empty(*shape: int) -> Floats:
    """The same without the zeros."""
    return _aligned(np.empty(math.prod(shape) + LANES), shape)


def several_zeros(*shapes: tuple[int, ...]) -> list[Floats]:
    """Aligned arrays of Lanes with these shapes, in one stretch of memory."""
    ends = list(accumulate(map(math.prod, shapes)))
    memory = aligned_zeros(ends[-1], LANES)
    return [
        memory[end - math.prod(shape) : end].reshape(*shape, LANES) for shape, end in zip(shapes, ends, strict=True)
    ]


def _aligned(memory: Floats, shape: tuple[int, ...]) -> Floats:
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + len(memory) - LANES].reshape(shape)


def whole_lanes(count: int) -> int:
    """Round `count` up to a multiple of the vector width."""
    return -(-count // LANES) * LANES


def has_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[-1].split(",")


@intrinsic
def has_many_registers(_typing: Any) -> Any:
    """AVX-512's registers hold 32 Lanes. Those of AVX2 and of ARM hold eight."""
    return types.boolean(), lambda context, _b, _s, _a: context.get_constant(types.boolean, has_avx512(context))


def shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks))


def splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return shuffle(builder, first, first, [0] * LANES)


def exchanged(builder: Any, left: Any, right: Any, bit: int) -> tuple[Any, Any]:
    """A round of a transposition: the lanes of `left` that have the `bit` swap with those of `right` that lack it."""
    low = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
    return shuffle(builder, left, right, low), shuffle(builder, left, right, [pick + bit for pick in low])


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    for bit in (4, 2, 1):
        for i in (i for i in range(LANES) if not i & bit):
            rows[i], rows[i | bit] = exchanged(builder, rows[i], rows[i | bit], bit)
    return rows


def array_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _as_vector(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    if value_type == lanes_type:
        return value
    return splat(builder, context.cast(builder, value, value_type, types.float64))


def _lanewise(emit: Callable[..., Any]) -> Any:
    """Make a function of Lanes, or of numbers that fill every lane, from the code that emits it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(signature.args, arguments, strict=True)
        return emit(builder, *(_as_vector(context, builder, *operand) for operand in operands))

    return intrinsic(
        {
            1: lambda _typing, a: (lanes_type(a), generate),
            2: lambda _typing, a, b: (lanes_type(a, b), generate),
            3: lambda _typing, a, b, c: (lanes_type(a, b, c), generate),
        }[emit.__code__.co_argcount - 1]
    )


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    # "contract" allows fused multiply-add and nothing else, so sums keep their order.
    compute = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for each in operators:
        overload(each)(lambda a, b: (lambda a, b: compute(a, b)) if lanes_type in (a, b) else None)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)


@_lanewise
def filled(_builder: Any, number: Any) -> Any:
    return number


@_lanewise
def square(builder: Any, value: Any) -> Any:
    """Rounded on its own, so that a sum of two squares does not depend on their order."""
    return builder.fmul(value, value)


@_lanewise
def root(builder: Any, value: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(VECTOR, [VECTOR]), "llvm.sqrt.v8f64")
    return builder.call(function, [value])


@_lanewise
def if_above(builder: Any, value: Any, floor: Any, result: Any) -> Any:
    """`result` where `value > floor`, zero elsewhere."""
    return builder.select(builder.fcmp_ordered(">", value, floor), result, VECTOR([0.0] * LANES))


@_lanewise
def clamp(builder: Any, value: Any, low: Any, high: Any) -> Any:
    """Limit to [low, high]; a NaN becomes `low`."""
    value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
    return builder.select(builder.fcmp_ordered("<", value, high), value, high)


@intrinsic
def lanes_of(_typing: Any, array: Any) -> Any:
    """View a C-ordered array from `aligned_zeros` as consecutive Lanes. The caller keeps the array alive."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(array_data(context, builder, array, arguments[0]), VECTOR.as_pointer())

    return _pointer_type(array), generate


@intrinsic
def in_registers(_typing: Any) -> Any:
    """A pointer to LANES unset Lanes, which stay in registers as long as the compiler can tell every index."""
    return _pointer_type(), lambda _c, builder, _s, _a: cgutils.alloca_once(builder, VECTOR, size=LANES)


@intrinsic
def advance(_typing: Any, _pointer: Any, _count: Any) -> Any:
    """The pointer `count` Lanes further on."""
    return _pointer_type(_pointer_type, types.intp), lambda _c, builder, _s, pair: builder.gep(pair[0], [pair[1]])


def _gathered_addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    source = context.make_array(signature.args[0])(context, builder, arguments[0])
    width = builder.extract_value(source.shape, 1)
    first = builder.mul(arguments[2], width.type(LANES))
    indices = builder.gep(array_data(context, builder, signature.args[1], arguments[1]), [first])
    column = builder.gep(source.data, [arguments[3]])
    rows = (builder.load(builder.gep(indices, [width.type(lane)])) for lane in range(LANES))
    return [builder.gep(column, [builder.mul(row, width)]) for row in rows]


@intrinsic
def gather(_typing: Any, matrix: Any, rows: Any, _position: Any, _column: Any) -> Any:
    """`matrix[rows[position], column]` as Lanes, for C-ordered arrays and `rows` of shape (any, LANES)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = VECTOR(ir.Undefined)
        for lane, address in enumerate(_gathered_addresses(context, builder, signature, arguments)):
            result = builder.insert_element(result, builder.load(address), ir.IntType(32)(lane))
        return result

    return lanes_type(matrix, rows, types.intp, types.intp), generate


@intrinsic
def gather_block(_typing: Any, matrix: Any, rows: Any, _position: Any, _column: Any, _out: Any, _stride: Any) -> Any:
    """`out[k * stride] = gather(matrix, rows, position, column + k)` for LANES values of k, but much faster."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses, (out, stride) = _gathered_addresses(context, builder, signature, arguments), arguments[4:]
        parts = [builder.load(builder.bitcast(address, VECTOR.as_pointer()), align=8) for address in addresses]
        for k, column in enumerate(_transposed(builder, parts)):
            builder.store(column, builder.gep(out, [builder.mul(stride, stride.type(k))]))
        return context.get_dummy_value()

    return types.none(matrix, rows, types.intp, types.intp, _pointer_type, types.intp), generate
