"""The numba passes of the CPU chart. See docs/chart.md for the method.

Spans of one width are processed in blocks, and a span's index in its block is its `slot`. Categories that
are not parents are preterminals: they label only single words. A span of three words or more cannot have two
single words as children, so the passes skip the preterminal-preterminal part of its matrix of pairs.

A span's left children are a row of the chart, and its right children a column. The entry `[last, first]`
mirrors `[first, last]`, so that the passes read both from contiguous memory.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trainer.charts.backends.cpu_layout import SPANS_PER_BLOCK, list_spans
from trainer.charts.backends.simd import (
    jit_inline,
    jit_kernel,
    multiply_matrices,
    scale_rows,
    transpose_matrix,
)

if TYPE_CHECKING:
    from jaxtyping import Float, Int

# The operand that `_contract_rules` writes.
_WRITE_PARENTS, _WRITE_PAIRS, _WRITE_RULES = range(3)
_SPARE_SLOT = SPANS_PER_BLOCK
LOG_2 = math.log(2)
_NEGATIVE_POWERS_OF_TWO = np.append(2.0 ** -np.arange(1023), 0.0)
_MIN_PRUNED_SPLIT_COUNT = 48  # A narrower span costs too little to be worth skipping.


class ChartArrays(NamedTuple):
    lengths: Int[np.ndarray, " batch"]
    inside: Float[np.ndarray, "batch words words padded"]
    """Each cell is scaled to a maximum between 1/2 and 1."""
    exponent: Float[np.ndarray, "batch words words"]
    """The base-2 logarithm of each cell's scale: an integer or `-inf`, so that a split needs no `exp`."""
    normalizer: Float[np.ndarray, "batch words words"]
    """The number by which each cell was divided."""
    outside: Float[np.ndarray, "batch words words padded"]
    """The gradient of the log partition for `inside`; after `_finalize_cell`, for `inside * normalizer`."""
    marginals: Float[np.ndarray, "batch words words categories"]
    log_partition: Float[np.ndarray, " batch"]
    underflow_error_bound: Float[np.ndarray, " batch"]
    pair_weights: Float[np.ndarray, "batch categories*padded"]
    """Each sentence's weight for each pair of child categories. Without pair scores, the rows are empty."""
    pair_counts: Float[np.ndarray, "batch categories*padded"]


class ScratchBuffers(NamedTuple):
    parent_count: int
    schedule: Int[np.ndarray, "steps 3"]
    spans: Int[np.ndarray, "capacity 2"]
    split_weights: Float[np.ndarray, "words 1"]
    weighted_cells: Float[np.ndarray, "words padded"]
    pairs: Float[np.ndarray, "block+1 padded+1 padded"]
    """For each slot, a `[left, right]` matrix: the pair sums, or in the outside pass their gradient."""
    flat_pairs: Float[np.ndarray, "block+1 (padded+1)*padded"]
    """A view of `pairs`."""
    pair_count: int
    """The number of columns of `flat_pairs` that are in use."""
    transposed_pairs: Float[np.ndarray, "padded padded"]
    parents: Float[np.ndarray, "block padded_parents"]


@jit_kernel
def fill_word_cells(
    chart: ChartArrays,
    emissions: Float[np.ndarray, "batch words categories"],
    span_scores: Float[np.ndarray, "batch words words"],
    max_underflow: float,
) -> None:
    """Fill the inside cells of single words, and zero the outside cells of all spans."""
    category_count = emissions.shape[2]
    for sentence in range(len(chart.lengths)):
        for word in range(chart.lengths[sentence]):
            scores = emissions[sentence, word]
            cell = chart.inside[sentence, word, word]
            max_score = -math.inf
            for category in range(category_count):
                max_score = max(max_score, scores[category])
            exponent, mantissa = _split_log_scale(max_score + span_scores[sentence, word, word])
            cell[:] = 0
            for category in range(category_count):
                if scores[category] != -math.inf:
                    cell[category] = mantissa * math.exp(scores[category] - max_score) + max_underflow
            chart.exponent[sentence, word, word] = exponent
            chart.normalizer[sentence, word, word] = 1.0
            chart.outside[sentence, word, : chart.lengths[sentence]] = 0


