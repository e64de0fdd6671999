"""Checked access to the tree files of a finished run."""

from collections.abc import Iterator
from pathlib import Path

from data_store.errors import CorruptFileError
from data_store.io.json_files import build_corruption_error
from evaluation.consensus.parse import Parse
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.run import Run


def check_tree_file(run: Run, path: Path) -> None:
    """Raise `CorruptFileError` unless `path`, a .trees, .jsonl or .conllu file of `run`, is complete."""
    expected_count = get_sentence_count(run)
    if not path.is_file():
        raise CorruptFileError(
            f"{path}: is missing (an exported bundle has no trees); {_describe_remedy(run)}"
        )
    sentence_count = _count_complete_sentences(path)
    if sentence_count != expected_count or sentence_count == 0:
        raise CorruptFileError(
            f"{path}: is damaged (it has {sentence_count:,} complete sentences, and the run has "
            f"{expected_count:,}); {_describe_remedy(run)}"
        )


def get_sentence_count(run: Run) -> int:
    """Return the number of sentences in a finished run.

    If outcome.json does not store it, this is the largest count among several of the run's tree files.
    """
    metadata = read_ensemble_metadata(run)
    if metadata.sentence_count is not None:
        return metadata.sentence_count
    paths = (run.consensus_path, run.spans_path, run.pioc_path, run.get_parses_path(metadata.seeds[0]))
    return max((_count_complete_sentences(path) for path in paths if path.is_file()), default=0)


def iter_consensus(run: Run, path: Path | None = None) -> Iterator[Parse]:
    """Check that `path`, by default consensus.jsonl, is complete, and yield its parses in constant memory."""
    path = path or run.spans_path
    check_tree_file(run, path)
    remedy = f"delete it, and {_describe_remedy(run)}"
    with path.open("rb") as file:
        for line_number, line in enumerate(file, start=1):
            try:
                parse = Parse.from_json(line.decode())
            except ValueError as error:
                raise build_corruption_error(f"{path}:{line_number}", error, remedy) from error
            yield parse


def _count_complete_sentences(path: Path) -> int:
    """Count sentence terminators: blank lines in CoNLL-U, and the ends of other lines elsewhere."""
    is_conllu = path.suffix == ".conllu"
    with path.open("rb") as file:
        return sum(line.endswith(b"\n") and line.isspace() == is_conllu for line in file)


def _describe_remedy(run: Run) -> str:
    if run.manifest.derivations:
        return f"`treequorum {run.manifest.derivations[-1].command}` with a new --out writes the run again"
    return f"`treequorum train {run.path}` parses the run's corpus again"
