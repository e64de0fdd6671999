"""Dependencies from constituency trees, without annotation. docs/dependencies.md explains the method."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from data_store.embeddings.chunks import DropPunctuation, EmbeddedChunk, get_modelled_positions
from data_store.errors import CorruptFileError
from data_store.trees import ROOT_HEAD, Tree, is_punctuation
from evaluation.consensus.head_chart import compute_arc_marginals, decode_tree_heads
from evaluation.consensus.parse import Parse
from trainer.runs.head_statistics import HeadStatistics, RoleProbe
from trainer.runs.run import Run

if TYPE_CHECKING:
    from jaxtyping import Float, Int

# The weights of the rule. Those of its two attention terms are 1.
_FINAL_HEAD_WEIGHT = 0.6
_FINAL_ROOT_WEIGHT = 1.0
_LEADING_WORD_WEIGHT = 0.45
_FUNCTION_WORD_WEIGHT = 1.3
_DISTANCE_WEIGHT = 0.25
# The weights of the rule and of the predicted roles, when both are used.
_RULE_WEIGHT = 0.65
_SIDE_WEIGHT = 0.8
_DEPENDENT_COUNT_WEIGHT = 0.55
_ROOT_WEIGHT = 0.8

_FUNCTION_WORD_RANK = 50  # The vocabulary rank around which function words give way to content words.
_MIN_ATTENTION = 0.003
_SELF_TRAINING_ROUNDS = 3
_TARGET_TEMPERATURE = 0.5
_RIDGE_PENALTY = 2.0  # For each word, on standardized vectors.


class _Phrases(NamedTuple):
    """A tree without its punctuation, and where the chunk has its words.

    Attributes:
        positions: The position in the sentence of each remaining word.
        spans: The phrases over the remaining words, in pre-order.
        vector_rows: The remaining words' rows in the chunk's vectors.
        rule_scores: The rule's terms that do not depend on the head direction, by `[dependent, head]`.
    """

    positions: Int[np.ndarray, " words"]
    spans: Int[np.ndarray, "phrases 2"]
    vector_rows: Int[np.ndarray, " words"]
    rule_scores: Float[np.ndarray, "words words"]


class HeadFinder:
    """Chooses the head of each phrase, so that content words govern function words.

    Args:
        vocabulary: The corpus's case-folded words, most frequent first.
        statistics: The result of `learn_statistics`. Without it, each tree gives its own head direction.
        drop_punctuation: Which words the chunks lack.
        reads_encoder: Whether to use vectors and attention, which some runs have only in training.
    """

    def __init__(
        self,
        vocabulary: Sequence[str],
        statistics: HeadStatistics | None = None,
        drop_punctuation: DropPunctuation = False,
        reads_encoder: bool = True,
    ) -> None:
        self._ranks = {word: rank for rank, word in enumerate(vocabulary, start=1)}
        self._statistics = statistics
        self._drop_punctuation = drop_punctuation
        self._reads_encoder = reads_encoder

    @classmethod
    def from_run(cls, run: Run, statistics: HeadStatistics | None) -> HeadFinder:
        settings = run.manifest.settings
        vocabulary = run.statistics.vocabulary
        return cls(vocabulary, statistics, settings.encoder.drop_punctuation, settings.parses_with_encoder)

    def learn_statistics(self, samples: Iterable[tuple[Sequence[Tree], EmbeddedChunk]]) -> HeadStatistics:
        """Estimate the head direction, and self-train the probe, on some chunks.

        Args:
            samples: Each chunk, after the trees of those of its sentences that have a modelled word.
        """
        sentences = []
        vectors = []
        view = None
        for trees, chunk in samples:
            view = min(chunk.vectors, default=None) if self._reads_encoder else None
            for index, tree in zip(np.flatnonzero(chunk.lengths).tolist(), trees, strict=True):
                phrases = self._prepare_tree(tree, chunk, index)
                if phrases is not None:
                    sentences.append(phrases)
                    vectors += [chunk.vectors[view][phrases.vector_rows]] if view else []
        finality = _estimate_head_finality(sentences)
        if view is None or not sentences:
            return HeadStatistics(finality)
        return HeadStatistics(finality, _train_probe(sentences, finality, view, np.concatenate(vectors)))

    def add_heads(self, parses: Sequence[Parse], chunk: EmbeddedChunk) -> list[Parse]:
        """Return the parses of the sentences of `chunk`, with heads that agree with their trees.

        Parses that have heads, from a model that predicts them, are returned unchanged.
        """
        if all(parse.heads is not None for parse in parses):
            return list(parses)
        roles = self._predict_roles(chunk)
        results = []
        for index, parse in enumerate(parses):
            word_count = len(parse.tree.words)
            phrases = self._prepare_tree(parse.tree, chunk, index)
            if phrases is None:
                heads = (ROOT_HEAD, *[0] * (word_count - 1))
                results.append(replace(parse, heads=heads, head_confidence=(1 / word_count,) * word_count))
                continue
            statistics = self._statistics or HeadStatistics(_estimate_head_finality([phrases]))
            word_roles = None if roles is None else roles[phrases.vector_rows]
            scores = _score_arcs(phrases, statistics.head_finality, word_roles)
            marginals = compute_arc_marginals(scores, phrases.spans)
            heads, confidences = _decode_sentence(marginals, phrases, word_count)
            results.append(replace(parse, heads=heads, head_confidence=confidences))
        return results

    def _predict_roles(self, chunk: EmbeddedChunk) -> Float[np.ndarray, "words 3"] | None:
        probe = self._statistics.probe if self._statistics else None
        if probe is None or not chunk.lengths.any():
            return None
        vectors = chunk.vectors.get(probe.view)
        if vectors is None or vectors.shape[1] != len(probe.weights):
            raise CorruptFileError("outcome.json: is damaged (heads.probe does not fit the run's vectors)")
        return vectors.astype(np.float32) @ np.array(probe.weights, np.float32) + probe.bias

    def _prepare_tree(self, tree: Tree, chunk: EmbeddedChunk, index: int) -> _Phrases | None:
        """Return None for a sentence that is too long, or has only punctuation."""
        embedded_count = chunk.lengths[index]
        drop_punctuation = embedded_count < len(tree.words) and self._drop_punctuation
        embedded_positions = get_modelled_positions(tree.words, drop_punctuation)
        rows = np.flatnonzero([not is_punctuation(tree.words[position]) for position in embedded_positions])
        if not len(rows):
            return None
        positions = np.array(embedded_positions)[rows]
        spans = np.searchsorted(positions, [constituent[:2] for constituent in tree.constituents])

        ranks = np.array([self._ranks.get(tree.words[position].casefold(), np.inf) for position in positions])
        function_word_scores = _FUNCTION_WORD_WEIGHT * np.log1p(_FUNCTION_WORD_RANK / ranks)
        leaf_scores = function_word_scores[:, None] + _LEADING_WORD_WEIGHT * _compute_sides(len(positions))
        scores = leaf_scores * _find_leaf_arcs(spans, len(positions))
        if chunk.attention is None or not self._reads_encoder:
            scores += _score_distances(len(positions))
        else:
            attention = chunk.attention[chunk.get_pair_slice(index)].reshape(embedded_count, embedded_count)
            scores += _score_attention(attention, rows)
        np.fill_diagonal(scores, 0)
        return _Phrases(positions, spans, chunk.get_word_slice(index).start + rows, scores)


def _compute_sides(word_count: int) -> Int[np.ndarray, "dependent head"]:
    """Return 1 where the head follows the dependent, and -1 where it precedes it."""
    positions = np.arange(word_count)
    return np.sign(positions - positions[:, None])


def _find_leaf_arcs(spans: Int[np.ndarray, "phrases 2"], word_count: int) -> np.ndarray:
    """Return which arcs stay in the dependent's smallest phrase, and so leave it without dependents."""
    is_leaf_arc = np.zeros((word_count, word_count), bool)
    for start, end in spans.tolist():
        if end - start > 1:
            is_leaf_arc[start:end] = False
            is_leaf_arc[start:end, start:end] = True
    return is_leaf_arc


