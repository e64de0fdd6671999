"""Inside and outside for a grammar whose two children are independent given a latent state.

    p(A -> B C) = sum over r of states[A, r] * sides[0, r, B] * sides[1, r, C]

Without `states`, the state is the parent itself. The table of all rules is never built.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from trainer.charts.gradients import attach_gradient
from trainer.charts.scaling import compute_max_underflow, compute_shifted_exp
from trainer.charts.spans import compute_split_weights, get_cells, get_child_cells, mask_span_scores

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_LEFT, _RIGHT = 0, 1


class FactoredWeights(NamedTuple):
    """Log weights. `phrases` counts the nonterminals, and an axis of size 2 is the child's side."""

    root: Float[Tensor, " phrases"]
    states: Float[Tensor, "phrases states"] | None
    sides: Float[Tensor, "2 states phrases"]
    words: Float[Tensor, "batch words 2 states"]
    """The weight of this word as a state's left or right child, summed over the preterminals."""


def compute_factored_inside(
    weights: FactoredWeights,
    lengths: Int[Tensor, " batch"],
    span_scores: Float[Tensor, "batch words words"] | None = None,
) -> tuple[Float[Tensor, " batch"], Float[Tensor, "batch words words phrases"]]:
    """Sum over each sentence's trees. A batch that underflows in float32 is recomputed in float64.

    Returns:
        The differentiable log partition, which is `-inf` for a sentence of one word, and the marginal of
        each nonterminal over each span.

    Raises:
        FloatingPointError: The chart underflows in float64 too.
    """
    for dtype in (torch.promote_types(weights.words.dtype, torch.float32), torch.float64):
        with torch.no_grad():
            chart = _FactoredChart(weights, lengths.to(weights.words.device), span_scores, dtype)
        if not (chart.underflow_error_bound > torch.finfo(dtype).eps).any():
            return attach_gradient(chart.log_partition, chart.compute_gradients, *weights), chart.marginals
    raise FloatingPointError("the factored chart underflowed: the rule weights exceed the range of float64")


class _WidthCache(NamedTuple):
    """What the outside pass reuses from the inside pass, for the spans of one width."""

    state_sums: Float[Tensor, "batch spans states"]
    normalizer: Float[Tensor, "batch spans 1"]


