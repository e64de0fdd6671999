"""Small matrix operations for numba kernels, written with LLVM's portable vector types.

A chart multiplies thousands of matrices about 30 wide, where the overhead of a BLAS call exceeds its
arithmetic. In a product, every row of `out` and `right` must be contiguous and a multiple of `COLUMN_BLOCK`
long; `left` may have any strides. Functions named `_emit_*` run at compile time and generate LLVM IR.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

COLUMN_BLOCK = 16

# A tile of the result is as tall as the registers allow: AVX-512 has 32 of 64 bytes, AVX2 has 16 of 32.
_HAS_AVX512 = binding.get_host_cpu_features().get("avx512f")
_VECTOR_BYTES = 64 if _HAS_AVX512 else 32
_TILE_HEIGHTS = (8, 6, 4, 2, 1) if _HAS_AVX512 else (6, 4, 2, 1)
_DEPTH_BLOCK = 256
"""The number of rows of `right` that stay in the L1 cache."""

MultiplyAdd = Callable[[ir.IRBuilder, ir.Value, ir.Value, ir.Value], ir.Value]
"""Emits `total + left * right` in a semiring, given the builder and those three values."""

jit_kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=False)
"""Compiles a function that allocates nothing, so that its array views need no reference counting.

By default the function would inherit `forceinline` from a caller, which multiplies the compile time.
"""

jit_inline = njit(error_model="numpy", _nrt=False, forceinline=True, no_cpython_wrapper=True)
"""Compiles a helper of a kernel inline, since passing tuples of arrays costs more than the helper's work."""


def get_padded_width(column_count: int) -> int:
    """Round `column_count` up to a multiple of `COLUMN_BLOCK`."""
    return (column_count + COLUMN_BLOCK - 1) // COLUMN_BLOCK * COLUMN_BLOCK


class _MatrixEmitter:
    """Emits vector loads and stores for a two-dimensional numba array."""

    def __init__(self, context: Any, builder: ir.IRBuilder, array_type: Any, value: ir.Value) -> None:
        array = context.make_array(array_type)(context, builder, value)
        self.builder = builder
        self.data = array.data
        self.row_count, self.column_count = cgutils.unpack_tuple(builder, array.shape)
        self.row_stride, self.column_stride = cgutils.unpack_tuple(builder, array.strides)
        self.item_type = context.get_data_type(array_type.dtype)
        self.item_bytes = array_type.dtype.bitwidth // 8
        self.lane_count = _VECTOR_BYTES // self.item_bytes
        self.vector_type = ir.VectorType(self.item_type, self.lane_count)

    def load_vector(self, row: ir.Value, column: ir.Value) -> ir.Value:
        return self.builder.load(self._get_pointer(row, column, self.vector_type), align=self.item_bytes)

    def store_vector(self, value: ir.Value, row: ir.Value, column: ir.Value) -> None:
        self.builder.store(value, self._get_pointer(row, column, self.vector_type), align=self.item_bytes)

    def broadcast_item(self, row: ir.Value, column: ir.Value) -> ir.Value:
        """Load one item into every lane of a vector."""
        item = self.builder.load(self._get_pointer(row, column, self.item_type))
        vector = self.builder.insert_element(self.vector_type(ir.Undefined), item, cgutils.int32_t(0))
        return self.shuffle_lanes(vector, vector, [0] * self.lane_count)

    def shuffle_lanes(self, first: ir.Value, second: ir.Value, lane_indices: list[int]) -> ir.Value:
        """Select `lane_indices` from the concatenation of two vectors."""
        mask = ir.VectorType(cgutils.int32_t, self.lane_count)(lane_indices)
        return self.builder.shuffle_vector(first, second, mask)

    def _get_pointer(self, row: ir.Value, column: ir.Value, pointee_type: ir.Type) -> ir.Value:
        builder = self.builder
        # A vector access requires a contiguous row, so its stride is a compile-time constant.
        is_vector = pointee_type == self.vector_type
        column_stride = column.type(self.item_bytes) if is_vector else self.column_stride
        offset = builder.add(builder.mul(row, self.row_stride), builder.mul(column, column_stride))
        base = builder.bitcast(self.data, cgutils.voidptr_t)
        return builder.bitcast(builder.gep(base, [offset]), pointee_type.as_pointer())


