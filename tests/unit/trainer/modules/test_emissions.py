"""Emission densities and the training objective, against their definitions."""

import pytest
import torch
from families import VIEW, build_batch, build_small_model

BATCH = build_batch([("A", "a", "unseen")])


def build_paper_model(family, **settings):
    return build_small_model(family, config="paper", noise=0.3, categories=3, mean_noise=1, **settings)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "flow", "realnvp"])
def test_densities_follow_the_change_of_variables_formula(family, standardize):
    emissions = build_paper_model(family, standardize=standardize).emissions
    corpus_deviation = emissions.standardizer.deviation

    def compute_latent(vector):
        observed = (vector - emissions.standardizer.mean) / corpus_deviation if standardize else vector
        return observed if emissions.flow is None else emissions.flow(observed[None])[0][0]

    deviation = emissions.log_deviation.exp() * (1 if standardize else corpus_deviation)
    normal = torch.distributions.Normal(emissions.means, deviation)
    expected = []
    for vector in BATCH.vectors[VIEW]:
        log_determinant = torch.autograd.functional.jacobian(compute_latent, vector).slogdet().logabsdet
        expected.append(normal.log_prob(compute_latent(vector)).sum(1) + log_determinant)

    output = emissions(BATCH)
    actual = output.scores + output.log_offsets[:, None]
    torch.testing.assert_close(actual, torch.stack(expected), atol=1e-5, rtol=0)


def test_the_objective_is_equation_10():
    model = build_paper_model("flow").train()
    emissions = model.emissions
    observed = BATCH.vectors[VIEW]
    latent, _ = emissions.flow(observed)
    total_displacement = (latent - observed).norm(dim=1).sum()
    total_mean_distance = torch.cdist(emissions.means, emissions.means).sum()

    output = model(BATCH)

    expected = output.log_likelihood + 1e-4 * total_mean_distance - 10 * total_displacement
    assert -(output.loss + output.penalty).item() == pytest.approx(expected.item(), abs=1e-6)


def test_the_binary_and_lexical_rules_of_each_category_sum_to_one():
    scores = build_paper_model("multinomial").compute_scores(build_batch([("a", "unseen")]))
    totals = scores.binary.exp().sum((1, 2)) + scores.emissions.scores.exp().sum(0)
    torch.testing.assert_close(totals, torch.ones(3).double())


def test_the_vocabulary_ignores_case_and_gives_unknown_words_the_last_index():
    vocabulary = build_paper_model("multinomial").emissions.vocabulary
    assert vocabulary(BATCH).tolist() == [0, 0, 1]
