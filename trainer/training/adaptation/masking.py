"""The data loader of masked-language-model training."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from data_store.encoders.tokenization import TokenizedSentences
from data_store.encoders.windows import WindowBatch
from trainer.training.data_loader import Position, RankBatch, load_micro_batches

_MASKED_WORD_FRACTION = 0.3


class MaskedBatch(NamedTuple):
    """`piece_ids` has the true pieces, also where `is_masked`."""

    piece_ids: Int[Tensor, "batch positions"]
    attention_mask: Int[Tensor, "batch positions"]
    is_masked: Bool[Tensor, "batch positions"]

    @classmethod
    def from_windows(
        cls, windows: WindowBatch, is_masked: Bool[np.ndarray, "batch positions"]
    ) -> "MaskedBatch":
        return cls(*map(torch.from_numpy, (windows.input_ids, windows.attention_mask, is_masked)))


class MaskedTextLoader:
    """A `DataLoader` that masks whole words, anew in every epoch. Sizes count masked pieces.

    Args:
        batches: The global batches, which are windows of `tokenized`.
    """

    def __init__(self, tokenized: TokenizedSentences, batches: Sequence[WindowBatch]) -> None:
        self._batches = batches
        self._word_index_by_piece = np.arange(len(tokenized.piece_counts)).repeat(tokenized.piece_counts)

    def iter_batches(self, start: Position, rank: int, world_size: int) -> Generator[RankBatch, None, None]:
        first_epoch, first_index = start or (0, 0)
        for epoch in itertools.count(first_epoch):
            order = np.random.default_rng(epoch).permutation(len(self._batches))
            for index in range(first_index, len(order)):
                rng = np.random.default_rng([epoch, index, 1])
                batch = self._mask_batch(self._batches[order[index]], rng, rank, world_size)
                yield batch._replace(next_position=(epoch, index + 1))
            first_index = 0

    def iter_validation_batches(self, rank: int, world_size: int) -> Iterator[RankBatch]:
        """Yield the training batch of median length. Its score is only logged."""
        windows = self._batches[len(self._batches) // 2]
        yield self._mask_batch(windows, np.random.default_rng(0), rank, world_size)

    def _mask_batch(
        self, windows: WindowBatch, rng: np.random.Generator, rank: int, world_size: int
    ) -> RankBatch:
        word_indices = self._word_index_by_piece[windows.piece_indices]
        words = np.unique(word_indices[windows.is_kept])
        masked_words = rng.choice(words, max(1, round(_MASKED_WORD_FRACTION * len(words))), replace=False)
        is_masked = np.isin(word_indices, masked_words) & windows.is_text
        batch = MaskedBatch.from_windows(windows, is_masked)

        def select_rows(rows: Sequence[int]) -> MaskedBatch:
            return MaskedBatch(*(tensor[list(rows)] for tensor in batch))

        partitions = [range(offset, len(is_masked), world_size) for offset in range(world_size)]
        return RankBatch(load_micro_batches(partitions, select_rows, rank, world_size), int(is_masked.sum()))
