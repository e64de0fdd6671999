"""The stage that adapts a transformer to the corpus by masked-language-model training."""

import logging
import shutil
from pathlib import Path

from data_store.encoders.fitted import ADAPTER_FILE_NAME
from data_store.io.atomic import write_bytes
from data_store.trees import Words
from trainer.pipeline.executor import Executor
from trainer.pipeline.fit_encoder import FitEncoderStage
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.task import Task
from trainer.runs.run import Run

logger = logging.getLogger(__name__)

_MIN_CORPUS_WORDS = 10_000
_MIN_SAMPLE_WORDS = 200_000


class AdaptStage(FitEncoderStage):
    activity = "preparing the encoder"  # Most runs only test it.
    file_name = ADAPTER_FILE_NAME

    def is_complete(self) -> bool:
        manifest = self.run.manifest
        # Any other fitted file was fitted to the encoder as this stage left it.
        return (
            super().is_complete()
            or bool(manifest.encoder.fitted_files)
            or not manifest.settings.encoder.adapt
        )

    def create_tasks(self, executor: Executor) -> list[Task]:
        settings = self.run.manifest.settings.encoder
        if self.output_path.exists():
            return []
        if settings.adapt == "auto":
            if not _is_testable(self.run):
                return []
            test = Task("testing the encoder", find_adaptation_reason, (self.run,), is_exclusive=True)
            reason = self.run_task(executor, test)
            if reason is None:
                return []
            logger.warning(
                "%s models this text poorly (%s), so it is adapted to the text first, which takes minutes "
                "on a CPU; --set adapt=false skips this",
                settings.name,
                reason,
            )
        arguments = (self.run, self.options, self._checkpoint_directory, self.output_path)
        return [
            Task("the encoder's adaptation", adapt_encoder, arguments, is_training=True, is_exclusive=True)
        ]

    def finalize(self) -> None:
        super().finalize()
        shutil.rmtree(self._checkpoint_directory, ignore_errors=True)

    @property
    def _checkpoint_directory(self) -> Path:
        return self.run.get_stage_directory("adapt")


def is_language_known(run: Run) -> bool:
    """Return whether the pretrained encoder models the corpus well. The run must be past `AdaptStage`."""
    if run.manifest.settings.encoder.adapt == "auto":  # The stage has made the test.
        return ADAPTER_FILE_NAME not in dict(run.manifest.encoder.fitted_files)
    return not _is_testable(run) or find_adaptation_reason(run) is None


def find_adaptation_reason(run: Run) -> str | None:
    from trainer.training.adaptation.assessment import describe_poor_modelling

    return describe_poor_modelling(run.manifest.encoder, _read_sample(run, _MIN_SAMPLE_WORDS))


def adapt_encoder(run: Run, options: ExecutionOptions, checkpoint_directory: Path, output_path: Path) -> None:
    from trainer.training.adaptation.training import train_adapter

    settings = run.manifest.settings.encoder
    sentences = _read_sample(run, max(_MIN_SAMPLE_WORDS, settings.adapt_steps * settings.adapt_batch_pieces))
    strategy = options.get_strategy_factory()()
    adapter = train_adapter(run, sentences, strategy, checkpoint_directory)
    if strategy.rank == 0:
        write_bytes(output_path, adapter.to_bytes())


def _is_testable(run: Run) -> bool:
    return sum(map(len, _read_sample(run, _MIN_SAMPLE_WORDS))) >= _MIN_CORPUS_WORDS


def _read_sample(run: Run, word_count: int) -> list[Words]:
    return list(run.store.iter_modelled_sentences(word_count))
