"""Scaled arithmetic: values with a maximum of 1, and their log scale in float64. See docs/chart.md."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from jaxtyping import Float


def compute_shifted_exp(
    log_weights: Float[Tensor, "rows ..."],
) -> tuple[Float[Tensor, "rows ..."], Float[Tensor, " rows"]]:
    """Compute `exp(log_weights - row_max)`, where `row_max` is taken over all axes but the first.

    Returns:
        The scaled weights, and `row_max` in float64. A row of `-inf` gives zeros and `-inf`.
    """
    row_max = log_weights.flatten(1).amax(dim=1)
    shift = row_max.nan_to_num(neginf=0.0).view(-1, *[1] * (log_weights.ndim - 1))
    return (log_weights - shift).exp_(), row_max.double()


def compute_max_underflow(category_count: int, dtype: torch.dtype) -> float:
    """Return an upper bound on what one entry of a scaled cell loses to underflow at one split point.

    The entry sums one product per pair of child categories, and every factor or partial product that is
    flushed to zero was below the smallest normal number.
    """
    return 8.0 * category_count**2 * torch.finfo(dtype).tiny
