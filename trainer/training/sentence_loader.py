"""The data loader for embedded sentences."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from data_store.batching.batch import Batch, SentenceIndex, get_sentence_lengths
from data_store.batching.schedule import (
    BatchSchedule,
    Cursor,
    count_epoch_batches,
    partition_batch,
    stream_batches,
)
from trainer.config.schema import TrainingSettings
from trainer.training.data_loader import MicroBatch, Position, RankBatch, load_micro_batches, prefetch_items
from trainer.training.focus import FocusSpans

_VALIDATION_BATCH_WORDS = 500
_VALIDATION_SEED = 0
_PREFETCH_BATCH_COUNT = 16
_SAMPLE_BATCH_WORDS = 5_000
_SAMPLE_BATCH_COUNT = 200


@dataclass(frozen=True)
class SentenceLoader:
    """A `DataLoader` of length-bucketed `Batch`es on the CPU, read from embedding shards.

    Attributes:
        validation_shard_paths: If empty, validation reads `settings.held_out_fraction` of the training
            shards, or their training sentences if that holds out none.
        views: The word vectors to read.
        seed: Determines the order of training batches. Validation batches are the same for every seed.
        micro_batch_count: The number of forward passes into which a rank splits its share of a batch.
        focus_spans: If given, they replace the cohesion of training batches.
    """

    shard_paths: Sequence[Path]
    validation_shard_paths: Sequence[Path]
    settings: TrainingSettings
    views: Sequence[str]
    seed: int
    micro_batch_count: int = 1
    focus_spans: FocusSpans | None = None

    def iter_batches(self, start: Position, rank: int, world_size: int) -> Generator[RankBatch, None, None]:
        return prefetch_items(self._read_batches(Cursor(*start), rank, world_size), _PREFETCH_BATCH_COUNT)

    def iter_validation_batches(self, rank: int, world_size: int) -> Iterator[RankBatch]:
        """Yield about `check_words` words, or all words if there are fewer. Sizes count words."""
        schedule = BatchSchedule(
            self.settings.max_length,
            _VALIDATION_BATCH_WORDS,
            held_out_fraction=self._schedule.held_out_fraction,
            is_held_out=self._schedule.held_out_fraction > 0,
        )
        shard_paths = self.validation_shard_paths or self.shard_paths
        batches = stream_batches(shard_paths, _VALIDATION_SEED, Cursor(), schedule, epoch_count=1)
        total_word_count = 0
        for sentences, _ in batches:
            word_count = sum(get_sentence_lengths(sentences))
            yield RankBatch(self._load_micro_batches(sentences, rank, world_size), word_count)
            total_word_count += word_count
            if total_word_count >= self.settings.check_words:
                return

    def iter_sample_batches(self) -> Iterator[Batch]:
        """Yield up to a million training words, without vectors. They are the same on every rank."""
        schedule = BatchSchedule(
            self.settings.max_length, _SAMPLE_BATCH_WORDS, held_out_fraction=self._schedule.held_out_fraction
        )
        batches = stream_batches(self.shard_paths, self.seed, Cursor(), schedule, epoch_count=1)
        for sentences, _ in islice(batches, _SAMPLE_BATCH_COUNT):
            yield Batch.gather(sentences, [])

    def list_epoch_ends(self) -> list[int]:
        """Return the last step of each of `settings.epochs`, if set. No step exceeds `settings.steps`."""
        epoch_ends = []
        step = 0
        for epoch in range(self.settings.epochs or 0):
            step += count_epoch_batches(self.shard_paths, self.seed, self._schedule, epoch)
            epoch_ends.append(min(step, self.settings.steps))
            if step >= self.settings.steps:
                break
        return epoch_ends

    @cached_property
    def _schedule(self) -> BatchSchedule:
        """The schedule of training. It holds out sentences only if both parts are then non-empty."""
        settings = self.settings
        whole = BatchSchedule(
            settings.max_length, settings.batch_words, settings.batch_sentences, settings.curriculum_start
        )
        if self.validation_shard_paths or not settings.held_out_fraction:
            return whole
        training = replace(whole, held_out_fraction=settings.held_out_fraction)
        parts = [training, replace(training, is_held_out=True)]
        can_split = all(count_epoch_batches(self.shard_paths, self.seed, part, epoch=0) for part in parts)
        return training if can_split else whole

    def _read_batches(self, start: Cursor, rank: int, world_size: int) -> Iterator[RankBatch]:
        settings = self.settings
        for sentences, next_cursor in stream_batches(self.shard_paths, self.seed, start, self._schedule):
            size = sum(get_sentence_lengths(sentences)) if settings.loss_per == "word" else len(sentences)
            yield RankBatch(self._load_micro_batches(sentences, rank, world_size), size, next_cursor)

    def _load_micro_batches(
        self, sentences: list[SentenceIndex], rank: int, world_size: int
    ) -> list[MicroBatch]:
        partitions = partition_batch(sentences, world_size * self.micro_batch_count)
        return load_micro_batches(partitions, self._gather_batch, rank, world_size)

    def _gather_batch(self, sentences: Sequence[SentenceIndex]) -> Batch:
        batch = Batch.gather(sentences, self.views)
        if self.focus_spans is None:
            return batch
        return replace(batch, cohesion=self.focus_spans.build_span_scores(batch))
