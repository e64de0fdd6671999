"""The input formats. A new format is one module and one entry in `INPUT_FORMATS`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.formats.brackets import (
    detect_brackets,
    read_brackets,
    read_labeled_brackets,
    read_unlabeled_brackets,
)
from data_store.formats.dependencies import detect_dependencies, read_dependencies
from data_store.formats.json_text import detect_json, detect_json_lines, read_json, read_json_lines
from data_store.formats.negra import detect_negra, read_negra
from data_store.formats.options import ReadOptions
from data_store.formats.tables import detect_table, read_table, read_unquoted_table
from data_store.formats.tagged import detect_tagged, detect_vertical, read_tagged, read_vertical
from data_store.formats.text import read_text
from data_store.io.lines import get_format_suffix
from data_store.trees import Sentence

Reader = Callable[[Iterable[str], str, ReadOptions], Iterator[Sentence]]
"""Takes a file's lines, its path and the options."""

Detector = Callable[[list[str], ReadOptions], bool]
"""Takes a file's first lines and the options."""


class Content(Enum):
    """What a format holds, which determines the options and the checks that apply to it."""

    LINES = auto()
    """Text that `--tokenize` and `--raw` can split."""
    RECORDS = auto()
    """Such text, in the field that `--text-column` selects."""
    WORDS = auto()
    TREES = auto()


@dataclass(frozen=True)
class InputFormat:
    """A format that `--format` can name.

    Attributes:
        description: Completes "the file is ..." in error messages.
        suffixes: The file name suffixes that select the format.
        detect: Recognizes the format in a file whose suffix selects none.
        needs_flag: Detection refuses the file instead of reading it, because it could be plain text.
        checks_tokenization: Whether to look for unsegmented text and attached punctuation.
    """

    name: str
    description: str
    content: Content
    read: Reader
    suffixes: tuple[str, ...] = ()
    detect: Detector | None = None
    needs_flag: bool = False
    checks_tokenization: bool = True

    @property
    def holds_text(self) -> bool:
        return self.content in (Content.LINES, Content.RECORDS)


def _adapt_reader(read: Callable[[Iterable[str], str], Iterator[Sentence]]) -> Reader:
    return lambda lines, path, _options: read(lines, path)


def _adapt_detector(detect: Callable[[list[str]], bool]) -> Detector:
    return lambda head, _options: detect(head)


TEXT = InputFormat("text", "plain text", Content.LINES, read_text)
BRACKETS = InputFormat(
    "brackets",
    "a bracketed treebank",
    Content.TREES,
    _adapt_reader(read_brackets),
    (".trees", ".tree", ".mrg", ".psd", ".ptb", ".linetrees", ".prd", ".fid", ".penn", ".parse"),
    _adapt_detector(detect_brackets),
)

# Detectors run in this order.
INPUT_FORMATS = (
    InputFormat(
        "jsonl",
        "JSON Lines",
        Content.RECORDS,
        read_json_lines,
        (".jsonl", ".ndjson"),
        _adapt_detector(detect_json_lines),
    ),
    InputFormat("json", "JSON", Content.RECORDS, read_json, (".json",), _adapt_detector(detect_json)),
    InputFormat(
        "negra",
        "a NEGRA export",
        Content.TREES,
        _adapt_reader(read_negra),
        (".export",),
        _adapt_detector(detect_negra),
    ),
    BRACKETS,
    InputFormat("labeled-trees", "a bracketed treebank", Content.TREES, _adapt_reader(read_labeled_brackets)),
    InputFormat(
        "unlabeled-trees", "a bracketed treebank", Content.TREES, _adapt_reader(read_unlabeled_brackets)
    ),
    InputFormat("csv", "a table", Content.RECORDS, read_table, (".csv",), detect_table),
    InputFormat("tsv", "a table", Content.RECORDS, read_table, (".tsv", ".tab")),
    InputFormat("tsv-unquoted", "a table", Content.RECORDS, read_unquoted_table),
    InputFormat(
        "dependencies",
        "a dependency treebank",
        Content.TREES,
        _adapt_reader(read_dependencies),
        (".conllu", ".conll", ".conllx", ".conllup", ".cupt", ".conll09", ".dp"),
        _adapt_detector(detect_dependencies),
    ),
    InputFormat(
        "tagged",
        "tagged text (word/TAG)",
        Content.WORDS,
        _adapt_reader(read_tagged),
        detect=_adapt_detector(detect_tagged),
        needs_flag=True,
    ),
    InputFormat(
        "vertical",
        "vertical text (one word a line)",
        Content.WORDS,
        _adapt_reader(read_vertical),
        detect=_adapt_detector(detect_vertical),
        needs_flag=True,
    ),
    TEXT,
    InputFormat("tokens", "plain text", Content.LINES, read_text, checks_tokenization=False),
)


def get_format(name: str) -> InputFormat:
    """Return the format that `--format` names, by its name or by one of its suffixes."""
    key = name.lower().removeprefix(".")
    if key == "txt":
        return TEXT
    for input_format in INPUT_FORMATS:
        if key == input_format.name or f".{key}" in input_format.suffixes:
            return input_format
    names = ", ".join(sorted(input_format.name for input_format in INPUT_FORMATS))
    raise TreequorumError(f"--format {name}: is not an input format; choose from {names}")


def find_format_by_suffix(path: Path) -> InputFormat | None:
    suffix = get_format_suffix(path)
    return next((input_format for input_format in INPUT_FORMATS if suffix in input_format.suffixes), None)


def detect_format(head: list[str], options: ReadOptions) -> InputFormat | None:
    """Return the first format whose detector accepts the first lines of a file."""
    for input_format in INPUT_FORMATS:
        if input_format.detect and input_format.detect(head, options):
            return input_format
    return None
