"""Compare the consensus with a treebank, by phrase label, phrase length and word tag."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from data_store.trees import Sentence
from evaluation.metrics.brackets import compute_v_measure, encode_labels
from evaluation.treebank.gold import GoldTreebank, label_by_head_tag

if TYPE_CHECKING:
    from jaxtyping import Bool, Shaped

NOT_PREDICTED = "NotInPred"
"""The category of a gold phrase that the consensus does not have."""

_MAX_ROW_COUNT = 15
_MAX_COLUMN_COUNT = 60
_MAX_WIDTH_BY_BIN = {"2": 2, "3": 3, "4": 4, "5-6": 6, "7-10": 10, "11-20": 20, "21+": np.inf}


class ConfusionRow(NamedTuple):
    """A gold label, its frequency, and the percentage of its items in each column's category."""

    label: str
    item_count: int
    percentages: list[float]


class GroupRecall(NamedTuple):
    """The recall, in percent, of a group of gold phrases."""

    name: str
    phrase_count: int
    recall: float


@dataclass(frozen=True)
class ConfusionMatrix:
    """The most frequent gold labels (rows) against the most frequent predicted categories (columns)."""

    columns: list[str]
    rows: list[ConfusionRow]

    @classmethod
    def from_labels(cls, gold_labels: Sequence[str], predicted_labels: Sequence[str]) -> ConfusionMatrix:
        counts_by_label: dict[str, Counter[str]] = defaultdict(Counter)
        for label, category in zip(gold_labels, predicted_labels, strict=True):
            counts_by_label[label][category] += 1
        labels = sorted(counts_by_label, key=lambda label: -counts_by_label[label].total())
        row_counts = {label: counts_by_label[label] for label in labels[:_MAX_ROW_COUNT]}
        columns = _choose_columns(list(row_counts.values()))
        rows = []
        for label, counts in row_counts.items():
            item_count = counts.total()
            percentages = [100 * counts[category] / item_count for category in columns]
            rows.append(ConfusionRow(label, item_count, percentages))
        return cls(columns, rows)


@dataclass(frozen=True)
class Comparison:
    """The consensus against a treebank. All figures are in percent and exclude punctuation.

    Attributes:
        phrases: Gold phrase labels against predicted categories.
        recall_by_label: The recall of each row of `phrases`.
        recall_by_width: The recall by the number of words in the phrase.
        tags: Gold tags against predicted word categories.
        many_to_one: The tagging accuracy when each category is mapped to its most frequent gold tag.
        tag_v_measure: The V-measure of the word categories against the gold tags.
    """

    phrases: ConfusionMatrix
    recall_by_label: list[GroupRecall]
    recall_by_width: list[GroupRecall]
    tags: ConfusionMatrix
    many_to_one: float
    tag_v_measure: float


@dataclass(frozen=True)
class TreebankEvaluation:
    """A treebank, the consensus parses of its sentences, and their comparison.

    The `line` of each sentence in `consensus` is its number in the corpus, counted from 1.
    """

    gold: GoldTreebank
    consensus: Sequence[Sentence]
    comparison: Comparison

    def iter_pairs(self) -> Iterator[tuple[Sentence, Sentence, list[int]]]:
        """Yield each parse that has all gold tokens, its gold sentence, and the scored words' positions."""
        parses = self.gold.match_sentences(self.consensus)
        for pair in zip(parses, self.gold.sentences, self.gold.list_kept_positions(), strict=True):
            parse, gold_sentence, _ = pair
            if len(parse.words) == len(gold_sentence.words):
                yield pair


def compare_with_treebank(treebank: Sequence[Sentence], consensus: Sequence[Sentence]) -> Comparison:
    """Compare `consensus` with `treebank`, whose phrases from dependencies take their head word's tag."""
    gold = GoldTreebank([label_by_head_tag(sentence) for sentence in treebank])
    predicted_spans = gold.extract_spans(consensus)
    gold_indices, predicted_indices = gold.match(predicted_spans)
    predicted_labels = np.full(len(gold.spans.label), NOT_PREDICTED, object)
    predicted_labels[gold_indices] = predicted_spans.label[predicted_indices]
    is_matched = predicted_labels != NOT_PREDICTED
    phrases = ConfusionMatrix.from_labels(gold.spans.label.tolist(), predicted_labels.tolist())

    bin_indices = np.searchsorted(list(_MAX_WIDTH_BY_BIN.values()), gold.spans.end - gold.spans.start)
    width_bins = np.array(list(_MAX_WIDTH_BY_BIN))[bin_indices]

    gold_tags, predicted_tags = _collect_tags(gold, consensus)
    _, encoded_gold_tags = encode_labels(gold_tags)
    _, encoded_predicted_tags = encode_labels(predicted_tags)
    return Comparison(
        phrases=phrases,
        recall_by_label=_compute_recalls(is_matched, gold.spans.label, [row.label for row in phrases.rows]),
        recall_by_width=_compute_recalls(is_matched, width_bins, _MAX_WIDTH_BY_BIN),
        tags=ConfusionMatrix.from_labels(gold_tags, predicted_tags),
        many_to_one=_compute_many_to_one(gold_tags, predicted_tags),
        tag_v_measure=compute_v_measure(encoded_gold_tags, encoded_predicted_tags),
    )


def _choose_columns(row_counts: Sequence[Counter[str]]) -> list[str]:
    """Return the most frequent categories, ordered by their most frequent row so as to form a diagonal."""
    totals = sum(row_counts, Counter[str]())
    columns = [category for category, _ in totals.most_common(_MAX_COLUMN_COUNT) if category != NOT_PREDICTED]
    columns.sort(key=lambda category: int(np.argmax([counts[category] for counts in row_counts])))
    if NOT_PREDICTED in totals:
        columns.append(NOT_PREDICTED)
    return columns


def _compute_recalls(
    is_matched: Bool[np.ndarray, " spans"], groups: Shaped[np.ndarray, " spans"], group_names: Iterable[str]
) -> list[GroupRecall]:
    """Return the recall of each group in `group_names` that has a gold span."""
    recalls = []
    for name in group_names:
        group_is_matched = is_matched[groups == name]
        if len(group_is_matched):
            recalls.append(GroupRecall(name, len(group_is_matched), 100 * float(group_is_matched.mean())))
    return recalls


def _collect_tags(gold: GoldTreebank, consensus: Sequence[Sentence]) -> tuple[list[str], list[str]]:
    """Return the gold and the predicted tag of each scored word, in sentences that have all gold words."""
    gold_tags = []
    predicted_tags = []
    parses = gold.match_sentences(consensus)
    for gold_tree, parse, positions in zip(gold.trees, parses, gold.list_kept_positions(), strict=True):
        if len(parse.words) == len(gold_tree.words):
            gold_tags += [gold_tree.tags[position] for position in positions]
            predicted_tags += [parse.require_tree().tags[position] for position in positions]
    return gold_tags, predicted_tags


def _compute_many_to_one(gold_tags: Sequence[str], predicted_tags: Sequence[str]) -> float:
    correct_counts: Counter[str] = Counter()
    for (category, _), count in Counter(zip(predicted_tags, gold_tags, strict=True)).items():
        correct_counts[category] = max(correct_counts[category], count)
    return 100 * correct_counts.total() / max(1, len(predicted_tags))
