"""A seed's model file. It holds parameters only: buffers are rebuilt from the corpus statistics."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from pydantic import FiniteFloat, PositiveInt
from torch import Tensor

from trainer.models.base import Model, build_model
from trainer.runs.run import Run
from trainer.runs.tensor_files import copy_tensors, parse_notes, read_tensors, write_tensors


@dataclass(frozen=True)
class _ModelNotes:
    """The JSON part of a model file. The field names are the file format's."""

    checks: list[tuple[PositiveInt, FiniteFloat]]
    """Steps, each with its validation score."""


def save_model(
    run: Run, seed: int, parameters: Mapping[str, Tensor], validation_scores: list[tuple[int, float]]
) -> None:
    write_tensors(run.get_model_path(seed), parameters, asdict(_ModelNotes(checks=validation_scores)))


def load_model(run: Run, seed: int) -> Model:
    """Return the seed's trained model, frozen, in evaluation mode and on the CPU.

    Raises:
        CorruptFileError: The file is missing or damaged, or its weights do not fit the run's settings.
    """
    path = run.get_model_path(seed)
    parameters, notes = read_tensors(path)
    parse_notes(path, notes, _ModelNotes)
    model = build_model(run.manifest.settings, run.statistics, seed)
    copy_tensors(path, parameters, dict(model.named_parameters()))
    return model.eval().requires_grad_(False)
