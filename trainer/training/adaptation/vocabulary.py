"""The pieces of a corpus: which to add to the encoder, and the values that they start from."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy.sparse
import torch
from jaxtyping import Float, Int
from torch import Tensor

from data_store.encoders.new_pieces import WORD_START, NewPieces
from data_store.encoders.tokenization import PieceTokenizer
from data_store.trees import Words

_CONTEXT_PIECE_COUNT = 200
_FEATURE_COUNT = 64
_COUNT_SMOOTHING = 2
_NORM_SMOOTHING = 0.1
_DONOR_COUNT = 8
_MAX_DONOR_ID = 30_000
_MIN_DONOR_POOL_SIZE = 200
_DONOR_POOL_GROWTH = 20


def learn_new_pieces(sentences: Sequence[Words], tokenizer: PieceTokenizer, first_id: int) -> NewPieces:
    """Learn pieces from the words for which the pretrained `tokenizer` has no single piece."""
    word_counts = Counter(unicodedata.normalize("NFC", word) for words in sentences for word in words)
    word_pieces = tokenizer.tokenize([[word] for word in word_counts]).list_word_pieces()
    fragmented_counts = {
        word: count
        for (word, count), pieces in zip(word_counts.items(), word_pieces, strict=True)
        if len(pieces) > 1 or tokenizer.unknown_id in pieces
    }
    return NewPieces.from_word_counts(fragmented_counts, first_id)


def initialize_new_embeddings(
    spellings: Sequence[str],
    frequency_ranks: Int[np.ndarray, " new_pieces"],
    tokenizer: PieceTokenizer,
    embeddings: Float[Tensor, "vocabulary dimension"],
) -> Float[Tensor, "new_pieces dimension"]:
    """Return for each new piece the mean embedding of the pretrained pieces that spell it.

    A piece in an unknown script gets the mean of random pretrained words of similar frequency instead,
    so that frequent pieces start as function words. Tokenizers number pieces roughly by frequency.
    """
    texts = [[spelling.removeprefix(WORD_START)] for spelling in spellings]
    donor_ids = tokenizer.list_word_piece_ids(min(_MAX_DONOR_ID, len(embeddings)))
    rng = np.random.default_rng(0)
    rows = embeddings.new_empty(len(spellings), embeddings.shape[1])
    for index, pieces in enumerate(tokenizer.tokenize(texts).list_word_pieces()):
        if tokenizer.unknown_id in pieces and donor_ids:
            pool = donor_ids[: _MIN_DONOR_POOL_SIZE + _DONOR_POOL_GROWTH * frequency_ranks[index]]
            pieces = [pool[position] for position in rng.integers(len(pool), size=_DONOR_COUNT)]
        rows[index] = embeddings[pieces].mean(0)
    return rows


def compute_context_features(
    sequence: Int[np.ndarray, " positions"], piece_count: int
) -> Float[Tensor, "pieces features"]:
    """Describe each piece by its left and right neighbours, so that pieces of one word class are close.

    The features are the principal components of the square roots of the neighbours' probabilities.
    A rare piece's features are shrunk towards zero.

    Args:
        sequence: The corpus, as indices below `piece_count`.
    """
    counts = np.bincount(sequence, minlength=piece_count)
    contexts = np.argsort(-counts, kind="stable")[:_CONTEXT_PIECE_COUNT]
    pairs = (sequence[:-1], sequence[1:])
    bigrams = scipy.sparse.csr_array((np.ones(len(sequence) - 1), pairs), shape=(piece_count, piece_count))
    neighbor_counts = np.hstack([bigrams[:, contexts].toarray(), bigrams[contexts].toarray().T])
    smoothed_counts = counts[:, None] + _COUNT_SMOOTHING
    profiles = np.sqrt(neighbor_counts / smoothed_counts)
    profiles -= profiles[counts > 0].mean(0) * np.sqrt(counts[:, None] / smoothed_counts)
    _, components = np.linalg.eigh((profiles * np.sqrt(counts[:, None])).T @ profiles)
    components = components[:, -_FEATURE_COUNT:]
    # The sign of an eigenvector depends on the machine, and a checkpoint must fit on any machine.
    components *= np.sign(components[np.abs(components).argmax(0), np.arange(components.shape[1])])
    features = profiles @ components
    features /= np.linalg.norm(features, axis=1, keepdims=True) + _NORM_SMOOTHING
    return torch.from_numpy(features).float()
