from collections import Counter

from evaluation.metrics.agreement import compute_agreement


def test_agreement_is_the_mean_support_and_the_share_of_unanimous_phrases():
    assert compute_agreement(Counter({1.0: 1, 0.5: 3})) == {"mean_support": 62.5, "unanimous": 25}
