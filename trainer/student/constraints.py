"""Make a parse agree with a sentence's annotation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from data_store.trees import NO_LABEL, ROOT_HEAD, Tree
from data_store.trees.projection import project_heads
from evaluation.consensus.parse import Parse
from trainer.charts.eisner import decode_heads
from trainer.student.annotation import (
    NO_ANNOTATION,
    ROOT_RELATION,
    UNKNOWN_LABEL,
    UNSPECIFIED_RELATION,
    Annotation,
    is_crossing,
)

if TYPE_CHECKING:
    from jaxtyping import Float

Value = TypeVar("Value")


def apply_annotation(parse: Parse, annotation: Annotation) -> Parse:
    """Return `parse` with all that `annotation` gives, at confidence 1, and without what contradicts it."""
    if annotation == NO_ANNOTATION:
        return parse
    tags = _override_values(parse.tree.tags, annotation.tags)
    parse = replace(parse, tree=replace(parse.tree, tags=tags))
    if annotation.phrases:
        parse = _apply_phrases(parse, annotation)
    if annotation.has_heads:
        parse = _apply_heads(parse, annotation.heads)
    if parse.heads is not None and any(annotation.relations):
        relations = parse.relations or _list_default_relations(parse.heads)
        parse = replace(parse, relations=_override_values(relations, annotation.relations))
    return parse


def compute_crossing_penalties(
    annotation: Annotation, positions: Sequence[int]
) -> Float[np.ndarray, "first last"]:
    """Return scores that keep the spans which cross a known phrase out of the best binary tree.

    Args:
        positions: The positions in the sentence of the words that the tree covers.
    """
    starts = np.arange(len(positions))[:, None]
    ends = np.arange(len(positions)) + 1
    has_crossing = np.zeros((len(positions), len(positions)), bool)
    for start, end in np.searchsorted(positions, list(annotation.chains)):
        has_crossing |= (starts < start) & (start < ends) & (ends < end)
        has_crossing |= (start < starts) & (starts < end) & (end < ends)
    return -float(len(positions)) * has_crossing  # A whole tree's marginals sum to less.


def decode_constrained_heads(
    probabilities: Float[np.ndarray, "dependent head"], known_heads: Sequence[int | None] = ()
) -> tuple[int, ...]:
    """Return the heads of the most probable arcs in a tree with one root that has `known_heads`.

    The tree is projective unless `known_heads` rule that out.

    Args:
        probabilities: The probability of each arc. The diagonal stands for the root.
        known_heads: Empty, or each word's head or None. They have no cycle and at most one root.
    """
    word_count = len(probabilities)
    known_arcs = {word: head for word, head in enumerate(known_heads) if head is not None}
    if len(known_arcs) == word_count:
        return tuple(known_arcs.values())
    scores = probabilities.astype(np.float64)
    for word, head in known_arcs.items():
        scores[word, word if head == ROOT_HEAD else head] += 2 * word_count

    heads = [ROOT_HEAD if head == word else head for word, head in enumerate(scores.argmax(1).tolist())]
    projection = project_heads(heads)
    if heads.count(ROOT_HEAD) != 1 or projection.has_cycle or projection.has_gap:
        heads = decode_heads(scores.diagonal(), scores.T).tolist()
    if any(heads[word] != head for word, head in known_arcs.items()):
        heads = _find_spanning_tree(scores, known_arcs)
    return tuple(heads)


def _find_spanning_tree(scores: Float[np.ndarray, "dependent head"], known_arcs: dict[int, int]) -> list[int]:
    """Return the best heads, projective or not, by Edmonds' algorithm."""
    import networkx

    word_count = len(scores)
    root_penalty = 2 * word_count  # A second root costs more than any arcs gain.
    graph = networkx.DiGraph()
    for word in range(word_count):
        for head in [known_arcs[word]] if word in known_arcs else range(ROOT_HEAD, word_count):
            if head == ROOT_HEAD:
                graph.add_edge(head, word, weight=scores[word, word] - root_penalty)
            elif head != word:
                graph.add_edge(head, word, weight=scores[word, head])
    heads = {word: head for head, word in networkx.maximum_spanning_arborescence(graph).edges}
    return [heads[word] for word in range(word_count)]


def _apply_phrases(parse: Parse, annotation: Annotation) -> Parse:
    tree = parse.tree
    predicted_labels = {(start, end): label for start, end, label in reversed(tree.constituents)}
    root = (0, len(tree.words))
    known_spans = annotation.chains.keys()
    phrases = [
        ((start, end, predicted_labels.get((start, end), NO_LABEL) if label == UNKNOWN_LABEL else label), 1.0)
        for start, end, label in annotation.phrases
        if label != UNKNOWN_LABEL or annotation.chains[start, end] != UNKNOWN_LABEL
    ]
    labeled_spans = {phrase[:2] for phrase, _ in phrases}
    for phrase, support in zip(tree.constituents, parse.support, strict=True):
        span = phrase[:2]
        if span in labeled_spans:
            continue
        if span in known_spans or span == root:
            phrases.append((phrase, 1.0))
        elif not annotation.has_all_phrases and not any(is_crossing(span, known) for known in known_spans):
            phrases.append((phrase, support))
    missing_spans = known_spans - labeled_spans - predicted_labels.keys()
    phrases += [((*span, NO_LABEL), 1.0) for span in missing_spans]

    phrases.sort(key=lambda item: (item[0][0], -item[0][1]))
    constituents, supports = zip(*phrases, strict=True)
    return replace(parse, tree=Tree(tree.words, tree.tags, constituents), support=supports)


def _apply_heads(parse: Parse, known_heads: Sequence[int | None]) -> Parse:
    """Keep as many of the parse's other arcs as possible, and otherwise prefer short ones."""
    positions = np.arange(len(parse.tree.words))
    old_heads = parse.heads or (None,) * len(positions)
    old_confidences = parse.head_confidence or (0.5,) * len(positions)
    scores = 0.01 / (1 + np.abs(positions - positions[:, None]))
    for word, head in enumerate(parse.heads or ()):
        scores[word, word if head == ROOT_HEAD else head] = (1 + old_confidences[word]) / 2
    heads = decode_constrained_heads(scores, known_heads)

    is_unchanged = [head == old_head for head, old_head in zip(heads, old_heads, strict=True)]
    confidences = tuple(
        1.0 if known_heads[word] is not None else old_confidences[word] * is_unchanged[word]
        for word in positions.tolist()
    )
    relations = None
    if parse.relations:
        kept_relations = [name if is_unchanged[word] else None for word, name in enumerate(parse.relations)]
        relations = _override_values(_list_default_relations(heads), kept_relations)
    return replace(parse, heads=heads, relations=relations, head_confidence=confidences)


def _list_default_relations(heads: Sequence[int]) -> tuple[str, ...]:
    return tuple(ROOT_RELATION if head == ROOT_HEAD else UNSPECIFIED_RELATION for head in heads)


def _override_values(values: tuple[Value, ...], overrides: Sequence[Value | None]) -> tuple[Value, ...]:
    if not overrides:
        return values
    return tuple(old if new is None else new for old, new in zip(values, overrides, strict=True))
