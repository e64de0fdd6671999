"""Cut tokenized sentences into windows that fit a transformer, and pad the windows into batches."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from data_store.encoders.tokenization import PieceTokenizer, TokenizedSentences

_DEFAULT_MAX_LENGTH = 512
_RESERVED_POSITIONS = 2  # The position ids of RoBERTa's family start after its padding index.


class Window(NamedTuple):
    """One model input. The fields index `TokenizedSentences.piece_ids`.

    The model reads the pieces `start:stop`, and its outputs are kept for `keep_start:keep_stop`.
    """

    start: int
    stop: int
    keep_start: int
    keep_stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


class WindowBatch(NamedTuple):
    """Windows with their special pieces, padded to one length.

    Attributes:
        input_ids: The model's input.
        attention_mask: 0 for padding, otherwise 1.
        piece_indices: Each position's index in `TokenizedSentences.piece_ids`. Where `is_text` is
            false, it is an arbitrary index within the window.
        is_text: False for special pieces and padding.
        is_kept: True where the model's output is kept. Each piece is kept in exactly one window.
    """

    input_ids: Int[np.ndarray, "batch positions"]
    attention_mask: Int[np.ndarray, "batch positions"]
    piece_indices: Int[np.ndarray, "batch positions"]
    is_text: Bool[np.ndarray, "batch positions"]
    is_kept: Bool[np.ndarray, "batch positions"]


def get_max_length(tokenizer: PieceTokenizer, position_count: int) -> int:
    """Return the maximum input length of a model with `position_count` position embeddings, or with 0."""
    usable_count = position_count - _RESERVED_POSITIONS
    return min(tokenizer.max_length, usable_count if usable_count > 0 else _DEFAULT_MAX_LENGTH)


def iter_window_batches(
    tokenized: TokenizedSentences, tokenizer: PieceTokenizer, max_length: int, pieces_per_batch: int
) -> Iterator[WindowBatch]:
    """Yield batches of windows of similar length, the longest first.

    Args:
        tokenized: The sentences.
        tokenizer: Supplies the special pieces.
        max_length: The maximum length of a model input, including special pieces.
        pieces_per_batch: The maximum padded size of a batch, excluding special pieces.
    """
    capacity = max_length - len(tokenizer.prefix_ids) - len(tokenizer.suffix_ids)
    windows = [
        window
        for start, stop in pairwise(tokenized.sentence_offsets.tolist())
        for window in _iter_windows(start, stop, capacity)
    ]
    for indices in group_by_size([window.length for window in windows], pieces_per_batch):
        yield _collate_windows([windows[index] for index in indices], tokenized, tokenizer)


def group_by_size(sizes: Sequence[int], max_padded_size: int) -> Iterator[list[int]]:
    """Yield groups of indices into `sizes`, in descending order of size. Items of size 0 are omitted.

    A group's length times its largest size is at most `max_padded_size`, unless it has only one item.
    """
    order = sorted((index for index, size in enumerate(sizes) if size), key=lambda index: -sizes[index])
    start = 0
    while start < len(order):
        group_length = max(1, max_padded_size // sizes[order[start]])
        yield order[start : start + group_length]
        start += group_length


def _iter_windows(sentence_start: int, sentence_stop: int, capacity: int) -> Iterator[Window]:
    """Yield a sentence's windows. They overlap, so that every piece has context on both sides."""
    margin = capacity // 4
    keep_start = sentence_start
    while keep_start < sentence_stop:
        start = max(sentence_start, min(keep_start - margin, sentence_stop - capacity))
        stop = min(start + capacity, sentence_stop)
        keep_stop = stop if stop == sentence_stop else stop - margin
        yield Window(start, stop, keep_start, keep_stop)
        keep_start = keep_stop


def _collate_windows(
    windows: list[Window], tokenized: TokenizedSentences, tokenizer: PieceTokenizer
) -> WindowBatch:
    starts, stops, keep_starts, keep_stops = np.hsplit(np.array(windows), len(Window._fields))
    prefix_length = len(tokenizer.prefix_ids)
    suffix_length = len(tokenizer.suffix_ids)
    padded_length = prefix_length + max(window.length for window in windows) + suffix_length

    piece_indices = starts - prefix_length + np.arange(padded_length)
    is_text = (starts <= piece_indices) & (piece_indices < stops)
    is_kept = (keep_starts <= piece_indices) & (piece_indices < keep_stops)
    is_padding = piece_indices >= stops + suffix_length
    is_suffix = (piece_indices >= stops) & ~is_padding
    piece_indices = piece_indices.clip(starts, stops - 1)

    input_ids = np.where(is_text, tokenized.piece_ids[piece_indices], tokenizer.padding_id)
    input_ids[:, :prefix_length] = tokenizer.prefix_ids
    input_ids[is_suffix] = tokenizer.suffix_ids * len(windows)
    return WindowBatch(input_ids, (~is_padding).astype(np.int64), piece_indices, is_text, is_kept)
