"""A gold treebank under one scoring convention, and the comparison of parses with it."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from data_store.errors import TreequorumError
from data_store.trees import NO_LABEL, Constituent, Sentence, is_punctuation
from data_store.trees.projection import complete_tree
from evaluation.metrics.brackets import BracketCounts, encode_labels
from evaluation.treebank.alignment import align_boundaries, align_words, find_sentences
from evaluation.treebank.conventions import build_punctuation_filter, get_convention, strip_function_tags
from evaluation.treebank.span_table import SpanTable

if TYPE_CHECKING:
    from jaxtyping import Int

DEPENDENCY_MAX_LENGTH = 40
"""Jin et al. (2019) convert only the dependency trees of 2 to 40 words."""

_OCCURRENCE_BITS = 12  # Enough for the duplicates of one span, which the limit on nesting bounds.


class NothingToScoreError(TreequorumError):
    """No sentence of the treebank has a tree of a length that is scored."""


class _TokenAlignment(NamedTuple):
    """The gold tokens of a parse's words. An entry is None if it is inside a gold word.

    Attributes:
        starts: For each word of the parse, the position of its first gold token.
        ends: For each word of the parse, the position after its last gold token.
    """

    starts: Sequence[int | None]
    ends: Sequence[int | None]


class GoldTreebank:
    """The sentences and spans of a treebank that a convention scores.

    A *token* is any leaf. A *word* is a token that the convention does not remove as punctuation.

    Args:
        sentences: All sentences of the treebank.
        convention: The name of the convention.
        max_length: The length cut-off. By default `DEPENDENCY_MAX_LENGTH` for dependencies, else none.

    Attributes:
        all_sentences: All sentences of the treebank.
        sentences: The scored sentences.
        indices: Their positions among all the sentences.
        trees: Their trees.
        lengths: Their word counts.
        cutoff_lengths: Their lengths as a cut-off measures them: in words, or in tokens under `evalb`.
        spans: The gold spans that count. Their positions number the words of all scored sentences.
        left_out: The number of unscored sentences, by cause.
        punctuation: A description of the removed tokens.
    """

    def __init__(
        self, sentences: Sequence[Sentence], convention: str = "jin", max_length: int | None = None
    ) -> None:
        self.convention = get_convention(convention)
        self.all_sentences = sentences
        trees = {index: sentence.tree for index, sentence in enumerate(sentences) if sentence.tree}
        self._is_removed, self.punctuation = build_punctuation_filter(self.convention, trees.values())
        word_masks = {
            index: [not is_removed for is_removed in map(self._is_removed, tree.words, tree.tags)]
            for index, tree in trees.items()
        }
        self.indices = [
            index for index in trees if self._is_scored(sentences[index], word_masks[index], max_length)
        ]
        if not self.indices:
            raise NothingToScoreError(
                f"{sentences[0].path}: holds no projective tree of a length that is scored"
            )
        self.sentences = [sentences[index] for index in self.indices]
        self.trees = [trees[index] for index in self.indices]
        self.left_out = {
            "without_tree": len(sentences) - len(trees),
            "too_short_or_long": len(trees) - len(self.trees),
        }

        scored_masks = [word_masks[index] for index in self.indices]
        self.lengths = np.array([sum(mask) for mask in scored_masks])
        self.cutoff_lengths = np.array([self._measure_cutoff_length(mask) for mask in scored_masks])
        # The index of each sentence's first token, and the number of words before each token.
        self._token_offsets = np.cumsum([0, *map(len, scored_masks)])
        self._word_offsets = np.cumsum([0, *(is_word for mask in scored_masks for is_word in mask)])

        self.spans = self._build_span_table([tree.constituents for tree in self.trees])
        self.spans.label[:] = list(map(cache(strip_function_tags), self.spans.label))
        self._label_names, self._label_ids = encode_labels(self.spans.label)
        self._span_keys = _append_occurrence_numbers(self._encode_spans(self.spans))

    def score(self, predicted: Sequence[Sentence]) -> BracketCounts:
        """Compare one parser's trees with the gold trees."""
        spans, cut_counts = self._align_spans(predicted)
        counts = self._count_matches(spans)
        return replace(counts, predicted=counts.predicted + cut_counts)

    def score_baselines(self) -> dict[str, BracketCounts]:
        """Score the left-branching and the right-branching tree over each sentence's words."""
        sentence = np.repeat(np.arange(len(self.lengths)), self.lengths)
        sentence_end = np.cumsum(self.lengths)[sentence]
        sentence_start = sentence_end - self.lengths[sentence]
        word = np.arange(len(sentence))
        label = np.full(len(word), NO_LABEL, object)
        baselines = {
            "left_branching": SpanTable(sentence, sentence_start, word + 1, label),
            "right_branching": SpanTable(sentence, word, sentence_end, label),
        }
        is_only_word = self.lengths[sentence] == 1
        return {
            name: self._count_matches(self._select_counted(spans[(spans.width > 1) | is_only_word]))
            for name, spans in baselines.items()
        }

    def compute_recall_by_label(self, counts: BracketCounts) -> dict[str, float]:
        """Return the unlabelled recall of each gold label's spans in percent, most frequent label first."""
        names = self._label_names
        label_ids = self._label_ids
        if any(sentence.from_dependencies for sentence in self.sentences):
            trees = [label_by_head_tag(sentence).require_tree() for sentence in self.sentences]
            spans = self._build_span_table([tree.constituents for tree in trees])
            names, label_ids = encode_labels(map(cache(strip_function_tags), spans.label))
        span_counts = np.bincount(label_ids)
        match_counts = np.bincount(label_ids[counts.match_gold_indices], minlength=len(names))
        recalls = (100 * match_counts / span_counts).tolist()
        return {names[index]: recalls[index] for index in np.argsort(-span_counts, kind="stable")}

    def extract_spans(self, predicted: Sequence[Sentence]) -> SpanTable:
        """Return the spans of `predicted` that count, with positions as in `self.spans`."""
        return self._align_spans(predicted)[0]

    def match_sentences(self, predicted: Sequence[Sentence]) -> list[Sentence]:
        """Return the parse of each scored sentence: by position if the counts agree, else by its words."""
        if len(predicted) == len(self.all_sentences):
            return [predicted[index] for index in self.indices]
        if len(predicted) == len(self.indices):
            return list(predicted)
        return find_sentences(self.sentences, predicted)

    def align_parse(self, parse: Sentence, gold: Sentence) -> list[int | None]:
        """Return the position in `gold` of each word of `parse`, or None if `gold` splits it differently."""
        starts, ends = self._align_tokens(parse, gold)
        return [
            start if start is not None and end == start + 1 else None
            for start, end in zip(starts, ends, strict=True)
        ]

    def match(self, spans: SpanTable) -> tuple[Int[np.ndarray, " matches"], Int[np.ndarray, " matches"]]:
        """Return the rows, in `self.spans` and in `spans`, of the spans that both have."""
        return _match_keys(self._span_keys, _append_occurrence_numbers(self._encode_spans(spans)))

    def list_kept_positions(self) -> list[list[int]]:
        """Return the token positions of each scored sentence's words."""
        word_masks = np.split(np.diff(self._word_offsets), self._token_offsets[1:-1])
        return [np.flatnonzero(mask).tolist() for mask in word_masks]

    def _is_scored(self, sentence: Sentence, word_mask: list[bool], max_length: int | None) -> bool:
        if max_length is None and sentence.from_dependencies:
            max_length = DEPENDENCY_MAX_LENGTH
        if max_length is not None and self._measure_cutoff_length(word_mask) > max_length:
            return False
        return sum(word_mask) >= self.convention.min_span_width

    def _measure_cutoff_length(self, word_mask: list[bool]) -> int:
        return len(word_mask) if self.convention.length_includes_punctuation else sum(word_mask)

    def _align_tokens(self, parse: Sentence, gold: Sentence) -> _TokenAlignment:
        """Align by words if `parse` at most lacks punctuation, and otherwise by characters."""
        tags = gold.tree.tags if gold.tree else (NO_LABEL,) * len(gold.words)

        def can_skip(position: int) -> bool:
            word = gold.words[position]
            return is_punctuation(word) or self._is_removed(word, tags[position])

        try:
            positions = align_words(parse, gold, can_skip)
        except TreequorumError:
            boundaries = align_boundaries(parse, gold)
            if boundaries is None:
                raise
            return _TokenAlignment(boundaries[:-1], boundaries[1:])
        return _TokenAlignment(positions, [position + 1 for position in positions])

    def _align_spans(self, predicted: Sequence[Sentence]) -> tuple[SpanTable, Int[np.ndarray, " sentences"]]:
        """Return the spans that count, and each sentence's number of spans that cut a gold word."""
        parses = self.match_sentences(predicted)
        trees, cut_counts = zip(*map(self._align_constituents, parses, self.sentences), strict=True)
        return self._build_span_table(trees), np.array(cut_counts)

    def _align_constituents(self, parse: Sentence, gold: Sentence) -> tuple[Sequence[Constituent], int]:
        """Return the constituents of `parse` over the tokens of `gold`, and how many others cut a word."""
        constituents = complete_tree(parse).constituents
        if parse.words == gold.words or not parse.words:
            return constituents, 0
        alignment = self._align_tokens(parse, gold)
        # The first and last words extend over any punctuation at the sentence's edges.
        starts = [0, *alignment.starts[1:]]
        ends = [*alignment.ends[:-1], len(gold.words)]
        aligned = []
        cut_count = 0
        for start, end, label in constituents:
            gold_start = starts[start]
            gold_end = ends[end - 1]
            if gold_start is not None and gold_end is not None:
                aligned.append((gold_start, gold_end, label))
            elif any(boundary is not None for boundary in starts[start + 1 : end]):
                cut_count += 1  # Otherwise the span lies inside one gold word, and is ignored.
        return aligned, cut_count

    def _build_span_table(self, trees: Sequence[Sequence[Constituent]]) -> SpanTable:
        """Convert each scored sentence's constituents from token to word positions; keep those that count."""
        spans = SpanTable.from_constituents(trees)
        token_offset = self._token_offsets[spans.sentence]
        start = self._word_offsets[token_offset + spans.start]
        end = self._word_offsets[token_offset + spans.end]
        return self._select_counted(replace(spans, start=start, end=end))

    def _select_counted(self, spans: SpanTable) -> SpanTable:
        is_counted = spans.width >= self.convention.min_span_width
        if not self.convention.counts_whole_sentence:
            is_counted &= spans.width < self.lengths[spans.sentence]
        for label in self.convention.deleted_labels:
            is_counted &= spans.label != label
        spans = spans[is_counted]
        if self.convention.counts_every_node:
            return spans
        # Parents precede their children, so this keeps the top label of a unary chain.
        _, first_rows = np.unique(self._encode_spans(spans), return_index=True)
        return spans[first_rows]

    def _encode_spans(self, spans: SpanTable) -> Int[np.ndarray, " spans"]:
        """Return integers that are equal exactly for rows with the same start and end."""
        return spans.start * (self.lengths.max() + 1) + spans.width

    def _count_per_sentence(self, sentence: Int[np.ndarray, " spans"]) -> Int[np.ndarray, " sentences"]:
        return np.bincount(sentence, minlength=len(self.lengths))

    def _count_matches(self, spans: SpanTable) -> BracketCounts:
        gold_rows, predicted_rows = self.match(spans)
        counts = BracketCounts(
            matched=self._count_per_sentence(self.spans.sentence[gold_rows]),
            gold=self._count_per_sentence(self.spans.sentence),
            predicted=self._count_per_sentence(spans.sentence),
            match_sentences=self.spans.sentence[gold_rows],
            match_gold_indices=gold_rows,
        )
        gold_labels = set(self._label_names) - {NO_LABEL}
        names, label_ids = encode_labels(spans.label)
        if not gold_labels or not set(names) - {NO_LABEL}:
            return counts

        names, merged_ids = encode_labels(map(self._normalize_predicted_label, names))
        label_ids = merged_ids[label_ids]
        counts = replace(counts, match_labels=(self._label_ids[gold_rows], label_ids[predicted_rows]))
        if not shares_label_set(np.array(names, object)[label_ids].tolist(), gold_labels):
            return counts
        return replace(counts, labeled_matched=self._count_labeled_matches(spans, names, label_ids))

    def _normalize_predicted_label(self, label: str) -> str:
        """`NP-SBJ` is an NP, but `NT-12` is a parser's twelfth category."""
        category = strip_function_tags(label)
        return category if category in self._label_names else label

    def _count_labeled_matches(
        self, spans: SpanTable, label_names: list[str], label_ids: Int[np.ndarray, " spans"]
    ) -> Int[np.ndarray, " sentences"]:
        """Count the `spans` that have a gold span's label too. `label_ids` index `label_names`."""
        equivalents = self.convention.equivalent_labels
        shared_names, shared_ids = encode_labels(
            equivalents.get(name, name) for name in [*self._label_names, *label_names]
        )
        gold_ids, predicted_ids = np.split(shared_ids, [len(self._label_names)])
        gold_keys = self._encode_spans(self.spans) * len(shared_names) + gold_ids[self._label_ids]
        predicted_keys = self._encode_spans(spans) * len(shared_names) + predicted_ids[label_ids]
        gold_rows, _ = _match_keys(
            _append_occurrence_numbers(gold_keys), _append_occurrence_numbers(predicted_keys)
        )
        return self._count_per_sentence(self.spans.sentence[gold_rows])


