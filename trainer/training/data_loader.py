"""The data loader interface of the trainer, and its implementation for map-style datasets."""

import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from torch.utils.data import default_collate

Item = TypeVar("Item")

Position = tuple[int, ...]
"""Identifies a batch in a data loader's stream. The empty tuple is the start."""


class MicroBatch(NamedTuple):
    """The inputs of one forward pass."""

    inputs: Any
    """A tensor or another object with a `to(device)` method, or a list, tuple or dict of those."""
    weight: float
    """1, or 0 for a placeholder: every rank must take part in a step, even if it has no examples."""


class RankBatch(NamedTuple):
    """One rank's share of a global batch. Every rank has the same number of micro-batches."""

    micro_batches: list[MicroBatch]
    global_size: int
    """The divisor of the summed loss or score, such as the number of examples or tokens on all ranks."""
    next_position: Position = ()


class DataLoader(Protocol):
    """Global batches must not depend on `world_size`, so that training can resume on any number of ranks."""

    def iter_batches(self, start: Position, rank: int, world_size: int) -> Generator[RankBatch, None, None]:
        """Yield training batches from `start` on, without end."""

    def iter_validation_batches(self, rank: int, world_size: int) -> Iterable[RankBatch]:
        """Yield the validation batches. The trainer keeps them in memory."""


@dataclass(frozen=True)
class DatasetLoader:
    """A `DataLoader` over map-style datasets, which shuffles the training examples in every epoch.

    Attributes:
        batch_size: The number of examples in a global batch. An epoch's last batch may be smaller.
        collate: Combines a list of examples into a micro-batch's inputs.
    """

    dataset: Any
    validation_dataset: Any
    batch_size: int
    random_seed: int = 0
    micro_batch_count: int = 1
    collate: Callable[[list[Any]], Any] = default_collate

    def __post_init__(self) -> None:
        if len(self.dataset) == 0 or len(self.validation_dataset) == 0:
            raise ValueError("dataset and validation_dataset must each have at least one example")

    def iter_batches(self, start: Position, rank: int, world_size: int) -> Generator[RankBatch, None, None]:
        batches_per_epoch = math.ceil(len(self.dataset) / self.batch_size)
        first_epoch, first_batch = start or (0, 0)
        for epoch in itertools.count(first_epoch):
            order = np.random.default_rng([self.random_seed, epoch]).permutation(len(self.dataset))
            for batch_index in range(first_batch, batches_per_epoch):
                offset = batch_index * self.batch_size
                indices = order[offset : offset + self.batch_size].tolist()
                batch = self._load_batch(self.dataset, indices, rank, world_size)
                yield batch._replace(next_position=(epoch, batch_index + 1))
            first_batch = 0

    def iter_validation_batches(self, rank: int, world_size: int) -> Iterator[RankBatch]:
        order = range(len(self.validation_dataset))
        for offset in order[:: self.batch_size]:
            indices = order[offset : offset + self.batch_size]
            yield self._load_batch(self.validation_dataset, indices, rank, world_size)

    def _load_batch(self, dataset: Any, indices: Sequence[int], rank: int, world_size: int) -> RankBatch:
        def load_inputs(partition: Sequence[int]) -> Any:
            return self.collate([dataset[index] for index in partition])

        partition_count = world_size * self.micro_batch_count
        partitions = [indices[offset::partition_count] for offset in range(partition_count)]
        return RankBatch(load_micro_batches(partitions, load_inputs, rank, world_size), len(indices))


def load_micro_batches(
    partitions: Sequence[Sequence[Item]],
    load_inputs: Callable[[Sequence[Item]], Any],
    rank: int,
    world_size: int,
) -> list[MicroBatch]:
    """Load this rank's partitions of a global batch, with a placeholder for each empty one.

    Args:
        partitions: The examples of each micro-batch on all ranks. The first partition is not empty.
        load_inputs: Reads a partition's examples and combines them.
    """
    placeholder = partitions[0][:1]
    return [
        MicroBatch(load_inputs(partition or placeholder), weight=1.0 if partition else 0.0)
        for partition in partitions[rank::world_size]
    ]


def prefetch_items(items: Iterator[Item], chunk_size: int) -> Generator[Item, None, None]:
    """Yield `items`, while a background thread reads the next `chunk_size`. Closing ends the thread."""
    with ThreadPoolExecutor(max_workers=1) as executor:
        chunk = list(itertools.islice(items, 1))
        while chunk:
            next_chunk = executor.submit(list, itertools.islice(items, chunk_size))
            yield from chunk
            chunk = next_chunk.result()
