"""Piecewise linear tables evaluated at the 16 lanes of a vector. Segment p covers p <= u < p + 1.

`interpolate_vector_pair` evaluates two tables, with the same code on every processor.
`interpolate_vector` evaluates one table by the fastest of three methods, which give the same bits:

- Registers: AVX-512 holds a whole table of up to 64 segments in registers.
- Window: eight neighbouring cells mostly lie in neighbouring segments, which one short load
  covers. Waves move slowly, so the start of that window is cached from step to step.
- Memory: otherwise, each lane loads its intercept and slope separately.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fluxid_cli.pde.solvers.kernels.simd import (
    FLOAT_VECTOR,
    FMA_FLAGS,
    INT32,
    INT_VECTOR,
    LANES,
    VECTOR,
    declare_llvm_intrinsic,
    emit_broadcast,
    emit_concatenation,
    emit_halves,
    emit_optimization_barrier,
    emit_pointer,
    emit_shuffle,
    get_cpu_features,
    intrinsic,
)

REGISTER_SEGMENTS = 4 * LANES  # the minimum length of a row of `coefficients`
WINDOW_CELLS = LANES // 2  # the number of cells that use one window
RECORD_SIZE = 4  # for each of two tables, the value at the start of a segment and the slope

_INT64 = ir.IntType(64)
_AVX2_WINDOW_SEGMENTS = 8  # one register, from which a permutation selects
_GENERIC_WINDOW_SEGMENTS = 2  # two values, from which a comparison selects
# Pairs loaded in this order of lanes can be separated without crossing the halves of a register.
_PAIR_ORDER = [first + lane for first in (0, 8) for lane in (0, 1, 4, 5, 2, 3, 6, 7)]


@intrinsic
def interpolate_vector(_: Any, coefficients: Any, u: Any, window_starts: Any, cell: Any) -> Any:
    """Return intercept[p] + slope[p] u in each lane, where p = floor(u).

    Args:
        coefficients: float32, shape (4, segments). Row 0 holds the intercepts and row 1 the
            slopes. Rows 2 and 3 hold both again, as interleaved pairs.
        u: A vector of non-negative values.
        window_starts: int32 scratch, with two elements for every `WINDOW_CELLS` cells. One copy
            of a start is loaded as an address and one as a vector, which is cheaper than a move
            between the two types of register.
        cell: The index of the cell in the first lane of `u`.
    """

    def emit_ir(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        emitter = _LookupEmitter(context, builder, coefficients, window_starts, arguments)
        return emitter.emit_lookup()

    return VECTOR(coefficients, u, window_starts, cell), emit_ir


class _LookupEmitter:
    """Emits the LLVM IR of one call of `interpolate_vector`."""

    def __init__(
        self, context: Any, builder: Any, coefficients_type: Any, starts_type: Any, arguments: Any
    ) -> None:
        coefficients, u, window_starts, cell = arguments
        self.builder = builder
        self.u = u
        self.features = get_cpu_features(context)
        has_avx2 = "+avx2" in self.features
        self.window_segments = _AVX2_WINDOW_SEGMENTS if has_avx2 else _GENERIC_WINDOW_SEGMENTS

        # Two copies of the window's start for each half of the vector.
        first_index = builder.udiv(cell, cell.type(WINDOW_CELLS // 2))
        starts_data = context.make_array(starts_type)(context, builder, window_starts).data
        self.start_pointers = [
            builder.gep(starts_data, [builder.add(first_index, cell.type(i))]) for i in range(4)
        ]

        shape = context.make_array(coefficients_type)(context, builder, coefficients).shape
        self.segment_count = builder.trunc(builder.extract_value(shape, 1), INT32)
        self.segments = builder.fptosi(u, INT_VECTOR)
        self.emit_pointer = partial(emit_pointer, context, builder, coefficients_type, coefficients)

    def emit_lookup(self) -> Any:
        if "+avx512f" not in self.features:
            return self._emit_window_lookup()
        table_fits = self.builder.icmp_signed("==", self.segment_count, INT32(REGISTER_SEGMENTS))
        return self._emit_branch(table_fits, self._emit_register_lookup, self._emit_window_lookup)

    def _emit_register_lookup(self) -> Any:
        builder, segments = self.builder, self.segments
        permute = declare_llvm_intrinsic(
            builder, "llvm.x86.avx512.vpermi2var.ps.512", FLOAT_VECTOR, INT_VECTOR, FLOAT_VECTOR
        )
        half_size = emit_broadcast(builder, INT32(REGISTER_SEGMENTS // 2))
        in_lower_half = builder.icmp_signed("<", segments, half_size)

        def emit_row(row_start: int) -> Any:
            registers = [self._emit_load(INT32(row_start + i * LANES), LANES) for i in range(4)]
            lower = builder.call(permute, [registers[0], segments, registers[1]])
            upper = builder.call(permute, [registers[2], segments, registers[3]])
            return builder.select(in_lower_half, lower, upper)

        return _emit_line(builder, emit_row(0), emit_row(REGISTER_SEGMENTS), self.u)

    def _emit_window_lookup(self) -> Any:
        """Use the cached windows if they contain every lane's segment, and memory otherwise."""
        builder = self.builder
        starts = [
            builder.zext(builder.load(pointer), _INT64) for pointer in self.start_pointers[::2]
        ]
        halves = emit_halves(builder, self.segments)
        offsets = [
            builder.sub(half, emit_broadcast(builder, builder.load(pointer), WINDOW_CELLS))
            for half, pointer in zip(halves, self.start_pointers[1::2], strict=True)
        ]
        # The window's size is a power of two, so an offset outside it has a higher bit set.
        any_bits = builder.or_(*offsets)
        high_mask = emit_broadcast(builder, INT32(-self.window_segments), WINDOW_CELLS)
        packed_type = ir.IntType(32 * WINDOW_CELLS)
        high_bits = builder.bitcast(builder.and_(any_bits, high_mask), packed_type)
        all_in_window = builder.icmp_unsigned("==", high_bits, packed_type(0))

        def emit_row(row_start: Any) -> Any:
            lower, upper = (
                self._emit_window_selection(builder.add(row_start, start), offset)
                for start, offset in zip(starts, offsets, strict=True)
            )
            return emit_concatenation(builder, lower, upper)

        def emit_window_hit() -> Any:
            intercepts = emit_row(_INT64(0))
            slopes = emit_row(builder.zext(self.segment_count, _INT64))
            return _emit_line(builder, intercepts, slopes, self.u)

        return self._emit_branch(all_in_window, emit_window_hit, self._emit_memory_lookup)

    def _emit_window_selection(self, start: Any, offsets: Any) -> Any:
        """Emit `coefficients.flat[start + offsets]` for one half of the vector."""
        builder = self.builder
        window = self._emit_load(start, self.window_segments)
        if self.window_segments == _AVX2_WINDOW_SEGMENTS:
            name = "llvm.x86.avx2.permps"
            permute = declare_llvm_intrinsic(builder, name, window.type, offsets.type)
            return builder.call(permute, [window, offsets])
        first, second = (emit_shuffle(builder, window, window, [i] * WINDOW_CELLS) for i in (0, 1))
        return builder.select(builder.icmp_signed("==", offsets, offsets.type(None)), first, second)

    def _emit_memory_lookup(self) -> Any:
        """Load each lane's pair from memory, and centre the windows for the next step."""
        builder = self.builder
        # An unsigned minimum, so that no index, however wrong, leaves the table.
        last_segment = emit_broadcast(builder, builder.sub(self.segment_count, INT32(1)))
        is_in_table = builder.icmp_unsigned("<", self.segments, last_segment)
        # Through the stack, since extracting a lane from a register costs as much as the look-up.
        stack_slot = cgutils.alloca_once(builder, INT_VECTOR)
        builder.store(builder.select(is_in_table, self.segments, last_segment), stack_slot)
        lane_pointer = builder.bitcast(stack_slot, INT32.as_pointer())
        lane_pointer = emit_optimization_barrier(builder, lane_pointer, "r")

        def emit_segment(lane: int) -> Any:
            return builder.load(builder.gep(lane_pointer, [INT32(lane)]))

        for half, lane in enumerate((0, WINDOW_CELLS)):
            twice_centre = builder.add(emit_segment(lane), emit_segment(lane + WINDOW_CELLS - 1))
            twice_start = builder.sub(twice_centre, INT32(self.window_segments - 2))
            start = builder.ashr(twice_start, INT32(1))
            start = builder.select(builder.icmp_signed("<", start, INT32(0)), INT32(0), start)
            for pointer in self.start_pointers[2 * half : 2 * half + 2]:
                builder.store(start, pointer)

        pairs = self.emit_pointer(builder.add(self.segment_count, self.segment_count), 2)
        pairs = emit_optimization_barrier(builder, pairs, "r")
        vectors = [
            builder.load(builder.gep(pairs, [builder.zext(emit_segment(lane), _INT64)]), align=4)
            for lane in _PAIR_ORDER
        ]
        while len(vectors) > 1:
            vectors = [
                emit_concatenation(builder, first, second)
                for first, second in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        (interleaved,) = vectors
        intercept_lanes = [2 * _PAIR_ORDER.index(lane) for lane in range(LANES)]
        slope_lanes = [lane + 1 for lane in intercept_lanes]
        intercepts = emit_shuffle(builder, interleaved, interleaved, intercept_lanes)
        slopes = emit_shuffle(builder, interleaved, interleaved, slope_lanes)
        return _emit_line(builder, intercepts, slopes, self.u)

    def _emit_load(self, index: Any, count: int) -> Any:
        return self.builder.load(self.emit_pointer(index, count), align=4)

    def _emit_branch(
        self, likely_condition: Any, emit_then: Callable[[], Any], emit_else: Callable[[], Any]
    ) -> Any:
        result = cgutils.alloca_once(self.builder, FLOAT_VECTOR)
        with self.builder.if_else(likely_condition, likely=True) as blocks:
            for block, emit_value in zip(blocks, (emit_then, emit_else), strict=True):
                with block:
                    self.builder.store(emit_value(), result)
        return self.builder.load(result)


def _emit_line(builder: Any, intercept: Any, slope: Any, argument: Any) -> Any:
    """Emit intercept + slope × argument, as a fused multiply-add where there is one."""
    product = builder.fmul(slope, argument, flags=FMA_FLAGS)
    return builder.fadd(intercept, product, flags=FMA_FLAGS)


@intrinsic
def interpolate_vector_pair(_: Any, records: Any, clamped_u: Any, u: Any) -> Any:
    """Return two tables evaluated at the vector `u`.

    Each lane loads its segment's whole record, and shuffles transpose the records. This is faster
    than gather instructions, and needs no particular processor.

    Args:
        records: float32, shape (segments, RECORD_SIZE).
        clamped_u: `u` clamped to [0, segments), which selects the segment with no bounds check.
    """

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        records_value, clamped_value, u_value = arguments
        segments = builder.fptosi(clamped_value, INT_VECTOR)
        fractions = builder.fsub(u_value, builder.sitofp(segments, FLOAT_VECTOR))
        concatenate = partial(emit_concatenation, builder)

        def emit_record(lane: int) -> Any:
            segment = builder.zext(builder.extract_element(segments, INT32(lane)), _INT64)
            start = builder.mul(segment, _INT64(RECORD_SIZE))
            pointer = emit_pointer(context, builder, records, records_value, start, RECORD_SIZE)
            return builder.load(pointer, align=4)

        def emit_quarter_shuffle(first: Any, second: Any, pattern: tuple[int, ...]) -> Any:
            """Apply the same shuffle `pattern` to each group of four lanes."""
            lanes = [start + lane for start in range(0, LANES, 4) for lane in pattern]
            return emit_shuffle(builder, first, second, lanes)

        # Quarter q of rows[i] is the record of lane 4 q + i: four 4 × 4 matrices to transpose.
        rows = [
            concatenate(
                concatenate(emit_record(i), emit_record(i + 4)),
                concatenate(emit_record(i + 8), emit_record(i + 12)),
            )
            for i in range(4)
        ]
        results = []
        for column in (0, 2):
            pattern = (column, LANES + column, column + 1, LANES + column + 1)
            upper = emit_quarter_shuffle(rows[0], rows[1], pattern)
            lower = emit_quarter_shuffle(rows[2], rows[3], pattern)
            values = emit_quarter_shuffle(upper, lower, (0, 1, LANES, LANES + 1))
            slopes = emit_quarter_shuffle(upper, lower, (2, 3, LANES + 2, LANES + 3))
            results.append(_emit_line(builder, values, slopes, fractions))
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(VECTOR, 2)(records, clamped_u, u), emit_ir
