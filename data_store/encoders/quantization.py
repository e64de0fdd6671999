"""A linear layer with int8 weights and inputs, for x86 CPUs.

A transformer's activations have a few dimensions far larger than the rest, which would take the whole
range of int8. Inputs and weights therefore pass through the same Hadamard transform, which leaves their
product unchanged and spreads an outlier over many dimensions. Each input row has its own scale and the
integer product is exact, so a row's result does not depend on the other rows.
"""

import numpy as np
import torch
from jaxtyping import Float, Float32, UInt8
from numba import njit
from torch import Tensor

_INT8_MAX = 127
_INPUT_ZERO_POINT = 128
_HADAMARD_STAGES = 8  # Spreads each dimension over 256.


class Int8Linear:
    """Approximates `torch.nn.functional.linear`, for an even number of input dimensions."""

    def __init__(self, weight: Float[Tensor, "outputs inputs"], bias: Float[Tensor, " outputs"]) -> None:
        weight = weight.float()
        self._bias = bias.float()
        self._multipliers = _compute_input_multipliers(weight)
        codes, scales = _quantize_rows(weight.numpy(), 1 / self._multipliers, True)
        integers = torch.from_numpy(codes).view(torch.int8)
        self._packed_weight = torch.ops.onednn.qlinear_prepack(integers, None)
        # The unnormalized transforms of both factors multiply the product by 2 in each stage.
        self._weight_scales = torch.from_numpy(scales) / 2**_HADAMARD_STAGES
        self._weight_zero_points = torch.zeros(len(weight), dtype=torch.int64)
        # oneDNN would recompute this correction in every call if it were given the zero point.
        row_sums = torch.from_numpy(integers.numpy().sum(1, dtype=np.int32))
        self._zero_point_correction = -_INPUT_ZERO_POINT * row_sums * self._weight_scales

    def __call__(self, inputs: Float32[Tensor, "rows inputs"]) -> Float32[Tensor, "rows outputs"]:
        codes, scales = _quantize_rows(inputs.numpy(), self._multipliers, False)
        products = torch.ops.onednn.qlinear_pointwise(
            qx=torch.from_numpy(codes),
            x_scale=1.0,
            x_zero_point=0,
            qw=self._packed_weight,
            w_scale=self._weight_scales,
            w_zero_point=self._weight_zero_points,
            bias=self._zero_point_correction,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        return torch.addcmul(self._bias, products, torch.from_numpy(scales)[:, None], out=products)


def _compute_input_multipliers(weight: Float32[Tensor, "outputs inputs"]) -> Float32[np.ndarray, " inputs"]:
    """Return the factors by which the inputs are multiplied, and the weights divided, before the transform.

    An outlier dimension has small weights, so the column norms shrink it. The fixed random signs keep the
    transform from concentrating an input's mean in one dimension.
    """
    norms = np.sqrt(np.einsum("oi,oi->i", weight.numpy(), weight.numpy()))
    signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), len(norms))
    return signs * np.where(norms > 0, norms, 1)


@njit(cache=True, nogil=True, error_model="numpy")
def _quantize_rows(
    values: Float32[np.ndarray, "rows columns"], multipliers: Float32[np.ndarray, " columns"], is_weight: bool
) -> tuple[UInt8[np.ndarray, "rows columns"], Float32[np.ndarray, " rows"]]:
    """Transform and round each row. Return the codes and each row's scale.

    The codes of inputs are offset by `_INPUT_ZERO_POINT`; those of weights are the bytes of int8 values.
    """
    row_count, column_count = values.shape
    codes = np.empty((row_count, column_count), np.uint8)
    scales = np.empty(row_count, np.float32)
    row = np.empty(column_count, np.float32)
    buffer = np.empty(column_count, np.float32)
    zero_point = np.int32(0 if is_weight else _INPUT_ZERO_POINT)
    for row_index in range(row_count):
        for column in range(column_count):
            row[column] = values[row_index, column] * multipliers[column]
        for _ in range(_HADAMARD_STAGES // 2):
            _apply_hadamard_stage(row, buffer)
            _apply_hadamard_stage(buffer, row)
        peak = _compute_peak(row)
        if is_weight:
            # Without VNNI, the CPU adds the products of two adjacent columns in a saturating int16.
            # Bounding the sums of adjacent weights, which a stage computes, prevents the saturation.
            _apply_hadamard_stage(row, buffer)
            peak = max(peak, _compute_peak(buffer[: column_count // 2]))
        scales[row_index] = peak / _INT8_MAX
        inverse_scale = np.float32(_INT8_MAX / peak if peak > 0 else 0)
        for column in range(column_count):
            codes[row_index, column] = np.int32(np.rint(row[column] * inverse_scale)) + zero_point
    return codes, scales


@njit(inline="always")
def _apply_hadamard_stage(source: np.ndarray, out: np.ndarray) -> None:
    """Write the sums of adjacent pairs to the first half of `out`, and their differences to the second."""
    half = len(source) // 2
    sums = out[:half]
    differences = out[half:]
    for index in range(half):
        left = source[2 * index]
        right = source[2 * index + 1]
        sums[index] = left + right
        differences[index] = left - right


@njit(inline="always")
def _compute_peak(values: np.ndarray) -> np.float32:
    """Return the largest magnitude, or NaN. Unlike a float maximum, one of bit patterns vectorizes."""
    bits = values.view(np.int32)
    peak = np.int32(0)
    for index in range(len(bits)):
        peak = max(peak, np.int32(bits[index] & 0x7FFFFFFF))
    return np.int32(peak).view(np.float32)
