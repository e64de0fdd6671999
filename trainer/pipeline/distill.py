"""The stage that trains a student network on the seeds' consensus. Parsing then averages the two."""

import logging
import random
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from data_store.embeddings.shards import read_shard
from data_store.embeddings.spool import compute_digest
from data_store.embeddings.store import Shard
from data_store.errors import CorruptFileError
from trainer.pipeline.executor import Executor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.parts import is_part_intact, read_part, write_part
from trainer.pipeline.stage import Stage
from trainer.pipeline.task import Task
from trainer.pipeline.worker_cache import clear_worker_caches, load_teacher
from trainer.runs.distillation import (
    DistillationOutcome,
    compute_student_digest,
    get_outcome_path,
    read_distillation_outcome,
    write_distillation_outcome,
)
from trainer.runs.ensemble_metadata import delete_ensemble_metadata
from trainer.runs.run import Run

logger = logging.getLogger(__name__)

_STAGE_NAME = "distill"
_MIN_CORPUS_WORDS = 10_000
_MIN_AGREEMENT = 0.6
_SAMPLE_WORDS_PER_STEP = 200  # Half a batch, so that the student reads each sentence twice.


class DistillStage(Stage):
    """The student is kept only if it reproduces the consensus on sentences that it did not train on."""

    activity = "distilling"

    def list_outputs(self) -> list[Path]:
        return [get_outcome_path(self.run)]

    def is_complete(self) -> bool:
        if self.run.manifest.settings.parsing.student == "none":
            return True
        with suppress(CorruptFileError):
            return read_distillation_outcome(self.run).seeds == self.run.list_trained_seeds()
        return False

    def create_tasks(self, executor: Executor) -> list[Task]:
        run = self.run
        delete_ensemble_metadata(run)
        shutil.rmtree(run.parts_directory, ignore_errors=True)
        shutil.rmtree(run.distillation_directory, ignore_errors=True)
        seeds = tuple(run.list_trained_seeds())
        if not self._can_distill():
            write_distillation_outcome(run, DistillationOutcome(list(seeds)))
            return []
        work_directory = run.get_stage_directory(_STAGE_NAME) / compute_digest(str(seeds).encode())
        part_paths = {shard: work_directory / f"{shard.path.stem}.json.gz" for shard in self._select_shards()}
        teacher_tasks = [
            Task(f"the consensus of {shard.path.name}", write_teacher_spans, (run, seeds, shard, path))
            for shard, path in part_paths.items()
            if not is_part_intact(path)
        ]
        list(self._run_tasks(executor, teacher_tasks))
        executor.broadcast(clear_worker_caches)
        arguments = (run, self.options, part_paths, work_directory)
        self.run_task(
            executor, Task("the student", train_student, arguments, is_training=True, is_exclusive=True)
        )
        return [Task("testing the student", evaluate_student, (run, seeds, part_paths))]

    def finalize(self) -> None:
        shutil.rmtree(self.run.get_stage_directory(_STAGE_NAME), ignore_errors=True)

    def _can_distill(self) -> bool:
        statistics = self.run.statistics
        return (
            self.run.manifest.settings.parsing.consensus == "posterior-average"
            and len(self.run.list_trained_seeds()) > 1
            and self.run.manifest.settings.parses_with_encoder
            and statistics.words >= _MIN_CORPUS_WORDS
        )

    def _select_shards(self) -> list[Shard]:
        """Return random stored shards. Their words are estimated from the size of their text."""
        shards = list(self.run.training_shards)
        random.Random(0).shuffle(shards)
        word_count = _SAMPLE_WORDS_PER_STEP * self.run.manifest.settings.parsing.student_steps
        remaining_size = (
            word_count / self.run.statistics.words * sum(shard.text.text_size for shard in shards)
        )
        selected_shards = []
        while shards and remaining_size > 0:
            selected_shards.append(shards.pop())
            remaining_size -= selected_shards[-1].text.text_size
        return selected_shards


def write_teacher_spans(run: Run, seeds: tuple[int, ...], shard: Shard, part_path: Path) -> None:
    """Write each sentence's index in the shard, with the `(start, end)` spans of its consensus."""
    predictions = load_teacher(run, seeds).predict(read_shard(shard.path))
    write_part(
        part_path, [(index, predictions[index].consensus.spans.tolist()) for index in sorted(predictions)]
    )


def train_student(
    run: Run, options: ExecutionOptions, part_paths: Mapping[Shard, Path], checkpoint_directory: Path
) -> None:
    from trainer.student.self_training import fit_student, split_examples

    examples, _ = split_examples(run, {shard: read_part(path) for shard, path in part_paths.items()})
    fit_student(run, examples, options.get_strategy_factory()(), checkpoint_directory)


def evaluate_student(run: Run, seeds: tuple[int, ...], part_paths: Mapping[Shard, Path]) -> None:
    """Write the outcome, which names the student only if it is good enough to use."""
    from trainer.student.self_training import measure_agreement, split_examples

    _, held_out = split_examples(run, {shard: read_part(path) for shard, path in part_paths.items()})
    agreement = measure_agreement(run, held_out)
    is_used = agreement >= _MIN_AGREEMENT
    decision = "joins the seeds" if is_used else "is not used"
    logger.info("the student finds %.0f%% of held-out consensus spans, and %s", 100 * agreement, decision)
    digest = compute_student_digest(run) if is_used else None
    write_distillation_outcome(run, DistillationOutcome(list(seeds), agreement, digest))
