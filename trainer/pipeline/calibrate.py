"""The stage that fits cohesion to the encoder and the corpus."""

from pathlib import Path
from typing import cast

from data_store.encoders.fitted import CALIBRATION_FILE_NAME
from data_store.encoders.registry import open_encoder
from data_store.io.atomic import write_text
from trainer.pipeline.adapt import is_language_known
from trainer.pipeline.executor import Executor
from trainer.pipeline.fit_encoder import FitEncoderStage
from trainer.pipeline.task import Task
from trainer.runs.run import Run

_SAMPLE_WORDS = 500_000


class CalibrateStage(FitEncoderStage):
    activity = "calibrating cohesion"
    file_name = CALIBRATION_FILE_NAME

    def is_complete(self) -> bool:
        return super().is_complete() or not self.run.manifest.settings.encoder.calibrate

    def create_tasks(self, executor: Executor) -> list[Task]:
        arguments = (self.run, self.output_path)
        return [Task("the calibration of cohesion", write_calibration, arguments, is_exclusive=True)]


def write_calibration(run: Run, output_path: Path) -> None:
    from data_store.encoders.transformer import TransformerEncoder
    from trainer.training.calibration import calibrate_cohesion

    encoder = cast(TransformerEncoder, open_encoder(run.manifest.encoder, run.path))
    sentences = list(run.store.iter_modelled_sentences(_SAMPLE_WORDS))
    calibration = calibrate_cohesion(encoder, sentences, knows_language=is_language_known(run))
    write_text(output_path, calibration.model_dump_json())
