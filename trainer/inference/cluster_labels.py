"""Fit a run's word and phrase clusters to embedded sentences, and label trees with them."""

from collections.abc import Sequence

import numpy as np

from data_store.embeddings.chunks import EmbeddedChunk
from data_store.trees import Tree
from evaluation.categories.labeler import TreeLabeler
from evaluation.categories.words import WordSequence
from trainer.runs.cluster_io import load_labeler, save_labeler
from trainer.runs.ensemble_metadata import ClusteredCategories
from trainer.runs.run import Run


def fit_clusters(run: Run, chunks: Sequence[EmbeddedChunk], trees: Sequence[Tree]) -> ClusteredCategories:
    """Fit the clusters and write them to `run`. `trees` parse the first modelled sentences of `chunks`."""
    settings = run.manifest.settings.parsing
    view = "mean" if "mean" in chunks[0].vectors else min(chunks[0].vectors)
    labeler = TreeLabeler.fit(
        _concatenate_words(chunks, view), trees, settings.word_categories, settings.phrase_categories
    )
    return ClusteredCategories([*labeler.tag_names, *labeler.label_names], view, save_labeler(run, labeler))


def label_by_clusters(
    run: Run, categories: ClusteredCategories, chunk: EmbeddedChunk, trees: Sequence[Tree]
) -> list[Tree]:
    """Label `trees`, which parse the modelled sentences of `chunk`."""
    labeler = load_labeler(run, categories.digest)
    return labeler.label_trees(_concatenate_words([chunk], categories.view), trees)


def _concatenate_words(chunks: Sequence[EmbeddedChunk], view: str) -> WordSequence:
    lengths = np.concatenate([chunk.lengths for chunk in chunks])
    return WordSequence(
        vectors=np.concatenate([chunk.vectors[view] for chunk in chunks]),
        hashes=np.concatenate([chunk.word_hashes for chunk in chunks]),
        lengths=lengths[lengths > 0],
    )
