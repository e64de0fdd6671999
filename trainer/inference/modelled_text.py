"""The words that the seeds' models see, and the step from their predictions to whole sentences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from data_store.embeddings.chunks import DropPunctuation, get_modelled_positions
from data_store.trees import EMPTY_TREE, ROOT_HEAD, Tree, Words, restore_words
from data_store.trees.punctuation import count_preceding_words
from evaluation.consensus.votes import ConsensusTree, SpanVotes
from trainer.charts.eisner import decode_heads

if TYPE_CHECKING:
    from jaxtyping import Float


class EnsemblePrediction(NamedTuple):
    """The predictions for the modelled words of one sentence.

    Attributes:
        votes: The spans of the seeds' trees.
        consensus: The consensus by the run's `parsing.consensus` method.
        seed_nodes: Each seed's nodes [2 * words - 1, 3], as in `DecoderOutput`.
        seed_heads: The heads [words] from each seed that predicts dependencies.
        span_marginals: The mean over the seeds of the probability that words `i` to `j` inclusive are a
            constituent. Only the entries with `i < j` are defined.
    """

    votes: SpanVotes
    consensus: ConsensusTree
    seed_nodes: dict[int, np.ndarray]
    seed_heads: dict[int, np.ndarray]
    span_marginals: Float[np.ndarray, "first_word last_word"]


class ModelledText:
    """Sentences, and the words of them that the models see.

    Dropped punctuation is not modelled, and neither is any word of a sentence that is too long.

    Attributes:
        sentences: All words of each sentence.
        positions: The positions of each sentence's modelled words.
        modelled_indices: The indices of the sentences that have a modelled word.
        modelled_words: The modelled words of those sentences.
    """

    def __init__(self, sentences: Sequence[Words], drop_punctuation: DropPunctuation) -> None:
        self.sentences = sentences
        self.positions = [get_modelled_positions(words, drop_punctuation) for words in sentences]
        self.modelled_indices = [index for index, positions in enumerate(self.positions) if positions]
        self.modelled_words = [
            tuple(sentences[index][position] for position in self.positions[index])
            for index in self.modelled_indices
        ]

    def restore_trees(self, modelled_trees: Sequence[Tree]) -> list[Tree]:
        """Extend the trees over `modelled_words` to one tree over all words of every sentence."""
        trees = dict(zip(self.modelled_indices, modelled_trees, strict=True))
        return [
            restore_words(trees.get(index, EMPTY_TREE), words, self.positions[index])
            for index, words in enumerate(self.sentences)
        ]

    def compute_support(self, index: int, prediction: EnsemblePrediction, tree: Tree) -> tuple[float, ...]:
        """Return the fraction of the seeds that have each constituent of `tree`, apart from edge punctuation.

        Args:
            index: The index of the sentence.
            prediction: The seeds' prediction for it.
            tree: A tree over all its words.
        """
        word_counts = np.array(count_preceding_words(tree.words))
        positions = np.array(self.positions[index])
        support = prediction.votes.pool_support(
            word_counts[positions], word_counts[positions + 1], len(word_counts)
        )
        starts, ends = word_counts[np.array([constituent[:2] for constituent in tree.constituents]).T]
        return (1.0, *support[starts[1:], ends[1:]].tolist())

    def merge_heads(
        self, index: int, prediction: EnsemblePrediction | None, seeds: Sequence[int]
    ) -> tuple[int, ...]:
        """Return the heads of sentence `index` in the projective tree with the most arc votes of `seeds`.

        Words that are not modelled attach to the root word. If none is modelled, `prediction` is None
        and the first word is the root word.
        """
        word_count = len(self.sentences[index])
        if prediction is None:
            return (ROOT_HEAD, *[0] * (word_count - 1))
        positions = np.array(self.positions[index])
        dependents = np.arange(len(positions))
        arc_votes = np.zeros((len(positions) + 1, len(positions)))  # The last row is that of ROOT_HEAD.
        for seed in seeds:
            arc_votes[prediction.seed_heads[seed], dependents] += 1
        modelled_heads = decode_heads(arc_votes[ROOT_HEAD], arc_votes[:-1])
        root_position = positions[modelled_heads.argmin()]
        heads = np.full(word_count, root_position)
        heads[positions] = np.where(modelled_heads == ROOT_HEAD, ROOT_HEAD, positions[modelled_heads])
        return tuple(heads.tolist())
