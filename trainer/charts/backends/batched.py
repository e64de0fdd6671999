"""Inside and outside in scaled arithmetic, as torch operations on the whole batch. See docs/chart.md.

Nothing here synchronizes with the host, so the passes can be captured in a CUDA graph.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from trainer.charts.potentials import Posterior, Potentials
from trainer.charts.scaling import compute_max_underflow, compute_shifted_exp
from trainer.charts.spans import compute_split_weights, get_cells, get_child_cells, mask_span_scores

if TYPE_CHECKING:
    from jaxtyping import Float


def compute_batched_posterior(potentials: Potentials) -> Posterior:
    return ScaledChart(potentials).compute_posterior()


class ScaledChart:
    """The chart of one batch. The constructor fills the cells of single words.

    A subclass may override `compute_inside`, `compute_outside` and `compute_rule_counts`.

    Attributes:
        inside: `[batch, words, words, categories]`. Each cell is scaled to a maximum of 1.
        log_scale: `[batch, words, words]`, the log scale of each cell. Until the inside pass reaches a
            span, it holds only the terms that the span's node adds.
        normalizer: `[batch, words, words, 1]`, the maximum by which each cell was divided.
        outside: The gradient of the log partition with respect to `inside`.
        max_underflow: Added to each entry once per split point, to bound what underflow has removed.
    """

    def __init__(self, potentials: Potentials) -> None:
        batch_size, word_count, category_count = potentials.emissions.shape
        self.word_count = word_count
        self.parent_count = potentials.rules.shape[1]
        self.lengths = potentials.lengths
        self.dtype = potentials.emissions.dtype
        self.max_underflow = compute_max_underflow(category_count, self.dtype)

        self.root, self.root_log_scale = compute_shifted_exp(potentials.root)
        self.rules, rule_log_scale = compute_shifted_exp(potentials.rules)
        self.pair_weights: Float[Tensor, "batch 1 left*right"] | None = None
        self.pair_counts: Float[Tensor, "batch left right"] | None = None
        if potentials.pair_scores is not None:
            self.pair_weights, pair_log_scale = compute_shifted_exp(
                potentials.pair_scores.flatten(1)[:, None]
            )
            self.pair_counts = torch.zeros_like(potentials.pair_scores)
            rule_log_scale = rule_log_scale + pair_log_scale

        span_scores = mask_span_scores(self.lengths, word_count, potentials.span_scores)
        self.log_scale = span_scores + rule_log_scale[:, None, None]
        self.inside = potentials.emissions.new_zeros(batch_size, word_count, word_count, category_count)
        self.outside = torch.zeros_like(self.inside)
        self.normalizer = self.inside.new_ones(batch_size, word_count, word_count, 1)
        self._fill_word_cells(potentials.emissions, span_scores)

    def compute_posterior(self) -> Posterior:
        """Run the inside pass, apply the root weights, and run the outside pass."""
        self.compute_inside()
        root_span = (torch.arange(len(self.lengths), device=self.lengths.device), 0, self.lengths - 1)
        total = (self.inside[root_span] * self.root).sum(-1) + self.max_underflow
        log_partition = total.double().log() + self.log_scale[root_span] + self.root_log_scale
        inverse_total = torch.where(log_partition == -math.inf, 0.0, 1 / total)
        self.outside[root_span] = self.root * inverse_total[:, None]
        self.compute_outside()
        return Posterior(
            log_partition=log_partition,
            underflow_error_bound=self._compute_underflow_error_bound(inverse_total),
            marginals=self.inside * self.outside,
            compute_rule_counts=self.compute_rule_counts,
            pair_counts=self.pair_counts,
        )

    def compute_inside(self) -> None:
        """Fill `inside`, `normalizer` and `log_scale` for spans of two words or more, narrowest first."""
        for split_count in range(1, self.word_count):
            pair_sums, pair_log_scale = self._sum_child_pairs(split_count)
            parents = pair_sums @ self.rules.flatten(2).squeeze(0).mT + split_count * self.max_underflow
            normalizer = get_cells(self.normalizer, split_count).copy_(parents.amax(-1, keepdim=True))
            get_cells(self.inside, split_count)[..., : self.parent_count] = parents / normalizer
            get_cells(self.log_scale, split_count).add_(pair_log_scale + normalizer[..., 0].double().log())

    def compute_outside(self) -> None:
        """Propagate `outside` from the root span to all narrower spans, and accumulate `pair_counts`."""
        for split_count in range(self.word_count - 1, 0, -1):
            pair_gradients = self._compute_parent_gradients(split_count) @ self.rules.flatten(2).squeeze(0)
            if self.pair_weights is not None and self.pair_counts is not None:
                pair_sums, _ = self._sum_child_pairs(split_count)
                self.pair_counts += (pair_gradients * pair_sums).sum(1).view_as(self.pair_counts)
                pair_gradients *= self.pair_weights
            pair_gradients = pair_gradients.unflatten(2, self.rules.shape[2:])
            split_weights, _ = compute_split_weights(self.log_scale, split_count, self.dtype)
            left_inside, right_inside = get_child_cells(self.inside, split_count)
            left_outside, right_outside = get_child_cells(self.outside, split_count)
            left_outside += (right_inside * split_weights) @ pair_gradients.mT
            right_outside += (left_inside * split_weights) @ pair_gradients

    def compute_rule_counts(
        self, sentence_weights: Float[Tensor, " batch"]
    ) -> Float[Tensor, "grammars parent left right"]:
        """Compute the expected rule counts, weighted by sentence. Call it after `compute_posterior`."""
        weights = sentence_weights.to(self.dtype)[:, None, None]
        gradient = torch.zeros_like(self.rules).flatten(2)
        grammar_count, parent_count, pair_count = gradient.shape
        for split_count in range(1, self.word_count):
            # A sentence of weight 0 may hold infinities, which the product would turn into NaN.
            parent_gradients = (self._compute_parent_gradients(split_count) * weights).masked_fill(
                weights == 0, 0
            )
            pair_sums, _ = self._sum_child_pairs(split_count)
            gradient.baddbmm_(
                parent_gradients.reshape(grammar_count, -1, parent_count).mT,
                pair_sums.reshape(grammar_count, -1, pair_count),
            )
        return gradient.view_as(self.rules) * self.rules

    def _fill_word_cells(
        self,
        emissions: Float[Tensor, "batch words categories"],
        span_scores: Float[Tensor, "batch words words"],
    ) -> None:
        is_padding = torch.arange(self.word_count, device=self.lengths.device) >= self.lengths[:, None]
        token_scores = emissions.masked_fill(is_padding[..., None], -math.inf).flatten(0, 1)
        cells, log_scale = compute_shifted_exp(token_scores)
        cells += self.max_underflow * (token_scores > -math.inf).to(self.dtype)
        get_cells(self.inside, 0).copy_(cells.view(emissions.shape))
        get_cells(self.log_scale, 0).copy_(log_scale.view(is_padding.shape) + get_cells(span_scores, 0))

    def _sum_child_pairs(
        self, split_count: int
    ) -> tuple[Float[Tensor, "batch spans left*right"], Float[Tensor, "batch spans"]]:
        """Sum the children's outer products over the split points. Returns the sums and their log scale."""
        split_weights, log_scale = compute_split_weights(self.log_scale, split_count, self.dtype)
        left, right = get_child_cells(self.inside, split_count)
        pair_sums = ((left * split_weights).mT @ right).flatten(2)
        if self.pair_weights is not None:
            pair_sums = pair_sums * self.pair_weights
        return pair_sums, log_scale

    def _compute_parent_gradients(self, split_count: int) -> Float[Tensor, "batch spans parent"]:
        """Compute the gradient with respect to the cells as they were before normalization."""
        outside = get_cells(self.outside, split_count)[..., : self.parent_count]
        return outside / get_cells(self.normalizer, split_count)

    def _compute_underflow_error_bound(
        self, inverse_total: Float[Tensor, " batch"]
    ) -> Float[Tensor, " batch"]:
        """Compute the fraction of the partition function that the added `max_underflow` terms make up."""
        positions = torch.arange(self.word_count, device=self.lengths.device)
        phrase_gradients = self.outside[..., : self.parent_count].sum(-1) / self.normalizer[..., 0]
        split_counts = (positions - positions[:, None]).clamp_min(0)
        phrase_total = (phrase_gradients * split_counts).sum((1, 2))
        word_total = get_cells(self.outside, 0).sum((1, 2))
        return self.max_underflow * (inverse_total + word_total + phrase_total)
