"""Inside and outside in scaled arithmetic on the CPU: allocates the arrays and runs the numba passes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from data_store.devices import flush_denormals
from trainer.charts.backends.cpu_layout import (
    SPANS_PER_BLOCK,
    allocate_aligned,
    build_schedule,
    from_rule_panels,
    get_span_scores,
    iter_grammar_groups,
    pad_last_axis,
    to_pair_major_rules,
    to_rule_panels,
)
from trainer.charts.backends.cpu_passes import (
    LOG_2,
    ChartArrays,
    ScratchBuffers,
    accumulate_rule_gradients,
    apply_root_weights,
    compute_inside,
    compute_outside,
    fill_word_cells,
)
from trainer.charts.backends.simd import get_padded_width
from trainer.charts.potentials import Posterior, Potentials
from trainer.charts.scaling import compute_max_underflow, compute_shifted_exp

if TYPE_CHECKING:
    from jaxtyping import Float


def compute_cpu_posterior(potentials: Potentials) -> Posterior:
    posterior, _ = _run_inside_outside(potentials)
    return posterior


def compute_cpu_log_partition(potentials: Potentials) -> Float[Tensor, " batch"]:
    """Run the inside pass alone. It gives no bound on underflow; see `Potentials.cannot_underflow`."""
    posterior, _ = _run_inside_outside(potentials, needs_outside=False)
    return posterior.log_partition


def compute_cpu_log_inside(
    potentials: Potentials,
) -> tuple[Float[np.ndarray, "batch words words categories"], Float[Tensor, " batch"]]:
    """Return the log inside chart, undefined outside a sentence's spans, and the underflow error bounds."""
    posterior, chart = _run_inside_outside(potentials, needs_outside=not potentials.cannot_underflow())
    category_count = potentials.emissions.shape[2]
    with np.errstate(all="ignore"):
        log_inside = np.log(chart.inside[..., :category_count]) + LOG_2 * chart.exponent[..., None]
    return log_inside, posterior.underflow_error_bound


def _run_inside_outside(potentials: Potentials, needs_outside: bool = True) -> tuple[Posterior, ChartArrays]:
    batch_size, word_count, category_count = potentials.emissions.shape
    parent_count = potentials.rules.shape[1]
    dtype = potentials.emissions.dtype
    padded_width = get_padded_width(category_count)
    max_underflow = compute_max_underflow(category_count, dtype)
    emissions = potentials.emissions.contiguous().numpy()

    span_scores = get_span_scores(potentials)
    pair_weights = allocate_aligned(dtype, batch_size, 0)
    if potentials.pair_scores is not None:
        scaled_pairs, pair_log_scale = compute_shifted_exp(potentials.pair_scores)
        pair_weights = pad_last_axis(scaled_pairs, 0.0).reshape(batch_size, -1)
        # Every span but a single word has one pair of children, and so one factor of this scale.
        span_scores = span_scores + np.where(np.eye(word_count), 0, pair_log_scale.numpy()[:, None, None])
    chart = _allocate_chart(potentials, pair_weights)
    scratch = _allocate_scratch(potentials)

    with flush_denormals():
        rules, rule_log_scale = compute_shifted_exp(potentials.rules)
        root, root_log_scale = compute_shifted_exp(potentials.root.double())
        pair_major_rules = to_pair_major_rules(rules, 0.0)
        rule_panels = to_rule_panels(rules)
        for grammar, sentences in iter_grammar_groups(potentials):
            group = _select_sentences(chart, sentences)
            fill_word_cells(group, emissions[sentences], span_scores[sentences], max_underflow)
            compute_inside(
                group,
                scratch,
                pair_major_rules[grammar],
                float(rule_log_scale[grammar]),
                span_scores[sentences],
                max_underflow,
            )
            apply_root_weights(
                group, root[sentences].contiguous().numpy(), root_log_scale[sentences].numpy(), max_underflow
            )
            if needs_outside:
                compute_outside(group, scratch, rule_panels[grammar], max_underflow, torch.finfo(dtype).eps)

    def compute_rule_counts(
        sentence_weights: Float[Tensor, " batch"],
    ) -> Float[Tensor, "grammars parent left right"]:
        weights = sentence_weights.to(dtype)[:, None].contiguous().numpy()
        # Length 0 skips a sentence of weight 0, whose cells may hold infinities.
        masked_chart = chart._replace(lengths=np.where(weights[:, 0] != 0, chart.lengths, 0))
        gradient = torch.zeros(rule_panels.shape, dtype=dtype)
        with flush_denormals():
            for grammar, sentences in iter_grammar_groups(potentials):
                group = _select_sentences(masked_chart, sentences)
                accumulate_rule_gradients(group, scratch, weights[sentences], gradient[grammar].numpy())
            return from_rule_panels(gradient, parent_count, category_count) * rules

    pair_counts = None
    if potentials.pair_scores is not None:
        padded_counts = torch.from_numpy(chart.pair_counts).view(batch_size, category_count, padded_width)
        pair_counts = padded_counts[..., :category_count]
    posterior = Posterior(
        log_partition=torch.from_numpy(chart.log_partition),
        marginals=torch.from_numpy(chart.marginals),
        compute_rule_counts=compute_rule_counts,
        underflow_error_bound=torch.from_numpy(chart.underflow_error_bound),
        pair_counts=pair_counts,
    )
    return posterior, chart


def _allocate_chart(
    potentials: Potentials, pair_weights: Float[np.ndarray, "batch categories*padded"]
) -> ChartArrays:
    batch_size, word_count, category_count = potentials.emissions.shape
    dtype = potentials.emissions.dtype
    span_shape = (batch_size, word_count, word_count)
    padded_width = get_padded_width(category_count)
    return ChartArrays(
        lengths=potentials.lengths.contiguous().numpy(),
        inside=allocate_aligned(dtype, *span_shape, padded_width),
        exponent=np.empty(span_shape),
        normalizer=np.empty(span_shape),
        outside=allocate_aligned(dtype, *span_shape, padded_width),
        marginals=torch.zeros(*span_shape, category_count, dtype=dtype).numpy(),
        log_partition=np.empty(batch_size),
        underflow_error_bound=np.zeros(batch_size),
        pair_weights=pair_weights,
        pair_counts=np.zeros_like(pair_weights),
    )


def _allocate_scratch(potentials: Potentials) -> ScratchBuffers:
    batch_size, word_count, category_count = potentials.emissions.shape
    parent_count = potentials.rules.shape[1]
    dtype = potentials.emissions.dtype
    padded_width = get_padded_width(category_count)
    # Without the extra row, slots would be a multiple of 4 KiB apart and map to the same cache set.
    pairs = torch.zeros(SPANS_PER_BLOCK + 1, padded_width + 1, padded_width, dtype=dtype).numpy()
    return ScratchBuffers(
        parent_count=parent_count,
        schedule=build_schedule(word_count),
        spans=np.empty((batch_size * word_count, 2), np.int64),
        split_weights=allocate_aligned(dtype, word_count, 1),
        weighted_cells=allocate_aligned(dtype, word_count, padded_width),
        pairs=pairs,
        flat_pairs=pairs.reshape(len(pairs), -1),
        pair_count=category_count * padded_width,
        transposed_pairs=allocate_aligned(dtype, padded_width, padded_width),
        parents=allocate_aligned(dtype, SPANS_PER_BLOCK, get_padded_width(parent_count)),
    )


def _select_sentences(chart: ChartArrays, sentences: slice) -> ChartArrays:
    return ChartArrays(*(array[sentences] for array in chart))
