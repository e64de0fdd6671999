"""Inside and outside for lexicalized grammars, whose chart items are a span, a head word and a category.

A phrase selects a latent state given its category and head word. The state generates the category of the
head child, and the side, category and head word of the dependent child. The last category represents a
single word. Time is quartic in the sentence length, and memory is cubic.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from trainer.charts.gradients import attach_gradient, scale_sentence_counts
from trainer.charts.scaling import compute_max_underflow
from trainer.charts.spans import compute_split_weights, get_cells, get_child_cells, mask_span_scores

if TYPE_CHECKING:
    from jaxtyping import Float, Int

MAX_CHART_WORDS = 150
"""A longer sentence is split into equal segments. At the published sizes, this chart takes about 2 GB."""

_LEFT, _RIGHT = 0, 1


class HeadedWeights(NamedTuple):
    """Log probabilities. The `words` axis is the head word of the node that has the category.

    An axis of size 2 is the side of the dependent child.
    """

    root: Float[Tensor, "batch words categories"]
    state: Float[Tensor, "batch words categories-1 #2 states"]
    """The weight of a state, given the parent's head word and category. It may depend on the side."""
    head_child: Float[Tensor, "batch categories states"]
    """The weight of the head child's category, given the state."""
    dependent_child: Float[Tensor, "batch words categories 2 states"]
    """The weight of the dependent child's head word, category and side, given the state."""


class HeadedMarginals(NamedTuple):
    categories: Float[Tensor, "batch first_word last_word categories"]
    """The probability of each span with each category."""
    heads: Float[Tensor, "batch first_word last_word offsets"]
    """The probability of each span with the word `first_word + offset` as its head."""
    word_states: Float[Tensor, "batch words 3 states"]
    """The probability that the word alone is a state's left dependent, right dependent or head child."""

    @classmethod
    def from_weights(cls, weights: HeadedWeights) -> HeadedMarginals:
        """Return zeros of the shapes that `weights` imply."""
        batch_size, word_count, category_count = weights.root.shape
        return cls(
            weights.root.new_zeros(batch_size, word_count, word_count, category_count),
            weights.root.new_zeros(batch_size, word_count, word_count, min(word_count, MAX_CHART_WORDS)),
            weights.root.new_zeros(batch_size, word_count, 3, weights.head_child.shape[2]),
        )

    def get_segment(self, rows: slice, words: slice) -> HeadedMarginals:
        """Return writable views of the marginals of the spans within `words`."""
        return HeadedMarginals(
            self.categories[rows, words, words], self.heads[rows, words, words], self.word_states[rows, words]
        )


def compute_headed_inside(
    weights: HeadedWeights,
    lengths: Int[Tensor, " batch"],
    span_scores: Float[Tensor, "batch words words"] | None = None,
) -> tuple[Float[Tensor, " batch"], HeadedMarginals]:
    """Sum over each sentence's lexicalized trees. A chart that underflows in float32 is redone in float64.

    Each segment of a sentence of over `MAX_CHART_WORDS` words has its own root, like a sentence.

    Returns:
        The differentiable log partition, and the marginals.

    Raises:
        FloatingPointError: The chart underflows in float64 too.
    """
    marginals = HeadedMarginals.from_weights(weights)
    log_partition = weights.root.new_zeros(len(lengths))
    for rows, words in _iter_segments(lengths.tolist()):
        root, state, head_child, dependent_child = (weight[rows] for weight in weights)
        log_partition[rows] += _run_chart(
            HeadedWeights(root[:, words], state[:, words], head_child, dependent_child[:, words]),
            lengths[rows].clamp_max(words.stop) - words.start,
            None if span_scores is None else span_scores[rows, words, words],
            marginals.get_segment(rows, words),
        )
    return log_partition, marginals


