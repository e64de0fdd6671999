"""Launches the Triton kernels, two per span width in each pass. Small batches are replayed as CUDA graphs."""

from __future__ import annotations

import math
import threading
from functools import cache, partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from trainer.charts.backends import triton_kernels as kernels
from trainer.charts.backends.batched import ScaledChart, compute_batched_posterior
from trainer.charts.cuda_graphs import CUDAGraphCache
from trainer.charts.potentials import Posterior, Potentials

if TYPE_CHECKING:
    from jaxtyping import Float

MAX_CATEGORIES = 64
"""The kernels keep a span's `[left, right]` matrix of pair sums in registers."""

# A CUDA graph retains its memory, and larger batches saturate the device without one.
_MAX_GRAPH_SENTENCES = 128
_MAX_GRAPH_CELLS = 10_000


def compute_triton_posterior(potentials: Potentials) -> Posterior:
    """Compute the posterior with the kernels, or with torch for a grammar that they do not support."""
    batch_size, word_count, category_count = potentials.emissions.shape
    parent_count = potentials.rules.shape[1]
    if parent_count < category_count or category_count > MAX_CATEGORIES or potentials.pair_scores is not None:
        return compute_batched_posterior(potentials)

    with torch.cuda.device_of(potentials.emissions):
        is_small = batch_size <= _MAX_GRAPH_SENTENCES and batch_size * word_count**2 <= _MAX_GRAPH_CELLS
        if not (is_small and potentials.emissions.is_cuda) or torch.cuda.is_current_stream_capturing():
            return _TritonChart(potentials).compute_posterior()
        graph_cache = _get_graph_cache(threading.get_ident(), torch.cuda.current_stream())
        outputs = graph_cache(*potentials.get_tensors().values())
        # The next replay overwrites the graph's outputs.
        log_partition, marginals, sentence_rule_counts, underflow_error_bound = map(Tensor.clone, outputs)
    compute_rule_counts = partial(_reduce_rule_counts, sentence_rule_counts, potentials.shares_grammar)
    return Posterior(log_partition, marginals, compute_rule_counts, underflow_error_bound)


@cache
def _get_graph_cache(thread_id: int, stream: torch.cuda.Stream) -> CUDAGraphCache:
    """Return the cache of one thread and stream. The arguments serve only as the key."""
    return CUDAGraphCache(_run_all_passes)


def _run_all_passes(*potential_tensors: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    chart = _TritonChart(Potentials(*potential_tensors))
    posterior = chart.compute_posterior()
    sentence_rule_counts = chart.compute_sentence_rule_counts()
    return posterior.log_partition, posterior.marginals, sentence_rule_counts, posterior.underflow_error_bound


def _reduce_rule_counts(
    sentence_rule_counts: Float[Tensor, "batch parent left right"],
    shares_grammar: bool,
    sentence_weights: Float[Tensor, " batch"],
) -> Float[Tensor, "grammars parent left right"]:
    weights = sentence_weights.to(sentence_rule_counts.dtype).view(-1, 1, 1, 1)
    counts = (sentence_rule_counts * weights).masked_fill_(weights == 0, 0)
    return counts.sum(0, keepdim=True) if shares_grammar else counts


class _TritonChart(ScaledChart):
    def __init__(self, potentials: Potentials) -> None:
        super().__init__(potentials)
        self.batch_size, _, self.category_count = potentials.emissions.shape
        self.shares_grammar = potentials.shares_grammar
        self.lengths = self.lengths.contiguous()
        self.rules = self.rules.contiguous()
        span_count = self.batch_size * self.word_count * (self.word_count - 1) // 2
        self.pair_sums = self.inside.new_empty(span_count, self.category_count**2)
        self.parent_gradients = self.inside.new_empty(span_count, self.category_count)
        self.pair_block_count = math.ceil(self.category_count**2 / kernels.PAIR_BLOCK.value)
        self.common_arguments = {
            "lengths": self.lengths,
            "word_count": self.word_count,
            "CATEGORY_COUNT": self.category_count,
            # Block sizes are powers of two, and `tl.dot` needs at least 16.
            "CATEGORY_BLOCK": max(16, 1 << (self.category_count - 1).bit_length()),
        }
        self.rule_stride = 0 if self.shares_grammar else self.category_count**3

    def compute_inside(self) -> None:
        # Triton would round a Python float argument to float32, where this value may be 0.
        max_underflow = self.inside.new_full([1], self.max_underflow)
        for split_count in range(1, self.word_count):
            kernels.sum_child_pairs[self.batch_size, self.word_count - split_count](
                split_count=split_count,
                inside=self.inside,
                log_scale=self.log_scale,
                pair_sums=self.pair_sums,
                **self.common_arguments,
            )
            kernels.compute_parent_cells[self.batch_size, self._count_span_tiles(split_count)](
                split_count=split_count,
                rules=self.rules,
                rule_stride=self.rule_stride,
                pair_sums=self.pair_sums,
                max_underflow=max_underflow,
                inside=self.inside,
                log_scale=self.log_scale,
                normalizer=self.normalizer,
                **self.common_arguments,
            )

    def compute_outside(self) -> None:
        # A cell is the left child of one span and the right child of another. Accumulating the two roles in
        # separate charts avoids atomic additions.
        left_outside = self.outside
        right_outside = torch.zeros_like(self.outside)
        pair_gradients = self.inside.new_empty(self.batch_size * self.word_count, self.category_count**2)
        for split_count in range(self.word_count - 1, 0, -1):
            tile_count = self._count_span_tiles(split_count)
            kernels.compute_pair_gradients[self.batch_size, tile_count, self.pair_block_count](
                split_count=split_count,
                rules=self.rules,
                rule_stride=self.rule_stride,
                left_outside=left_outside,
                right_outside=right_outside,
                normalizer=self.normalizer,
                parent_gradients=self.parent_gradients,
                pair_gradients=pair_gradients,
                **self.common_arguments,
            )
            kernels.accumulate_child_gradients[self.batch_size, self.word_count - split_count](
                split_count=split_count,
                inside=self.inside,
                log_scale=self.log_scale,
                pair_gradients=pair_gradients,
                left_outside=left_outside,
                right_outside=right_outside,
                **self.common_arguments,
            )
        self.outside += right_outside

    def compute_rule_counts(
        self, sentence_weights: Float[Tensor, " batch"]
    ) -> Float[Tensor, "grammars parent left right"]:
        return _reduce_rule_counts(self.compute_sentence_rule_counts(), self.shares_grammar, sentence_weights)

    def compute_sentence_rule_counts(self) -> Float[Tensor, "batch parent left right"]:
        rule_counts = self.rules.new_empty(self.batch_size, *self.rules.shape[1:])
        kernels.count_rules[self.batch_size, self.pair_block_count](
            rules=self.rules,
            rule_stride=self.rule_stride,
            parent_gradients=self.parent_gradients,
            pair_sums=self.pair_sums,
            rule_counts=rule_counts,
            **self.common_arguments,
        )
        return rule_counts

    def _count_span_tiles(self, split_count: int) -> int:
        return math.ceil((self.word_count - split_count) / kernels.TILE_SIZE.value)
