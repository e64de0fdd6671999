"""sources.jsonl: the IDs, comments, columns and offsets of a corpus, which its CoNLL-U output keeps.

They may include gold annotation, so only the process that read the corpus handles them: no store,
stage or worker does.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from pydantic import TypeAdapter

from data_store.formats.conllu import check_source
from data_store.io.atomic import write_atomically
from data_store.io.json_files import build_corruption_error
from data_store.output import write_lines
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus

_SOURCE_ADAPTER = TypeAdapter(tuple[str | None, str | None])
"""A line is a sentence's `identifier` and `conllu`."""


class SourceSpool:
    """Holds the sources of a stream of sentences in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._has_sources = False

    def close(self) -> None:
        self._file.close()

    def record_sentences(self, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
        """Yield each sentence, and write its source."""
        for sentence in sentences:
            self._has_sources |= bool(sentence.identifier or sentence.conllu)
            line = json.dumps([sentence.identifier, sentence.conllu], ensure_ascii=False)
            self._file.write(line.encode() + b"\n")
            yield sentence

    def attach_sources(self, parses: Iterable[Parse]) -> Iterator[Parse]:
        """Yield the parses of the recorded sentences, each with its `identifier` and `source`."""
        self._file.seek(0)
        return _attach_sources(parses, self._file, Path("sources"))

    def save_sources(self, run: Run) -> None:
        """Write the run's sources.jsonl, unless the sentences had only words, as those of a store do."""
        if not self._has_sources:
            return
        self._file.seek(0)
        with write_atomically(run.sources_path) as temporary_path, temporary_path.open("wb") as file:
            shutil.copyfileobj(self._file, file)


def iter_with_sources(run: Run, parses: Iterable[Parse]) -> Iterator[Parse]:
    """Yield the `parses` of all sentences of the run's corpus, with the sources that the run has."""
    if not run.sources_path.exists():
        yield from parses
        return
    with run.sources_path.open("rb") as file:
        yield from _attach_sources(parses, file, run.sources_path)


def merge_sources(run: Run) -> None:
    """Write consensus.conllu again with the run's sources, if it has any. The run must be locked."""
    if run.sources_path.exists() and run.get_dependencies_path().exists():
        parses = iter_with_sources(run, iter_consensus(run))
        write_lines(map(Parse.to_conllu, parses), run.get_dependencies_path())


def _attach_sources(parses: Iterable[Parse], file: IO[bytes], path: Path) -> Iterator[Parse]:
    for number, parse in enumerate(parses, start=1):
        try:
            identifier, conllu = _SOURCE_ADAPTER.validate_json(file.readline())
            if conllu is not None:
                check_source(conllu, len(parse.tree.words))
        except ValueError as error:
            remedy = "`induce` with the corpus writes it again"
            raise build_corruption_error(f"{path}:{number}", error, remedy) from error
        source = Sentence(parse.tree.words, str(path), number, identifier=identifier, conllu=conllu)
        yield replace(parse, identifier=identifier or str(number), source=source)