def decode_phrase_heads(
    head_marginals: Float[np.ndarray, "first_word last_word offsets"], nodes: Int[np.ndarray, "nodes 2+"]
) -> Int[np.ndarray, " words"]:
    """Choose the heads that give a bracketing the most expected correct (span, head) pairs.

    Args:
        head_marginals: One sentence's `HeadedMarginals.heads`.
        nodes: A binary tree as (start, end, ...) in pre-order, words included.

    Returns:
        Each word's head, or -1 for the root.
    """
    starts = nodes[:, 0].tolist()
    ends = nodes[:, 1].tolist()
    # In pre-order the left child follows its parent, and a subtree of n words has 2n - 1 nodes.
    children = {
        node: (node + 1, node + 2 * (ends[node + 1] - starts[node]))
        for node in range(len(nodes))
        if ends[node] - starts[node] > 1
    }

    # Bottom-up: the best score of each subtree, for each of its words as the head.
    scores: dict[int, np.ndarray] = {}
    for node in reversed(range(len(nodes))):
        width = ends[node] - starts[node]
        scores[node] = np.zeros(width)
        if width <= head_marginals.shape[2]:
            scores[node] += head_marginals[starts[node], ends[node] - 1, :width]
        if node in children:
            left_scores, right_scores = (scores[child] for child in children[node])
            child_scores = [left_scores + right_scores.max(), right_scores + left_scores.max()]
            scores[node] += np.concatenate(child_scores)

    # Top-down: one child inherits the head word, and the other child's best head word depends on it.
    heads = np.full(ends[0], -1)
    head_words = {0: int(scores[0].argmax())}
    for node, (left, right) in children.items():
        head_child, dependent_child = (left, right) if head_words[node] < ends[left] else (right, left)
        head_words[head_child] = head_words[node]
        head_words[dependent_child] = starts[dependent_child] + int(scores[dependent_child].argmax())
        heads[head_words[dependent_child]] = head_words[node]
    return heads


