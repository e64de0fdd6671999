"""Connects a hand-written outside pass to autograd.

The gradient of a log partition function with respect to a log weight is that weight's expected count.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

if TYPE_CHECKING:
    from jaxtyping import Float

GradientFunction = Callable[[Tensor], Sequence[Tensor | None]]
"""Maps the upstream gradient `[batch]` to the gradient of each input."""


def attach_gradient(
    log_partition: Float[Tensor, " batch"], compute_gradients: GradientFunction, *log_weights: Tensor | None
) -> Float[Tensor, " batch"]:
    """Make `log_partition` differentiable, once, with respect to `log_weights`.

    Args:
        log_partition: The value, computed without autograd.
        compute_gradients: Called in the backward pass. Returns one gradient per item of `log_weights`.
        log_weights: The inputs. The result has the dtype and the device of the first.
    """
    return _LogPartition.apply(log_partition, compute_gradients, *log_weights)


def scale_sentence_counts(
    counts: Sequence[Float[Tensor, "batch ..."] | None], sentence_weights: Float[Tensor, " batch"]
) -> list[Tensor | None]:
    """Multiply each sentence's counts by its weight. The results have the weights' dtype and device."""

    def scale_tensor(tensor: Tensor) -> Tensor:
        scaled = tensor.movedim(0, -1) * sentence_weights.to(tensor.device)
        return scaled.movedim(-1, 0).to(sentence_weights)

    return [None if tensor is None else scale_tensor(tensor) for tensor in counts]


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        log_partition: Tensor,
        compute_gradients: GradientFunction,
        first_input: Tensor,
        *_other_inputs: Tensor | None,
    ) -> Tensor:
        context.compute_gradients = compute_gradients
        return log_partition.to(first_input, copy=True)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Float[Tensor, " batch"]) -> tuple[Tensor | None, ...]:
        with torch.autocast(upstream.device.type, enabled=False):
            gradients = context.compute_gradients(upstream)
        input_gradients = [
            gradient if is_needed else None
            for gradient, is_needed in zip(gradients, context.needs_input_grad[2:], strict=True)
        ]
        return None, None, *input_gradients