@jit_kernel
def compute_inside(
    chart: ChartArrays,
    scratch: ScratchBuffers,
    rules: Float[np.ndarray, "left*padded padded_parents"],
    rule_log_scale: float,
    span_scores: Float[np.ndarray, "batch words words"],
    max_underflow: float,
) -> None:
    """Fill `inside`, `normalizer` and `exponent` for spans of two words or more."""
    for step in range(len(scratch.schedule)):
        split_count, span_count = _list_step_spans(chart, scratch, step)
        for block_start in range(0, span_count, SPANS_PER_BLOCK):
            block = scratch.spans[block_start : min(span_count, block_start + SPANS_PER_BLOCK)]
            for slot in range(len(block)):
                sentence, first, last = _get_span(block, slot, split_count)
                exponent = _sum_child_pairs(chart, scratch, slot, sentence, first, last)
                chart.exponent[sentence, first, last] = exponent
                _apply_pair_weights(chart, scratch, slot, sentence, split_count)
            _contract_rules(scratch, len(block), split_count, rules, _WRITE_PARENTS)
            for slot in range(len(block)):
                sentence, first, last = _get_span(block, slot, split_count)
                parents = scratch.parents[slot]
                cell = chart.inside[sentence, first, last]
                normalizer = parents[0]
                for category in range(scratch.parent_count):
                    normalizer = max(normalizer, parents[category])
                cell_underflow = cell.dtype.type(split_count * max_underflow)
                normalizer += cell_underflow
                log_scale = (
                    math.log(np.float64(normalizer)) + rule_log_scale + span_scores[sentence, first, last]
                )
                exponent, mantissa = _split_log_scale(log_scale)
                normalizer = cell.dtype.type(normalizer / mantissa)
                for category in range(len(parents)):
                    cell[category] = (parents[category] + cell_underflow) / normalizer
                cell[scratch.parent_count :] = 0
                chart.normalizer[sentence, first, last] = normalizer
                chart.exponent[sentence, first, last] += exponent
                chart.exponent[sentence, last, first] = chart.exponent[sentence, first, last]
                mirrored_cell = chart.inside[sentence, last, first]
                for category in range(len(cell)):
                    mirrored_cell[category] = cell[category]


@jit_kernel
def apply_root_weights(
    chart: ChartArrays,
    root: Float[np.ndarray, "batch categories"],
    root_log_scale: Float[np.ndarray, " batch"],
    max_underflow: float,
) -> None:
    """Compute `log_partition`, and initialise the outside cell of each whole sentence."""
    for sentence in range(len(chart.lengths)):
        last = chart.lengths[sentence] - 1
        weights = root[sentence]
        total = max_underflow
        for category in range(len(weights)):
            total += weights[category] * chart.inside[sentence, 0, last, category]
        log_partition = math.log(total) + LOG_2 * chart.exponent[sentence, 0, last] + root_log_scale[sentence]
        chart.log_partition[sentence] = log_partition
        if log_partition != -math.inf:
            chart.underflow_error_bound[sentence] = max_underflow / total
            for category in range(len(weights)):
                chart.outside[sentence, 0, last, category] = weights[category] / total


@jit_kernel
def compute_outside(
    chart: ChartArrays,
    scratch: ScratchBuffers,
    rules: Float[np.ndarray, "panels*parent columns"],
    max_underflow: float,
    epsilon: float,
) -> None:
    """Fill `outside`, `marginals`, `pair_counts` and `underflow_error_bound`.

    A wide span whose marginal is below `epsilon / words` passes nothing to its children. Together, such
    spans change a marginal by less than `epsilon * words / 2`, which is the order of its rounding error.
    """
    for step in range(len(scratch.schedule) - 1, -1, -1):
        split_count, span_count = _list_step_spans(chart, scratch, step)
        for block_start in range(0, span_count, SPANS_PER_BLOCK):
            block = scratch.spans[block_start : min(span_count, block_start + SPANS_PER_BLOCK)]
            for slot in range(len(block)):
                sentence, first, last = _get_span(block, slot, split_count)
                _finalize_cell(
                    chart, sentence, first, last, scratch.parent_count, split_count * max_underflow
                )
                for category in range(scratch.parent_count):
                    scratch.parents[slot, category] = chart.outside[sentence, first, last, category]
            _contract_rules(scratch, len(block), split_count, rules, _WRITE_PAIRS)
            for slot in range(len(block)):
                sentence, first, last = _get_span(block, slot, split_count)
                if not _is_negligible(chart, sentence, first, last, epsilon):
                    _propagate_pair_gradients(chart, scratch, slot, sentence, first, last)
    for sentence in range(len(chart.lengths)):
        for word in range(chart.lengths[sentence]):
            _finalize_cell(chart, sentence, word, word, chart.marginals.shape[3], max_underflow)


