"""Fit cohesion to an encoder and a corpus, from the words alone. docs/cohesion.md describes the method."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, Float64
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from data_store.encoders.calibration import DECIMALS, Calibration
from data_store.encoders.cohesion import CorpusEvidence, compute_cohesion
from data_store.encoders.transformer import TransformerEncoder
from data_store.trees import Words, is_punctuation
from trainer.charts.distribution import TreeDistribution
from trainer.training.boundary_words import BoundaryCounts
from trainer.training.cohesion_weights import interpolate_weights, remove_attention_terms

_SAMPLE_WORDS = 1_500
_SAMPLE_LENGTHS = range(5, 41)
_SENTENCES_PER_BATCH = 64  # Every head's attention is kept apart, which takes much memory.
_ROUND_COUNT = 7  # The first round may favour early layers, and the weights leave them slowly.
_MIN_TOKENS_FOR_COUNTS = 10_000  # Fewer give counts that are too noisy to parse by.
_COHESION_WEIGHT = 2.0
_NEUTRAL_FREQUENCY_LEAD = 0.25
_FREQUENCY_LEAD_WEIGHT = 0.5
_DIRECTION_SCALE = 0.06


@torch.inference_mode()
def calibrate_cohesion(
    encoder: TransformerEncoder, sentences: Sequence[Words], *, knows_language: bool = True
) -> Calibration:
    """Alternate between parsing a sample of `sentences`, and weighting the heads that follow the trees.

    Word counts get more weight, and attention less, unless the pretrained encoder `knows_language`.
    """
    shape = (encoder.model.layer_count, encoder.model.head_count)
    head_weights = torch.ones(shape, dtype=torch.float64) / math.prod(shape)
    boundary_counts = BoundaryCounts(sentences)
    statistics = boundary_counts.compute_statistics()
    frequency_lead = boundary_counts.compute_frequency_lead()
    direction = 0.0
    if sample := _select_sample(sentences):
        attention_by_head = _collect_head_attention(encoder, sample)
        head_links = [_remove_baselines(heads.sqrt() + heads.sqrt().mT) for heads in attention_by_head]
        head_features = normalize(torch.cat(head_links, 1)).unflatten(0, shape)
        for round_index in range(_ROUND_COUNT):
            attention = [torch.tensordot(head_weights.flatten(), heads, 1) for heads in attention_by_head]
            direction = estimate_direction(sample, attention, frequency_lead)
            weights = interpolate_weights(direction, knows_language=knows_language)
            if round_index == 0 and statistics.token_count >= _MIN_TOKENS_FOR_COUNTS:
                # Trees from attention would favour any heads that agree with each other, right or wrong.
                weights = remove_attention_terms(interpolate_weights(direction, knows_language=False))
            evidence = CorpusEvidence(weights.span, statistics.score_boundaries(sample, weights.word))
            new_weights = _compute_head_weights(head_features, _score_spans(attention, evidence))
            if new_weights.any():
                head_weights = new_weights / new_weights.sum()
    return Calibration(
        head_weights=head_weights.round(decimals=DECIMALS).tolist(),
        direction=direction,
        term_weights=interpolate_weights(direction, knows_language=knows_language),
        word_statistics=statistics,
    )


def _compute_head_weights(
    head_features: Float64[Tensor, "layers heads pairs"], span_scores: Sequence[Float64[Tensor, "first last"]]
) -> Float64[Tensor, "layers heads"]:
    """Return unnormalized weights that favour heads whose attention follows the trees of `span_scores`."""
    distances = map(compute_tree_distances, _compute_span_marginals(span_scores))
    proximity = torch.cat([_remove_baselines(-matrix.log1p()) for matrix in distances])
    agreement = (head_features @ proximity).clamp(min=0)
    # One head's agreement is noisy, so the best heads of its layer decide most of its weight.
    return (agreement * agreement.pow(3).mean(1, keepdim=True)).square()


def estimate_direction(
    sentences: Sequence[Words], attention: Sequence[Float64[Tensor, "words words"]], frequency_lead: float
) -> float:
    """Return a value near 1 if the language branches to the right, and near -1 if to the left.

    Where it branches to the right, frequent words start phrases, which gives a high `frequency_lead`.
    """
    lead = _FREQUENCY_LEAD_WEIGHT * (frequency_lead - _NEUTRAL_FREQUENCY_LEAD)
    evidence = (measure_asymmetry(sentences, attention) + lead) / _DIRECTION_SCALE
    return round(math.tanh(evidence**3), DECIMALS)  # The cube keeps noise from giving a direction.


def measure_asymmetry(
    sentences: Sequence[Words], attention: Sequence[Float64[Tensor, "words words"]]
) -> float:
    """Return a positive value if the trees of attention branch to the right, and a negative one if left.

    Right-branching phrases end at the same word, and left-branching ones start at the same word.
    Punctuation is left out, because a final mark would make every language look right-branching.
    """
    word_attention = []
    for words, weights in zip(sentences, attention, strict=True):
        is_word = torch.tensor([not is_punctuation(word) for word in words])
        word_attention.append(weights[is_word][:, is_word])
    symmetric_weights = interpolate_weights(0, knows_language=True).span._replace(side=0)
    no_evidence = CorpusEvidence(symmetric_weights, np.zeros((sum(map(len, word_attention)), 2)))
    marginals = _compute_span_marginals(_score_spans(word_attention, no_evidence))
    shared_ends = sum(float(spans.sum(0).square().sum()) for spans in marginals)
    shared_starts = sum(float(spans.sum(1).square().sum()) for spans in marginals)
    return (shared_ends - shared_starts) / (shared_ends + shared_starts)


def compute_tree_distances(marginals: Float64[Tensor, "first last"]) -> Float64[Tensor, "words words"]:
    """Return the expected number of phrases that contain exactly one word of each pair."""
    # For i <= j, the phrases that start at or before word i and end at or after word j.
    shared_counts = marginals.cumsum(0).flip(1).cumsum(1).flip(1).triu()
    depths = shared_counts.diagonal()
    distances = (depths[:, None] + depths - 2 * shared_counts).triu(1)
    return distances + distances.T


def _select_sample(sentences: Sequence[Words]) -> list[Words]:
    """Return evenly spaced sentences of moderate length, with up to about `_SAMPLE_WORDS` words in all."""
    candidates = [
        words
        for words in sentences
        if len(words) in _SAMPLE_LENGTHS
        and sum(not is_punctuation(word) for word in words) >= _SAMPLE_LENGTHS.start
    ]
    return candidates[:: max(1, math.ceil(sum(map(len, candidates)) / _SAMPLE_WORDS))]


def _collect_head_attention(
    encoder: TransformerEncoder, sentences: Sequence[Words]
) -> list[Float64[Tensor, "heads words words"]]:
    """Return each sentence's attention in every head of every layer, on the CPU."""
    shape = (encoder.model.layer_count, encoder.model.head_count)
    one_group_per_head = torch.eye(math.prod(shape)).unflatten(1, shape)
    attention = []
    for start in range(0, len(sentences), _SENTENCES_PER_BATCH):
        batch = sentences[start : start + _SENTENCES_PER_BATCH]
        pooler = encoder.run_model(encoder.tokenizer.tokenize(batch), one_group_per_head)
        parts = pooler.attention.cpu().split([len(words) ** 2 for words in batch], dim=1)
        attention += [part.unflatten(1, (len(words), -1)) for part, words in zip(parts, batch, strict=True)]
    return attention


