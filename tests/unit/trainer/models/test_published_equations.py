"""The neural, compound and flow PCFGs against their papers' equations, one rule at a time."""

import math
from functools import cache

import pytest
import torch
from families import STATISTICS, build_batch, build_small_model
from torch import nn

from trainer.config.loader import resolve_settings
from trainer.models.base import build_model, fork_cpu_generator

SENTENCES = ["abba", "ba", "aab"]
WORD_INDICES = {"a": 0, "b": 1}
NONTERMINAL_COUNT = 2
SYMBOL_COUNT = 5
ONE_WORD_TOLERANCE = 2e-6  # The models reserve a probability of 1e-6 for sentences of one word.


def build_kim_model(family):
    return build_small_model(family, noise=0.5, preterminals=SYMBOL_COUNT - NONTERMINAL_COUNT)


def apply_mlp(network, inputs):
    """f(x) = g_1(g_2(W x)) with g(y) = ReLU(V ReLU(U y)) + y, from the appendix of Kim et al. (2019)."""
    hidden = network[0].weight @ inputs + network[0].bias
    for block in network[1:3]:
        inner = torch.relu(block.first.weight @ hidden + block.first.bias)
        hidden = torch.relu(block.second.weight @ inner + block.second.bias) + hidden
    return hidden


def compute_log_likelihood(model, words, latent):
    """Return log p(words | z) by the inside recursion. An empty `latent` gives the neural PCFG."""
    root_layer = model.root_network[3]
    root_hidden = apply_mlp(model.root_network, torch.cat([model.root_embedding[0], latent]))
    root = torch.softmax(root_layer.weight @ root_hidden + root_layer.bias, 0)

    pair_vectors = model.expansions.weight
    if len(latent):
        pair_vectors = torch.cat([pair_vectors, model.pair_offsets.weight], 1)
    binary = [
        torch.softmax(pair_vectors @ torch.cat([embedding, latent]) + model.expansions.bias, 0)
        for embedding in model.nonterminal_embeddings
    ]

    emissions = model.emissions
    lexical = []
    for embedding in emissions.embeddings:
        hidden = apply_mlp(emissions.network, torch.cat([embedding, latent]))
        lexical.append(torch.softmax(emissions.word_vectors @ hidden + emissions.word_biases, 0))

    @cache
    def compute_inside(symbol, start, end):
        is_preterminal = symbol >= NONTERMINAL_COUNT
        if is_preterminal:
            return float(lexical[symbol - NONTERMINAL_COUNT][WORD_INDICES[words[start]]]) * (end - start == 1)
        return sum(
            float(binary[symbol][left * SYMBOL_COUNT + right])
            * compute_inside(left, start, split)
            * compute_inside(right, split, end)
            for split in range(start + 1, end)
            for left in range(SYMBOL_COUNT)
            for right in range(SYMBOL_COUNT)
        )

    return math.log(sum(root[symbol] * compute_inside(symbol, 0, len(words)) for symbol in range(len(root))))


def compute_variational_posterior(encoder, words):
    """Return q(z | words) from torch's bidirectional LSTM, max-pooled over the words."""
    size = encoder.embeddings.embedding_dim
    lstm = nn.LSTM(size, size, bidirectional=True).double()
    forward_weights, backward_weights = (direction.state_dict() for direction in encoder.directions)
    lstm.load_state_dict(
        forward_weights | {f"{name}_reverse": value for name, value in backward_weights.items()}
    )
    states, _ = lstm(encoder.embeddings.weight[[WORD_INDICES[word] for word in words]])
    mean, log_variance = encoder.moments(states.amax(0).detach()).chunk(2)
    return torch.distributions.Normal(mean, (log_variance / 2).exp())


def test_the_neural_log_likelihood_follows_the_paper():
    model = build_kim_model("neural")
    expected = [compute_log_likelihood(model, words, torch.zeros(0)) for words in SENTENCES]
    actual = model(build_batch(SENTENCES)).log_likelihood.tolist()
    assert actual == pytest.approx(expected, abs=ONE_WORD_TOLERANCE)


