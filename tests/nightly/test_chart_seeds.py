"""The charts against enumeration, on more cases and random seeds than the unit tests use."""

import pytest
from chart_backends import BACKENDS, select_backend
from tree_enumeration import WEIGHT_CASES, assert_partition_matches_enumeration, generate_weights


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", WEIGHT_CASES)
def test_log_partition_and_gradients_match_enumeration(case, seed, backend, monkeypatch):
    device = select_backend(backend, monkeypatch)
    assert_partition_matches_enumeration(generate_weights(seed, **WEIGHT_CASES[case]), device)
