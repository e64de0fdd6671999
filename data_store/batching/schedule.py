"""A resumable stream of length-bucketed batches, over more shards than fit in memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from data_store.batching.batch import SentenceIndex, get_sentence_lengths
from data_store.embeddings.chunks import EmbeddedChunk
from data_store.embeddings.shards import read_shard

_SHARDS_PER_WINDOW = 16
_LENGTH_JITTER = 3  # Mixes neighbouring lengths, so that batches differ between epochs.
_LENGTHS_PER_BATCH_SIZE = 10
_PAPER_MAX_BATCH_SIZE = 400
_PAPER_MAX_PAIR_COUNT = 1_600
_SPAN_COST_IN_SPLIT_POINTS = 90  # With 30 categories.


class Cursor(NamedTuple):
    """The position of a batch. With the seed, it determines the rest of the stream."""

    window: int = 0
    """A window is a group of shards that are shuffled together. Windows are counted across epochs."""
    batch: int = 0


@dataclass(frozen=True)
class BatchSchedule:
    """Which sentences an epoch has, and how they are grouped.

    Attributes:
        max_length: Longer sentences are skipped, as are empty ones.
        batch_words: The approximate number of words in a batch. If None, a batch's sentences have one length.
        batch_sentences: Without `batch_words`, the batch sizes for lengths of 1 to 10, 11 to 20, and so on.
            The last size serves all greater lengths. None gives the sizes of Jin et al. (2019).
        curriculum_start: The maximum length in the first epoch. It grows by one word per epoch.
        held_out_fraction: The fraction of each shard's sentences that are held out, at even intervals.
        is_held_out: Whether to read the held-out sentences instead of the others.
    """

    max_length: int
    batch_words: int | None
    batch_sentences: Sequence[int] | None = None
    curriculum_start: int | None = None
    held_out_fraction: float = 0.0
    is_held_out: bool = False


def stream_batches(
    shard_paths: Sequence[Path],
    seed: int,
    start: Cursor,
    schedule: BatchSchedule,
    epoch_count: int | None = None,
) -> Iterator[tuple[list[SentenceIndex], Cursor]]:
    """Yield batches, each with the cursor of the next. Every epoch assigns shards to windows at random.

    Args:
        shard_paths: The embedding shards. Only one window's are open at a time.
        seed: Determines the order of shards, sentences and batches.
        start: The cursor of the first batch.
        epoch_count: The stream ends after this epoch, or never if it is None.
    """
    for window in itertools.count(start.window):
        if window // _count_windows(shard_paths) == epoch_count:
            return
        chunks, batches = _read_window(shard_paths, seed, window, schedule)
        sentences = [(chunk, index) for chunk in chunks for index in range(len(chunk.lengths))]
        first_batch = start.batch if window == start.window else 0
        for batch_index in range(first_batch, len(batches)):
            batch = [sentences[index] for index in batches[batch_index].tolist()]
            yield batch, Cursor(window, batch_index + 1)


def count_epoch_batches(shard_paths: Sequence[Path], seed: int, schedule: BatchSchedule, epoch: int) -> int:
    """Return the number of batches that `stream_batches` yields in `epoch`, which counts from 0."""
    window_count = _count_windows(shard_paths)
    windows = range(epoch * window_count, (epoch + 1) * window_count)
    return sum(len(_read_window(shard_paths, seed, window, schedule)[1]) for window in windows)


def _count_windows(shard_paths: Sequence[Path]) -> int:
    """Return the number of windows in one epoch."""
    return math.ceil(len(shard_paths) / _SHARDS_PER_WINDOW)


def _read_window(
    shard_paths: Sequence[Path], seed: int, window: int, schedule: BatchSchedule
) -> tuple[list[EmbeddedChunk], list[Int[np.ndarray, " batch"]]]:
    """Return the window's shards, and its batches as indices into their concatenated sentences."""
    window_count = _count_windows(shard_paths)
    epoch, window_in_epoch = divmod(window, window_count)
    shard_order = np.random.default_rng([seed, epoch, 0]).permutation(len(shard_paths))
    chunks = [read_shard(shard_paths[index]) for index in shard_order[window_in_epoch::window_count]]
    lengths = np.concatenate([chunk.lengths for chunk in chunks])
    is_held_out = np.concatenate([_mark_held_out(chunk, schedule.held_out_fraction) for chunk in chunks])
    is_eligible = (lengths > 0) & (lengths <= schedule.max_length) & (is_held_out == schedule.is_held_out)
    if not is_eligible.any():
        return chunks, []
    if schedule.curriculum_start is not None:
        # The shortest sentences are always eligible, so that no epoch is empty.
        is_eligible &= lengths <= max(schedule.curriculum_start + epoch, lengths[is_eligible].min())
    rng = np.random.default_rng([seed, window, 1])
    return chunks, _group_by_length(lengths, np.flatnonzero(is_eligible), rng, schedule)


def _mark_held_out(chunk: EmbeddedChunk, fraction: float) -> Bool[np.ndarray, " sentences"]:
    return np.diff(np.floor(fraction * np.arange(len(chunk.lengths) + 1))) > 0


def _group_by_length(
    lengths: Int[np.ndarray, " sentences"],
    eligible_indices: Int[np.ndarray, " eligible"],
    rng: np.random.Generator,
    schedule: BatchSchedule,
) -> list[Int[np.ndarray, " batch"]]:
    """Group the indices of sentences with similar lengths into batches, in random order."""
    # Jitter below 1 shuffles only sentences of equal length.
    jitter = rng.random(len(eligible_indices)) * (_LENGTH_JITTER if schedule.batch_words else 1)
    order = eligible_indices[np.argsort(lengths[eligible_indices] + jitter)]
    if schedule.batch_words:
        batch_labels = (lengths[order].cumsum() - 1) // schedule.batch_words
    else:
        batch_labels = _assign_single_length_batches(lengths[order], schedule.batch_sentences)
    batches = np.split(order, np.flatnonzero(np.diff(batch_labels)) + 1)
    return [batches[index] for index in rng.permutation(len(batches))]


def _assign_single_length_batches(
    sorted_lengths: Int[np.ndarray, " sentences"], batch_sentences: Sequence[int] | None
) -> Int[np.ndarray, " sentences"]:
    """Label each sentence with the position of its batch's first sentence."""
    if batch_sentences is None:  # The size falls with the squared length, from 400 to 1.
        batch_sizes = (_PAPER_MAX_PAIR_COUNT // sorted_lengths**2).clip(1, _PAPER_MAX_BATCH_SIZE)
    else:
        batch_sizes = np.take(batch_sentences, (sorted_lengths - 1) // _LENGTHS_PER_BATCH_SIZE, mode="clip")
    positions = np.arange(len(sorted_lengths))
    positions_within_length = positions - np.searchsorted(sorted_lengths, sorted_lengths)
    return positions - positions_within_length % batch_sizes


def partition_batch(sentences: Sequence[SentenceIndex], partition_count: int) -> list[list[SentenceIndex]]:
    """Split a batch into partitions of near-equal chart cost, longest sentences first. Some may be empty."""
    partitions: list[list[SentenceIndex]] = [[] for _ in range(partition_count)]
    costs = [0] * partition_count
    lengths = get_sentence_lengths(sentences)
    for length, index in sorted(zip(lengths, itertools.count()), reverse=True):
        cheapest = costs.index(min(costs))
        partitions[cheapest].append(sentences[index])
        costs[cheapest] += length**2 * (length + _SPAN_COST_IN_SPLIT_POINTS)
    return partitions
