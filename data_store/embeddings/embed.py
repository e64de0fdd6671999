"""Encode sentences into the arrays that a shard holds."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from data_store.embeddings.chunks import EmbeddedChunk, compute_moments, hash_word
from data_store.encoders.base import Encoder
from data_store.errors import TreequorumError
from data_store.trees import Words


def embed_sentences(
    encoder: Encoder, sentences: Sequence[Words], first_index: int
) -> tuple[EmbeddedChunk, int]:
    """Embed one chunk of sentences.

    Args:
        encoder: The source of the vectors.
        sentences: The modelled words of each sentence.
        first_index: The 0-based index of `sentences[0]` in the corpus.

    Returns:
        The chunk, and the number of its words that are unknown to the encoder.
    """
    output = encoder.encode(sentences, first_index)
    moments = output.moments or {view: compute_moments(values) for view, values in output.vectors.items()}
    # A NaN in any vector propagates to the sums.
    if not all(np.isfinite(sums).all() for sums in moments.values()):
        raise TreequorumError(
            f"the encoder returned NaN in sentences {first_index + 1} to {first_index + len(sentences)}"
        )
    chunk = EmbeddedChunk(
        lengths=np.fromiter(map(len, sentences), np.int64),
        word_hashes=np.fromiter(map(hash_word, chain.from_iterable(sentences)), np.int64),
        vectors=output.vectors,
        cohesion=output.cohesion,
        moments=moments,
        attention=output.attention,
    )
    return chunk, output.unknown_word_count