def _score_attention(
    attention: Float[np.ndarray, "source target"], rows: Int[np.ndarray, " words"]
) -> Float[np.ndarray, "dependent head"]:
    """A word attends to its head, and a head attends more to other words than to itself."""
    attention = attention.astype(np.float64) + 1e-5
    np.fill_diagonal(attention, 1e-5)
    outgoing_totals = attention.sum(1)[rows]
    attention = attention[rows][:, rows]
    shares = attention / attention.sum(1, keepdims=True)
    return np.log(shares + _MIN_ATTENTION) + np.log(outgoing_totals)


def _score_distances(word_count: int) -> Float[np.ndarray, "dependent head"]:
    """Replace attention with a preference for near heads, and for heads that precede their dependents."""
    positions = np.arange(word_count)
    log_distances = np.log(np.abs(positions - positions[:, None]).clip(1))
    return -_DISTANCE_WEIGHT * (log_distances + _compute_sides(word_count))


def _estimate_head_finality(sentences: Iterable[_Phrases]) -> float:
    """Compare the phrases that add one word to the left of a phrase with those that add it to the right."""
    right_branching_count = 0
    left_branching_count = 0
    for phrases in sentences:
        spans = {(start, end) for start, end in phrases.spans.tolist() if end - start > 1}
        right_branching_count += sum((start + 1, end) in spans for start, end in spans)
        left_branching_count += sum((start, end - 1) in spans for start, end in spans)
    # One extra right-branching phrase makes that the default of a very short sentence.
    left_fraction = left_branching_count / (left_branching_count + right_branching_count + 1)
    return min(1.0, max(0.0, 3 * left_fraction - 1))


