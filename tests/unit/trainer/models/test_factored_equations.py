"""The factored and lexicalized PCFGs against their papers' equations, summed over trees by recursion."""

import itertools
import math
from functools import cache

import pytest
import torch
from families import build_batch, build_small_model

SENTENCES = ["abab", "ba", "bba"]
WORD_INDICES = {"a": 0, "b": 1}  # "b" is the unknown word.
NONTERMINALS = range(2)
PRETERMINALS = range(2, 5)
SYMBOLS = range(5)
LEFT, RIGHT = 0, 1
LATENT = torch.tensor([0.7, -1.2]).double()


def build_model(family):
    return build_small_model(family, noise=0.3, preterminals=len(PRETERMINALS))


def apply_linear(layer, inputs):
    return layer.weight @ inputs + layer.bias


def apply_residual(block, inputs):
    return apply_linear(block.second, apply_linear(block.first, inputs).relu()).relu() + inputs


def apply_mlp(network, inputs, block_count=2):
    """A linear layer and `block_count` residual blocks."""
    hidden = apply_linear(network[0], inputs)
    for index in range(block_count):
        hidden = apply_residual(network[1 + index], hidden)
    return hidden


def compute_root(model, inputs):
    return apply_linear(model.root_network[3], apply_mlp(model.root_network, inputs)).softmax(0)


def compute_words(emissions, inputs):
    return (emissions.word_vectors @ apply_mlp(emissions.network, inputs) + emissions.word_biases).softmax(0)


def sum_trees(words, root, binary, lexicon):
    """`binary(A, B, C)` is p(A -> B C), and `lexicon[T][word]` is p(T -> word)."""

    @cache
    def compute_inside(symbol, start, end):
        if end - start == 1:
            return lexicon[symbol][words[start]] if symbol in PRETERMINALS else 0
        if symbol in PRETERMINALS:
            return 0
        return sum(
            binary(symbol, left, right)
            * compute_inside(left, start, split)
            * compute_inside(right, split, end)
            for split in range(start + 1, end)
            for left, right in itertools.product(SYMBOLS, SYMBOLS)
        )

    return sum(root[symbol] * compute_inside(symbol, 0, len(words)) for symbol in NONTERMINALS)


def sum_lexicalized_trees(words, root, rule):
    """`root(A, a)` is p(S -> A[a]). `rule(A, a, B, C, b, side)` has the dependent child C[b] on `side`."""

    @cache
    def compute_inside(symbol, head, start, end):
        if end - start == 1 or symbol in PRETERMINALS:
            return float(end - start == 1 and symbol in PRETERMINALS)
        total = 0
        for split in range(start + 1, end):
            side = RIGHT if head < split else LEFT
            spans = [(start, split), (split, end)]
            for head_child, child, dependent in itertools.product(SYMBOLS, SYMBOLS, range(*spans[side])):
                total += (
                    rule(symbol, words[head], head_child, child, words[dependent], side)
                    * compute_inside(head_child, head, *spans[1 - side])
                    * compute_inside(child, dependent, *spans[side])
                )
        return total

    return sum(
        root(symbol, word) * compute_inside(symbol, head, 0, len(words))
        for symbol in NONTERMINALS
        for head, word in enumerate(words)
    )


def assert_same_log_likelihoods(model, compute_probability, kl_divergence=0):
    probabilities = [compute_probability([WORD_INDICES[word] for word in words]) for words in SENTENCES]
    # The root gives a probability of one in a million to one-word sentences.
    expected = [math.log(probability * (1 - 1e-6)) - kl_divergence for probability in probabilities]
    assert model(build_batch(SENTENCES)).log_likelihood.tolist() == pytest.approx(expected, abs=1e-9)


def test_low_rank_log_likelihood():
    model = build_model("low-rank")

    def compute_factor(network, symbols):
        rows = [apply_linear(network[0], model.symbol_embeddings[symbol]).relu() for symbol in symbols]
        return torch.stack([apply_linear(network[2], row) for row in rows])

    parents = compute_factor(model.parent_network, NONTERMINALS).softmax(1)
    lefts, rights = (compute_factor(network, SYMBOLS).softmax(0) for network in model.child_networks)
    root = compute_root(model, model.root_embedding)
    lexicon = {
        symbol: compute_words(model.emissions, embedding)
        for symbol, embedding in zip(PRETERMINALS, model.emissions.embeddings, strict=True)
    }

    def compute_binary(parent, left, right):
        return (parents[parent] * lefts[left] * rights[right]).sum()

    assert_same_log_likelihoods(model, lambda words: sum_trees(words, root, compute_binary, lexicon))


