"""The scaled backends at realistic sizes, without the fallback to a higher precision."""

from functools import cache, partial

import pytest
import torch
from chart_backends import BACKENDS, DEFAULT_DEVICE, compute_triton_posterior

from trainer.charts.backends.cpu import compute_cpu_posterior
from trainer.charts.backends.dispatch import compute_posterior_async
from trainer.charts.potentials import Potentials
from trainer.charts.semiring import compute_log_space_posterior

assert_close = partial(torch.testing.assert_close, atol=1e-4, rtol=0, check_dtype=False, check_device=False)


def assert_same_posterior(actual, expected):
    assert actual.underflow_error_bound.max() < 1e-8
    assert_close(actual.log_partition, expected.log_partition)
    assert_close(actual.marginals, expected.marginals)
    assert_close(actual.pair_counts, expected.pair_counts)
    sentence_weights = torch.tensor([1.0, -2.0, 0.5, 0.3], dtype=torch.float64)[: len(expected.log_partition)]
    assert_close(
        actual.compute_rule_counts(sentence_weights.to(actual.marginals.device)),
        expected.compute_rule_counts(sentence_weights),
    )


@cache
def build_reference(category_count, parent_count, has_pair_scores):
    """Return random potentials, and their posterior in float64 log space."""
    torch.manual_seed(category_count)
    rule_logits = 5 * torch.randn(1, parent_count, category_count**2)
    potentials = Potentials(
        root=torch.randn(4, category_count),
        rules=rule_logits.log_softmax(-1).unflatten(2, (category_count, category_count)),
        emissions=200 * torch.randn(4, 19, category_count) - 1000,
        lengths=torch.tensor([19, 7, 18, 1]),
        pair_scores=torch.randn(4, category_count, category_count) if has_pair_scores else None,
    )
    return potentials, compute_log_space_posterior(potentials.to(torch.float64))


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("category_count", "parent_count", "has_pair_scores"),
    [(1, 1, False), (16, 16, True), (30, 30, False), (37, 37, False), (37, 12, False), (40, 17, True)],
)
def test_the_scaled_chart_matches_log_space(category_count, parent_count, has_pair_scores, dtype, backend):
    potentials, expected = build_reference(category_count, parent_count, has_pair_scores)
    assert_same_posterior(BACKENDS[backend](potentials.to(dtype)), expected)


@pytest.mark.parametrize("parent_count", [37, 12])
def test_rule_panels_match_log_space(monkeypatch, parent_count):
    monkeypatch.setattr("trainer.charts.backends.cpu_layout._MAX_CACHED_RULES", 0)
    potentials, expected = build_reference(37, parent_count, False)
    assert_same_posterior(compute_cpu_posterior(potentials.to(torch.float32)), expected)


@pytest.mark.parametrize("parent_count", [4, 2])
def test_long_sentences_match_log_space(parent_count):
    # At this length the CPU chart works in strips, and skips the spans that `span_scores` make improbable.
    torch.manual_seed(0)
    potentials = Potentials(
        root=torch.randn(2, 4),
        rules=torch.randn(1, parent_count, 4, 4),
        emissions=torch.randn(2, 110, 4),
        lengths=torch.tensor([110, 61]),
        span_scores=3 * torch.randn(2, 110, 110),
    )
    expected = compute_log_space_posterior(potentials.to(torch.float64))
    assert_same_posterior(compute_cpu_posterior(potentials.to(torch.float32)), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_triton_chart_matches_the_numba_chart(dtype):
    torch.manual_seed(0)
    word_count = 40 if DEFAULT_DEVICE == "cuda" else 5  # Triton's interpreter is slow.
    potentials = Potentials(
        root=torch.randn(2, 30),
        rules=5 * torch.randn(1, 30, 30, 30),
        emissions=200 * torch.randn(2, word_count, 30),
        lengths=torch.tensor([word_count, 3]),
        span_scores=torch.randn(2, word_count, word_count),
    )
    actual = compute_triton_posterior(potentials.to(dtype, DEFAULT_DEVICE))
    assert_same_posterior(actual, compute_cpu_posterior(potentials.to(torch.float64)))


@pytest.mark.parametrize("grammar_count", [1, 2])
def test_the_torch_chart_reads_no_value_on_the_host(grammar_count):
    """CUDA graph capture forbids such a read. A meta tensor has no values, so here it would raise."""
    with torch.device("meta"):
        potentials = Potentials(
            root=torch.empty(2, 3),
            rules=torch.empty(grammar_count, 3, 3, 3),
            emissions=torch.empty(2, 4, 3),
            lengths=torch.empty(2, dtype=torch.long),
            span_scores=torch.empty(2, 4, 4),
        )
    posterior = compute_posterior_async(potentials)
    assert posterior.compute_rule_counts(posterior.log_partition).shape == potentials.rules.shape