@pytest.mark.parametrize("max_logit_count", [1, 1_000])
def test_the_compound_lower_bound_follows_the_paper(monkeypatch, max_logit_count):
    monkeypatch.setattr("trainer.modules.emissions._MAX_LOGIT_COUNT", max_logit_count)
    model = build_kim_model("compound")
    with fork_cpu_generator(seed=0):
        all_noise = torch.randn(len(SENTENCES), model.latent_size, dtype=torch.float64)
    expected = []
    for words, noise in zip(SENTENCES, all_noise, strict=True):
        posterior = compute_variational_posterior(model.latent, words)
        kl_divergence = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum()
        latent = posterior.mean + noise * posterior.stddev
        expected.append(compute_log_likelihood(model, words, latent) - float(kl_divergence))

    with fork_cpu_generator(seed=0):
        actual = model(build_batch(SENTENCES)).log_likelihood.tolist()

    assert actual == pytest.approx(expected, abs=ONE_WORD_TOLERANCE)


def test_compound_parses_with_the_posterior_mean():
    model = build_kim_model("compound")
    means = [compute_variational_posterior(model.latent, words).mean for words in SENTENCES]
    expected = [
        compute_log_likelihood(model, words, mean) for words, mean in zip(SENTENCES, means, strict=True)
    ]
    actual = model.compute_posterior(build_batch(SENTENCES)).log_partition.tolist()
    assert actual == pytest.approx(expected, abs=ONE_WORD_TOLERANCE)


@pytest.mark.parametrize("family", ["neural", "compound"])
def test_every_matrix_starts_xavier_uniform(family):
    settings = resolve_settings(None, {"model": family, "embedding": 64, "lstm_size": 64})
    for name, parameter in build_model(settings, STATISTICS, 0).named_parameters():
        if parameter.dim() > 1:
            bound = math.sqrt(6 / sum(parameter.shape))
            assert 0.9 * bound < parameter.abs().max() <= bound, name


def test_the_papers_initial_logits_are_logarithms_of_a_dirichlet_sample():
    """The logarithm of a Gamma(0.2) variable has the variance trigamma(0.2)."""
    model = build_model(resolve_settings("paper", {}), STATISTICS, 0)
    expected_deviation = torch.polygamma(1, torch.tensor(0.2)).sqrt().item()
    assert model.expansion_logits.std().item() == pytest.approx(expected_deviation, rel=0.03)


def test_the_recurrent_scorer_is_a_two_layer_rnn_over_each_rules_means():
    model = build_small_model("flow", config="paper-code", categories=3)
    scorer = model.rule_scorer
    means = model.emissions.means
    rnn = nn.RNN(means.shape[1], 100, num_layers=2, nonlinearity="relu", batch_first=True).double()
    rnn.load_state_dict(
        {
            f"{name}_{connection}_l{index}": value
            for connection, layers in [("ih", scorer.inputs), ("hh", scorer.transitions)]
            for index, layer in enumerate(layers)
            for name, value in layer.state_dict().items()
        }
    )
    states, _ = rnn(means[torch.cartesian_prod(*[torch.arange(3)] * 3)])
    expansions = scorer.output(states[:, -1]).view(3, 9).log_softmax(1)
    expected = scorer.split(means).log_softmax(1)[:, :1] + expansions
    torch.testing.assert_close(model.compute_rules().binary.flatten(1), expected)


def test_full_width_couplings_start_like_torchs_layers_over_the_whole_vector():
    dimension = len(STATISTICS.means["mean"])
    model = build_model(resolve_settings("paper-code", {"categories": 2, "hidden_width": 200}), STATISTICS, 0)
    first_layer = model.emissions.flow.couplings[0][0]
    assert first_layer.weight.abs().max().item() == pytest.approx(dimension**-0.5, rel=0.02)