def test_simple_log_likelihood():
    model = build_model("simple")
    embeddings = model.symbol_embeddings

    def transform_symbol(layer, symbol):
        return apply_linear(layer, embeddings[symbol]).relu() + embeddings[symbol]

    @cache
    def compute_children(parent, side):
        children = torch.stack([transform_symbol(model.child_layers[side], child) for child in SYMBOLS])
        return (children @ transform_symbol(model.parent_layer, parent)).softmax(0)

    def compute_binary(parent, left, right):
        return compute_children(parent, LEFT)[left] * compute_children(parent, RIGHT)[right]

    root = torch.stack([model.root_embedding[0] @ embeddings[symbol] for symbol in NONTERMINALS]).softmax(0)
    lexicon = {}
    for symbol in PRETERMINALS:
        hidden = apply_mlp(model.emissions.network, embeddings[symbol], block_count=3) + embeddings[symbol]
        lexicon[symbol] = (model.emissions.word_vectors @ hidden).softmax(0)

    assert_same_log_likelihoods(model, lambda words: sum_trees(words, root, compute_binary, lexicon))


def test_lexicalized_lower_bound():
    model = build_model("lexicalized")
    kl_divergence = 0.25
    model.latent.forward = lambda batch, *_: (LATENT.expand(len(batch.lengths), -1), kl_divergence)
    root = compute_root(model, torch.cat([model.root_embedding[0], LATENT]))
    lexicon = [compute_words(model.emissions, torch.cat([row, LATENT])) for row in model.emissions.embeddings]

    @cache
    def compute_rule(parent, word, head_child, child, dependent_word, side):
        context = torch.cat([model.emissions.word_vectors[word], model.parent_embeddings[parent], LATENT])
        hidden = apply_residual(model.head_network[0], apply_linear(model.head_input, context))
        heads = apply_linear(model.head_network[1], hidden).softmax(0).view(2, len(SYMBOLS))
        child_logits = apply_linear(model.dependent_layers[side], context).view(len(SYMBOLS), -1)[head_child]
        return float(
            heads[side, head_child] * child_logits.softmax(0)[child] * lexicon[child][dependent_word]
        )

    def compute_probability(words):
        return sum_lexicalized_trees(words, lambda top, word: root[top] * lexicon[top][word], compute_rule)

    assert_same_log_likelihoods(model, compute_probability, kl_divergence)


def test_bilexicalized_log_likelihood():
    model = build_model("bilexicalized")
    nonterminal_embeddings = model.root_emissions.embeddings
    root = compute_root(model, model.root_embedding[0])
    heads = [apply_linear(model.head_layer, row).softmax(0) for row in model.head_embeddings]
    children = [apply_linear(model.dependent_layer, row).softmax(0) for row in model.dependent_embeddings]
    lexicon = [compute_words(model.emissions, row) for row in model.emissions.embeddings]

    def compute_top(symbol, word):
        return root[symbol] * compute_words(model.root_emissions, nonterminal_embeddings[symbol])[word]

    @cache
    def compute_rule(parent, word, head_child, child, dependent_word, side):
        embedding = model.word_embeddings[word]
        context = torch.cat([embedding, nonterminal_embeddings[parent]])
        hidden = apply_linear(model.state_input, context).relu() + embedding
        states = apply_linear(model.state_network[1], apply_residual(model.state_network[0], hidden))
        return sum(
            float(prior * heads[state][head_child] * children[state][2 * child + side])
            * float(lexicon[state][dependent_word])
            for state, prior in enumerate(states.softmax(0))
        )

    assert_same_log_likelihoods(model, lambda words: sum_lexicalized_trees(words, compute_top, compute_rule))


@pytest.mark.parametrize("family", ["low-rank", "simple", "lexicalized", "bilexicalized"])
def test_one_word_sentences_have_the_root_probability_that_the_papers_lack(family):
    model = build_model(family)
    if family == "lexicalized":
        model.latent.forward = lambda batch, *_: (LATENT.expand(len(batch.lengths), -1), 0.0)
    assert model(build_batch(["a", "b"])).log_likelihood.exp().sum().item() == pytest.approx(1e-6)


@pytest.mark.parametrize("family", ["low-rank", "simple", "lexicalized", "bilexicalized"])
def test_table_emissions_give_every_parameter_a_gradient(family):
    model = build_small_model(family, kind="multinomial").requires_grad_()
    model(build_batch(SENTENCES)).loss.backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []
