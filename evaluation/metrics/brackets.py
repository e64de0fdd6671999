"""Bracket metrics from span counts, in percent, and their bootstrap intervals."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

BRACKET_METRICS = ("recall", "precision", "f1", "sentence_f1")
_RESAMPLE_COUNT = 1_000


@dataclass(frozen=True)
class BracketCounts:
    """One parser's spans compared with the gold spans.

    Attributes:
        matched: The number of spans that both sides have, for each sentence.
        gold: The number of gold spans, for each sentence.
        predicted: The number of predicted spans, for each sentence.
        match_sentences: The sentence of each matched span.
        match_gold_indices: The index of each matched span among the gold spans.
        match_labels: The gold and predicted label IDs of each matched span, if both sides have labels.
        labeled_matched: As `matched`, with labels required to agree, if both sides share a label set.
    """

    matched: Int[np.ndarray, " sentences"]
    gold: Int[np.ndarray, " sentences"]
    predicted: Int[np.ndarray, " sentences"]
    match_sentences: Int[np.ndarray, " matches"]
    match_gold_indices: Int[np.ndarray, " matches"]
    match_labels: tuple[Int[np.ndarray, " matches"], Int[np.ndarray, " matches"]] | None = None
    labeled_matched: Int[np.ndarray, " sentences"] | None = None

    def compute_metrics(
        self, sentence_mask: Bool[np.ndarray, " sentences"] | None = None
    ) -> dict[str, float]:
        """Return `BRACKET_METRICS` and any label metrics over `sentence_mask` (default: all sentences)."""
        if sentence_mask is None:
            sentence_mask = np.ones(len(self.matched), bool)
        values = _compute_bracket_metrics(self._sentence_statistics @ sentence_mask)
        metrics = dict(zip(BRACKET_METRICS, values.tolist(), strict=True))
        if self.labeled_matched is not None:
            span_count = (self.gold + self.predicted) @ sentence_mask
            match_count = self.labeled_matched @ sentence_mask
            metrics["labeled_f1"] = 100 * float(_compute_ratio(2 * match_count, span_count))
        if self.match_labels is not None:
            gold_labels, predicted_labels = self.match_labels
            match_mask = sentence_mask[self.match_sentences]
            metrics["v_measure"] = compute_v_measure(gold_labels[match_mask], predicted_labels[match_mask])
            metrics["rvm"] = metrics["recall"] * metrics["v_measure"] / 100
        return metrics

    def bootstrap_metrics(self) -> Float[np.ndarray, "bracket_metrics resamples"]:
        """Return `BRACKET_METRICS` on resamples of the sentences.

        The resamples depend only on the sentence count, so two parsers' results are paired.
        """
        rng = np.random.default_rng(0)
        sentence_count = len(self.matched)
        totals = []
        for _ in range(_RESAMPLE_COUNT):
            sample = rng.integers(sentence_count, size=sentence_count)
            totals.append(self._sentence_statistics @ np.bincount(sample, minlength=sentence_count))
        return _compute_bracket_metrics(np.stack(totals, axis=1))

    @cached_property
    def _sentence_statistics(self) -> Float[np.ndarray, "5 sentences"]:
        """The per-sentence values whose sums `_compute_bracket_metrics` takes."""
        f1 = _compute_ratio(2 * self.matched, self.gold + self.predicted)
        return np.stack([self.matched, self.gold, self.predicted, f1, np.ones(len(f1))])


def _compute_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide counts, with 0 / 0 defined as 1: without spans to find, none was missed."""
    return np.where(denominator > 0, numerator / np.maximum(denominator, 1), 1.0)


def _compute_bracket_metrics(totals: Float[np.ndarray, "5 ..."]) -> Float[np.ndarray, "bracket_metrics ..."]:
    matched, gold, predicted, f1_sum, sentence_count = totals
    recall = _compute_ratio(matched, gold)
    precision = _compute_ratio(matched, predicted)
    f1 = _compute_ratio(2 * matched, gold + predicted)
    return 100 * np.stack([recall, precision, f1, f1_sum / sentence_count])


def encode_labels(labels: Iterable[str]) -> tuple[list[str], Int[np.ndarray, " items"]]:
    """Return the sorted distinct labels, and the index of each item of `labels` among them."""
    labels = list(labels)
    names = sorted(set(labels))
    index_by_name = {name: index for index, name in enumerate(names)}
    return names, np.fromiter(map(index_by_name.__getitem__, labels), np.int64, len(labels))


def compute_v_measure(classes: Int[np.ndarray, " items"], clusters: Int[np.ndarray, " items"]) -> float:
    """Return twice the mutual information over the sum of the two entropies, in percent.

    This equals scikit-learn's `v_measure_score`, whose import takes longer than the whole evaluation.
    """
    entropy_sum = _compute_entropy(classes) + _compute_entropy(clusters)
    joint_entropy = _compute_entropy(classes << 32 | clusters)
    return 200 * (1 - joint_entropy / entropy_sum) if entropy_sum else 100.0


def _compute_entropy(labels: Int[np.ndarray, " items"]) -> float:
    _, counts = np.unique(labels, return_counts=True)
    probabilities = counts / len(labels)
    return float(-probabilities @ np.log(probabilities))


def compute_intervals(samples: Float[np.ndarray, "bracket_metrics resamples"]) -> dict[str, list[float]]:
    """Return the central 95% interval of each of `BRACKET_METRICS`."""
    bounds = np.percentile(samples, [2.5, 97.5], axis=1)
    return dict(zip(BRACKET_METRICS, bounds.T.tolist(), strict=True))


def compare_paired(first: BracketCounts, second: BracketCounts) -> dict[str, dict[str, object]]:
    """Return each metric's difference `first - second`, with its paired bootstrap interval and p-value."""
    differences = first.bootstrap_metrics() - second.bootstrap_metrics()
    tail_counts = np.minimum((differences <= 0).sum(axis=1), (differences >= 0).sum(axis=1))
    p_values = np.minimum(1, 2 * (tail_counts + 1) / (_RESAMPLE_COUNT + 1))
    first_metrics = first.compute_metrics()
    second_metrics = second.compute_metrics()
    intervals = compute_intervals(differences)
    return {
        name: {
            "difference": first_metrics[name] - second_metrics[name],
            "interval": intervals[name],
            "p_value": p_value,
        }
        for name, p_value in zip(BRACKET_METRICS, p_values.tolist(), strict=True)
    }