@jit_kernel
def accumulate_rule_gradients(
    chart: ChartArrays,
    scratch: ScratchBuffers,
    sentence_weights: Float[np.ndarray, "batch 1"],
    gradient: Float[np.ndarray, "panels*parent columns"],
) -> None:
    """Add the gradient for the scaled rules to `gradient`, after the outside pass.

    The pair sums are recomputed, because storing them would take `categories` times the chart's memory.
    """
    for step in range(len(scratch.schedule)):
        split_count, span_count = _list_step_spans(chart, scratch, step)
        for block_start in range(0, span_count, SPANS_PER_BLOCK):
            block = scratch.spans[block_start : min(span_count, block_start + SPANS_PER_BLOCK)]
            for slot in range(len(block)):
                sentence, first, last = _get_span(block, slot, split_count)
                _sum_child_pairs(chart, scratch, slot, sentence, first, last)
                _apply_pair_weights(chart, scratch, slot, sentence, split_count)
                outside = chart.outside[sentence, first, last : last + 1, : scratch.parents.shape[1]]
                scale_rows(scratch.parents[slot:], outside, sentence_weights[sentence:])
            _contract_rules(scratch, len(block), split_count, gradient, _WRITE_RULES)


@jit_inline
def _list_step_spans(chart: ChartArrays, scratch: ScratchBuffers, step: int) -> tuple[int, int]:
    """Write the spans of a step of the schedule to `scratch.spans`; return their split count and number."""
    split_count = scratch.schedule[step, 0]
    start = scratch.schedule[step, 1]
    stop = scratch.schedule[step, 2]
    return split_count, list_spans(scratch.spans, chart.lengths, split_count, start, stop)


@jit_inline
def _get_span(block: Int[np.ndarray, "block 2"], slot: int, split_count: int) -> tuple[int, int, int]:
    """Return the sentence, the first word and the last word of the span in `slot`."""
    return block[slot, 0], block[slot, 1], block[slot, 1] + split_count


@jit_inline
def _split_log_scale(log_scale: float) -> tuple[float, float]:
    """Return an integer and a mantissa in (1/2, 1] with `mantissa * 2**integer == exp(log_scale)`."""
    exponent = log_scale / LOG_2
    if not math.isfinite(exponent):
        return exponent, 1.0
    ceiling = np.ceil(exponent)
    return ceiling, math.exp(LOG_2 * (exponent - ceiling))


@jit_inline
def _is_negligible(chart: ChartArrays, sentence: int, first: int, last: int, epsilon: float) -> bool:
    if last - first < _MIN_PRUNED_SPLIT_COUNT:
        return False
    marginal = 0.0
    for category_marginal in chart.marginals[sentence, first, last]:
        marginal += category_marginal
    return marginal < epsilon / chart.lengths[sentence]


@jit_inline
def _compute_split_weights(
    exponents: Float[np.ndarray, "words words"], first: int, last: int, weights: Float[np.ndarray, "words 1"]
) -> float:
    """Write each split point's scale relative to the largest to `weights`; return the largest's exponent."""
    left_exponents = exponents[first, first:last]
    right_exponents = exponents[last, first + 1 : last + 1]
    max_exponent = -math.inf
    for split in range(len(left_exponents)):
        max_exponent = max(max_exponent, left_exponents[split] + right_exponents[split])
    zero_index = len(_NEGATIVE_POWERS_OF_TWO) - 1
    for split in range(len(left_exponents)):
        # The difference is NaN if no split point is possible, which also gives a weight of zero.
        difference = max_exponent - (left_exponents[split] + right_exponents[split])
        index = difference if difference < zero_index else zero_index
        weights[split, 0] = _NEGATIVE_POWERS_OF_TWO[np.uint32(index)]
    return max_exponent


@jit_inline
def _can_skip_preterminal_pairs(scratch: ScratchBuffers, split_count: int) -> bool:
    """Return whether spans of this width have a padded block of pairs that is always zero."""
    return split_count > 1 and scratch.parents.shape[1] < len(scratch.transposed_pairs)


@jit_inline
def _get_pair_segment(scratch: ScratchBuffers, split_count: int, start: int) -> tuple[int, int]:
    """Step through the contiguous segments of possible pairs in a row of `flat_pairs`.

    Returns:
        The end of the segment that begins at `start`, and the start of the next segment.
    """
    padded_width = len(scratch.transposed_pairs)
    if not _can_skip_preterminal_pairs(scratch, split_count):
        return scratch.pair_count, scratch.pair_count
    if start == 0:  # The left child is a parent category, and the right child is any category.
        return scratch.parent_count * padded_width, scratch.parent_count * padded_width
    # The left child is one preterminal, and the right child is a parent category.
    return start + scratch.parents.shape[1], start + padded_width


