"""Render report.html. The template escapes all text, and the trees are embedded as compressed JSON."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import jinja2

from evaluation.consensus.annotated_parse import convert_sentence
from evaluation.consensus.parse import Parse
from evaluation.report.comparison import TreebankEvaluation
from evaluation.report.corpus_summary import CorpusSummary
from evaluation.report.shapes import compare_branching, compare_head_directions, count_shapes
from evaluation.report.structure import CategoryUsage
from evaluation.treebank.scorecard import COLUMN_TITLES, iter_score_rows

_COMPRESSION_LEVEL = 4
_MIN_SUPPORT_BY_BIN = {"100%": 1.0, "80 to 99%": 0.8, "60 to 79%": 0.6, "40 to 59%": 0.4, "under 40%": 0.0}


@dataclass(frozen=True)
class LearningCurve:
    """One seed's training losses, each as `(step, loss)`."""

    title: str
    losses: Sequence[tuple[int, float]]

    @property
    def points(self) -> str:
        """The losses as the points of an SVG polyline in a square of side 100."""
        last_step, _ = self.losses[-1]
        loss_values = [loss for _, loss in self.losses]
        max_loss = max(loss_values)
        loss_range = (max_loss - min(loss_values)) or 1
        return " ".join(
            f"{100 * step / last_step:.1f},{100 * (max_loss - loss) / loss_range:.1f}"
            for step, loss in self.losses
        )


@dataclass(frozen=True)
class ParserDetails:
    """What the report says about the origin of its trees.

    Attributes:
        description: Completes "The trees are ...".
        tree_caption: The caption of each tree.
        seed_count: The number of seeds whose votes give the support; None if the support is a
            probability, or its origin is unknown.
        has_seen_gold: Whether the parser may have learned from annotation.
        settings_yaml: The run's settings as YAML text.
        named_categories: The categories that need no typical words, because they have names.
        cross_validation: The table of scores that `refine` printed.
        curves: The learning curve of each seed.
        suggestion_files: The names of the files with the sentences that are most worth correcting.
    """

    description: str
    tree_caption: str = "Learned"
    seed_count: int | None = None
    has_seen_gold: bool = False
    settings_yaml: str = ""
    named_categories: Set[str] = frozenset()
    cross_validation: str = ""
    curves: Sequence[LearningCurve] = ()
    suggestion_files: Sequence[str] = ()


def render_report(
    title: str,
    metrics: Mapping[str, Any],
    summary: CorpusSummary,
    evaluation: TreebankEvaluation | None,
    details: ParserDetails,
) -> str:
    """Return the HTML of a report.

    Args:
        title: The name of the run or file.
        metrics: The agreement and any scores, under the keys of metrics.json.
        summary: The summary of the parses.
        evaluation: The evaluation against a treebank, if there is one.
        details: The origin of the parses.
    """
    sentences = [_build_browser_record(parse) for parse in summary.first_parses]
    if evaluation:
        _add_gold_trees(sentences, evaluation)
    typical_words = {
        category: usage.list_typical_words()
        for category, usage in summary.categories.items()
        if category not in details.named_categories
    }
    browser_data = {
        "sentences": sentences,
        "typicalWords": list(typical_words.items()),
        "caption": details.tree_caption,
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["grouped"] = "{:,}".format
    return environment.get_template("page.html").render(
        title=title,
        details=details,
        metrics=metrics,
        summary=summary,
        score_columns={name: heading for name, heading in COLUMN_TITLES.items() if name in metrics},
        score_rows=list(iter_score_rows(metrics)) if evaluation else [],
        support_counts=_bin_support_counts(summary.support_counts),
        typical_words=typical_words,
        word_categories=_sort_categories(summary.categories, attrgetter("words")),
        phrase_categories=_sort_categories(summary.categories, attrgetter("phrases")),
        comparison=evaluation.comparison if evaluation else None,
        shapes=count_shapes(summary.sampled_parses),
        compared_branching=compare_branching(evaluation) if evaluation else {},
        compared_heads=compare_head_directions(evaluation) if evaluation else {},
        browser_data=_encode_data(browser_data),
    )


def _sort_categories(
    categories: Mapping[str, CategoryUsage], get_counts: Callable[[CategoryUsage], Counter[str]]
) -> list[tuple[str, CategoryUsage]]:
    """Return the categories that have any such counts, the one with the highest total first."""
    used_categories = [(name, usage) for name, usage in categories.items() if get_counts(usage)]
    return sorted(used_categories, key=lambda item: -get_counts(item[1]).total())


def _bin_support_counts(support_counts: Mapping[float, int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for support, count in sorted(support_counts.items(), reverse=True):
        counts[next(name for name, minimum in _MIN_SUPPORT_BY_BIN.items() if support >= minimum)] += count
    return counts


def _build_browser_record(parse: Parse) -> dict[str, Any]:
    """Return a sentence as browser.js reads it: each span is `(start, end, label)`, in pre-order."""
    return {
        "words": parse.tree.words,
        "tags": parse.tree.tags,
        "spans": parse.tree.constituents,
        "support": parse.support,
        "heads": parse.heads,
        "relations": parse.relations,
    }


def _add_gold_trees(records: Sequence[dict[str, Any]], evaluation: TreebankEvaluation) -> None:
    for parse, gold_sentence, positions in evaluation.iter_pairs():
        if parse.line <= len(records):
            gold_record = _build_browser_record(convert_sentence(gold_sentence))
            records[parse.line - 1]["gold"] = gold_record | {"scoredPositions": positions}


def _encode_data(data: Mapping[str, Any]) -> str:
    """Return `data` as base64 of gzipped JSON, which is safe in an HTML attribute."""
    content = json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()
    return base64.b64encode(gzip.compress(content, _COMPRESSION_LEVEL, mtime=0)).decode()