def _score_spans(
    attention: Sequence[Float64[Tensor, "words words"]], evidence: CorpusEvidence
) -> list[Float64[Tensor, "first last"]]:
    """Return each sentence's cohesion."""
    lengths = np.array([len(weights) for weights in attention])
    cohesion = compute_cohesion(torch.cat([weights.flatten() for weights in attention]), lengths, evidence)
    parts = cohesion.split((lengths**2).tolist())
    return [part.view_as(weights) for part, weights in zip(parts, attention, strict=True)]


def _compute_span_marginals(
    span_scores: Sequence[Float64[Tensor, "first last"]],
) -> list[Float64[Tensor, "first last"]]:
    """Return each sentence's probabilities of spans of two or more words, under `span_scores` alone."""
    lengths = list(map(len, span_scores))
    max_length = max(lengths)
    padded_scores = torch.stack([pad(scores, (0, max_length - len(scores)) * 2) for scores in span_scores])
    # The grammar has one category, and gives every tree the same weight.
    zeros = padded_scores.new_zeros
    trees = TreeDistribution(
        zeros(1),
        zeros(1, 1, 1),
        zeros(len(lengths), max_length, 1),
        lengths,
        _COHESION_WEIGHT * padded_scores,
    )
    return [trees.span_marginals[row, :length, :length].triu(1) for row, length in enumerate(lengths)]


def _remove_baselines(values: Float[Tensor, "*heads words words"]) -> Float[Tensor, "*heads pairs"]:
    """Return each pair's symmetric value, less its two words' means and then the mean for its distance."""
    word_count = values.shape[-1]
    first, last = torch.triu_indices(word_count, word_count, 1)
    word_means = (values.sum(-1) - values.diagonal(0, -2, -1)) / (word_count - 1)
    residuals = values[..., first, last] - word_means[..., first] - word_means[..., last]
    has_distance = one_hot(last - first - 1).to(values.dtype)
    return residuals - (residuals @ has_distance / has_distance.sum(0)) @ has_distance.T
