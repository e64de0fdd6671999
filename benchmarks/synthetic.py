"""Synthetic corpora of any size, with random trees and a small vector file."""

import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_store.output import write_lines

_VOCABULARY_SIZE = 5_000
_DIMENSION = 32
_LABEL_COUNT = 12


class CorpusFiles(NamedTuple):
    text: Path
    trees: Path
    vectors: Path


def write_corpus(directory: Path, sentence_count: int, lengths: range) -> CorpusFiles:
    """Write sentences whose words follow Zipf's law and whose lengths are uniform over `lengths`."""
    rng = random.Random(0)
    vocabulary = [f"w{index}" for index in range(_VOCABULARY_SIZE)]
    cumulative_weights = np.cumsum(1 / np.arange(1, _VOCABULARY_SIZE + 1)).tolist()
    corpus = [
        rng.choices(vocabulary, cum_weights=cumulative_weights, k=rng.choice(lengths))
        for _ in range(sentence_count)
    ]
    vectors = np.random.default_rng(0).normal(size=(_VOCABULARY_SIZE, _DIMENSION)).round(3)

    files = CorpusFiles(directory / "text.txt", directory / "gold.trees", directory / "words.vec")
    write_lines(map(" ".join, corpus), files.text)
    write_lines((_generate_tree(words, rng) for words in corpus), files.trees)
    vector_lines = (" ".join([word, *map(str, row)]) for word, row in zip(vocabulary, vectors, strict=True))
    write_lines(vector_lines, files.vectors)
    return files


def write_random_trees(text_path: Path, out_path: Path, seed: int) -> None:
    """Write a random tree for each line of `text_path`."""
    rng = random.Random(seed)
    lines = text_path.read_text().splitlines()
    write_lines((_generate_tree(line.split(), rng) for line in lines), out_path)


def _generate_tree(words: list[str], rng: random.Random) -> str:
    """Return a random binary tree over `words`, in brackets."""
    if len(words) == 1:
        return f"(T{rng.randrange(_LABEL_COUNT)} {words[0]})"
    split_index = rng.randrange(1, len(words))
    label = f"N{rng.randrange(_LABEL_COUNT)}"
    left_child = _generate_tree(words[:split_index], rng)
    right_child = _generate_tree(words[split_index:], rng)
    return f"({label} {left_child} {right_child})"