@jit_inline
def _sum_child_pairs(
    chart: ChartArrays, scratch: ScratchBuffers, slot: int, sentence: int, first: int, last: int
) -> float:
    """Sum the children's outer products over the split points into `pairs[slot]`; return its exponent."""
    exponent = _compute_split_weights(chart.exponent[sentence], first, last, scratch.split_weights)
    inside = chart.inside[sentence]
    category_count = chart.marginals.shape[3]
    scale_rows(scratch.weighted_cells, inside[first, first:last], scratch.split_weights)
    left = scratch.weighted_cells[: last - first]
    right = inside[last, first + 1 : last + 1]
    pairs = scratch.pairs[slot, :category_count]
    if _can_skip_preterminal_pairs(scratch, last - first):
        # Only the first split point's left child and the last one's right child are single words.
        parent_rows = slice(0, scratch.parent_count)
        preterminal_rows = slice(scratch.parent_count, category_count)
        parent_width = scratch.parents.shape[1]
        multiply_matrices(pairs[parent_rows], left[-1:, parent_rows].T, right[-1:], accumulate=False)
        multiply_matrices(
            pairs[preterminal_rows, :parent_width],
            left[:1, preterminal_rows].T,
            right[:1, :parent_width],
            accumulate=False,
        )
        multiply_matrices(
            pairs[parent_rows, :parent_width],
            left[:-1, parent_rows].T,
            right[:-1, :parent_width],
            accumulate=True,
        )
    else:
        multiply_matrices(pairs, left[:, :category_count].T, right, accumulate=False)
    return exponent


@jit_inline
def _apply_pair_weights(
    chart: ChartArrays, scratch: ScratchBuffers, slot: int, sentence: int, split_count: int
) -> None:
    """Multiply `pairs[slot]` by the sentence's pair weights, if it has any."""
    start = 0
    while start < chart.pair_weights.shape[1]:
        stop, next_start = _get_pair_segment(scratch, split_count, start)
        pairs = scratch.flat_pairs[slot][start:stop]
        weights = chart.pair_weights[sentence][start:stop]
        for index in range(len(pairs)):
            pairs[index] *= weights[index]
        start = next_start


