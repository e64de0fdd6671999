from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from trainer.training import calibration

PHRASE_LENGTHS = ([2, 3, 4], [4, 2, 2], [3, 3, 2, 2], [2, 4, 3], [3, 2, 4, 2])


def build_branching_attention(length):
    """Each word attends to its neighbours, more strongly towards the end: a right-branching tree."""
    strengths = torch.diag(2.0 ** torch.arange(length - 1, dtype=torch.float64), 1)
    rows, columns = torch.meshgrid(torch.arange(length), torch.arange(length), indexing="ij")
    return (strengths + strengths.T) / strengths.max() + 0.02 * (rows.minimum(columns) + 1.0).double() ** 2


class PlantedEncoder:
    """Has 3 layers of 2 heads. The heads of one layer attend within phrases; the others are noise."""

    def __init__(self, planted_layer):
        self.planted_layer = planted_layer
        self.model = SimpleNamespace(layer_count=3, head_count=2)
        self.tokenizer = SimpleNamespace(tokenize=list)
        self.generator = torch.Generator().manual_seed(0)

    def run_model(self, sentences, head_weights):
        parts = []
        for words in sentences:
            heads = torch.rand(3, 2, len(words), len(words), generator=self.generator)
            heads[self.planted_layer] += 3 * torch.tensor([[a == b for b in words] for a in words])
            heads /= heads.sum(-1, keepdim=True)
            parts.append(head_weights.flatten(1) @ heads.flatten(0, 1).flatten(1))
        return SimpleNamespace(attention=torch.cat(parts, 1).double())


@pytest.mark.parametrize("planted_layer", [0, 2])
def test_calibration_finds_the_layer_that_follows_phrases(planted_layer):
    sentences = [
        [f"w{index}" for index, length in enumerate(lengths) for _ in range(length)]
        for lengths in PHRASE_LENGTHS
    ]
    result = calibration.calibrate_cohesion(PlantedEncoder(planted_layer), 4 * sentences)
    assert sum(result.head_weights[planted_layer]) > 0.95


def test_corpus_of_short_sentences_weights_all_heads_equally():
    result = calibration.calibrate_cohesion(
        PlantedEncoder(0), [["a", "b"], ["?", "!", ".", ",", ";", ":"], []]
    )
    np.testing.assert_allclose(result.head_weights, np.full((3, 2), 1 / 6), atol=1e-5)


def test_mirrored_attention_gives_the_opposite_asymmetry():
    sentences = [["word"] * length for length in (6, 9)]
    attention = [build_branching_attention(len(words)) for words in sentences]
    asymmetry = calibration.measure_asymmetry(sentences, attention)
    mirrored_asymmetry = calibration.measure_asymmetry(sentences, [matrix.flip(0, 1) for matrix in attention])
    assert asymmetry > 0.05
    assert mirrored_asymmetry == pytest.approx(-asymmetry, abs=0.001)


@pytest.mark.parametrize("step", [1, -1])
def test_word_counts_give_the_direction_where_attention_shows_none(step):
    sentences = [["the", *(f"w{index}-{position}" for position in range(6))][::step] for index in range(20)]
    result = calibration.calibrate_cohesion(PlantedEncoder(0), sentences)
    assert result.direction == pytest.approx(step, abs=0.01)


def test_attention_weighs_less_in_a_language_that_the_encoder_does_not_know():
    sentences = [["the", *(f"w{index}-{position}" for position in range(6))] for index in range(20)]
    known, unknown = (
        calibration.calibrate_cohesion(PlantedEncoder(0), sentences, knows_language=knows).term_weights
        for knows in (True, False)
    )
    assert abs(unknown.span.cut / unknown.word.last) < abs(known.span.cut / known.word.last) / 2


def test_tree_distances_count_the_spans_that_separate_two_words():
    marginals = torch.rand(6, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64).triu(1)
    expected = torch.zeros(6, 6, dtype=torch.float64)
    for first, last in combinations(range(6), 2):
        is_inside = (first <= torch.arange(6)) & (torch.arange(6) <= last)
        expected += marginals[first, last] * (is_inside[:, None] != is_inside)
    torch.testing.assert_close(calibration.compute_tree_distances(marginals), expected)
