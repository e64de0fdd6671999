"""The bracket scores that `evaluate` reports, as one JSON-serializable dictionary."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evaluation.metrics.brackets import BracketCounts, compare_paired, compute_intervals
from evaluation.treebank.gold import GoldTreebank

LENGTH_SUBSETS = (10, 20, 40)
COLUMN_TITLES = {
    "recall": "recall",
    "precision": "precision",
    "f1": "F1",
    "sentence_f1": "sentence F1",
    "labeled_f1": "labelled F1",
    "v_measure": "V-measure",
    "rvm": "RVM",
}


def build_scorecard(
    gold: GoldTreebank,
    counts: BracketCounts,
    seed_counts: Sequence[BracketCounts] = (),
    rival_counts: BracketCounts | None = None,
) -> dict[str, Any]:
    """Collect a parser's scores. docs/scoring.md lists the keys.

    Args:
        gold: The treebank that all the counts were made against.
        counts: The parser's counts.
        seed_counts: The counts of each seed, if the parser is a run's consensus.
        rival_counts: The counts of a second parser, for a paired comparison.
    """
    baselines = gold.score_baselines()

    def score_subset(max_length: int) -> dict[str, Any]:
        sentence_mask = gold.cutoff_lengths <= max_length
        scores: dict[str, Any] = counts.compute_metrics(sentence_mask)
        scores["sentences"] = int(sentence_mask.sum())
        scores["gold_spans"] = int(counts.gold[sentence_mask].sum())
        scores["baselines"] = {
            name: baseline.compute_metrics(sentence_mask) for name, baseline in baselines.items()
        }
        if seed_counts:
            scores["seeds"] = summarize_seeds([seed.compute_metrics(sentence_mask) for seed in seed_counts])
        return scores

    shortest = int(gold.cutoff_lengths.min())
    longest = int(gold.cutoff_lengths.max())
    scorecard = score_subset(longest) | {
        "convention": gold.convention.name,
        "punctuation": gold.punctuation,
        "left_out": gold.left_out,
        "intervals": compute_intervals(counts.bootstrap_metrics()),
        "up_to_length": {
            str(length): score_subset(length) for length in LENGTH_SUBSETS if shortest <= length < longest
        },
        "recall_by_label": gold.compute_recall_by_label(counts),
    }
    if rival_counts is not None:
        scorecard["rival"] = rival_counts.compute_metrics()
        scorecard["comparison"] = compare_paired(counts, rival_counts)
    return scorecard


def iter_score_rows(scorecard: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, float]]]:
    """Yield the title and metrics of each row of the table for the whole treebank."""
    seeds = scorecard.get("seeds")
    yield "consensus" if seeds else "predicted", scorecard
    for key, title in (("pioc", "PIoC"), ("rival", "the other parser")):
        if key in scorecard:
            yield title, scorecard[key]
    if seeds:
        for statistic in ("mean", "deviation", "maximum"):
            yield f"{statistic} of {seeds['count']} seeds", seeds[statistic]
    for name, metrics in scorecard["baselines"].items():
        yield name.replace("_", "-"), metrics


def summarize_seeds(seed_metrics: Sequence[dict[str, float]]) -> dict[str, Any]:
    """Return the mean, sample standard deviation and maximum of each metric that every seed has."""
    names = [name for name in seed_metrics[0] if all(name in metrics for metrics in seed_metrics)]
    columns = {name: [metrics[name] for metrics in seed_metrics] for name in names}
    return {
        "count": len(seed_metrics),
        "mean": {name: statistics.fmean(values) for name, values in columns.items()},
        "deviation": {
            name: statistics.stdev(values) if len(values) > 1 else 0.0 for name, values in columns.items()
        },
        "maximum": {name: max(values) for name, values in columns.items()},
    }
