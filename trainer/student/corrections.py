"""The corrected sentences that a refined run has learned from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from data_store.formats.conllu import check_source
from data_store.io.json_files import read_record, write_json
from data_store.trees import ROOT_HEAD, Tree
from evaluation.consensus.validation import check_heads, check_tree
from trainer.runs.run import FORMAT_VERSION, Run
from trainer.student.annotation import Annotation


@dataclass(frozen=True)
class Correction:
    """One corrected sentence. The field names are keys of corrections.json.

    Attributes:
        location: The file and line that it was read from.
        conllu: Its lines, if that file holds dependencies.
    """

    words: tuple[str, ...]
    annotation: Annotation
    location: str
    conllu: str | None = None


@dataclass(frozen=True)
class _CorrectionsRecord:
    corrections: list[Correction]


def write_corrections(run: Run, corrections: Sequence[Correction]) -> None:
    content = asdict(_CorrectionsRecord(list(corrections)))
    write_json(run.corrections_path, FORMAT_VERSION, content, indent=None)


def read_corrections(run: Run) -> list[Correction]:
    """Return the corrections of a refined run, and none for another run."""
    if not run.is_refined:
        return []
    return read_record(
        run.corrections_path, _CorrectionsRecord, FORMAT_VERSION, check=_check_record
    ).corrections


def _check_record(record: _CorrectionsRecord) -> None:
    for correction in record.corrections:
        words = correction.words
        annotation = correction.annotation
        if {len(annotation.tags), len(annotation.heads), len(annotation.relations)} - {0, len(words)}:
            raise ValueError(f"the annotation from {correction.location} does not have {len(words)} words")
        check_tree(Tree.from_spans(words, words, annotation.phrases))
        if annotation.heads:
            check_heads([ROOT_HEAD if head is None else head for head in annotation.heads], len(words))
        if correction.conllu is not None:
            check_source(correction.conllu, len(words))
