"""The distribution over a sentence's labelled binary trees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from data_store.threads import unlocked_cached_property
from trainer.charts.backends.dispatch import (
    compute_exact_log_partition,
    compute_exact_posterior,
    compute_posterior_async,
)
from trainer.charts.decoding.minimum_risk import decode_minimum_risk
from trainer.charts.decoding.top_down import Node, find_best_trees, sample_trees
from trainer.charts.decoding.viterbi import ViterbiResult, decode_viterbi
from trainer.charts.entropy import compute_entropy
from trainer.charts.gradients import attach_gradient, scale_sentence_counts
from trainer.charts.potentials import Posterior, Potentials

if TYPE_CHECKING:
    from jaxtyping import Float, Int


class TreeDistribution:
    """A weighted context-free grammar applied to a batch of sentences, on the CPU or a GPU.

    All weights are logs, need not be normalised, and may be `-inf`. Values past a sentence's length are
    ignored. A sentence with no possible tree has log partition `-inf`, zero marginals and gradients, and an
    empty list for a tree.

    Args:
        root: The weight of each category at the root, `[C]` or `[B, C]`.
        rules: The weight of each rule by parent, left and right child, `[P, C, C]` or `[B, P, C, C]`.
            Only the first `P <= C` categories are parents.
        emissions: The weight of each word under each category, `[B, N, C]`.
        lengths: The number of words in each sentence, `[B]`. By default `N`.
        span_scores: `[b, i, j]` is added for a node over words `i` to `j` inclusive.
        pair_scores: `[b, l, r]` is added for a node whose children have categories `l` and `r`.
        wait: Whether the host may synchronize with a GPU to check for underflow. If False, the GPU computes
            in float64 and raises a device-side assertion if even that underflows.
    """

    def __init__(
        self,
        root: Float[Tensor, "*batch categories"],
        rules: Float[Tensor, "*batch parent left right"],
        emissions: Float[Tensor, "batch words categories"],
        lengths: Int[Tensor, " batch"] | Sequence[int] | None = None,
        span_scores: Float[Tensor, "batch words words"] | None = None,
        pair_scores: Float[Tensor, "batch left right"] | None = None,
        *,
        wait: bool = True,
    ) -> None:
        if emissions.ndim != 3 or 0 in emissions.shape:
            raise ValueError(
                f"emissions must have shape [batch, words, categories], not {[*emissions.shape]}"
            )
        batch_size, word_count, category_count = emissions.shape
        lengths = torch.as_tensor([word_count] * batch_size if lengths is None else lengths, dtype=torch.long)
        parent_count = min(max(rules.shape[-3], 1), category_count) if rules.ndim > 2 else category_count
        rule_shape = [parent_count, category_count, category_count]
        _check_shape("root", root, [category_count], [batch_size, category_count])
        _check_shape("rules", rules, rule_shape, [batch_size, *rule_shape])
        _check_shape("pair_scores", pair_scores, [batch_size, category_count, category_count])
        _check_shape("lengths", lengths, [batch_size])
        _check_shape("span_scores", span_scores, [batch_size, word_count, word_count])
        _check_lengths(lengths, word_count, wait)

        potentials = Potentials(
            root=root.expand(batch_size, -1),
            rules=rules if rules.ndim == 4 else rules[None],
            emissions=emissions,
            lengths=lengths,
            span_scores=span_scores,
            pair_scores=pair_scores,
        )
        dtype = torch.promote_types(torch.promote_types(rules.dtype, emissions.dtype), torch.float32)
        self._potentials = potentials.to(dtype, emissions.device)
        self._can_synchronize = wait or emissions.is_cpu

    @unlocked_cached_property
    def log_partition(self) -> Float[Tensor, " batch"]:
        """The log of the total weight of each sentence's trees. It is differentiable once."""
        potentials = self._potentials
        needs_gradient = any(tensor.requires_grad for tensor in potentials.get_tensors().values())
        if potentials.emissions.is_cpu and not needs_gradient and potentials.cannot_underflow():
            return compute_exact_log_partition(potentials)
        posterior = self._posterior

        def compute_gradients(upstream: Float[Tensor, " batch"]) -> list[Tensor | None]:
            marginals = posterior.marginals
            sentence_indices = torch.arange(len(upstream), device=upstream.device)
            root_counts = marginals[sentence_indices, 0, potentials.lengths - 1]
            emission_counts = marginals.diagonal(0, 1, 2).mT
            needs_span_counts = potentials.span_scores is not None and potentials.span_scores.requires_grad
            span_counts = marginals.sum(-1) if needs_span_counts else None
            rule_counts = posterior.compute_rule_counts(upstream) if potentials.rules.requires_grad else None
            sentence_counts = [root_counts, emission_counts, span_counts, posterior.pair_counts]
            return [*scale_sentence_counts(sentence_counts, upstream), rule_counts]

        return attach_gradient(
            posterior.log_partition,
            compute_gradients,
            potentials.root,
            potentials.emissions,
            potentials.span_scores,
            potentials.pair_scores,
            potentials.rules,
        )

    @property
    def marginals(self) -> Float[Tensor, "batch words words categories"]:
        """`[b, i, j, c]`: the probability of a node of category `c` over words `i` to `j` inclusive."""
        return self._posterior.marginals

    @unlocked_cached_property
    def span_marginals(self) -> Float[Tensor, "batch words words"]:
        """`[b, i, j]`: the probability that words `i` to `j` inclusive form a constituent."""
        return self.marginals.sum(-1)

    @unlocked_cached_property
    def viterbi(self) -> list[list[Node]]:
        """Each sentence's most probable labelled tree: its nodes, words included, in pre-order."""
        return self._convert_to_lists(self._viterbi_result.nodes, self._viterbi_result.scores)

    @unlocked_cached_property
    def minimum_risk(self) -> list[list[Node]]:
        """The bracketing with the most expected correct spans, each with its most probable category."""
        return self._convert_to_lists(self.minimum_risk_nodes, self._posterior.log_partition.cpu().numpy())

    @property
    def viterbi_nodes(self) -> Int[np.ndarray, "batch nodes 3"]:
        """`viterbi` as one array, in which a sentence of n words fills 2n - 1 rows."""
        return self._viterbi_result.nodes

    @unlocked_cached_property
    def minimum_risk_nodes(self) -> Int[np.ndarray, "batch nodes 3"]:
        """`minimum_risk` as one array, in which a sentence of n words fills 2n - 1 rows."""
        return decode_minimum_risk(self.span_marginals, self.marginals, self._potentials.lengths)

    @unlocked_cached_property
    def entropy(self) -> Float[Tensor, " batch"]:
        """The entropy of each sentence's distribution over labelled trees, in nats."""
        return compute_entropy(self._potentials.detach())

    def best_trees(self, count: int) -> list[list[tuple[float, list[Node]]]]:
        """Return each sentence's `count` best labelled trees (or all, if fewer) as (log weight, nodes)."""
        potentials = self._potentials.detach()
        indices = range(len(potentials.lengths))
        return [find_best_trees(potentials.extract_sentence(index), count) for index in indices]

    def sample(self, count: int, seed: int | np.random.Generator | None = None) -> list[list[list[Node]]]:
        """Draw `count` labelled trees for each sentence, independently, from its distribution."""
        potentials = self._potentials.detach()
        rng = np.random.default_rng(seed)
        indices = range(len(potentials.lengths))
        return [sample_trees(potentials.extract_sentence(index), count, rng) for index in indices]

    @unlocked_cached_property
    def _viterbi_result(self) -> ViterbiResult:
        return decode_viterbi(self._potentials.detach())

    @unlocked_cached_property
    def _posterior(self) -> Posterior:
        potentials = self._potentials.detach()
        with torch.autocast(potentials.emissions.device.type, enabled=False):
            if self._can_synchronize:
                return compute_exact_posterior(potentials)
            return compute_posterior_async(potentials)

    def _convert_to_lists(
        self, nodes: Int[np.ndarray, "batch nodes 3"], scores: Float[np.ndarray, " batch"]
    ) -> list[list[Node]]:
        """Remove the padding from `nodes`. A sentence whose score is `-inf` gets an empty list."""
        lengths = self._potentials.lengths.tolist()
        return [
            list(map(tuple, tree[: 2 * length - 1])) if score > -math.inf else []
            for tree, score, length in zip(nodes.tolist(), scores, lengths, strict=True)
        ]


def _check_shape(name: str, tensor: Tensor | None, *allowed_shapes: list[int]) -> None:
    if tensor is not None and [*tensor.shape] not in allowed_shapes:
        expected = " or ".join(map(str, allowed_shapes))
        raise ValueError(f"{name} must have shape {expected}, not {[*tensor.shape]}")


def _check_lengths(lengths: Int[Tensor, " batch"], word_count: int, wait: bool) -> None:
    message = f"lengths must be between 1 and {word_count}"
    if not (wait or lengths.is_cpu):
        torch._assert_async(((lengths >= 1) & (lengths <= word_count)).all(), message)
    elif not all(1 <= length <= word_count for length in lengths.tolist()):
        raise ValueError(message)
