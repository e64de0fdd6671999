"""The entropy of the distribution over a sentence's trees."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from trainer.charts.backends.dispatch import compute_exact_log_partition
from trainer.charts.potentials import Potentials

if TYPE_CHECKING:
    from jaxtyping import Float

_FINITE_DIFFERENCE_STEP = 2e-5


def compute_entropy(potentials: Potentials) -> Float[Tensor, " batch"]:
    """Compute the log partition minus the expected log weight of a tree, in nats, on the CPU.

    That expectation is the derivative of the log partition with respect to a factor on all log weights.
    A central difference gives it to about 1e-7 and needs no table of rule counts per sentence.
    """
    potentials = potentials.to(torch.float64)
    lower = compute_exact_log_partition(potentials.scale(1 - _FINITE_DIFFERENCE_STEP))
    upper = compute_exact_log_partition(potentials.scale(1 + _FINITE_DIFFERENCE_STEP))
    log_partition = (upper + lower) / 2
    expected_log_weight = (upper - lower) / (2 * _FINITE_DIFFERENCE_STEP)
    # A sentence with no possible tree gives NaN here, and has entropy 0.
    return (log_partition - expected_log_weight).nan_to_num(nan=0.0).clamp_min(0).cpu()
