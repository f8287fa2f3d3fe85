"""A SIMD vector of 16 single-precision floats for Numba kernels.

LLVM cannot vectorise a table look-up well, so the time steps are written on explicit vectors.
These are LLVM's generic vector types, which it maps to the registers that the processor has.

Kernels call the intrinsics and use +, - and * on vectors. The functions that take a `builder`
run at compile time, and emit LLVM IR for the intrinsics.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 16  # one AVX-512 register
_HALF_LANES = LANES // 2  # one AVX2 register

# Numba passes the first argument of an intrinsic itself, which its annotations do not say.
intrinsic: Callable[..., Any] = extending.intrinsic

INT32 = ir.IntType(32)
INT_VECTOR = ir.VectorType(INT32, LANES)
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
FMA_FLAGS = ["contract"]  # lets LLVM fuse a multiplication and an addition


class _VectorType(types.Type):
    pass


VECTOR = _VectorType("FluxidVector")  # the Numba type of a `FLOAT_VECTOR`


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, FLOAT_VECTOR)


def emit_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int
) -> Any:
    """Emit a pointer to the vector of `count` elements at the flat `index` of `array`."""
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(data, [index]), vector_type.as_pointer())


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Emit the vector of these `lanes` of the concatenation of `first` and `second`."""
    mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def emit_concatenation(builder: Any, first: Any, second: Any) -> Any:
    return emit_shuffle(builder, first, second, range(2 * first.type.count))


def emit_halves(builder: Any, vector: Any) -> list[Any]:
    return [
        emit_shuffle(builder, vector, vector, range(start, start + _HALF_LANES))
        for start in (0, _HALF_LANES)
    ]


def emit_broadcast(builder: Any, value: Any, lane_count: int = LANES) -> Any:
    zeros = ir.Constant(ir.VectorType(value.type, lane_count), None)
    in_first_lane = builder.insert_element(zeros, value, INT32(0))
    return emit_shuffle(builder, in_first_lane, zeros, [0] * lane_count)


def emit_optimization_barrier(builder: Any, value: Any, register_class: str) -> Any:
    """Pass `value` through empty inline assembly, so that LLVM cannot rewrite code that uses it."""
    signature = ir.FunctionType(value.type, [value.type])
    return builder.asm(signature, "", f"={register_class},0", [value], side_effect=False)


def declare_llvm_intrinsic(builder: Any, name: str, *argument_types: Any) -> Any:
    """Declare a built-in function of LLVM that returns the type of its first argument."""
    signature = ir.FunctionType(argument_types[0], argument_types)
    return cgutils.get_or_insert_function(builder.module, signature, name)


def get_cpu_features(context: Any) -> list[str]:
    """Return the features of the target processor, such as "+avx2"."""
    return context.codegen().magic_tuple()[2].split(",")


@intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index : index + LANES]` in single precision, with no bounds check."""

    def emit_ir(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array_value, start = arguments
        pointer = emit_pointer(context, builder, array, array_value, start, LANES)
        return builder.fptrunc(builder.load(pointer, align=4), FLOAT_VECTOR)

    return VECTOR(array, types.intp), emit_ir


@intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Set `array[index : index + LANES] = vector` for a float32 array, with no bounds check."""

    def emit_ir(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array_value, start, values = arguments
        pointer = emit_pointer(context, builder, array, array_value, start, LANES)
        builder.store(values, pointer, align=4)

    return types.void(array, types.intp, vector), emit_ir


@intrinsic
def subtract_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Do `array[index : index + LANES] -= vector` in the array's dtype, with no bounds check."""

    def emit_ir(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array_value, start, subtrahend = arguments
        pointer = emit_pointer(context, builder, array, array_value, start, LANES)
        values = builder.load(pointer, align=4)
        difference = builder.fsub(values, builder.fpext(subtrahend, values.type))
        builder.store(difference, pointer, align=4)

    return types.void(array, types.intp, vector), emit_ir


@intrinsic
def broadcast_scalar(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def emit_ir(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit_broadcast(builder, arguments[0])

    return VECTOR(types.float32), emit_ir


def _emit_avx2_shift(builder: Any, first: Any, second: Any, offset: int) -> Any:
    """Emit a lane shift as one blend and one rotation per half. LLVM would use three shuffles."""
    half_offset, rotation = divmod(offset, _HALF_LANES)
    halves = emit_halves(builder, first) + emit_halves(builder, second)
    blend_lanes = [i + _HALF_LANES if i < rotation else i for i in range(_HALF_LANES)]
    rotated_lanes = [(i + rotation) % _HALF_LANES for i in range(_HALF_LANES)]
    order = ir.VectorType(INT32, _HALF_LANES)(rotated_lanes)
    order = emit_optimization_barrier(builder, order, "x")
    permute = declare_llvm_intrinsic(builder, "llvm.x86.avx2.permps", halves[0].type, order.type)

    def emit_half(index: int) -> Any:
        blend = emit_shuffle(builder, halves[index], halves[index + 1], blend_lanes)
        return builder.call(permute, [blend, order])

    return emit_concatenation(builder, emit_half(half_offset), emit_half(half_offset + 1))


def _define_shift(offset: int) -> Any:
    """Define an intrinsic that takes `LANES` lanes, from `offset` on, of two adjacent vectors."""

    @intrinsic
    def shift_lanes(_: Any, first: Any, second: Any) -> Any:
        def emit_ir(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            features = get_cpu_features(context)
            if "+avx2" in features and "+avx512f" not in features:
                return _emit_avx2_shift(builder, arguments[0], arguments[1], offset)
            return emit_shuffle(builder, arguments[0], arguments[1], range(offset, offset + LANES))

        return VECTOR(first, second), emit_ir

    return shift_lanes


# Both take vectors (a, b) of consecutive cells. They return the right neighbours of the cells in a,
# and the left neighbours of the cells in b.
get_right_neighbours = _define_shift(1)
get_left_neighbours = _define_shift(LANES - 1)


def _define_selection(comparison: str) -> Any:
    @intrinsic
    def select_lanes(_: Any, first: Any, second: Any) -> Any:
        def emit_ir(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *arguments), *arguments)

        return VECTOR(first, second), emit_ir

    return select_lanes


# Lane by lane. Where the first argument is NaN, both return the second.
select_min = _define_selection("<")
select_max = _define_selection(">")


def _define_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    """Overload the Python operator `operation` for two vectors with an LLVM `instruction`."""

    @intrinsic
    def apply_instruction(_: Any, first: Any, second: Any) -> Any:
        def emit_ir(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=FMA_FLAGS)

        return VECTOR(first, second), emit_ir

    @overload(operation)
    def select_implementation(first: Any, second: Any) -> Any:
        def apply_operator(first: Any, second: Any) -> Any:
            return apply_instruction(first, second)

        return apply_operator if first == second == VECTOR else None


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
