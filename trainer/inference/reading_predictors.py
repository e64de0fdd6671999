"""Add to one seed's scores the predictors of reading time that come from the whole run."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data_store.embeddings.chunks import DropPunctuation, get_modelled_positions
from data_store.trees import Tree
from evaluation.metrics.word_structure import compute_word_structure
from trainer.inference.seed_grammar import Score, SeedGrammar


def add_reading_predictors(
    scores: Sequence[Score],
    other_grammars: Sequence[SeedGrammar],
    trees: Sequence[Tree],
    drop_punctuation: DropPunctuation,
) -> list[Score]:
    """Return `scores` with their `mean_surprisal`, `depth`, `nodes_opened` and `nodes_closed`.

    Args:
        scores: One seed's scores, with surprisal. One that has no surprisal is returned unchanged.
        other_grammars: The other seeds that enter the mean.
        trees: Each sentence's parse. Dropped punctuation is removed from it before its nodes are counted.
    """
    scored_indices = [index for index, score in enumerate(scores) if score.surprisal is not None]
    sentences = [scores[index].words for index in scored_indices]
    other_surprisals = [grammar.compute_surprisals(sentences) for grammar in other_grammars]
    results = list(scores)
    for index, *surprisals in zip(scored_indices, *other_surprisals, strict=True):
        tree = trees[index]
        positions = get_modelled_positions(tree.words, drop_punctuation)
        spans = [
            (bisect_left(positions, start), bisect_left(positions, end))
            for start, end, _ in tree.constituents
        ]
        results[index] = replace(
            scores[index],
            mean_surprisal=np.mean([scores[index].surprisal, *surprisals], axis=0).tolist(),
            **compute_word_structure(len(positions), spans)._asdict(),
        )
    return results
