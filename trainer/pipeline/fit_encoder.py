"""The base class of the stages that fit the encoder to the corpus, before it embeds the corpus."""

from pathlib import Path
from typing import ClassVar

from trainer.pipeline.stage import Stage
from trainer.runs.planning import record_fitted_file


class FitEncoderStage(Stage):
    """Its tasks may write `output_path` atomically. If they do, the file becomes part of the run's encoder.

    The encoder reads the file with `data_store.encoders.fitted.read_fitted_file`.
    """

    file_name: ClassVar[str]

    @property
    def output_path(self) -> Path:
        return self.run.encoder_directory / self.file_name

    def list_inputs(self) -> list[Path]:
        return [self.run.store.text_path, *self.run.store.list_source_paths()]

    def list_outputs(self) -> list[Path]:
        return [self.output_path]

    def is_complete(self) -> bool:
        encoder = self.run.manifest.encoder
        is_recorded = self.file_name in dict(encoder.fitted_files)
        return is_recorded or self.run.has_embedded or not encoder.is_transformer

    def finalize(self) -> None:
        if self.output_path.exists():
            record_fitted_file(self.run, self.file_name)
