"""The stages of several runs on one corpus, arranged to share the encoder's work and the workers."""

from collections.abc import Sequence
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.io.atomic import write_bytes
from trainer.config.schema import EncoderSettings
from trainer.pipeline.executor import Executor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.registry import create_stages
from trainer.pipeline.stage import Stage
from trainer.pipeline.task import Task, TaskError
from trainer.pipeline.train import TrainStage
from trainer.runs.planning import record_fitted_file
from trainer.runs.run import Run


def create_sweep_stages(runs: Sequence[Run], options: ExecutionOptions) -> list[Stage]:
    """Embed for each run, train all runs' seeds together, and then finish each run.

    Runs with the same encoder have the same store, so only the first of them computes any vector.
    """
    early_stages: list[Stage] = []
    train_stages = []
    late_stages = []
    first_runs: dict[tuple[EncoderSettings, str], Run] = {}
    for run in runs:
        first_run = first_runs.setdefault((run.manifest.settings.encoder, run.manifest.encoder.kind), run)
        if first_run is not run:
            early_stages.append(CopyEncoderStage(run, options, first_run))
        stages = create_stages(run, options)
        train_index = next(index for index, stage in enumerate(stages) if isinstance(stage, TrainStage))
        early_stages += stages[:train_index]
        train_stages.append(stages[train_index])
        late_stages += stages[train_index + 1 :]
    return [*early_stages, JointTrainStage(train_stages), *late_stages]


class CopyEncoderStage(Stage):
    """Gives a run the files that `source` has fitted to the same corpus, such as an adapter."""

    activity = "sharing the encoder"

    def __init__(self, run: Run, options: ExecutionOptions, source: Run) -> None:
        super().__init__(run, options)
        self._source = source

    def list_outputs(self) -> list[Path]:
        return [self.run.encoder_directory / name for name, _ in self._source.manifest.encoder.fitted_files]

    def is_complete(self) -> bool:
        return self.run.has_embedded or not self.run.manifest.encoder.is_transformer

    def create_tasks(self, executor: Executor) -> list[Task]:
        return []

    def finalize(self) -> None:
        recorded_names = dict(self.run.manifest.encoder.fitted_files)
        for path in self.list_outputs():
            if path.name not in recorded_names:
                write_bytes(path, (self._source.encoder_directory / path.name).read_bytes())
                record_fitted_file(self.run, path.name)


class JointTrainStage(Stage):
    """Submits the tasks of several runs' `TrainStage`s at once, so that no worker waits between runs."""

    activity = "training the seeds of all runs"

    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__(stages[0].run, stages[0].options)
        self._stages = {stage.run.path: stage for stage in stages}

    def list_inputs(self) -> list[Path]:
        return [path for stage in self._stages.values() for path in stage.list_inputs()]

    def list_outputs(self) -> list[Path]:
        return [path for stage in self._stages.values() for path in stage.list_outputs()]

    def is_complete(self) -> bool:
        return all(stage.is_complete() for stage in self._stages.values())

    def create_tasks(self, executor: Executor) -> list[Task]:
        return [task for stage in self._stages.values() for task in stage.create_tasks(executor)]

    def handle_failure(self, task: Task, error: TreequorumError | TaskError) -> list[Task]:
        run: Run = task.arguments[0]
        return self._stages[run.path].handle_failure(task, error)

    def finalize(self) -> None:
        for stage in self._stages.values():
            try:
                stage.finalize()
            except TreequorumError as error:
                raise TreequorumError(f"{stage.run.path}: {error}") from error
