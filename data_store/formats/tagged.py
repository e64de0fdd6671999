"""Text with part-of-speech tags, inline (`The/DT dog/NN`) or one word a line. Only the words are read."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from data_store.errors import TreequorumError
from data_store.formats.text import decode_penn_escapes
from data_store.formats.tokenization import UNSPACED_CHARACTER
from data_store.trees import Sentence

_UPPER_CASE_TAG = r"[A-Z][A-Z0-9$+|_-]*|[^\w\s]+|-[LR]RB-"
_TAGGED_TOKEN = re.compile(
    rf"(\S+)/(?:[A-Za-z][A-Za-z0-9$*+|-]{{0,11}}|[^\w\s/]+[a-z-]*)|(\S+)[_|](?:{_UPPER_CASE_TAG})"
)
_TAG_COLUMNS = re.compile(rf"\S+(?:\t[^\t]+| +(?:{_UPPER_CASE_TAG}))+")
_MIN_TAGGED_TOKENS = 3
_MIN_SINGLE_WORD_LINES = 20
_MIN_MATCHING_FRACTION = 0.9


def detect_tagged(head: list[str]) -> bool:
    tokens = [token for line in head for token in line.split()]
    tagged_count = sum("://" not in token and bool(_TAGGED_TOKEN.fullmatch(token)) for token in tokens)
    return tagged_count >= max(_MIN_TAGGED_TOKENS, _MIN_MATCHING_FRACTION * len(tokens))


def read_tagged(lines: Iterable[str], path: str) -> Iterator[Sentence]:
    """Read one sentence a line, each token of the form `word/TAG`, `word_TAG` or `word|TAG`."""
    for line_number, line in enumerate(lines, start=1):
        words = []
        for token in line.split():
            match = _TAGGED_TOKEN.fullmatch(token)
            word = (match[1] or match[2]) if match else token.rpartition("/")[0]
            if not word:
                raise TreequorumError(f"{path}:{line_number}: expected word/TAG, found {token!r}")
            words.append(decode_penn_escapes(word))
        if words:
            yield Sentence(tuple(words), path, line_number)


def detect_vertical(head: list[str]) -> bool:
    rows = [line.strip() for line in head if line.strip()]
    min_count = _MIN_MATCHING_FRACTION * len(rows)
    if sum(map(_is_single_word, rows)) >= max(_MIN_SINGLE_WORD_LINES, min_count):
        return True
    tagged_rows = [row for row in rows if _TAG_COLUMNS.fullmatch(row) and _has_tag_column(row)]
    column_counts = {len(row.split("\t") if "\t" in row else row.split()) for row in tagged_rows}
    return len(tagged_rows) >= max(_MIN_TAGGED_TOKENS, min_count) and len(column_counts) == 1


def read_vertical(lines: Iterable[str], path: str) -> Iterator[Sentence]:
    """Read the first column of each line as a word. A blank line ends a sentence."""
    rows = ((line_number, line.strip()) for line_number, line in enumerate(lines, start=1))
    for has_content, group in groupby(rows, key=lambda row: bool(row[1])):
        if has_content:
            line_numbers, texts = zip(*group, strict=True)
            words = (text.split("\t" if "\t" in text else None)[0] for text in texts)
            yield Sentence(tuple(map(decode_penn_escapes, words)), path, line_numbers[0])


def _is_single_word(row: str) -> bool:
    return len(row.split()) == 1 and not UNSPACED_CHARACTER.search(row)


def _has_tag_column(row: str) -> bool:
    """Distinguish `dog NN` and `. .` from the short sentence `Yes .`."""
    word, tag = row.split()[:2]
    return "\t" in row or tag[0].isalpha() or not word[0].isalnum()
