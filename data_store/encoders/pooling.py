"""Pool a transformer's outputs for pieces into outputs for words."""

import numpy as np
import torch
from jaxtyping import Float, Float64
from torch import Tensor

from data_store.devices import copy_array_to_device
from data_store.encoders.tokenization import TokenizedSentences, compute_offsets
from data_store.encoders.windows import WindowBatch


class WordPooler:
    """Accumulates the outputs of batches of windows on the model's device.

    All indices are computed on the host, so that no method waits for a GPU.

    Attributes:
        attention: For each group of heads, each sentence's flattened `[source, target]` matrix of
            attention between words: the mean over the source word's pieces of the sum over the target
            word's pieces.
    """

    def __init__(
        self, tokenized: TokenizedSentences, dimension: int, group_count: int, device: torch.device
    ) -> None:
        self._tokenized = tokenized
        self._device = device
        self._piece_vectors = torch.empty(len(tokenized.piece_ids), dimension, device=device)

        word_counts = tokenized.word_counts
        self.attention: Float64[Tensor, "groups word_pairs"] = torch.zeros(
            group_count, int((word_counts**2).sum()), dtype=torch.float64, device=device
        )
        word_indices = np.arange(word_counts.sum())
        # The attention from word i to word j is at `_row_offsets[i] + _columns[j]`.
        self._row_offsets = compute_offsets(word_counts.repeat(word_counts))
        self._columns = word_indices - compute_offsets(word_counts)[:-1].repeat(word_counts)
        self._word_index_by_piece = word_indices.repeat(tokenized.piece_counts)

    def add_vectors(self, batch: WindowBatch, vectors: Float[Tensor, "batch positions dimension"]) -> None:
        kept_positions = self._upload(np.flatnonzero(batch.is_kept))
        piece_indices = self._upload(batch.piece_indices[batch.is_kept])
        self._piece_vectors[piece_indices] = vectors.flatten(0, 1)[kept_positions]

    def add_attention(
        self, batch: WindowBatch, weights: Float[Tensor, "groups batch positions positions"]
    ) -> None:
        word_indices = self._word_index_by_piece[batch.piece_indices]
        piece_counts = self._upload(self._tokenized.piece_counts[word_indices])
        is_used = self._upload(batch.is_kept)[:, :, None] & self._upload(batch.is_text)[:, None, :]
        shares = torch.where(is_used, weights.double() / piece_counts[:, :, None], 0.0)

        row_offsets = self._upload(self._row_offsets[word_indices])
        columns = self._upload(self._columns[word_indices])
        pair_indices = row_offsets[:, :, None] + columns[:, None, :]
        self.attention.index_add_(1, pair_indices.flatten(), shares.flatten(1))

    def pool_vectors(self, view: str) -> Float[Tensor, "words dimension"]:
        """Return the "mean", "first" or "last" of each word's piece vectors, as `view` selects."""
        word_offsets = self._upload(self._tokenized.word_offsets)
        if view == "first":
            return self._piece_vectors[word_offsets[:-1]]
        if view == "last":
            return self._piece_vectors[word_offsets[1:] - 1]
        # Unlike `index_add_`, `embedding_bag` sums in a fixed order on a GPU.
        piece_indices = torch.arange(len(self._piece_vectors), device=self._device)
        sums = torch.nn.functional.embedding_bag(
            piece_indices, self._piece_vectors, word_offsets[:-1], mode="sum"
        )
        return sums / word_offsets.diff()[:, None]

    def _upload(self, array: np.ndarray) -> Tensor:
        return copy_array_to_device(self._device, array)
