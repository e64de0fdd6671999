"""Open one input file and determine its format."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.formats.file_types import check_file_type, check_markup
from data_store.formats.json_text import DOCUMENT_OPENINGS
from data_store.formats.options import ReadOptions
from data_store.formats.registry import (
    BRACKETS,
    TEXT,
    Content,
    InputFormat,
    detect_format,
    find_format_by_suffix,
    get_format,
)
from data_store.formats.text import MAX_LINE_CHARACTERS
from data_store.io.lines import STANDARD_INPUT, UnsupportedFileError, read_lines
from data_store.trees import Sentence

_HEAD_LINES = 1_000
_PIPE_HEAD_LINES = 200
_HEAD_LINE_CHARACTERS = 10_000


def open_input_file(
    path: Path, options: ReadOptions, requires_trees: bool
) -> tuple[InputFormat, Iterator[Sentence]]:
    """Return a file's format and an iterator over its sentences.

    `options.format` determines the format; otherwise the suffix does; otherwise the first lines do.

    Raises:
        UnsupportedFileError: The file has no reader, has no sentences, or lacks the required trees.
    """
    input_format = get_format(options.format) if options.format else find_format_by_suffix(path)
    if input_format is None:
        check_file_type(path)
    has_line_limit = not options.raw and (input_format is None or input_format.content is Content.LINES)
    lines = read_lines(path, options.encoding, MAX_LINE_CHARACTERS if has_line_limit else None)
    if input_format is None:
        head = _read_head(lines, path, options)
        input_format = _select_format(head, path, options, requires_trees)
        lines = chain(head, lines)
    if requires_trees and input_format.content is not Content.TREES:
        raise UnsupportedFileError(
            path,
            f"is {input_format.description} and has no trees",
            "pass bracketed trees, CoNLL-U or a NEGRA export",
        )
    sentences = input_format.read(lines, str(path), options)
    first_sentence = next(sentences, None)
    if first_sentence is None:
        raise UnsupportedFileError(path, "holds no sentences")
    return input_format, chain([first_sentence], sentences)


def _read_head(lines: Iterator[str], path: Path, options: ReadOptions) -> list[str]:
    """Read the lines that detection needs. From a pipe, that is mostly one, so that output can start."""
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    else:
        raise UnsupportedFileError(path, "holds no sentences")
    is_pipe = str(path) == STANDARD_INPUT or not path.is_file()
    if not is_pipe:
        head.extend(islice(lines, _HEAD_LINES))
    elif _needs_more_lines(head[-1], options):
        head.extend(islice(lines, _PIPE_HEAD_LINES))
    return head


def _needs_more_lines(first_line: str, options: ReadOptions) -> bool:
    first_line = first_line.strip()
    if first_line.startswith('{"'):
        return False
    may_start_treebank = "\t" in first_line or first_line.startswith(("(", "#", "%", "<", "*x*"))
    return may_start_treebank or first_line in DOCUMENT_OPENINGS or options.text_column is not None


def _select_format(head: list[str], path: Path, options: ReadOptions, requires_trees: bool) -> InputFormat:
    head = [line[:_HEAD_LINE_CHARACTERS] for line in head]
    input_format = detect_format(head, options)
    if input_format is None or input_format.needs_flag:
        check_markup(path, head)
    if input_format is None:
        # Trees without labels can look like text in parentheses.
        return BRACKETS if requires_trees and "".join(head).lstrip().startswith("(") else TEXT
    if input_format.needs_flag and not requires_trees:
        line_number = next(number for number, line in enumerate(head, start=1) if line.strip())
        raise TreequorumError(
            f"{path}:{line_number}: looks like {input_format.description}; pass --format "
            f"{input_format.name} to read its words, or --format text to read each line as a sentence"
        )
    return input_format
