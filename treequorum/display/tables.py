"""A scorecard as a table for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from evaluation.treebank.conll_scores import CONLL_METRICS
from evaluation.treebank.scorecard import COLUMN_TITLES, iter_score_rows

_SHOWN_LABEL_COUNT = 8


def build_score_table(scorecard: Mapping[str, Any]) -> RenderableType:
    """Return the table of a scorecard from `evaluate`, with notes below it."""
    metric_names = [name for name in COLUMN_TITLES if name in scorecard]
    # With every metric present, the table fits 80 columns only without padding and with two-line headers.
    is_compact = len(metric_names) == len(COLUMN_TITLES)
    padding = (0, 0) if is_compact else (0, 1)
    table = Table("", box=box.SIMPLE_HEAD, padding=padding, pad_edge=False, collapse_padding=True)
    for name in metric_names:
        header = COLUMN_TITLES[name]
        table.add_column(header.replace(" ", "\n") if is_compact else header, justify="right")

    def add_row(title: str, metrics: Mapping[str, float]) -> None:
        table.add_row(title, *(f"{metrics[name]:.1f}" if name in metrics else "" for name in metric_names))

    for title, metrics in iter_score_rows(scorecard):
        add_row(title, metrics)
    for length, subset in scorecard["up_to_length"].items():
        table.add_section()
        add_row(f"up to {length} words", subset)
        for name, metrics in subset["baselines"].items():
            add_row(f"  {name.replace('_', '-')}", metrics)
    return Group(table, *map(Text, _iter_notes(scorecard)))


def _iter_notes(scorecard: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"{scorecard['sentences']:,} sentences and {scorecard['gold_spans']:,} gold spans "
        f"under the {scorecard['convention']} convention, without {scorecard['punctuation']}."
    )
    left_out = scorecard["left_out"]
    if any(left_out.values()):
        yield (
            f"Not scored: {left_out['without_tree']:,} without a projective tree, "
            f"{left_out['too_short_or_long']:,} too short or long."
        )
    intervals = (
        f"{COLUMN_TITLES[name]} {low:.1f}-{high:.1f}" for name, (low, high) in scorecard["intervals"].items()
    )
    yield f"95% intervals: {', '.join(intervals)}."
    recall_by_label = list(scorecard.get("recall_by_label", {}).items())[:_SHOWN_LABEL_COUNT]
    if len(recall_by_label) > 1:
        recalls = (f"{label} {recall:.1f}" for label, recall in recall_by_label)
        yield f"Recall of the most frequent labels: {', '.join(recalls)}."
    if "attachment" in scorecard:
        attachment = scorecard["attachment"]
        for name, scores in {"predicted heads": attachment, **attachment["baselines"]}.items():
            yield (
                f"Attachment, {name.replace('_', ' ')}: "
                f"{scores['directed']:.1f} directed, {scores['undirected']:.1f} undirected."
            )
    if "uas" in scorecard:
        parts = (f"{name.upper()} {scorecard[name]:.1f}" for name in CONLL_METRICS if name in scorecard)
        yield f"On all {scorecard['conll_words']:,} words, punctuation included: {', '.join(parts)}."
    for name, comparison in scorecard.get("comparison", {}).items():
        low, high = comparison["interval"]
        yield (
            f"{COLUMN_TITLES[name]} against the other parser: {comparison['difference']:+.1f} "
            f"({low:+.1f} to {high:+.1f}, p = {comparison['p_value']:.3f})"
        )
