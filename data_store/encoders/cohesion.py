"""Cohesion: a score for each span, from the graph of attention between a sentence's words.

A constituent is linked to the rest of its sentence mainly through its head, so it has a low cut in that
graph. docs/cohesion.md gives the formulas.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float64, Int
from torch import Tensor
from torch.nn.functional import normalize, pad

from data_store.devices import copy_array_to_device
from data_store.encoders.tokenization import compute_offsets
from data_store.encoders.windows import group_by_size

_SHARPENING_EXPONENT = 2.3
_SINKHORN_ITERATIONS = 3
_MIN_LINK_WEIGHT = 1e-6  # Keeps the graph connected across an encoder's windows.
_CONTRAST_SCALE = 5.0  # Gives the contrast a standard deviation of about 1.
# A CPU batch fits in the cache; a GPU batch holds a typical shard, which minimizes kernel launches.
_WORD_PAIRS_PER_BATCH = {"cpu": 1 << 15, "cuda": 1 << 22}

_CUT_SMOOTHING = 0.1
_SPLIT_SMOOTHING = 0.05


class SpanTermWeights(NamedTuple):
    """The weights of the terms of cohesion that depend on the whole span."""

    contrast: float
    cut: float
    split: float
    inflow: float
    side: float
    width: float
    bigram: float


class CorpusEvidence(NamedTuple):
    """The parts of cohesion that come from the whole corpus.

    Attributes:
        boundary_scores: For each word of the sentences, its score as the first and as the last of a span.
    """

    term_weights: SpanTermWeights
    boundary_scores: Float64[np.ndarray, "words 2"]


class _SpanWeights(NamedTuple):
    """For each span, the weight of the links from its words to those before it, in it, and after it."""

    left: Float64[Tensor, "batch first last"]
    internal: Float64[Tensor, "batch first last"]
    right: Float64[Tensor, "batch first last"]

    @property
    def cut(self) -> Float64[Tensor, "batch first last"]:
        return (self.left + self.right).clamp(min=_MIN_LINK_WEIGHT)


def compute_cohesion(
    attention: Float64[Tensor, " word_pairs"],
    word_counts: Int[np.ndarray, " sentences"],
    evidence: CorpusEvidence | None = None,
) -> Float64[Tensor, " word_pairs"]:
    """Compute the cohesion of every span of every sentence, on the device of `attention`.

    Args:
        attention: Each sentence's flattened matrix of attention between words, concatenated.
        word_counts: The number of words in each sentence.
        evidence: None for an uncalibrated encoder, whose cohesion is the contrast alone.

    Returns:
        Each sentence's flattened `[first, last]` matrix of scores, concatenated. Single words and whole
        sentences, which are in every tree, score 0, as do the elements below the diagonal.
    """
    upload = partial(copy_array_to_device, attention.device)
    pair_counts = word_counts**2
    pair_offsets = compute_offsets(pair_counts)
    word_offsets = compute_offsets(word_counts)
    # Padding reads and writes one extra element at the end.
    padding_index = len(attention)
    attention = pad(attention, (0, 1))
    scores = torch.zeros_like(attention)
    for indices in group_by_size(pair_counts.tolist(), _WORD_PAIRS_PER_BATCH[attention.device.type]):
        max_length = int(word_counts[indices].max())
        lengths = upload(word_counts[indices])[:, None, None]
        offsets = upload(pair_offsets[indices])[:, None, None]
        columns = torch.arange(max_length, device=attention.device)
        rows = columns[:, None]
        is_pair = (rows < lengths) & (columns < lengths)
        is_link = is_pair & (rows != columns)
        pair_indices = torch.where(is_pair, offsets + rows * lengths + columns, padding_index)

        weights = attention[pair_indices]
        if evidence is None:
            links = _sharpen_links(weights + weights.mT, is_link)
            batch_scores = _compute_contrast(links, _sum_span_weights(links), is_link)
        else:
            word_indices = word_offsets[indices][:, None] + np.arange(max_length)
            boundaries = upload(evidence.boundary_scores.take(word_indices, axis=0, mode="clip"))
            batch_scores = _sum_span_terms(weights, is_link, evidence.term_weights)
            batch_scores += boundaries[:, :, None, 0] + boundaries[:, None, :, 1]
        is_scored = (rows < columns) & (columns - rows + 1 < lengths)
        scores[pair_indices] = torch.where(is_scored, batch_scores, 0.0)
    return scores[:padding_index]


def _sum_span_terms(
    attention: Float64[Tensor, "batch source target"],
    is_link: Bool[Tensor, "batch words words"],
    term_weights: SpanTermWeights,
) -> Float64[Tensor, "batch first last"]:
    """Add up the terms that depend on the whole span. `is_link` is false on the diagonal and padding."""
    links = _sharpen_links((attention * attention.mT).sqrt(), is_link)
    weights = _sum_span_weights(links)
    cut = weights.cut + _CUT_SMOOTHING
    weakest_split = _find_weakest_splits(weights.internal).clamp(min=0) + _SPLIT_SMOOTHING

    # Each word has one unit of weight, which it shares among the words that attend to it.
    received = normalize(torch.where(is_link, attention.mT + _MIN_LINK_WEIGHT, 0.0).square(), p=1, dim=2)
    inflows = _sum_span_weights(received)
    inflow = inflows.cut + _CUT_SMOOTHING
    positions = torch.arange(attention.shape[-1], dtype=attention.dtype, device=attention.device)
    distances = (positions - positions[:, None]).abs()
    return (
        term_weights.contrast * _compute_contrast(links, weights, is_link)
        + term_weights.cut * cut.log()
        + term_weights.split * weakest_split.log()
        + term_weights.inflow * inflow.log()
        + term_weights.side * (inflows.left - inflows.right) / inflow
        + term_weights.width * distances.log1p()
        + term_weights.bigram * (distances == 1).to(attention.dtype)
    )


def _compute_contrast(
    links: Float64[Tensor, "batch words words"],
    weights: _SpanWeights,
    is_link: Bool[Tensor, "batch words words"],
) -> Float64[Tensor, "batch first last"]:
    """Compare each span's normalized cut with the one that the distances between its words predict."""
    expected_links = _balance_links(_compute_distance_means(links, is_link), is_link)
    cuts = _compute_normalized_cuts(links, weights)
    expected_cuts = _compute_normalized_cuts(expected_links, _sum_span_weights(expected_links))
    return _CONTRAST_SCALE * ((expected_cuts - cuts) / expected_cuts.sqrt())