class _FactoredChart:
    """A chart that is scaled like `ScaledChart`. The constructor runs the inside and outside passes.

    Attributes:
        messages: `[batch, words, words, 2, states]`, the weight of each span as the left and as the right
            child of each state.
        message_gradients: The gradient of the log partition with respect to `messages`.
    """

    def __init__(
        self,
        weights: FactoredWeights,
        lengths: Int[Tensor, " batch"],
        span_scores: Float[Tensor, "batch words words"] | None,
        dtype: torch.dtype,
    ) -> None:
        batch_size, word_count, _, state_count = weights.words.shape
        phrase_count = len(weights.root)
        self.dtype = dtype
        self.max_underflow = state_count * compute_max_underflow(phrase_count, dtype)
        self.root, root_log_scale = _scale_table(weights.root.to(dtype))
        self.sides, side_log_scale = _scale_table(weights.sides.to(dtype).flatten(0, 1))
        self.states: Float[Tensor, "phrases states"] | None = None
        node_log_scale = side_log_scale
        if weights.states is not None:
            self.states, state_log_scale = _scale_table(weights.states.to(dtype))
            node_log_scale = side_log_scale + state_log_scale

        span_scores = mask_span_scores(lengths, word_count, span_scores)
        self.log_scale = span_scores + node_log_scale
        self.messages = self.root.new_zeros(batch_size, word_count, word_count, 2, state_count)
        word_messages, word_log_scale = compute_shifted_exp(weights.words.to(dtype).flatten(0, 1))
        get_cells(self.messages, 0).copy_(word_messages.view_as(weights.words))
        get_cells(self.log_scale, 0).copy_(
            word_log_scale.view(batch_size, word_count) + get_cells(span_scores, 0)
        )
        self.inside = self.root.new_zeros(batch_size, word_count, word_count, phrase_count)
        self.width_caches = {
            split_count: self._compute_inside(split_count) for split_count in range(1, word_count)
        }

        self.root_span = (torch.arange(batch_size, device=lengths.device), 0, lengths - 1)
        total = self.inside[self.root_span] @ self.root + self.max_underflow
        # The root is no child, so it has the scale of `root` instead of that of `sides`.
        log_partition = (
            total.double().log() + self.log_scale[self.root_span] - side_log_scale + root_log_scale
        )
        self.log_partition = log_partition.masked_fill(lengths == 1, -math.inf)

        inverse_total = torch.where(self.log_partition == -math.inf, 0.0, 1 / total)
        self.underflow_error_bound = self.max_underflow * inverse_total
        self.outside = torch.zeros_like(self.inside)
        self.message_gradients = torch.zeros_like(self.messages)
        self.outside[self.root_span] = self.root * inverse_total[:, None]
        for split_count in range(word_count - 1, 0, -1):
            self._compute_outside(split_count)
        self.marginals = self.inside * self.outside

    def compute_gradients(self, upstream: Float[Tensor, " batch"]) -> FactoredWeights:
        """Compute the expected count of each weight, with each sentence weighted by `upstream`."""
        sentence_weights = upstream.to(self.dtype)[:, None, None]
        side_gradient = torch.zeros_like(self.sides)
        for split_count in self.width_caches:
            inside = (get_cells(self.inside, split_count) * sentence_weights).flatten(0, 1)
            message_gradients = get_cells(self.message_gradients, split_count).reshape(len(inside), -1)
            side_gradient.addmm_(message_gradients.T, inside)

        state_counts = None
        if self.states is not None:
            state_gradient = torch.zeros_like(self.states)
            for split_count, cache in self.width_caches.items():
                parent_gradients = get_cells(self.outside, split_count) / cache.normalizer * sentence_weights
                state_gradient.addmm_(parent_gradients.flatten(0, 1).T, cache.state_sums.flatten(0, 1))
            state_counts = state_gradient * self.states

        word_counts = get_cells(self.messages, 0) * get_cells(self.message_gradients, 0)
        return FactoredWeights(
            root=(self.marginals[self.root_span] * sentence_weights[:, 0]).sum(0),
            states=state_counts,
            sides=(side_gradient * self.sides).unflatten(0, (2, -1)),
            words=word_counts * sentence_weights[..., None],
        )

    def _compute_inside(self, split_count: int) -> _WidthCache:
        """Fill `inside`, `messages` and `log_scale` for the spans of one width."""
        split_weights, max_log_scale = compute_split_weights(self.log_scale, split_count, self.dtype)
        left, right = get_child_cells(self.messages, split_count)
        state_sums = (split_weights.mT @ (left[..., _LEFT, :] * right[..., _RIGHT, :]))[:, :, 0]
        parents = state_sums if self.states is None else state_sums @ self.states.T
        parents = parents + split_count * self.max_underflow
        normalizer = parents.amax(-1, keepdim=True)
        parents /= normalizer
        get_cells(self.inside, split_count).copy_(parents)
        get_cells(self.messages, split_count).copy_((parents @ self.sides.T).unflatten(2, (2, -1)))
        get_cells(self.log_scale, split_count).add_(max_log_scale + normalizer[..., 0].double().log())
        return _WidthCache(state_sums, normalizer)

    def _compute_outside(self, split_count: int) -> None:
        """Complete `outside` for the spans of one width, and add to their children's `message_gradients`."""
        message_gradients = get_cells(self.message_gradients, split_count).flatten(2).contiguous()
        outside = get_cells(self.outside, split_count).add_(message_gradients @ self.sides)
        parent_gradients = outside / self.width_caches[split_count].normalizer
        self.underflow_error_bound += split_count * self.max_underflow * parent_gradients.sum((1, 2))

        state_gradients = parent_gradients if self.states is None else parent_gradients @ self.states
        split_weights, _ = compute_split_weights(self.log_scale, split_count, self.dtype)
        split_gradients = split_weights * state_gradients[:, :, None]
        left, right = get_child_cells(self.messages, split_count)
        left_gradients, right_gradients = get_child_cells(self.message_gradients, split_count)
        left_gradients[..., _LEFT, :].addcmul_(split_gradients, right[..., _RIGHT, :])
        right_gradients[..., _RIGHT, :].addcmul_(split_gradients, left[..., _LEFT, :])


def _scale_table(log_weights: Tensor) -> tuple[Tensor, Float[Tensor, " 1"]]:
    """Exponentiate a whole table, scaled to a maximum of 1. Returns it and its log scale."""
    weights, log_scale = compute_shifted_exp(log_weights[None])
    return weights[0], log_scale