def _wrap_matrix_arguments(
    context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]
) -> Iterator[_MatrixEmitter]:
    """Yield an emitter for each array argument of an intrinsic."""
    for argument_type, value in zip(signature.args, arguments, strict=True):
        if isinstance(argument_type, types.Array):
            yield _MatrixEmitter(context, builder, argument_type, value)


def _emit_offset(builder: ir.IRBuilder, index: ir.Value, offset: int) -> ir.Value:
    return builder.add(index, index.type(offset))


def _emit_block_loops(
    builder: ir.IRBuilder,
    extent: ir.Value,
    block_sizes: tuple[int, ...],
    emit_block: Callable[[ir.Value, int], None],
) -> None:
    """Cover `range(extent)` with one loop per block size, whose body is `emit_block(start, size)`."""
    start = extent.type(0)
    for block_size in block_sizes:
        step = extent.type(block_size)
        stop = builder.sub(extent, builder.urem(builder.sub(extent, start), step))
        with cgutils.for_range_slice(builder, start, stop, step) as (block_start, _):
            emit_block(block_start, block_size)
        start = stop


def _build_product_intrinsic(emit_multiply_add: MultiplyAdd, zero: float) -> Any:
    """Build `product(out, left, right, accumulate)` for the semiring of `emit_multiply_add` and `zero`."""

    def emit_product(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        out, left, right = _wrap_matrix_arguments(context, builder, signature, arguments)
        accumulate = arguments[3]

        def emit_tile(first_row: ir.Value, height: int, first_column: ir.Value, width: int) -> None:
            """Compute one tile of `out`, whose running totals stay in registers."""
            rows = [_emit_offset(builder, first_row, offset) for offset in range(height)]
            columns = [
                _emit_offset(builder, first_column, offset) for offset in range(0, width, out.lane_count)
            ]
            zeros = out.vector_type([zero] * out.lane_count)
            totals = [[cgutils.alloca_once_value(builder, zeros) for _ in columns] for _ in rows]
            tile_vectors = [
                (total, row, column)
                for row, row_totals in zip(rows, totals, strict=True)
                for column, total in zip(columns, row_totals, strict=True)
            ]
            with builder.if_then(accumulate):
                for total, row, column in tile_vectors:
                    builder.store(out.load_vector(row, column), total)
            with cgutils.for_range(builder, left.column_count) as loop:
                right_vectors = [right.load_vector(loop.index, column) for column in columns]
                for row, row_totals in zip(rows, totals, strict=True):
                    factor = left.broadcast_item(row, loop.index)
                    for vector, total in zip(right_vectors, row_totals, strict=True):
                        builder.store(emit_multiply_add(builder, builder.load(total), factor, vector), total)
            for total, row, column in tile_vectors:
                out.store_vector(builder.load(total), row, column)

        def emit_column_block(first_column: ir.Value, width: int) -> None:
            _emit_block_loops(
                builder,
                out.row_count,
                _TILE_HEIGHTS,
                lambda first_row, height: emit_tile(first_row, height, first_column, width),
            )

        _emit_block_loops(builder, out.column_count, (2 * out.lane_count, out.lane_count), emit_column_block)

    return intrinsic(
        lambda _, out, left, right, accumulate: (types.void(out, left, right, types.boolean), emit_product)
    )


def _emit_fused_multiply_add(
    builder: ir.IRBuilder, total: ir.Value, left: ir.Value, right: ir.Value
) -> ir.Value:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _emit_max_plus(builder: ir.IRBuilder, maximum: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
    candidate = builder.fadd(left, right)
    return builder.select(builder.fcmp_ordered(">", candidate, maximum), candidate, maximum)


_compute_sum_product = _build_product_intrinsic(_emit_fused_multiply_add, 0.0)
_compute_max_plus_product = _build_product_intrinsic(_emit_max_plus, -np.inf)


@intrinsic
def _cast_to_any_layout(_typing_context: Any, array: Any) -> tuple[Any, Callable]:
    """Return the same array, typed as if its strides were arbitrary."""
    signature = array.copy(layout="A")(array)
    return signature, lambda _context, _builder, _signature, arguments: arguments[0]


@njit(inline="always")
def multiply_matrices(out: np.ndarray, left: np.ndarray, right: np.ndarray, accumulate: bool) -> None:
    """Compute `out = left @ right`, or `out += left @ right` if `accumulate`."""
    # With the casts, one compiled copy of the product serves every combination of layouts.
    _multiply_in_blocks(
        _cast_to_any_layout(out), _cast_to_any_layout(left), _cast_to_any_layout(right), bool(accumulate)
    )


@jit_kernel
def _multiply_in_blocks(out: np.ndarray, left: np.ndarray, right: np.ndarray, accumulate: bool) -> None:
    for start in range(0, len(right), _DEPTH_BLOCK):
        stop = start + _DEPTH_BLOCK
        _compute_sum_product(out, left[:, start:stop], right[start:stop], accumulate or start > 0)


@jit_kernel
def multiply_max_plus(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Compute `out[i, j] = max over k of left[i, k] + right[k, j]`."""
    for start in range(0, len(right), _DEPTH_BLOCK):
        stop = start + _DEPTH_BLOCK
        _compute_max_plus_product(out, left[:, start:stop], right[start:stop], start > 0)


def _emit_transpose(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
    out, source = _wrap_matrix_arguments(context, builder, signature, arguments)
    lane_count = out.lane_count
    half = lane_count // 2
    # The shuffle masks that interleave the low halves, and the high halves, of two vectors.
    interleave_masks = [
        [offset + lane // 2 + (lane % 2) * lane_count for lane in range(lane_count)] for offset in (0, half)
    ]

    def emit_tile(first_row: ir.Value, first_column: ir.Value) -> None:
        vectors = [
            source.load_vector(_emit_offset(builder, first_row, offset), first_column)
            for offset in range(lane_count)
        ]
        # Interleaving the top half with the bottom half log2(lane_count) times transposes a square tile.
        for _ in range(half.bit_length()):
            vectors = [
                out.shuffle_lanes(vectors[index], vectors[index + half], mask)
                for index in range(half)
                for mask in interleave_masks
            ]
        for offset, vector in enumerate(vectors):
            out.store_vector(vector, _emit_offset(builder, first_column, offset), first_row)

    def emit_row_block(first_row: ir.Value, _height: int) -> None:
        _emit_block_loops(
            builder,
            source.column_count,
            (lane_count,),
            lambda first_column, _: emit_tile(first_row, first_column),
        )

    _emit_block_loops(builder, source.row_count, (lane_count,), emit_row_block)


transpose_matrix = intrinsic(lambda _, out, source: (types.void(out, source), _emit_transpose))
"""Computes `out = source.T` inside a kernel. Both dimensions must be multiples of `COLUMN_BLOCK`."""


def _emit_scale_rows(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
    out, source, weights = _wrap_matrix_arguments(context, builder, signature, arguments)
    with cgutils.for_range(builder, source.row_count) as loop:
        row = loop.index
        weight = weights.broadcast_item(row, row.type(0))

        def emit_vector(column: ir.Value, _width: int) -> None:
            out.store_vector(builder.fmul(source.load_vector(row, column), weight), row, column)

        _emit_block_loops(builder, source.column_count, (out.lane_count,), emit_vector)


scale_rows = intrinsic(lambda _, out, source, weights: (types.void(out, source, weights), _emit_scale_rows))
"""Computes `out = source * weights` inside a kernel, where `weights` is a column `[rows, 1]`."""
