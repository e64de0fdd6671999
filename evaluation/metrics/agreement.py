"""Agreement between the members of an ensemble, which needs no gold trees."""

import math
from collections import Counter


def compute_agreement(support_counts: Counter[float]) -> dict[str, float | None]:
    """Summarize the support of the consensus phrases.

    Args:
        support_counts: The number of phrases for each fraction of members that have the phrase.
            Single words and whole sentences are not counted, because every tree has them.

    Returns:
        The `mean_support` and the share of `unanimous` phrases, in percent; None if there is no phrase.
    """
    phrase_count = support_counts.total()
    if not phrase_count:
        return {"mean_support": None, "unanimous": None}
    total_support = math.fsum(support * count for support, count in support_counts.items())
    return {
        "mean_support": 100 * (total_support / phrase_count),
        "unanimous": 100 * (support_counts[1.0] / phrase_count),
    }
