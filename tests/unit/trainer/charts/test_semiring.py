import math

import pytest
import torch
from tree_enumeration import WEIGHT_CASES, enumerate_sentence, generate_weights

from trainer.charts import semiring


@pytest.mark.parametrize("case", ["plain", "zero rules", "no rules"])
def test_each_semiring_matches_enumeration(case):
    root, rules, emissions, span_scores = (
        tensor.double() for tensor in generate_weights(1, **WEIGHT_CASES[case])
    )
    scores = enumerate_sentence(root, rules, emissions[0], span_scores[0]).scores
    expected_by_semiring = {
        semiring.TOTAL_PROBABILITY: scores.exp().sum(),
        semiring.BEST_PROBABILITY: scores.max().exp(),
        semiring.LEAST_COST: -scores.max(),
        semiring.LOG_PROBABILITY: scores.flatten().logsumexp(0),
        semiring.RECOGNITION: scores.max() > -math.inf,
    }
    for tested_semiring, expected in expected_by_semiring.items():
        actual = semiring.run_cky(tested_semiring, root, rules, emissions[0], span_scores[0, :, :, None])
        torch.testing.assert_close(actual, expected)
