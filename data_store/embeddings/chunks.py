"""Chunks of sentences, and their numeric form, which carries no annotation."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np

from data_store.trees import MAX_SENTENCE_WORDS, Sentence, Words, is_punctuation

if TYPE_CHECKING:
    from jaxtyping import Float16, Float64, Int

_FIRST_CHUNK_WORDS = 128
_CHUNK_WORDS = 8_192

_PENN_WORD_SYMBOLS = ("%", "&", "@")

DropPunctuation = bool | Literal["penn"]
"""True drops Unicode punctuation. `penn` approximates what the Penn Treebank tags as punctuation."""

SentenceT = TypeVar("SentenceT", bound=Sentence)


@dataclass(frozen=True)
class EmbeddedChunk:
    """The model inputs for consecutive sentences, concatenated without padding.

    Attributes:
        lengths: The number of modelled words in each sentence.
        word_hashes: `hash_word` of each word.
        vectors: The word vectors of each view. A view is a way of pooling a word's pieces.
        cohesion: Each sentence's flattened `[first, last]` matrix of span scores, or None if the
            encoder has no attention.
        images: One vector for each sentence's image, or None if the run uses no images.
        moments: `compute_moments` of each view, where it has already been computed.
        attention: Each sentence's flattened `[source, target]` matrix of attention between words. None
            if the encoder has no attention, and in the shards of release 0.1.0.
    """

    lengths: Int[np.ndarray, " sentences"]
    word_hashes: Int[np.ndarray, " words"]
    vectors: dict[str, Float16[np.ndarray, "words dimension"]]
    cohesion: Float16[np.ndarray, " word_pairs"] | None
    images: Float16[np.ndarray, "sentences image_dimension"] | None = None
    moments: dict[str, Float64[np.ndarray, "3 dimension"]] = field(default_factory=dict)
    attention: Float16[np.ndarray, " word_pairs"] | None = None

    def get_word_slice(self, sentence_index: int) -> slice:
        """Return the sentence's rows of `word_hashes` and `vectors`."""
        return slice(self._word_offsets[sentence_index], self._word_offsets[sentence_index + 1])

    def get_pair_slice(self, sentence_index: int) -> slice:
        """Return the sentence's elements of `cohesion` and `attention`."""
        return slice(self._pair_offsets[sentence_index], self._pair_offsets[sentence_index + 1])

    @cached_property
    def _word_offsets(self) -> list[int]:
        return [0, *np.cumsum(self.lengths).tolist()]

    @cached_property
    def _pair_offsets(self) -> list[int]:
        return [0, *np.cumsum(self.lengths**2).tolist()]


def compute_moments(vectors: Float16[np.ndarray, "rows dimension"]) -> Float64[np.ndarray, "3 dimension"]:
    """Return the count, sum and sum of squares of each dimension."""
    values = vectors.astype(np.float64)
    sums = values.sum(0)
    square_sums = np.square(values, out=values).sum(0)
    return np.stack([np.full_like(sums, len(values)), sums, square_sums])


@lru_cache(maxsize=1 << 16)
def hash_word(word: str) -> int:
    """Return a case-insensitive 64-bit hash, which represents `word` in tensors."""
    digest = hashlib.blake2b(word.casefold().encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def get_modelled_positions(words: Words, drop_punctuation: DropPunctuation) -> Sequence[int]:
    """Return the indices of the words that models read: none in a sentence over MAX_SENTENCE_WORDS."""
    if len(words) > MAX_SENTENCE_WORDS:
        return []
    if not drop_punctuation:
        return range(len(words))
    if drop_punctuation == "penn":
        return _list_penn_word_positions(words)
    return [position for position, word in enumerate(words) if not is_punctuation(word)]


def _list_penn_word_positions(words: Words) -> list[int]:
    """Drop punctuation and currency signs, but keep `_PENN_WORD_SYMBOLS` and the possessive apostrophe."""
    positions = []
    is_quote_open = False
    for position, word in enumerate(words):
        is_possessive = word == "'" and not is_quote_open
        if word in ("`", "'"):
            is_quote_open = word == "`"
        is_dropped = is_punctuation(word) or word.endswith("$")
        if is_possessive or word in _PENN_WORD_SYMBOLS or not is_dropped:
            positions.append(position)
    return positions


def get_modelled_words(words: Words, drop_punctuation: DropPunctuation) -> Words:
    """Return the words at `get_modelled_positions`."""
    return [words[position] for position in get_modelled_positions(words, drop_punctuation)]


def iter_chunks(sentences: Iterable[SentenceT]) -> Iterator[list[SentenceT]]:
    """Group consecutive sentences into the chunks that are encoded together.

    The chunk size starts small and doubles, so that the first results have low latency. An encoder's
    rounding depends on the composition of a batch; shards and `parse` both use these chunks, so they
    give the same trees.
    """
    chunk: list[SentenceT] = []
    word_count = 0
    target_word_count = _FIRST_CHUNK_WORDS
    for sentence in sentences:
        chunk.append(sentence)
        word_count += len(sentence.words)
        if word_count >= target_word_count:
            yield chunk
            chunk = []
            word_count = 0
            target_word_count = min(2 * target_word_count, _CHUNK_WORDS)
    if chunk:
        yield chunk
