"""The families' distributions over sentences and trees, against enumeration."""

import itertools

import numpy as np
import pytest
import torch
from families import build_batch, build_small_model

from data_store.trees import Tree
from evaluation.report.structure import compute_embedding_depth
from trainer.charts.distribution import TreeDistribution
from trainer.models.neural import NeuralPCFG
from trainer.models.on_lstm import decode_greedy_tree


def reduce_branching(model):
    """Bias the model towards short sentences."""
    if isinstance(model, NeuralPCFG):
        is_preterminal = model.log_terminal.exp()
        model.expansions.bias += 4 * (is_preterminal[:, None] + is_preterminal).flatten()
        return
    if hasattr(model, "decisions"):
        model.decisions[..., 1] += 4


def get_constant_latent(batch, word_indices, sample):
    return torch.full((len(batch.lengths), 2), 3.0).double(), 0.0


@pytest.mark.parametrize("family", ["neural", "compound", "dmv"])
def test_sentence_probabilities_sum_to_one(family):
    model = build_small_model(family)
    reduce_branching(model)
    if hasattr(model, "latent"):
        model.latent.forward = get_constant_latent
    # The vocabulary is "a" and the unknown word, here "b".
    sentences = [words for length in range(1, 9) for words in itertools.product("ab", repeat=length)]

    batch = build_batch(sentences)
    probabilities = model(batch).log_likelihood.exp()

    assert 1 - 2e-4 < probabilities.sum() < 1 + 1e-9
    assert probabilities[batch.lengths > 1].sum() > 0.01


@pytest.mark.parametrize("max_depth", [1, 2])
def test_a_depth_bound_removes_deeper_trees_and_keeps_the_weights_of_the_others(max_depth):
    words = "abbaba"
    batch = build_batch([words])
    unbounded = build_small_model("multinomial")
    scores = unbounded.compute_scores(batch)
    uniform = TreeDistribution(torch.zeros(1), torch.zeros(1, 1, 1), torch.zeros(1, len(words), 1))
    (bracketings,) = uniform.best_trees(99)
    assert len(bracketings) == 42

    log_weights = []
    for _, nodes in bracketings:
        phrases = [(start, end, "X") for start, end, _ in nodes if end - start > 1]
        if compute_embedding_depth(Tree.from_spans(words, "T" * len(words), phrases)) > max_depth:
            continue
        span_mask = torch.full((1, len(words), len(words)), -torch.inf)
        for start, end, _ in nodes:
            span_mask[0, start, end - 1] = 0
        log_weights.append(unbounded.build_distribution(batch, scores, span_mask).log_partition)
    assert len(log_weights) < len(bracketings)

    bounded = build_small_model("multinomial", depth=max_depth)
    torch.testing.assert_close(bounded(batch).log_likelihood, torch.stack(log_weights).logsumexp(0))


def enumerate_greedy_trees(word_count, biased):
    permutations = itertools.permutations(range(word_count))
    return {frozenset(decode_greedy_tree(np.array(distances), biased)) for distances in permutations}


def test_only_the_unbiased_greedy_decoder_can_build_every_tree():
    unbiased_trees = enumerate_greedy_trees(5, biased=False)
    biased_trees = enumerate_greedy_trees(5, biased=True)
    assert len(unbiased_trees) == 14
    assert biased_trees < unbiased_trees
    # The missing tree is ((a b) ((c d) e)): a phrase, then a phrase that starts with a phrase.
    (missing_tree,) = unbiased_trees - biased_trees
    assert {(0, 2, 0), (2, 4, 0), (2, 5, 0)} < missing_tree