def _score_arcs(
    phrases: _Phrases, head_finality: float, roles: Float[np.ndarray, "words 3"] | None
) -> Float[np.ndarray, "dependent head"]:
    word_count = len(phrases.positions)
    sides = _compute_sides(word_count)
    root_scores = _FINAL_ROOT_WEIGHT * np.arange(word_count) / word_count
    scores = phrases.rule_scores + head_finality * (_FINAL_HEAD_WEIGHT * sides + np.diag(root_scores))
    if roles is None:
        return scores
    head_sides, dependent_counts, root_probabilities = roles.T
    governing_scores = _DEPENDENT_COUNT_WEIGHT * dependent_counts * (sides != 0)
    role_scores = _SIDE_WEIGHT * head_sides[:, None] * sides + _ROOT_WEIGHT * root_probabilities
    return _RULE_WEIGHT * scores + governing_scores + role_scores


def _compute_roles(marginals: Float[np.ndarray, "dependent head"]) -> Float[np.ndarray, "words 3"]:
    """Return each word's expected head side, log number of dependents, and probability of being the root."""
    head_sides = (marginals * _compute_sides(len(marginals))).sum(1)
    root_probabilities = marginals.diagonal()
    dependent_counts = marginals.sum(0) - root_probabilities
    return np.stack([head_sides, np.log1p(dependent_counts), root_probabilities], 1)


def _train_probe(
    sentences: Sequence[_Phrases], head_finality: float, view: str, vectors: Float[np.ndarray, "words size"]
) -> RoleProbe:
    """Alternate between parsing, and a ridge regression from the words' vectors to their roles."""
    inputs = vectors.astype(np.float32)
    mean = inputs.mean(0)
    deviation = inputs.std(0) + 1e-6
    inputs -= mean
    inputs /= deviation
    gram = inputs.T @ inputs + _RIDGE_PENALTY * len(inputs) * np.eye(inputs.shape[1])
    boundaries = np.cumsum([len(phrases.positions) for phrases in sentences])[:-1]
    sentence_roles: Sequence[np.ndarray | None] = [None] * len(sentences)
    for _ in range(_SELF_TRAINING_ROUNDS):
        targets = []
        for phrases, roles in zip(sentences, sentence_roles, strict=True):
            scores = _score_arcs(phrases, head_finality, roles) / _TARGET_TEMPERATURE
            targets.append(_compute_roles(compute_arc_marginals(scores, phrases.spans)))
        weights = np.linalg.solve(gram, inputs.T @ np.concatenate(targets, dtype=np.float32))
        sentence_roles = np.split(inputs @ weights.astype(np.float32), boundaries)
    weights /= deviation[:, None]
    return RoleProbe(view, list(map(tuple, weights.tolist())), tuple((-mean @ weights).tolist()))


def _decode_sentence(
    marginals: Float[np.ndarray, "dependent head"], phrases: _Phrases, word_count: int
) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Return the head and the confidence of every word, with the most expected correct arcs.

    As in UD, punctuation belongs to the phrase that it sets off: it depends on the dependent of the
    shortest arc over it, or else on the root.
    """
    positions = phrases.positions
    kept_heads = decode_tree_heads(marginals, phrases.spans)
    is_root = kept_heads == ROOT_HEAD
    words = np.arange(len(positions))
    kept_confidences = marginals[words, np.where(is_root, words, kept_heads)]
    head_positions = np.where(is_root, ROOT_HEAD, positions[kept_heads])

    all_positions = np.arange(word_count)[:, None]
    is_over = (positions < all_positions) != (head_positions < all_positions)
    arc_lengths = np.where(is_over, np.abs(positions - head_positions), np.inf)
    arc_lengths[:, is_root] = word_count
    governors = arc_lengths.argmin(1)
    heads = positions[governors]
    heads[positions] = head_positions
    governors[positions] = words
    return tuple(heads.tolist()), tuple(kept_confidences[governors].clip(0, 1).round(2).tolist())
