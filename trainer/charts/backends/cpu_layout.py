"""Array layouts and span iteration for the CPU charts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from trainer.charts.backends.simd import COLUMN_BLOCK, get_padded_width, jit_kernel
from trainer.charts.potentials import Potentials

if TYPE_CHECKING:
    from jaxtyping import Float, Int

SPANS_PER_BLOCK = 36
"""Spans of one width are contracted with the rules in blocks that are small enough to stay in cache."""
_MAX_CACHED_WORDS = 100  # The chart of a longer sentence exceeds a core's cache.
_STRIP_WORDS = 12
_MAX_CACHED_RULES = 1 << 18


def allocate_aligned(dtype: torch.dtype, *shape: int) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line, which `np.empty` does not guarantee."""
    return torch.empty(shape, dtype=dtype).numpy()


def pad_last_axis(
    values: Float[Tensor, "... categories"], fill_value: float
) -> Float[np.ndarray, "... padded"]:
    padding = get_padded_width(values.shape[-1]) - values.shape[-1]
    return torch.nn.functional.pad(values, (0, padding), value=fill_value).contiguous().numpy()


def to_pair_major_rules(
    rules: Float[Tensor, "grammars parent left right"], fill_value: float
) -> Float[np.ndarray, "grammars left*padded_right padded_parent"]:
    """Return each grammar as a padded matrix with a row per pair of children and a column per parent."""
    grammar_count, parent_count, category_count, _ = rules.shape
    shape = (grammar_count, category_count, get_padded_width(category_count), get_padded_width(parent_count))
    table = rules.new_full(shape, fill_value)
    table[:, :, :category_count, :parent_count] = rules.permute(0, 2, 3, 1)
    return table.flatten(1, 2).numpy()


def to_rule_panels(
    rules: Float[Tensor, "grammars parent left right"],
) -> Float[np.ndarray, "grammars panels*parent columns"]:
    """Return each grammar as a matrix with a row per parent and a column per padded pair of children.

    A matrix that exceeds the cache is cut into narrow panels, stacked vertically, so that a product reads
    it sequentially. A smaller one is a single panel.
    """
    matrices = torch.from_numpy(pad_last_axis(rules, 0.0)).flatten(2)
    column_count = matrices.shape[2] if matrices[0].numel() <= _MAX_CACHED_RULES else COLUMN_BLOCK
    return matrices.unflatten(2, (-1, column_count)).transpose(1, 2).flatten(1, 2).contiguous().numpy()


def from_rule_panels(
    panels: Float[Tensor, "grammars panels*parent columns"], parent_count: int, category_count: int
) -> Float[Tensor, "grammars parent left right"]:
    """The inverse of `to_rule_panels`."""
    matrices = panels.unflatten(1, (-1, parent_count)).transpose(1, 2).flatten(2)
    return matrices.unflatten(2, (category_count, -1))[..., :category_count]


def get_span_scores(potentials: Potentials) -> Float[np.ndarray, "batch words words"]:
    """Return the span scores in float64, or zeros if there are none."""
    if potentials.span_scores is None:
        batch_size, word_count, _ = potentials.emissions.shape
        return np.zeros((batch_size, word_count, word_count))
    return potentials.span_scores.double().contiguous().numpy()


def iter_grammar_groups(potentials: Potentials) -> Iterator[tuple[int, slice]]:
    """Yield the index of each grammar, with the slice of the batch that uses it."""
    for grammar in range(len(potentials.rules)):
        yield grammar, slice(None) if potentials.shares_grammar else slice(grammar, grammar + 1)


def build_schedule(word_count: int) -> Int[np.ndarray, "steps 3"]:
    """Return steps that cover the spans of two words or more, each span after its children.

    A step `(split_count, start, stop)` stands for the spans of one width whose last word is in
    `range(start, stop)`. A long sentence is divided into strips of last words: consecutive steps of a
    strip read nearly the same cells, which therefore stay in the cache.
    """
    strip_words = word_count if word_count <= _MAX_CACHED_WORDS else _STRIP_WORDS
    steps = [
        (split_count, start, start + strip_words)
        for start in range(0, word_count, strip_words)
        for split_count in range(1, min(word_count, start + strip_words))
    ]
    return np.array(steps, np.int64).reshape(-1, 3)


@jit_kernel
def list_spans(
    spans: Int[np.ndarray, "capacity 2"],
    lengths: Int[np.ndarray, " batch"],
    split_count: int,
    start: int,
    stop: int,
) -> int:
    """Write (sentence, first word) to `spans` for each span of a step, and return the number of spans."""
    span_count = 0
    for sentence in range(len(lengths)):
        for first in range(max(0, start - split_count), min(stop, lengths[sentence]) - split_count):
            spans[span_count, 0] = sentence
            spans[span_count, 1] = first
            span_count += 1
    return span_count
