"""Selects the backend for a device, and the precision that each sentence needs to avoid underflow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from trainer.charts.backends.batched import compute_batched_posterior
from trainer.charts.backends.cpu import (
    compute_cpu_log_inside,
    compute_cpu_log_partition,
    compute_cpu_posterior,
)
from trainer.charts.backends.triton_support import is_triton_usable
from trainer.charts.potentials import Posterior, Potentials, pad_parent_rules
from trainer.charts.semiring import LOG_PROBABILITY, compute_inside_by_width, compute_log_space_posterior

if TYPE_CHECKING:
    from jaxtyping import Float

Backend = Callable[[Potentials], Posterior]
"""Runs the inside and outside passes in scaled arithmetic, in the dtype of the potentials."""


def select_backend(device: torch.device) -> Backend:
    """Return numba for the CPU, Triton for a GPU where it can run, and otherwise plain torch operations."""
    if device.type == "cpu":
        return compute_cpu_posterior
    if device.type == "cuda" and is_triton_usable():
        from trainer.charts.backends.triton_chart import compute_triton_posterior

        return compute_triton_posterior
    return compute_batched_posterior


def compute_exact_posterior(potentials: Potentials) -> Posterior:
    """Compute the posterior to within rounding error. On a GPU this synchronizes with the host.

    A sentence whose underflow error may exceed rounding error is recomputed in float64, and if that is not
    enough, in log space.
    """
    dtype = potentials.emissions.dtype
    posterior = select_backend(potentials.emissions.device)(potentials)
    is_exact = posterior.underflow_error_bound <= torch.finfo(dtype).eps
    if is_exact.all():
        return posterior

    retry_indices = (~is_exact).nonzero()[:, 0]
    recompute = compute_log_space_posterior if dtype == torch.float64 else compute_exact_posterior
    retried = recompute(potentials.select(retry_indices).to(torch.float64))

    def merge_rows(original_rows: Tensor, retried_rows: Tensor) -> Tensor:
        return original_rows.index_copy(0, retry_indices, retried_rows.to(original_rows.dtype))

    def compute_rule_counts(
        sentence_weights: Float[Tensor, " batch"],
    ) -> Float[Tensor, "grammars parent left right"]:
        counts = posterior.compute_rule_counts(sentence_weights * is_exact)
        grammar_indices = slice(None) if potentials.shares_grammar else retry_indices
        counts[grammar_indices] += retried.compute_rule_counts(sentence_weights[retry_indices])
        return counts

    pair_counts = None
    if posterior.pair_counts is not None and retried.pair_counts is not None:
        pair_counts = merge_rows(posterior.pair_counts, retried.pair_counts)
    return Posterior(
        log_partition=merge_rows(posterior.log_partition, retried.log_partition),
        marginals=merge_rows(posterior.marginals, retried.marginals),
        compute_rule_counts=compute_rule_counts,
        underflow_error_bound=merge_rows(posterior.underflow_error_bound, retried.underflow_error_bound),
        pair_counts=pair_counts,
    )


def compute_exact_log_partition(potentials: Potentials) -> Float[Tensor, " batch"]:
    """Compute the log partition to within rounding error, without the outside pass where that is safe."""
    if potentials.emissions.is_cpu and potentials.cannot_underflow():
        return compute_cpu_log_partition(potentials)
    return compute_exact_posterior(potentials).log_partition


def compute_posterior_async(potentials: Potentials) -> Posterior:
    """Compute the posterior in float64 without synchronizing with the host, as a CUDA graph requires.

    Float64 is enough for rules that come from a softmax, however far apart the emissions are. Underflow
    beyond that triggers a device-side assertion.
    """
    dtype = potentials.emissions.dtype
    posterior = select_backend(potentials.emissions.device)(potentials.to(torch.float64))
    has_underflow = (posterior.underflow_error_bound > torch.finfo(dtype).eps).any()
    torch._assert_async(~has_underflow, "the chart underflowed in float64")
    return replace(
        posterior,
        marginals=posterior.marginals.to(dtype),
        compute_rule_counts=lambda sentence_weights: posterior.compute_rule_counts(sentence_weights).to(
            dtype
        ),
    )


def compute_log_inside(sentence: Potentials) -> Float[np.ndarray, "words words categories"]:
    """Compute the log inside weight of each span and category. Entries with `first > last` are undefined.

    Args:
        sentence: A batch of one sentence, unpadded, without pair scores, in float64 on the CPU.
    """
    batch_log_inside, underflow_error_bound = compute_cpu_log_inside(sentence)
    log_inside = batch_log_inside[0]
    if underflow_error_bound <= torch.finfo(torch.float64).eps:
        return log_inside

    word_count = len(log_inside)
    span_scores = (
        torch.zeros(word_count, word_count) if sentence.span_scores is None else sentence.span_scores[0]
    )
    cells_by_width = compute_inside_by_width(
        LOG_PROBABILITY, pad_parent_rules(sentence.rules[0]), sentence.emissions[0], span_scores[..., None]
    )
    for split_count, cells in enumerate(cells_by_width):
        first_words = np.arange(len(cells))
        log_inside[first_words, first_words + split_count] = cells.numpy()
    return log_inside
