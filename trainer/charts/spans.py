"""Operations on all spans of one width in a `[batch, first_word, last_word, ...]` chart."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from trainer.charts.scaling import compute_shifted_exp

if TYPE_CHECKING:
    from jaxtyping import Float, Int


def get_cells(
    chart: Float[Tensor, "batch words words ..."], split_count: int
) -> Float[Tensor, "batch spans ..."]:
    """Return a writable view of the spans that have `split_count` split points."""
    return chart.diagonal(split_count, 1, 2).movedim(-1, 1)


def get_child_cells(
    chart: Float[Tensor, "batch words words ..."], split_count: int
) -> tuple[Float[Tensor, "batch spans splits ..."], Float[Tensor, "batch spans splits ..."]]:
    """Return writable views of the left and the right child at each split point of those spans."""
    sentence_stride, first_stride, last_stride, *cell_strides = chart.stride()
    span_stride = first_stride + last_stride
    shape = (len(chart), chart.shape[1] - split_count, split_count, *chart.shape[3:])
    left = chart.as_strided(shape, (sentence_stride, span_stride, last_stride, *cell_strides), 0)
    right_offset = first_stride + split_count * last_stride
    right = chart.as_strided(shape, (sentence_stride, span_stride, first_stride, *cell_strides), right_offset)
    return left, right


def compute_split_weights(
    log_scale: Float[Tensor, "batch words words"], split_count: int, dtype: torch.dtype
) -> tuple[Float[Tensor, "batch spans splits 1"], Float[Tensor, "batch spans"]]:
    """Bring the split points of each span to a common scale.

    Returns:
        The product of the two children's scales at each split point, divided by the span's largest such
        product; and the log of that largest product.
    """
    batch_size = len(log_scale)
    left, right = get_child_cells(log_scale, split_count)
    weights, max_log_scale = compute_shifted_exp((left + right).flatten(0, 1))
    return weights.to(dtype).view(batch_size, -1, split_count, 1), max_log_scale.view(batch_size, -1)


def mask_span_scores(
    lengths: Int[Tensor, " batch"], word_count: int, span_scores: Float[Tensor, "batch words words"] | None
) -> Float[Tensor, "batch words words"]:
    """Return `span_scores` (zeros if None) in float64, with `-inf` for spans that end in the padding."""
    scores = torch.zeros(len(lengths), word_count, word_count, dtype=torch.float64, device=lengths.device)
    if span_scores is not None:
        scores += span_scores
    ends_in_padding = torch.arange(word_count, device=lengths.device) >= lengths[:, None, None]
    return scores.masked_fill_(ends_in_padding, -math.inf)
