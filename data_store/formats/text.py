"""Plain text with one sentence a line, and the splitting of text that every text format shares."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence

from data_store.errors import TreequorumError
from data_store.formats.conllu import format_tokens
from data_store.formats.options import ReadOptions
from data_store.formats.prose import read_prose
from data_store.formats.tokenization import locate_words, split_on_spaces, tokenize_words
from data_store.trees import Sentence, unescape

logger = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000

QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')
"""A cell as a spreadsheet quotes it: in quotation marks, with every inner one doubled."""

_PENN_ESCAPE = re.compile(r"-[LR][RCS]B-")


def read_text(lines: Iterable[str], path: str, options: ReadOptions) -> Iterator[Sentence]:
    if options.raw:
        yield from read_prose(map(decode_penn_escapes, lines), path)
        return
    has_warned = False
    offset = 0
    for line_number, line in enumerate(lines, start=1):
        if not has_warned and has_doubled_quotes(line):
            has_warned = True
            logger.warning(
                f"{path}:{line_number}: the line is quoted like a spreadsheet cell, and its quotation "
                "marks are read as text; pass --format csv to remove the quoting"
            )
        yield from split_text(line, path, line_number, options, offset)
        offset += len(decode_penn_escapes(line))


def split_text(
    text: str, path: str, line_number: int, options: ReadOptions, offset: int = 0
) -> Iterator[Sentence]:
    """Yield the sentences of a line, table cell or JSON string: at most one, unless `options.raw`.

    Args:
        offset: The character offset of a line in its file. Other texts count their offsets from 0.
    """
    text = decode_penn_escapes(text)
    if options.raw:
        yield from read_prose(text.splitlines(keepends=True), path, line_number)
        return
    if len(text) > MAX_LINE_CHARACTERS + len("\n"):
        raise TreequorumError(
            f"{path}:{line_number}: the sentence has more than {MAX_LINE_CHARACTERS:,} characters; "
            "split prose with --raw"
        )
    if words := tokenize_words(text) if options.tokenize else split_on_spaces(text):
        rows = format_tokens(words, locate_words(words, text), text, offset) if options.tokenize else None
        yield Sentence(tuple(words), path, line_number, conllu=rows)


def decode_penn_escapes(text: str) -> str:
    """Replace `-LRB-` and the five other Penn Treebank escapes with their brackets."""
    if "B-" not in text:
        return text
    return _PENN_ESCAPE.sub(lambda match: unescape(match[0]), text)


def has_doubled_quotes(cell: str) -> bool:
    """Return whether `cell` is quoted and contains a doubled quotation mark."""
    if '""' not in cell:
        return False
    cell = cell.strip()
    return '""' in cell[1:-1] and bool(QUOTED_CELL.fullmatch(cell))


def replace_spaces(word: str) -> str:
    """Replace the white space that treebanks allow inside a word with underscores."""
    return "_".join(word.split())


def format_text(words: Sequence[str]) -> str:
    """Return a line that `read_text` splits into the same number of words."""
    return " ".join("_".join(split_on_spaces(word)) for word in words)