@jit_kernel
def _contract_rules(
    scratch: ScratchBuffers, span_count: int, split_count: int, rules: np.ndarray, output: int
) -> None:
    """Of a block's parents, its pairs and `rules`, compute the one that `output` names from the other two.

    `rules` is `[pairs, parents]` for `_WRITE_PARENTS`, and otherwise has the layout of `to_rule_panels`.
    `_WRITE_RULES` adds to `rules`; the other two overwrite their result.
    """
    parent_count = scratch.parent_count
    parents = scratch.parents[:span_count]
    pairs = scratch.flat_pairs[:span_count]
    start = 0
    while start < scratch.pair_count:
        stop, next_start = _get_pair_segment(scratch, split_count, start)
        if output == _WRITE_PARENTS:
            multiply_matrices(parents, pairs[:, start:stop], rules[start:stop], accumulate=start > 0)
        else:
            column_count = rules.shape[1]
            for panel in range(start // column_count, (stop - 1) // column_count + 1):
                offset = panel * column_count
                panel_start = max(start, offset)
                panel_stop = min(stop, offset + column_count)
                panel_pairs = pairs[:, panel_start:panel_stop]
                panel_rules = rules[
                    panel * parent_count : (panel + 1) * parent_count,
                    panel_start - offset : panel_stop - offset,
                ]
                if output == _WRITE_PAIRS:
                    multiply_matrices(panel_pairs, parents[:, :parent_count], panel_rules, accumulate=False)
                else:
                    multiply_matrices(panel_rules, parents[:, :parent_count].T, panel_pairs, accumulate=True)
        start = next_start


@jit_inline
def _finalize_cell(
    chart: ChartArrays, sentence: int, first: int, last: int, category_count: int, cell_underflow: float
) -> None:
    """Write a complete outside cell's marginals, divide it by `normalizer`, and add its error bound."""
    inside = chart.inside[sentence, first, last]
    outside = chart.outside[sentence, first, last]
    if first < last:
        mirrored_outside = chart.outside[sentence, last, first]  # The gradient as a right child.
        for category in range(len(outside)):
            outside[category] += mirrored_outside[category]
    marginals = chart.marginals[sentence, first, last]
    for category in range(category_count):
        marginals[category] = inside[category] * outside[category]
    inverse_normalizer = outside.dtype.type(1 / chart.normalizer[sentence, first, last])
    for category in range(len(outside)):
        outside[category] *= inverse_normalizer
    total = 0.0
    for category in range(category_count):
        total += outside[category]
    chart.underflow_error_bound[sentence] += cell_underflow * total


@jit_inline
def _propagate_pair_gradients(
    chart: ChartArrays, scratch: ScratchBuffers, slot: int, sentence: int, first: int, last: int
) -> None:
    """Backpropagate the gradient in `pairs[slot]` to the span's children and to `pair_counts`."""
    split_count = last - first
    if chart.pair_weights.shape[1]:
        _apply_pair_weights(chart, scratch, slot, sentence, split_count)
        _sum_child_pairs(chart, scratch, _SPARE_SLOT, sentence, first, last)  # Also sets `split_weights`.
        _accumulate_pair_counts(chart, scratch, slot, sentence, split_count)
    else:
        _compute_split_weights(chart.exponent[sentence], first, last, scratch.split_weights)

    gradients = scratch.pairs[slot, :-1]
    transposed = scratch.transposed_pairs
    if _can_skip_preterminal_pairs(scratch, split_count):
        parent_width = scratch.parents.shape[1]
        transpose_matrix(transposed[:parent_width], gradients[:, :parent_width])
        transpose_matrix(transposed[parent_width:, :parent_width], gradients[:parent_width, parent_width:])
    else:
        transpose_matrix(transposed, gradients)

    inside = chart.inside[sentence]
    outside = chart.outside[sentence]
    left_cells = (first, slice(first, last))
    right_cells = (last, slice(first + 1, last + 1))
    _accumulate_child_gradients(chart, scratch, outside[right_cells], inside[left_cells], gradients, -1)
    _accumulate_child_gradients(chart, scratch, outside[left_cells], inside[right_cells], transposed, 1)


@jit_inline
def _accumulate_pair_counts(
    chart: ChartArrays, scratch: ScratchBuffers, slot: int, sentence: int, split_count: int
) -> None:
    """Add the gradient in `pairs[slot]` times the pair sums in the spare slot to `pair_counts`."""
    start = 0
    while start < scratch.pair_count:
        stop, next_start = _get_pair_segment(scratch, split_count, start)
        counts = chart.pair_counts[sentence][start:stop]
        gradients = scratch.flat_pairs[slot][start:stop]
        pair_sums = scratch.flat_pairs[_SPARE_SLOT][start:stop]
        for index in range(len(counts)):
            counts[index] += gradients[index] * pair_sums[index]
        start = next_start


@jit_inline
def _accumulate_child_gradients(
    chart: ChartArrays,
    scratch: ScratchBuffers,
    child_outside: Float[np.ndarray, "splits padded"],
    sibling_inside: Float[np.ndarray, "splits padded"],
    pair_gradients: Float[np.ndarray, "sibling child"],
    step: int,
) -> None:
    """Add `(sibling_inside * split_weights) @ pair_gradients` to `child_outside`.

    `step` is 1 for left children and -1 for right children. In that order of the split points, the first
    child is a single word, and so is the last sibling.
    """
    split_count = len(sibling_inside)
    category_count = chart.marginals.shape[3]
    scale_rows(scratch.weighted_cells, sibling_inside, scratch.split_weights)
    weighted = scratch.weighted_cells[:split_count]
    if not _can_skip_preterminal_pairs(scratch, split_count):
        multiply_matrices(
            child_outside, weighted[:, :category_count], pair_gradients[:category_count], accumulate=True
        )
        return

    children = child_outside[::step]
    siblings = weighted[::step]
    parent_count = scratch.parent_count
    parent_width = scratch.parents.shape[1]
    multiply_matrices(
        children[:1], siblings[:1, :parent_count], pair_gradients[:parent_count], accumulate=True
    )
    multiply_matrices(
        children[1:-1, :parent_width],
        siblings[1:-1, :parent_count],
        pair_gradients[:parent_count, :parent_width],
        accumulate=True,
    )
    multiply_matrices(
        children[-1:, :parent_width],
        siblings[-1:, :category_count],
        pair_gradients[:category_count, :parent_width],
        accumulate=True,
    )
