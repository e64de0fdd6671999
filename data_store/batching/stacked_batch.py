"""Batches for one pass of a CUDA graph: several seeds' joined and padded, or one of a single length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from data_store.batching.batch import Batch

# Each distinct shape needs a separate CUDA graph, so sizes are rounded up to these multiples.
_TOKEN_MULTIPLE = 128
_WORD_MULTIPLE = 4
_SENTENCE_MULTIPLE = 64
_PADDING_SEED_INDEX = -1


class StackedBatch(NamedTuple):
    """The `batch` axis runs through all seeds' sentences, followed by one-word padding sentences."""

    loss_divisors: Int[Tensor, " seeds"]
    word_hashes: Int[Tensor, "seeds tokens"]
    vectors: Float[Tensor, "seeds tokens dimension"]
    """Each seed's one view. `dimension` is 0 if the seeds read no vectors."""
    sentence_table: Int[Tensor, "3 batch"]
    """Rows of seed indices, first tokens and lengths, in one tensor so that they take one copy."""
    cohesion: Float[Tensor, "batch words words"]

    @classmethod
    def from_batches(cls, batches: Sequence[tuple[Batch, int]], device: torch.device) -> StackedBatch:
        """Join each seed's CPU batch and loss divisor, and copy them to `device` without blocking."""
        stacked = cls._allocate([batch for batch, _ in batches], pin_memory=device.type == "cuda")
        # NumPy's slice assignment has less overhead than torch's.
        loss_divisors, word_hashes, vectors, sentence_table, cohesion = (tensor.numpy() for tensor in stacked)
        seed_indices, first_tokens, lengths = sentence_table
        word_hashes[:] = 0
        cohesion[:] = 0
        seed_indices[:] = _PADDING_SEED_INDEX
        first_tokens[:] = 0
        lengths[:] = 1

        first_row = 0
        for seed_index, (batch, loss_divisor) in enumerate(batches):
            batch_lengths = batch.lengths.numpy()
            rows = slice(first_row, first_row + len(batch_lengths))
            first_row = rows.stop
            loss_divisors[seed_index] = loss_divisor
            seed_indices[rows] = seed_index
            first_tokens[rows] = seed_index * word_hashes.shape[1] + np.cumsum(batch_lengths) - batch_lengths
            lengths[rows] = batch_lengths

            token_count = batch.word_hashes.shape[0]
            word_hashes[seed_index, :token_count] = batch.word_hashes.numpy()
            for view_vectors in batch.vectors.values():
                vectors[seed_index, :token_count] = view_vectors.numpy()
                vectors[seed_index, token_count:] = 0
            if batch.cohesion is not None:
                word_count = batch.cohesion.shape[1]
                cohesion[rows, :word_count, :word_count] = batch.cohesion.numpy()
        return cls(*(tensor.to(device, non_blocking=True) for tensor in stacked))

    @classmethod
    def _allocate(cls, batches: Sequence[Batch], pin_memory: bool) -> StackedBatch:
        """Return uninitialised CPU tensors of the padded shapes."""
        lengths = np.concatenate([batch.lengths.numpy() for batch in batches])
        token_count = _round_up(max(batch.word_hashes.shape[0] for batch in batches), _TOKEN_MULTIPLE)
        word_count = _round_up(int(lengths.max()), _WORD_MULTIPLE)
        next_power_of_two = 1 << (len(lengths) - 1).bit_length()
        sentence_count = min(next_power_of_two, _round_up(len(lengths), _SENTENCE_MULTIPLE))
        dimension = sum(vectors.shape[1] for vectors in batches[0].vectors.values())
        allocate = partial(torch.empty, pin_memory=pin_memory)
        return cls(
            loss_divisors=allocate(len(batches), dtype=torch.long),
            word_hashes=allocate(len(batches), token_count, dtype=torch.long),
            vectors=allocate(len(batches), token_count, dimension, dtype=torch.half),
            sentence_table=allocate(3, sentence_count, dtype=torch.long),
            cohesion=allocate(sentence_count, word_count, word_count),
        )

    @property
    def seed_indices(self) -> Int[Tensor, " batch"]:
        """The seed of each sentence, or -1 for padding."""
        return self.sentence_table[0]

    def sum_by_seed(self, values: Float[Tensor, " batch"]) -> Float[Tensor, " seeds"]:
        """Sum a value of each sentence over each seed's sentences."""
        all_seed_indices = torch.arange(len(self.loss_divisors), device=values.device)
        return values.where(self.seed_indices == all_seed_indices[:, None], 0).sum(1)

    def to_batch(self) -> Batch:
        """Return all sentences as one batch, whose `tokens` axis is the flattened `seeds tokens` axes."""
        _, first_tokens, lengths = self.sentence_table
        return _DeviceBatch(lengths, self.word_hashes.flatten(), {}, self.cohesion, first_tokens=first_tokens)


@dataclass(frozen=True)
class UniformBatch(Batch):
    """Sentences of one length. It copies nothing between host and device, so a CUDA graph can use it."""

    @classmethod
    def from_tensors(
        cls,
        word_hashes: Int[Tensor, "batch words"],
        cohesion: Float[Tensor, "batch words words"] | None = None,
    ) -> UniformBatch:
        sentence_count, word_count = word_hashes.shape
        return cls(word_hashes.new_full((sentence_count,), word_count), word_hashes.flatten(), {}, cohesion)

    def pad_tokens(self, values: Float[Tensor, "tokens ..."]) -> Float[Tensor, "batch words ..."]:
        return values.unflatten(0, (len(self.lengths), -1))

    def pad_reversed(self, values: Float[Tensor, "tokens ..."]) -> Float[Tensor, "batch words ..."]:
        return self.pad_tokens(values).flip(1)

    @cached_property
    def sentence_indices(self) -> Int[Tensor, " tokens"]:
        return self._token_indices.flatten() // self._token_indices.shape[1]

    @cached_property
    def _token_indices(self) -> Int[Tensor, "batch words"]:
        return self.pad_tokens(torch.arange(len(self.word_hashes), device=self.word_hashes.device))


@dataclass(frozen=True)
class _DeviceBatch(Batch):
    """A batch whose `lengths` are on the device, and are never read by the host."""

    first_tokens: Int[Tensor, " batch"] = field(kw_only=True)

    def pad_tokens(self, values: Float[Tensor, "tokens ..."]) -> Float[Tensor, "batch words ..."]:
        # `index_select` has a cheaper backward pass on a GPU than `values[indices]`, which sorts.
        return values.index_select(0, self._token_indices.flatten()).unflatten(0, self._token_indices.shape)

    @cached_property
    def is_word(self) -> Bool[Tensor, "batch words"]:
        return self._word_positions < self.lengths[:, None]

    @cached_property
    def _token_indices(self) -> Int[Tensor, "batch words"]:
        return self.first_tokens[:, None] + self._word_positions.minimum(self.lengths[:, None] - 1)

    @cached_property
    def _word_positions(self) -> Int[Tensor, " words"]:
        assert self.cohesion is not None
        return torch.arange(self.cohesion.shape[1], device=self.lengths.device)


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple
