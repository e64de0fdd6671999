"""A student's input for one sentence, with the features that it derives from the run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from data_store.embeddings.chunks import EmbeddedChunk, hash_word
from data_store.trees import MAX_SENTENCE_WORDS, ROOT_HEAD, Words
from evaluation.consensus.parse import Parse
from trainer.student.annotation import NO_ANNOTATION, UNKNOWN_LABEL, Annotation
from trainer.student.config import StudentConfig

if TYPE_CHECKING:
    from jaxtyping import Float

ATTENTION_FEATURE_COUNT = 5
INDUCED_FEATURE_COUNT = 8
SUPPORT_FEATURE = -8
INDUCED_ARC_FEATURE = -3
"""Indices among the pair features, which end with the induced ones."""
_MIN_ATTENTION = 1e-4


@dataclass(frozen=True)
class Example:
    """One sentence. Pair features are indexed by `[first, last]` for spans, `[dependent, head]` for arcs.

    Attributes:
        words: All words, punctuation included.
        annotation: The target in training, and the constraint in parsing.
        induced: The parse that the run gives without annotation, if the student reads it.
        chunk: The embedding that holds the sentence, if the student reads it.
        index: The sentence's index in `chunk`.
    """

    words: Words
    annotation: Annotation = NO_ANNOTATION
    induced: Parse | None = None
    chunk: EmbeddedChunk | None = None
    index: int = 0

    @property
    def is_modelled(self) -> bool:
        return len(self.words) <= MAX_SENTENCE_WORDS

    def read_vectors(self, views: Sequence[str]) -> Float[np.ndarray, "words dimension"]:
        """Return the concatenated `views`. Punctuation that the encoder did not read has zeros."""
        assert self.chunk is not None
        rows = self.chunk.get_word_slice(self.index)
        vectors = np.concatenate([self.chunk.vectors[view][rows] for view in views], axis=1)
        if len(vectors) == len(self.words):
            return vectors
        all_vectors = np.zeros((len(self.words), vectors.shape[1]), vectors.dtype)
        all_vectors[self._embedded_positions] = vectors
        return all_vectors

    @cached_property
    def attention_features(self) -> Float[np.ndarray, "words words features"]:
        """Cohesion, and the attention in each direction, both plain and in logarithms."""
        assert self.chunk is not None
        cohesion = self._read_pair_matrix(self.chunk.cohesion)
        attention = self._read_pair_matrix(self.chunk.attention)
        attention /= attention.sum(1, keepdims=True) + _MIN_ATTENTION
        log_ratio = np.log(len(self.words) * attention + _MIN_ATTENTION).clip(-4) / 2
        return np.stack([cohesion + cohesion.T, 4 * attention, 4 * attention.T, log_ratio, log_ratio.T], -1)

    @cached_property
    def induced_features(self) -> Float[np.ndarray, "words words features"]:
        """How each pair of words relates to the induced tree and to the induced heads."""
        assert self.induced is not None
        word_count = len(self.words)
        support = np.zeros((word_count, word_count), np.float32)
        starts, ends, _ = zip(*self.induced.tree.constituents, strict=True)
        support[starts, np.subtract(ends, 1)] = np.add(self.induced.support, 1) / 2
        is_phrase = (support > 0).astype(np.float32)

        # ancestors[i, j] counts the phrases that contain the words from i to j.
        ancestors = np.triu(_sum_suffixes(is_phrase).cumsum(0))
        depths = ancestors.diagonal()
        opened = is_phrase.sum(1)
        closed = is_phrase.sum(0)
        # A phrase crosses a span from the left if it starts before the span and ends inside it.
        left_crossings = np.triu((depths - opened)[:, None] - (ancestors - _sum_suffixes(is_phrase)))
        right_crossings = np.triu((depths - closed)[None, :] - (ancestors - is_phrase.cumsum(0)))
        ancestors += np.triu(ancestors, 1).T
        distances = np.log1p(depths[:, None] - ancestors)  # From the row's word to the common ancestor.

        is_arc = np.zeros_like(support)
        for dependent, head in enumerate(self.induced.heads or ()):
            is_arc[dependent, dependent if head == ROOT_HEAD else head] = 1
        crossings = left_crossings + right_crossings
        span_features = [support, np.log1p(crossings), np.triu(crossings == 0)]
        symmetric_features = [feature + np.triu(feature, 1).T for feature in span_features]
        features = [*symmetric_features, distances, distances.T, is_arc, is_arc.T, is_arc @ is_arc]
        return np.stack(features, -1, dtype=np.float32)

    @cached_property
    def induced_categories(self) -> list[tuple[str, str, str]]:
        """Each word's induced tag, and the labels of the widest phrases that start and that end with it."""
        assert self.induced is not None
        tree = self.induced.tree
        opening_labels = [""] * len(self.words)
        closing_labels = [""] * len(self.words)
        for start, end, label in reversed(tree.constituents):
            opening_labels[start] = label
            closing_labels[end - 1] = label
        return list(zip(tree.tags, opening_labels, closing_labels, strict=True))

    @cached_property
    def _embedded_positions(self) -> Sequence[int]:
        assert self.chunk is not None
        if self.chunk.lengths.item(self.index) == len(self.words):
            return range(len(self.words))
        remaining_words = enumerate(map(hash_word, self.words))
        return [
            next(position for position, word_hash in remaining_words if word_hash == embedded_hash)
            for embedded_hash in self.chunk.word_hashes[self.chunk.get_word_slice(self.index)].tolist()
        ]

    def _read_pair_matrix(self, values: np.ndarray | None) -> Float[np.ndarray, "words words"]:
        assert self.chunk is not None
        matrix = np.zeros((len(self.words), len(self.words)), np.float32)
        if values is not None:
            positions = self._embedded_positions
            pair_values = values[self.chunk.get_pair_slice(self.index)]
            matrix[np.ix_(positions, positions)] = pair_values.reshape(len(positions), len(positions))
        return matrix


def build_config(examples: Sequence[Example], base: StudentConfig) -> StudentConfig:
    """Return `base` with an output for each layer that `examples` annotate, and with their vocabularies."""
    annotations = [example.annotation for example in examples]
    chains = (chain for annotation in annotations for chain in annotation.chains.values())
    return replace(
        base,
        has_spans=any(annotation.phrases for annotation in annotations),
        has_arcs=any(annotation.has_heads for annotation in annotations),
        tags=_list_values(tag for annotation in annotations for tag in annotation.tags),
        labels=_list_values(chain for chain in chains if UNKNOWN_LABEL not in chain.split()),
        relations=_list_values(relation for annotation in annotations for relation in annotation.relations),
        induced_categories=list_induced_categories(examples),
    )


def list_induced_categories(examples: Sequence[Example]) -> tuple[str, ...]:
    trees = [example.induced.tree for example in examples if example.induced]
    tags = [tag for tree in trees for tag in tree.tags]
    return _list_values([*tags, *(label for tree in trees for _, _, label in tree.constituents)])


def _list_values(values: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(sorted({value for value in values if value is not None}))


def _sum_suffixes(matrix: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows columns"]:
    return matrix[:, ::-1].cumsum(1)[:, ::-1]
