import itertools
import math
from collections import Counter

import numpy as np

from trainer.modules.word_classes import cluster_words


def compute_log_likelihood(sentences, classes):
    """The class bigram model's log likelihood at its relative frequencies, without a constant."""
    sequences = [["boundary", *(classes[word] for word in words), "boundary"] for words in sentences]
    bigrams = Counter(pair for sequence in sequences for pair in itertools.pairwise(sequence))
    unigrams = Counter(word_class for sequence in sequences for word_class in sequence[1:])
    return sum(
        count * math.log(count / unigrams[first] / unigrams[second])
        for (first, second), count in bigrams.items()
    )


def test_no_move_of_one_word_raises_the_likelihood():
    rng = np.random.default_rng(0)
    sentences = [rng.integers(7, size=length) for length in rng.integers(1, 6, size=30)]
    classes = cluster_words(sentences, 7, 3).tolist()
    neighbours = [[*classes[:word], other, *classes[word + 1 :]] for word in range(7) for other in range(3)]
    best_neighbour = max(compute_log_likelihood(sentences, neighbour) for neighbour in neighbours)
    assert compute_log_likelihood(sentences, classes) >= best_neighbour - 1e-9