def _find_weakest_splits(
    internal: Float64[Tensor, "batch first last"],
) -> Float64[Tensor, "batch first last"]:
    """Return each span's least weight of links between a prefix of it and the rest of it."""
    max_part_sums = torch.zeros_like(internal)
    for split in range(1, internal.shape[-1]):
        part_sums = internal[:, :split, split - 1, None] + internal[:, None, split, split:]
        max_part_sums[:, :split, split:].clamp_(min=part_sums)
    return (internal - max_part_sums) / 2  # `internal` counts each link in both directions.


def _sharpen_links(
    weights: Float64[Tensor, "batch words words"], is_link: Bool[Tensor, "batch words words"]
) -> Float64[Tensor, "batch words words"]:
    return _balance_links(_balance_links(weights, is_link) ** _SHARPENING_EXPONENT, is_link)


def _balance_links(
    weights: Float64[Tensor, "batch words words"], is_link: Bool[Tensor, "batch words words"]
) -> Float64[Tensor, "batch words words"]:
    """Return symmetric weights whose rows and columns sum to about 1, by Sinkhorn normalization."""
    links = torch.where(is_link, weights + _MIN_LINK_WEIGHT, 0.0)
    min_sum = torch.finfo(links.dtype).tiny  # A row of padding sums to 0.
    for axis in (2, *(1, 2) * _SINKHORN_ITERATIONS):
        links /= links.sum(axis, keepdim=True).clamp_(min=min_sum)
    return (links + links.mT) / 2


def _compute_distance_means(
    links: Float64[Tensor, "batch words words"], is_link: Bool[Tensor, "batch words words"]
) -> Float64[Tensor, "batch words words"]:
    """Replace each link by the mean of the sentence's links between words at the same distance."""
    means = _sum_diagonals(links) / _sum_diagonals(is_link.double()).clamp(min=1)
    positions = torch.arange(links.shape[-1], device=links.device)
    return means[:, (positions[:, None] - positions).abs()]


def _sum_diagonals(matrices: Float64[Tensor, "batch words words"]) -> Float64[Tensor, "batch distances"]:
    """Return the sum over i of `matrices[:, i, i + distance]`."""
    size = matrices.shape[-1]
    positions = torch.arange(size, device=matrices.device)
    columns = positions[:, None] + positions
    return pad(matrices, (0, size)).gather(2, columns.expand_as(matrices)).sum(1)


def _sum_span_weights(links: Float64[Tensor, "batch words words"]) -> _SpanWeights:
    prefix_sums = pad(links.cumsum(1).cumsum(2), (1, 0, 1, 0))
    square_sums = prefix_sums.diagonal(dim1=1, dim2=2)
    row_sums = prefix_sums[:, :, -1]
    left = prefix_sums[:, 1:, :-1].mT - square_sums[:, :-1, None]
    left_and_internal = square_sums[:, None, 1:] - prefix_sums[:, :-1, 1:]
    volume = row_sums[:, None, 1:] - row_sums[:, :-1, None]
    return _SpanWeights(left, internal=left_and_internal - left, right=volume - left_and_internal)


def _compute_normalized_cuts(
    links: Float64[Tensor, "batch words words"], weights: _SpanWeights
) -> Float64[Tensor, "batch first last"]:
    """Return cut / volume(span) + cut / volume(complement) for each span.

    A span's cut is the weight of the links that leave it; a volume is the weight of all of a set's links.
    """
    volume = weights.left + weights.internal + weights.right
    complement_volume = links.sum((1, 2), keepdim=True) - volume
    cut = weights.cut
    return cut / torch.maximum(volume, cut) + cut / torch.maximum(complement_volume, cut)