def shares_label_set(predicted_labels: Sequence[str], gold_labels: Set[str]) -> bool:
    """Return whether at least half of the predicted labels are gold labels, unlike induced categories."""
    return 2 * sum(map(gold_labels.__contains__, predicted_labels)) >= len(predicted_labels) > 0


def label_by_head_tag(sentence: Sentence) -> Sentence:
    """Label each constituent that was derived from dependencies with the tag of its head word."""
    tree = sentence.tree
    heads = sentence.heads
    if tree is None or heads is None or not sentence.from_dependencies:
        return sentence
    constituents = []
    for start, end, _ in tree.constituents:
        head_position = next(position for position in range(start, end) if not start <= heads[position] < end)
        constituents.append((start, end, tree.tags[head_position]))
    return replace(sentence, tree=replace(tree, constituents=tuple(constituents)))


def _append_occurrence_numbers(keys: Int[np.ndarray, " spans"]) -> Int[np.ndarray, " spans"]:
    """Make `keys` unique by appending each one's occurrence number, so that a duplicate matches once."""
    order = keys.argsort(kind="stable")
    sorted_keys = keys[order]
    occurrences = np.empty_like(keys)
    occurrences[order] = np.arange(len(keys)) - np.searchsorted(sorted_keys, sorted_keys)
    return keys << _OCCURRENCE_BITS | occurrences


def _match_keys(
    gold_keys: Int[np.ndarray, " gold_spans"], predicted_keys: Int[np.ndarray, " predicted_spans"]
) -> tuple[Int[np.ndarray, " matches"], Int[np.ndarray, " matches"]]:
    """Return the indices in each array of the unique keys that both have."""
    _, gold_rows, predicted_rows = np.intersect1d(
        gold_keys, predicted_keys, assume_unique=True, return_indices=True
    )
    return gold_rows, predicted_rows
