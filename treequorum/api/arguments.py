"""Argument checks shared by the commands that use a finished run."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from data_store.errors import TreequorumError
from data_store.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from data_store.output import check_output_path
from trainer.runs.archive import open_run
from treequorum.api.grammar import ReadKeywords
from treequorum.api.inputs import File, Text


def check_sentence_files(sentences: Text, out: Path) -> Text:
    """Return `sentences`, and raise if `out` is one of their files.

    An iterable may be readable only once, so each path in it is checked when it is reached.
    """
    if isinstance(sentences, str | os.PathLike):
        check_output_path(out, [Path(sentences)])
        return sentences

    def check_item(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            check_output_path(out, [Path(item)])
        return item

    return map(check_item, sentences)


def list_run_inputs(run: File, encoder: File | None) -> list[Path]:
    """Return the run's directory and the files of its encoder, if that is local."""
    encoder_path = Path(encoder or open_run(run).manifest.encoder.name).expanduser()
    if encoder_path.is_dir():
        return [Path(run), *filter(Path.is_file, encoder_path.iterdir())]
    return [Path(run), encoder_path]


def compare_with_defaults(read_options: ReadKeywords) -> dict[str, bool]:
    """Return, for each read option, whether it differs from its default."""
    defaults = asdict(DEFAULT_READ_OPTIONS)
    return {name: value != defaults[name] for name, value in asdict(ReadOptions(**read_options)).items()}


def reject_options(is_given: Mapping[str, bool], context: str) -> None:
    """Raise if any option in `is_given` was given, since it has no effect in `context`."""
    for name in is_given:
        if is_given[name]:
            raise TreequorumError(f"--{name.replace('_', '-')} has no effect {context}")