def _iter_segments(lengths: list[int]) -> Iterator[tuple[slice, slice]]:
    """Yield the rows and the words of each chart. None is larger than that of `MAX_CHART_WORDS` words."""
    rows_per_chart = max(1, MAX_CHART_WORDS**3 // max(lengths) ** 3)
    for first_row in range(0, len(lengths), rows_per_chart):
        rows = slice(first_row, first_row + rows_per_chart)
        length = max(lengths[rows])
        segment_count = math.ceil(length / MAX_CHART_WORDS)
        for start, end in pairwise(length * index // segment_count for index in range(segment_count + 1)):
            yield rows, slice(start, end)


def _run_chart(
    weights: HeadedWeights,
    lengths: Int[Tensor, " batch"],
    span_scores: Float[Tensor, "batch words words"] | None,
    marginals: HeadedMarginals,
) -> Float[Tensor, " batch"]:
    """Return the differentiable log partition, and write to `marginals`."""
    needs_counts = torch.is_grad_enabled() and any(weight.requires_grad for weight in weights)
    lengths = lengths.to(weights.root.device)
    for dtype in (torch.promote_types(weights.root.dtype, torch.float32), torch.float64):
        with torch.no_grad():
            chart = _HeadedChart(weights, lengths, span_scores, dtype, needs_counts)
            chart.run_outside(marginals)
        if (chart.underflow_error_bound > torch.finfo(dtype).eps).any():
            continue
        if not needs_counts:
            return chart.log_partition.to(weights.root.dtype)
        compute_gradients = partial(scale_sentence_counts, chart.compute_counts())
        return attach_gradient(chart.log_partition, compute_gradients, *weights)
    raise FloatingPointError("the headed chart underflowed: the rule weights exceed the range of float64")


def _index_by_span(
    cells: Float[Tensor, "batch heads offsets ..."],
) -> Float[Tensor, "batch spans offsets ..."]:
    """Return a writable view by first word of one width's cells, which are stored by head word.

    `offsets` is the position of the head word in the span. A head word has its own rule weights, so
    storing by head word makes each contraction with the rules one batched matrix product.
    """
    batch_size, word_count, width, *cell_shape = cells.shape
    batch_stride, head_stride, offset_stride, *cell_strides = cells.stride()
    return cells.as_strided(
        (batch_size, word_count - width + 1, width, *cell_shape),
        (batch_stride, head_stride, head_stride + offset_stride, *cell_strides),
    )


class _WidthCells(NamedTuple):
    """The inside pass's results for the spans of one width."""

    inside: Float[Tensor, "batch heads offsets categories"]
    normalizer: Float[Tensor, "batch spans 1 1"]
    head_messages: Float[Tensor, "batch spans offsets states"]
    """The weight of the span and its head word as the head child of each state."""
    state_sums: Float[Tensor, "batch heads offsets sides*states"] | None
    """The sum over the span's split points. It is kept only for the counts of `HeadedWeights.state`."""


class _HeadedChart:
    """A chart in which each span's cells are scaled to a maximum of 1. The constructor runs the inside pass.

    Attributes:
        dependent_messages: `[batch, words, words, 2, states]`, the weight of each span as the dependent
            child of each state, summed over its head words.
        cells: The other results, by the width of the span.
    """

    def __init__(
        self,
        weights: HeadedWeights,
        lengths: Int[Tensor, " batch"],
        span_scores: Float[Tensor, "batch words words"] | None,
        dtype: torch.dtype,
        needs_counts: bool,
    ) -> None:
        self.weights = HeadedWeights(*(weight.to(dtype).exp().contiguous() for weight in weights))
        self.lengths = lengths
        self.needs_counts = needs_counts
        root = self.weights.root
        batch_size, word_count, _ = root.shape
        state_count = weights.head_child.shape[2]
        self.max_underflow = state_count * compute_max_underflow(root[0].numel(), dtype)
        self.log_scale = mask_span_scores(lengths, word_count, span_scores)
        self.dependent_messages = root.new_zeros(batch_size, word_count, word_count, 2, state_count)

        word_inside = torch.zeros_like(root).unsqueeze(2)
        word_inside[..., -1] = 1
        self.cells = {1: _WidthCells(word_inside, root.new_ones(()), self._send_messages(word_inside), None)}
        for width in range(2, word_count + 1):
            self.cells[width] = self._compute_inside(width)

        self.root_inside = torch.zeros_like(root)
        for width, cells in self.cells.items():
            is_root = (lengths == width)[:, None, None]
            self.root_inside[:, :width] += _index_by_span(cells.inside)[:, 0] * is_root
        self.total = (self.root_inside * root).sum((1, 2)) + self.max_underflow
        root_log_scale = self.log_scale[:, 0].gather(1, lengths[:, None] - 1)[:, 0]
        self.log_partition = self.total.double().log() + root_log_scale
        self.underflow_error_bound = self.max_underflow / self.total

    def run_outside(self, marginals: HeadedMarginals) -> None:
        """Write to `marginals`, and compute the gradient of the log partition for `weights`."""
        self.gradients = HeadedWeights(*(weight.new_zeros(weight.shape) for weight in self.weights))
        self.gradients.root.copy_(self.root_inside / self.total[:, None, None])
        self.dependent_gradients = torch.zeros_like(self.dependent_messages)
        self.head_gradients = {
            width: torch.zeros_like(cells.head_messages) for width, cells in self.cells.items()
        }
        for width in range(len(self.cells), 0, -1):
            outside = self._compute_outside(width)
            cell_marginals = _index_by_span(self.cells[width].inside * outside)
            get_cells(marginals.categories, width - 1).copy_(cell_marginals.sum(2))
            get_cells(marginals.heads, width - 1)[..., :width] = cell_marginals.sum(3)
            if width > 1:
                self._propagate_to_children(width, outside)
        marginals.word_states[:, :, :2] = get_cells(self.dependent_messages, 0) * get_cells(
            self.dependent_gradients, 0
        )
        marginals.word_states[:, :, 2:] = self.cells[1].head_messages * self.head_gradients[1]

    def compute_counts(self) -> list[Tensor]:
        """Return each sentence's expected count of each weight."""
        return [weight * gradient for weight, gradient in zip(self.weights, self.gradients, strict=True)]

    def _compute_inside(self, width: int) -> _WidthCells:
        state = self.weights.state
        state_sums = state.new_zeros(*state.shape[:2], width, *state.shape[3:])
        span_sums = _index_by_span(state_sums)
        span_count = span_sums.shape[1]
        split_weights, max_log_scale = compute_split_weights(self.log_scale, width - 1, state.dtype)
        left_dependents, right_dependents = self._scale_dependents(split_weights)
        # Without a side axis in `state`, indices 0 and -1 are the same.
        left_dependent_sums = span_sums[:, :, :, 0]
        right_dependent_sums = span_sums[:, :, :, -1]
        for split in range(1, width):
            left_heads = self.cells[split].head_messages[:, :span_count]
            right_heads = self.cells[width - split].head_messages[:, split:]
            right_dependent_sums[:, :, :split].addcmul_(left_heads, right_dependents[split - 1])
            left_dependent_sums[:, :, split:].addcmul_(right_heads, left_dependents[split - 1])

        state_sums = state_sums.flatten(3)
        inside = pad(state_sums @ state.flatten(3).mT, (0, 1))
        phrases = _index_by_span(inside)[..., :-1]
        phrases += width * self.max_underflow
        normalizer = phrases.amax((2, 3), keepdim=True)
        phrases /= normalizer
        get_cells(self.log_scale, width - 1).add_(max_log_scale + normalizer[..., 0, 0].double().log())
        head_messages = self._send_messages(inside)
        return _WidthCells(inside, normalizer, head_messages, state_sums if self.needs_counts else None)

    def _send_messages(
        self, inside: Float[Tensor, "batch heads offsets categories"]
    ) -> Float[Tensor, "batch spans offsets states"]:
        """Fill `dependent_messages` for the spans of one width, and return their head messages."""
        width = inside.shape[2]
        as_dependent = _index_by_span(inside @ self.weights.dependent_child.flatten(3)).sum(2)
        get_cells(self.dependent_messages, width - 1).copy_(as_dependent.unflatten(2, (2, -1)))
        as_head = _index_by_span(inside).flatten(1, 2) @ self.weights.head_child
        return as_head.unflatten(1, (-1, width))

    def _scale_dependents(
        self, split_weights: Float[Tensor, "batch spans splits 1"]
    ) -> list[tuple[Float[Tensor, "batch spans 1 states"], ...]]:
        """Return the left and the right child's message as a dependent, at each split point."""
        children = get_child_cells(self.dependent_messages, split_weights.shape[2])
        return [(children[side][..., side, :] * split_weights).split(1, dim=2) for side in (_LEFT, _RIGHT)]

    def _compute_outside(self, width: int) -> Float[Tensor, "batch heads offsets categories"]:
        """Return the outside weights of one width's cells. The gradients of its messages must be complete."""
        inside = self.cells[width].inside
        dependent_child = self.weights.dependent_child.flatten(3)
        dependent_gradients = inside.new_zeros(*inside.shape[:3], dependent_child.shape[3])
        span_gradients = get_cells(self.dependent_gradients, width - 1).flatten(2)
        _index_by_span(dependent_gradients).copy_(span_gradients[:, :, None])
        head_gradients = self.head_gradients[width].flatten(1, 2)

        outside = dependent_gradients @ dependent_child.mT
        span_outside = _index_by_span(outside)
        span_outside += (head_gradients @ self.weights.head_child.mT).unflatten(1, (-1, width))
        root_outside = (self.lengths == width) / self.total
        span_outside[:, 0] += self.weights.root[:, :width] * root_outside[:, None, None]
        if self.needs_counts:
            self.gradients.head_child.baddbmm_(_index_by_span(inside).flatten(1, 2).mT, head_gradients)
            _accumulate_by_head(self.gradients.dependent_child, inside, dependent_gradients)
        return outside

    def _propagate_to_children(
        self, width: int, outside: Float[Tensor, "batch heads offsets categories"]
    ) -> None:
        """Add to the gradients of the messages of one width's children. `outside` is overwritten."""
        cells = self.cells[width]
        state = self.weights.state
        phrase_gradients = outside[..., :-1]
        _index_by_span(phrase_gradients).div_(cells.normalizer)
        self.underflow_error_bound += width * self.max_underflow * phrase_gradients.sum((1, 2, 3))
        if cells.state_sums is not None:
            _accumulate_by_head(self.gradients.state, phrase_gradients, cells.state_sums)

        sum_gradients = _index_by_span((phrase_gradients @ state.flatten(3)).unflatten(3, state.shape[3:]))
        span_count = sum_gradients.shape[1]
        split_weights, _ = compute_split_weights(self.log_scale, width - 1, state.dtype)
        left_dependents, right_dependents = self._scale_dependents(split_weights)
        left_dependent_sums = sum_gradients[:, :, :, 0]
        right_dependent_sums = sum_gradients[:, :, :, -1]
        left_gradients = []
        right_gradients = []
        for split in range(1, width):
            left_headed = right_dependent_sums[:, :, :split]
            self.head_gradients[split][:, :span_count].addcmul_(left_headed, right_dependents[split - 1])
            right_gradients.append((left_headed * self.cells[split].head_messages[:, :span_count]).sum(2))
            right_headed = left_dependent_sums[:, :, split:]
            self.head_gradients[width - split][:, split:].addcmul_(right_headed, left_dependents[split - 1])
            left_gradients.append((right_headed * self.cells[width - split].head_messages[:, split:]).sum(2))
        left, right = get_child_cells(self.dependent_gradients, width - 1)
        left[..., _LEFT, :].addcmul_(torch.stack(left_gradients, 2), split_weights)
        right[..., _RIGHT, :].addcmul_(torch.stack(right_gradients, 2), split_weights)


def _accumulate_by_head(
    gradient: Float[Tensor, "batch heads categories sides states"],
    cells: Float[Tensor, "batch heads offsets categories"],
    states: Float[Tensor, "batch heads offsets sides*states"],
) -> None:
    """Add to each head word's `gradient` the outer products of `cells` and `states`, summed over spans."""
    gradient.flatten(3).flatten(0, 1).baddbmm_(cells.flatten(0, 1).mT, states.flatten(0, 1))
