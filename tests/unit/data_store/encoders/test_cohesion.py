from itertools import combinations

import numpy as np
import pytest
import torch

from data_store.encoders import cohesion

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def balance_links(weights):
    words = range(len(weights))
    links = np.array([[0 if i == j else weights[i][j] + 1e-6 for j in words] for i in words])
    for step in range(7):
        for word in words:
            row_or_column = links[word, :] if step % 2 == 0 else links[:, word]
            row_or_column /= row_or_column.sum()
    return (links + links.T) / 2


def compute_cut(links, span):
    rest = [word for word in range(len(links)) if word not in span]
    leaving_weight = sum(links[i, j] for i in span for j in rest)
    span_volume = sum(links[word].sum() for word in span)
    rest_volume = sum(links[word].sum() for word in rest)
    return leaving_weight / span_volume + leaving_weight / rest_volume


def compute_contrast(links, span):
    length = len(links)
    distance_means = [np.diagonal(links, distance).mean() for distance in range(length)]
    expected_links = balance_links(
        [[distance_means[abs(i - j)] for j in range(length)] for i in range(length)]
    )
    expected_cut = compute_cut(expected_links, span)
    return 5 * (expected_cut - compute_cut(links, span)) / expected_cut**0.5


def compute_uncalibrated_score(attention, first, last):
    links = balance_links(balance_links(attention + attention.T) ** 2.3)
    return compute_contrast(links, range(first, last + 1))


def compute_calibrated_score(attention, first, last, weights, boundary_scores):
    """Follow the formula in docs/cohesion.md."""
    links = balance_links(balance_links(np.sqrt(attention * attention.T)) ** 2.3)
    end = last + 1
    cut = links[first:end, :first].sum() + links[first:end, end:].sum()
    weakest_split = min(links[first:split, split:end].sum() for split in range(first + 1, end))
    received = (attention.T + 1e-6) ** 2
    np.fill_diagonal(received, 0)
    received /= received.sum(1, keepdims=True)
    left = received[first:end, :first].sum()
    right = received[first:end, end:].sum()
    return (
        weights.contrast * compute_contrast(links, range(first, end))
        + weights.cut * np.log(cut + 0.1)
        + weights.split * np.log(weakest_split + 0.05)
        + weights.inflow * np.log(left + right + 0.1)
        + weights.side * (left - right) / (left + right + 0.1)
        + weights.width * np.log(end - first)
        + weights.bigram * (end - first == 2)
        + boundary_scores[first, 0]
        + boundary_scores[last, 1]
    )


def tabulate_scores(compute_score, attention, *arguments):
    length = len(attention)
    scores = np.zeros((length, length))
    for first, last in combinations(range(length), 2):
        if last - first + 1 < length:
            scores[first, last] = compute_score(attention, first, last, *arguments)
    return scores.ravel()


def score_sentences(matrices, device="cpu", evidence=None):
    attention = torch.from_numpy(np.concatenate([matrix.ravel() for matrix in matrices]))
    word_counts = np.array([len(matrix) for matrix in matrices])
    return cohesion.compute_cohesion(attention.to(device), word_counts, evidence).cpu().numpy()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
@pytest.mark.parametrize("pairs_per_batch", [1, 200, 10_000])
def test_calibrated_cohesion_equals_the_definition_in_any_batching(monkeypatch, device, pairs_per_batch):
    monkeypatch.setitem(cohesion._WORD_PAIRS_PER_BATCH, device, pairs_per_batch)
    rng = np.random.default_rng(0)
    matrices = [rng.random((length, length)) ** 4 for length in (5, 0, 13, 1, 3, 2, 9, 5, 4)]
    boundaries = [rng.normal(size=(len(matrix), 2)) for matrix in matrices]
    weights = cohesion.SpanTermWeights(*rng.normal(size=len(cohesion.SpanTermWeights._fields)))
    expected = [
        tabulate_scores(compute_calibrated_score, matrix, weights, scores)
        for matrix, scores in zip(matrices, boundaries, strict=True)
    ]
    evidence = cohesion.CorpusEvidence(weights, np.concatenate(boundaries))
    np.testing.assert_allclose(
        score_sentences(matrices, device, evidence), np.concatenate(expected), atol=1e-10
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
@pytest.mark.parametrize("pairs_per_batch", [1, 200, 10_000])
def test_uncalibrated_cohesion_equals_the_definition_in_any_batching(monkeypatch, device, pairs_per_batch):
    monkeypatch.setitem(cohesion._WORD_PAIRS_PER_BATCH, device, pairs_per_batch)
    rng = np.random.default_rng(0)
    matrices = [rng.random((length, length)) ** 4 for length in (5, 0, 13, 1, 3, 2, 9, 5, 4)]
    expected = np.concatenate([tabulate_scores(compute_uncalibrated_score, matrix) for matrix in matrices])
    np.testing.assert_allclose(score_sentences(matrices, device), expected, atol=1e-10)


def test_attention_blocks_score_above_zero_and_crossing_spans_below():
    block_ids = np.array([0, 0, 1, 1, 1, 2, 2, 2, 2])
    scores = score_sentences([0.05 + (block_ids[:, None] == block_ids)]).reshape(9, 9)
    assert min(scores[0, 1], scores[2, 4], scores[5, 8]) > 0
    assert max(scores[1, 2], scores[4, 5], scores[3, 6]) < 0


def test_uniform_attention_scores_zero():
    np.testing.assert_allclose(score_sentences([np.ones((7, 7))]), 0, atol=1e-9)
