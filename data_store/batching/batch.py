"""Embedded sentences gathered into tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from data_store.devices import copy_to_device
from data_store.embeddings.chunks import EmbeddedChunk

SentenceIndex = tuple[EmbeddedChunk, int]
"""A chunk, and the index of one sentence in it."""

_DEFAULT_MAX_PAIR_COUNT = 20_000


@dataclass(frozen=True)
class Batch:
    """The `tokens` axis runs through all sentences without padding. `words` is the greatest length."""

    lengths: Int[Tensor, " batch"]
    """Always on the CPU, so that reading it does not synchronise with a GPU."""
    word_hashes: Int[Tensor, " tokens"]
    vectors: dict[str, Float[Tensor, "tokens dimension"]]
    """Word vectors by view."""
    cohesion: Float[Tensor, "batch words words"] | None
    """Span scores by first and last word, if the encoder has attention."""
    images: Float[Tensor, "batch image_dimension"] | None = None

    @classmethod
    def gather(cls, sentences: Sequence[SentenceIndex], views: Sequence[str]) -> Batch:
        """Copy `sentences` into a CPU batch. Only their rows of `views` are read from disk."""
        lengths = get_sentence_lengths(sentences)
        word_slices = [(chunk, chunk.get_word_slice(index)) for chunk, index in sentences]
        word_hashes = np.concatenate([chunk.word_hashes[words] for chunk, words in word_slices])
        vectors = {
            view: np.concatenate([chunk.vectors[view][words] for chunk, words in word_slices])
            for view in views
        }
        images = [chunk.images[index] for chunk, index in sentences if chunk.images is not None]
        return cls(
            lengths=torch.from_numpy(np.array(lengths, np.int64)),
            word_hashes=torch.from_numpy(word_hashes),
            vectors={view: torch.from_numpy(values) for view, values in vectors.items()},
            cohesion=_gather_cohesion(sentences, max(lengths)),
            images=torch.from_numpy(np.stack(images)) if images else None,
        )

    def to(self, device: torch.device) -> Batch:
        """Return a batch with everything but `lengths` on `device`. The copy does not block the host."""
        copy = partial(copy_to_device, device)
        return replace(
            self,
            word_hashes=copy(self.word_hashes),
            vectors={view: copy(values) for view, values in self.vectors.items()},
            cohesion=None if self.cohesion is None else copy(self.cohesion),
            images=None if self.images is None else copy(self.images),
        )

    def pad_tokens(self, values: Float[Tensor, "tokens ..."]) -> Float[Tensor, "batch words ..."]:
        """Arrange `values` by sentence. Padding repeats a sentence's last value."""
        return values[self._token_indices]

    def pad_reversed(self, values: Float[Tensor, "tokens ..."]) -> Float[Tensor, "batch words ..."]:
        """Like `pad_tokens`, with each sentence reversed."""
        first_tokens = self._token_indices[:, :1]
        last_tokens = self._token_indices[:, -1:]
        return values[first_tokens + last_tokens - self._token_indices]

    def sum_by_sentence(self, values: Float[Tensor, " tokens"]) -> Float[Tensor, " batch"]:
        return self.pad_tokens(values).where(self.is_word, 0).sum(1)

    @cached_property
    def is_word(self) -> Bool[Tensor, "batch words"]:
        """False at padding, which is where the token index stops increasing."""
        return self._token_indices.diff(prepend=self._token_indices[:, :1] - 1) > 0

    @cached_property
    def sentence_indices(self) -> Int[Tensor, " tokens"]:
        """The index of each token's sentence."""
        return torch.repeat_interleave(self.lengths).to(self.word_hashes.device, non_blocking=True)

    @cached_property
    def _token_indices(self) -> Int[Tensor, "batch words"]:
        ends = self.lengths.cumsum(0)[:, None]
        starts = ends - self.lengths[:, None]
        indices = starts + torch.arange(int(self.lengths.max()))
        return indices.minimum(ends - 1).to(self.word_hashes.device, non_blocking=True)


def get_sentence_lengths(sentences: Sequence[SentenceIndex]) -> list[int]:
    return [chunk.lengths.item(index) for chunk, index in sentences]


def _gather_cohesion(
    sentences: Sequence[SentenceIndex], max_length: int
) -> Float[Tensor, "batch words words"] | None:
    cohesion = np.zeros((len(sentences), max_length, max_length), np.float32)
    for row, (chunk, index) in enumerate(sentences):
        if chunk.cohesion is None:
            return None
        length = chunk.lengths.item(index)
        cohesion[row, :length, :length] = chunk.cohesion[chunk.get_pair_slice(index)].reshape(length, length)
    return torch.from_numpy(cohesion)


def batch_by_length(
    lengths: Int[np.ndarray, " sentences"], max_pair_count: int = _DEFAULT_MAX_PAIR_COUNT
) -> Iterator[list[int]]:
    """Yield batches of sentence indices, shortest sentences first, that cover each non-empty sentence once.

    Args:
        lengths: The number of words in each sentence.
        max_pair_count: Bounds a batch's padded chart size, `batch * words * words`. A sentence that
            exceeds it forms a batch by itself.
    """
    batch: list[int] = []
    for index in np.argsort(lengths, kind="stable").tolist():
        if lengths[index] == 0:
            continue
        if batch and (len(batch) + 1) * lengths[index] ** 2 > max_pair_count:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
