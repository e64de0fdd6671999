"""Plain CKY over any semiring: the reference for the fast charts, and their fallback after underflow."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from trainer.charts.potentials import Posterior, Potentials

if TYPE_CHECKING:
    from jaxtyping import Float, Shaped


@dataclass(frozen=True)
class Semiring:
    from_log: Callable[[Tensor], Tensor]
    """Converts log weights to elements of the semiring."""
    multiply: Callable[[Tensor, Tensor], Tensor]
    sum: Callable[[Tensor, int], Tensor]
    """Reduces one axis."""


def _compute_logsumexp(values: Tensor, dim: int) -> Tensor:
    """Like `torch.logsumexp`, but a sum of only `-inf` terms has gradient 0 instead of NaN."""
    is_impossible = values.detach().amax(dim, keepdim=True) == -math.inf
    total = values.masked_fill(is_impossible, 0.0).logsumexp(dim, keepdim=True)
    return total.masked_fill(is_impossible, -math.inf).squeeze(dim)


TOTAL_PROBABILITY = Semiring(torch.exp, torch.mul, torch.sum)
BEST_PROBABILITY = Semiring(torch.exp, torch.mul, torch.amax)
LEAST_COST = Semiring(torch.neg, torch.add, torch.amin)
LOG_PROBABILITY = Semiring(torch.clone, torch.add, _compute_logsumexp)
RECOGNITION = Semiring(lambda log_weight: log_weight > -math.inf, torch.logical_and, torch.any)


def run_cky(
    semiring: Semiring,
    root: Float[Tensor, " categories"],
    rules: Float[Tensor, "parent left right"],
    emissions: Float[Tensor, "words categories"],
    span_scores: Float[Tensor, "words words #categories"],
) -> Shaped[Tensor, ""]:
    """Compute the semiring's sum, over all trees of one sentence, of the product of their log weights."""
    sentence_cell = compute_inside_by_width(semiring, rules, emissions, span_scores)[-1][0]
    return semiring.sum(semiring.multiply(semiring.from_log(root), sentence_cell), 0)


def compute_inside_by_width(
    semiring: Semiring,
    rules: Float[Tensor, "parent left right"],
    emissions: Float[Tensor, "words categories"],
    span_scores: Float[Tensor, "words words #categories"],
) -> list[Shaped[Tensor, "spans categories"]]:
    """Compute the inside cells of one sentence. Item `k` of the result has the spans of `k + 1` words."""
    rules, emissions, span_scores = map(semiring.from_log, (rules, emissions, span_scores))

    def combine_children(rules: Tensor, *narrower_cells: Tensor) -> Shaped[Tensor, "spans parent"]:
        span_count = len(narrower_cells[-1]) - 1
        left = torch.stack([cells[:span_count] for cells in narrower_cells], dim=1)
        right = torch.stack([cells[-span_count:] for cells in reversed(narrower_cells)], dim=1)
        pair_sums = semiring.sum(semiring.multiply(left[..., :, None], right[..., None, :]), 1)
        return semiring.sum(semiring.multiply(pair_sums[:, None], rules).flatten(2), 2)

    cells_by_width = [semiring.multiply(emissions, span_scores.diagonal().T)]
    for split_count in range(1, len(emissions)):
        # Recomputing in the backward pass keeps memory quadratic in the sentence length.
        cells = checkpoint(
            combine_children, rules, *cells_by_width, use_reentrant=False, preserve_rng_state=False
        )
        cells_by_width.append(semiring.multiply(cells, span_scores.diagonal(split_count).T))
    return cells_by_width


def compute_log_space_posterior(potentials: Potentials) -> Posterior:
    """Compute the posterior by autograd in log space, one sentence at a time. Slow, but never underflows."""
    batch_size, word_count, category_count = potentials.emissions.shape
    with torch.inference_mode(False), torch.enable_grad():
        marginals = potentials.emissions.new_zeros(batch_size, word_count, word_count, category_count)
        rule_counts = potentials.rules.new_zeros(batch_size, category_count, category_count, category_count)
        log_partition = potentials.emissions.new_zeros(batch_size)
        for index, length in enumerate(potentials.lengths.tolist()):
            # The clones turn inference tensors into ones that autograd can save.
            root = potentials.root[index].clone()
            emissions = potentials.emissions[index, :length].clone()
            rules = potentials.select(torch.tensor([index])).to_dense_rules().rules[0].clone()
            node_scores = marginals.new_zeros(length, length, category_count)
            if potentials.span_scores is not None:
                node_scores += potentials.span_scores[index, :length, :length, None]
            rules.requires_grad_()
            node_scores.requires_grad_()
            total = run_cky(LOG_PROBABILITY, root, rules, emissions, node_scores)
            log_partition[index] = total.detach()
            rule_counts[index], marginals[index, :length, :length] = torch.autograd.grad(
                total, (rules, node_scores), materialize_grads=True
            )

    def compute_rule_counts(
        sentence_weights: Float[Tensor, " batch"],
    ) -> Float[Tensor, "grammars parent left right"]:
        parent_count = potentials.rules.shape[1]
        weighted = rule_counts[:, :parent_count] * sentence_weights[:, None, None, None]
        return weighted.sum(0, keepdim=True) if potentials.shares_grammar else weighted

    return Posterior(
        log_partition=log_partition,
        marginals=marginals,
        compute_rule_counts=compute_rule_counts,
        underflow_error_bound=torch.zeros_like(log_partition),
        pair_counts=None if potentials.pair_scores is None else rule_counts.sum(1),
    )
