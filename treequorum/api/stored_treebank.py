"""treebank.json: a run's copy of its gold trees, kept so that later reports are scored too.

Only `results.py` reads it; gold trees never reach training.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from data_store.formats.conllu import check_source
from data_store.io.json_files import read_record, write_json
from data_store.trees import Constituent, Sentence, Tree
from evaluation.consensus.validation import check_heads, check_tree
from trainer.runs.run import FORMAT_VERSION, Run


@dataclass(frozen=True)
class RunTreebank:
    """The gold sentences that a run is scored against.

    Attributes:
        sentences: The annotated sentences.
        corpus_indices: The 0-based position of each sentence in the run's corpus, or None if the
            sentences have to be matched with the corpus as `evaluate` does.
    """

    sentences: Sequence[Sentence]
    corpus_indices: Sequence[int] | None = None


class _TreeRow(NamedTuple):
    tags: tuple[str, ...]
    constituents: tuple[Constituent, ...]


class _SentenceRow(NamedTuple):
    """Stored as a JSON array, so the order of the fields is part of the format."""

    words: tuple[str, ...]
    tree: _TreeRow | None
    from_dependencies: bool
    heads: tuple[int, ...] | None
    conllu: str | None = None
    """It has the relations. Release 0.1 did not store it."""

    @classmethod
    def from_sentence(cls, sentence: Sentence) -> "_SentenceRow":
        tree_row = _TreeRow(sentence.tree.tags, sentence.tree.constituents) if sentence.tree else None
        return cls(sentence.words, tree_row, sentence.from_dependencies, sentence.heads, sentence.conllu)

    def to_tree(self) -> Tree | None:
        return Tree(self.words, self.tree.tags, self.tree.constituents) if self.tree else None


@dataclass(frozen=True)
class _TreebankRecord:
    """The field names are JSON keys. Release 0.1 wrote no `corpus_indices`."""

    sentences: list[_SentenceRow]
    corpus_indices: list[int] | None = None


def write_stored_treebank(run: Run, treebank: RunTreebank) -> None:
    rows = [_SentenceRow.from_sentence(sentence) for sentence in treebank.sentences]
    corpus_indices = None if treebank.corpus_indices is None else list(treebank.corpus_indices)
    write_json(run.treebank_path, FORMAT_VERSION, vars(_TreebankRecord(rows, corpus_indices)), indent=None)


def read_stored_treebank(run: Run, corpus_sentence_count: int) -> RunTreebank | None:
    """Return the run's treebank, or None if it has none. Raises `CorruptFileError` if it is invalid."""
    path = run.treebank_path
    if not path.exists():
        return None
    record = read_record(
        path,
        _TreebankRecord,
        FORMAT_VERSION,
        check=lambda record: _check_record(record, corpus_sentence_count),
        remedy=f"delete it, or replace it with `treequorum report {run.path} --gold TREEBANK`",
    )
    sentences = [
        Sentence(
            row.words,
            str(path),
            number,
            row.to_tree(),
            row.from_dependencies,
            heads=row.heads,
            conllu=row.conllu,
        )
        for number, row in enumerate(record.sentences, start=1)
    ]
    return RunTreebank(sentences, record.corpus_indices)


def _check_record(record: _TreebankRecord, corpus_sentence_count: int) -> None:
    if not record.sentences:
        raise ValueError("sentences is empty")
    for row in record.sentences:
        if row.conllu is not None:
            check_source(row.conllu, len(row.words))
        tree = row.to_tree()
        if tree is None:
            continue  # The sentence is not scored, and its heads may form a cycle.
        check_tree(tree)
        if row.heads is not None:
            check_heads(row.heads, len(row.words))
    if record.corpus_indices is None:
        return
    if len(record.corpus_indices) != len(record.sentences):
        raise ValueError(f"{len(record.corpus_indices)} corpus_indices for {len(record.sentences)} sentences")
    for index in record.corpus_indices:
        if not 0 <= index < corpus_sentence_count:
            raise ValueError(f"corpus index {index} is outside the run's {corpus_sentence_count} sentences")
