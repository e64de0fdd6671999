"""The stage that trains each seed's model."""

import logging
import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from data_store.errors import CorruptFileError, TreequorumError
from trainer.config.model_registry import get_family
from trainer.pipeline.executor import Executor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.stage import Stage
from trainer.pipeline.task import DeviceMemoryError, Task, TaskError
from trainer.runs.ensemble_metadata import delete_ensemble_metadata
from trainer.runs.progress import read_progress, write_progress
from trainer.runs.run import Run

logger = logging.getLogger(__name__)

_MAX_STACK_SIZE = 10
_MAX_MICRO_BATCH_COUNT = 64


@dataclass(frozen=True)
class SeedGroup:
    """The seeds of one task. Several seeds are stacked, and take each step together."""

    seeds: tuple[int, ...]
    micro_batch_count: int = 1


class TrainStage(Stage):
    """A seed that fails permanently is recorded in its progress file, and the others continue."""

    activity = "training"

    def __init__(self, run: Run, options: ExecutionOptions) -> None:
        super().__init__(run, options)
        self._failures: list[str] = []
        self._furthest_steps: dict[int, int] = {}

    def list_inputs(self) -> list[Path]:
        return [self.run.statistics_path]

    def list_outputs(self) -> list[Path]:
        return [self.run.get_model_path(seed) for seed in range(self.run.manifest.seeds)]

    def is_complete(self) -> bool:
        return False  # Verifying a model file needs torch, so `create_tasks` asks a worker.

    def create_tasks(self, executor: Executor) -> list[Task]:
        if self.run.list_trained_seeds():
            self.run_task(executor, Task("verifying the models", delete_corrupt_models, (self.run,)))
        trained_seeds = self.run.list_trained_seeds()
        seeds = [seed for seed in range(self.run.manifest.seeds) if seed not in trained_seeds]
        for seed in seeds:
            write_progress(self.run, seed, replace(read_progress(self.run, seed), state="waiting"))
        return [self._create_task(group) for group in self._group_seeds(seeds, executor.count_gpus())]

    def handle_failure(self, task: Task, error: TreequorumError | TaskError) -> list[Task]:
        if not task.is_training:
            return super().handle_failure(task, error)
        group: SeedGroup = task.arguments[-1]
        if len(group.seeds) > 1:  # One seed's fault must not fail the others.
            logger.warning("%s were interrupted and resume separately (%s)", task.name, error)
            return [self._create_task(SeedGroup((seed,))) for seed in group.seeds]
        if isinstance(error, DeviceMemoryError) and group.micro_batch_count < _MAX_MICRO_BATCH_COUNT:
            micro_batch_count = 2 * group.micro_batch_count
            logger.warning("%s ran out of GPU memory; using %d micro-batches", task.name, micro_batch_count)
            return [self._create_task(SeedGroup(group.seeds, micro_batch_count))]
        (seed,) = group.seeds
        step = read_progress(self.run, seed).step
        # A seed that advances may be preempted any number of times.
        if step > self._furthest_steps.get(seed, 0):
            self._furthest_steps[seed] = step
            task = replace(task, attempt=1)
        try:
            return super().handle_failure(task, error)
        except TreequorumError:
            self._record_failure(seed, str(error))
            return []

    def finalize(self) -> None:
        if not self.run.list_trained_seeds():
            raise TreequorumError(f"every seed failed; {self._failures[0]}")

    def _create_task(self, group: SeedGroup) -> Task:
        noun = "seed" if len(group.seeds) == 1 else "seeds"
        name = f"{noun} {', '.join(map(str, group.seeds))}"
        return Task(name, train_seed_group, (self.run, self.options, group), is_training=True)

    def _group_seeds(self, seeds: Sequence[int], gpu_count: int) -> Iterator[SeedGroup]:
        """On GPUs, stack the seeds of each stackable family into about one group for each GPU."""
        settings = self.run.manifest.settings
        seeds_by_family: dict[str, list[int]] = {}
        for seed in seeds:
            seeds_by_family.setdefault(settings.get_seed_settings(seed).model, []).append(seed)
        for family_seeds in seeds_by_family.values():
            size = 1
            if (
                gpu_count
                and not self.options.is_distributed
                and get_family(settings, family_seeds[0]).supports_stacking
            ):
                size = min(_MAX_STACK_SIZE, math.ceil(len(seeds) / gpu_count))
            for start in range(0, len(family_seeds), size):
                yield SeedGroup(tuple(family_seeds[start : start + size]))

    def _record_failure(self, seed: int, message: str) -> None:
        self._failures.append(f"seed {seed} failed: {message}")
        logger.warning("%s", self._failures[-1])
        with suppress(OSError):  # The cause may be a full disk.
            progress = replace(read_progress(self.run, seed), state="failed", error=message)
            write_progress(self.run, seed, progress)


def delete_corrupt_models(run: Run) -> None:
    from trainer.runs.tensor_files import read_tensors

    for seed in run.list_trained_seeds():
        try:
            read_tensors(run.get_model_path(seed))
        except CorruptFileError as error:
            logger.warning("%s; rebuilding it", error)
            # On another device, the rebuilt model may give other parses.
            delete_ensemble_metadata(run)
            shutil.rmtree(run.parts_directory, ignore_errors=True)
            run.get_model_path(seed).unlink()


def train_seed_group(run: Run, options: ExecutionOptions, group: SeedGroup) -> None:
    from data_store.devices import get_default_device
    from trainer.training.seeds import train_seed, train_stacked

    can_stack = (
        get_family(run.manifest.settings, group.seeds[0]).supports_stacking
        and group.micro_batch_count == 1
        and not options.is_distributed
    )
    # On a GPU, even a stack of one seed gains from its CUDA graphs.
    if len(group.seeds) > 1 or (can_stack and get_default_device().type == "cuda"):
        train_stacked(run, group.seeds)
    else:
        train_seed(run, group.seeds[0], options.get_strategy_factory(), group.micro_batch_count)
