"""Dependency treebanks: CoNLL-U, CoNLL-U Plus, CoNLL-X, CoNLL-2009, and word-tag-head files."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from data_store.errors import TreequorumError
from data_store.formats.conllu import (
    CONFIDENCE_ATTRIBUTE,
    FORM,
    HEAD,
    ID,
    MISC,
    SENTENCE_ID_COMMENT,
    UPOS,
    XPOS,
)
from data_store.formats.line_warning import LineWarning
from data_store.trees import NO_LABEL, PUNCTUATION_TAG, ROOT_HEAD, Sentence, Tree, escape
from data_store.trees.projection import project_heads
from data_store.trees.sentence import CONLLU_COLUMNS, MISSING

logger = logging.getLogger(__name__)

_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.][1-9]\d*")
_QUOTED_CELL = re.compile(r'(?<![^\t])"((?:[^"\t]|"")+)"(?![^\t])')
_COLUMNS_HEADER = re.compile(r"#\s*global\.columns\s*=(.*)")
# `# # 3` and `# SYM 3` are words of a word-tag-head file; `# sentence 3` and `#id = 3` are comments.
_HASH_WORD_ROW = re.compile(r"#(?! +[a-z_]{2,}:? |\w+ = )\S*\s+\S+\s+\d+(?:\s+\S+)?")

_CONLL_ROW = re.compile(
    r"\d+(?:[-.]\d+)?(?:\t[^\t]*){5}(?:\t[^\t]*\t[^\t]*)?\t(?:\d+|_)(?:\t.*|$)"
    r"|\d+(?: +\S+){5} +(?:\d+|_)(?: +\S+){2} +_"
)
_WORD_TAG_HEAD_ROW = re.compile(r"\S+\s+\S+\s+(?P<head>\d+)(?:\s+\S+)?")


class _Layout(NamedTuple):
    """Where a format has the fields of CoNLL-U.

    Attributes:
        columns: The index of each CoNLL-U column that the format has.
        fallback_columns: The index to read where the column at `columns` is `_`.
    """

    min_column_count: int
    columns: dict[str, int]
    fallback_columns: dict[str, int] | None = None


_CONLL_U = _Layout(8, {name: index for index, name in enumerate(CONLLU_COLUMNS)})
_CONLL_2009 = _Layout(
    12,
    {"ID": 0, "FORM": 1, "LEMMA": 2, "XPOS": 4, "HEAD": 8, "DEPREL": 10},
    {"LEMMA": 3, "XPOS": 5, "HEAD": 9, "DEPREL": 11},
)
_WORD_TAG_HEAD = _Layout(3, {"FORM": 0, "XPOS": 1, "HEAD": 2, "DEPREL": 3})


_Rows = dict[int, list[str]]
"""The fields of each row, by line number."""


class _Block(NamedTuple):
    """The lines between two blank lines."""

    comments: list[str]
    rows: _Rows


def detect_dependencies(head_lines: list[str]) -> bool:
    """Return whether a file's first lines are in one of the dependency formats."""
    lines = [line for line in map(str.strip, head_lines) if line]
    if any(map(_COLUMNS_HEADER.match, lines)):
        return True
    rows = [line for line in lines if not line.startswith("#")]
    if 2 * sum(bool(_CONLL_ROW.fullmatch(row)) for row in rows) > len(rows):
        return True
    heads = [match["head"] for match in map(_WORD_TAG_HEAD_ROW.fullmatch, rows) if match]
    # A table with a numeric third column has a header, or lacks a root or a word that depends on it.
    starts_with_word = bool(rows) and bool(_WORD_TAG_HEAD_ROW.fullmatch(rows[0]))
    return starts_with_word and 2 * len(heads) > len(rows) and 0 < heads.count("0") < len(heads)


def read_dependencies(lines: Iterable[str], path: str) -> Iterator[Sentence]:
    """Read the syntactic words: a multiword token gives its parts, and an empty node is no word.

    A sentence has a `tree` only if its heads are complete, acyclic and projective.
    """
    cycles = LineWarning(path, "the heads form a cycle; as gold, the sentence is not scored")
    declared_layout = None
    for block in _iter_blocks(lines):
        header = _find_comment(block, _COLUMNS_HEADER)
        if header is not None:
            declared_layout = _parse_columns_header(header, path)
        layout = declared_layout or _infer_layout(block, path)
        rows = _select_word_rows(block, layout, path)
        if rows:
            yield _build_sentence(block, rows, layout, path, cycles)
    cycles.log(logger)


def _iter_blocks(lines: Iterable[str]) -> Iterator[_Block]:
    block_lines: dict[int, str] = {}
    is_from_spreadsheet = False
    for line_number, line in enumerate(lines, start=1):
        text = line.strip()
        # A spreadsheet pads blank lines and comments with tabs, and quotes cells that hold `,` or `"`.
        if not text or text[0] in '#"':
            is_from_spreadsheet |= line.rstrip("\r\n").endswith("\t\t")
        if text:
            block_lines[line_number] = text
        elif block_lines:
            yield _parse_block(block_lines, is_from_spreadsheet)
            block_lines = {}
    yield _parse_block(block_lines, is_from_spreadsheet)


def _parse_block(lines: dict[int, str], is_from_spreadsheet: bool) -> _Block:
    block = _Block([], {})
    for line_number, line in lines.items():
        if is_from_spreadsheet:
            line = _QUOTED_CELL.sub(lambda cell: cell[1].replace('""', '"'), line)
        if line[0] == "#" and not _HASH_WORD_ROW.fullmatch(line):
            block.comments.append(line)
        else:
            block.rows[line_number] = line.split("\t") if "\t" in line else line.split()
    return block


def _find_comment(block: _Block, pattern: re.Pattern[str]) -> str | None:
    """Return the first group of the first comment that matches `pattern`."""
    return next((match[1] for match in map(pattern.match, block.comments) if match), None)


def _parse_columns_header(header: str, path: str) -> _Layout:
    """Return the layout that CoNLL-U Plus declares in its `# global.columns` comment."""
    column_index = {name: index for index, name in enumerate(header.upper().split())}
    if "FORM" not in column_index:
        raise TreequorumError(f"{path}: `# global.columns ={header}` has no FORM column")
    return _Layout(len(column_index), column_index)


def _infer_layout(block: _Block, path: str) -> _Layout:
    # A row such as `# Part 1` may be a comment, so it counts only as the root of a block of such rows.
    rows = [fields for fields in block.rows.values() if not fields[0].startswith("#")]
    rows = rows or [fields for fields in block.rows.values() if fields[2:3] == ["0"]]
    if all(len(fields) >= _CONLL_2009.min_column_count for fields in rows):
        # Column 7 is HEAD in CoNLL-U with extra columns, and FEAT in CoNLL-2009.
        return _CONLL_U if all(fields[6].isdecimal() for fields in rows) else _CONLL_2009
    if max(map(len, rows)) >= _CONLL_U.min_column_count:
        return _CONLL_U
    has_word_ids = len(rows) > 2 and all(fields[0] == str(index + 1) for index, fields in enumerate(rows))
    for line_number, fields in block.rows.items():
        if has_word_ids or len(fields) not in (3, 4):
            raise TreequorumError(
                f"{path}:{line_number}: expected 10 tab-separated columns (or word, tag, head), found "
                f"{len(fields)}; name other columns in a first line such as `# global.columns = ID FORM HEAD`"
            )
    return _WORD_TAG_HEAD


def _select_word_rows(block: _Block, layout: _Layout, path: str) -> _Rows:
    """Return the rows that are words, by line number, after checking their columns and IDs."""
    if layout is _WORD_TAG_HEAD:
        return block.rows  # It has no IDs, and `_infer_layout` has checked its columns.
    word_rows: _Rows = {}
    for line_number, fields in block.rows.items():
        expected_id = str(len(word_rows) + 1)
        word_id = fields[0].strip() if layout.columns.get("ID") == 0 else expected_id
        # A comment such as `# Sentence 3` is shaped like a word-tag-head row, so it is among the rows.
        if word_id != expected_id and (word_id.startswith("#") or _RANGE_OR_EMPTY_NODE.fullmatch(word_id)):
            continue
        if len(fields) < layout.min_column_count:
            raise TreequorumError(
                f"{path}:{line_number}: expected at least {layout.min_column_count} tab-separated columns, "
                f"found {len(fields)}"
            )
        if word_id != expected_id:
            raise TreequorumError(
                f"{path}:{line_number}: expected word ID {expected_id}, found {word_id!r}; "
                "a blank line ends each sentence"
            )
        if not fields[layout.columns["FORM"]].strip():
            raise TreequorumError(f"{path}:{line_number}: the word is empty")
        word_rows[line_number] = fields
    _check_extra_columns(word_rows, path)
    return word_rows


def _check_extra_columns(rows: _Rows, path: str) -> None:
    """Refuse a row that is wider than CoNLL-U and than its neighbours, because its columns are shifted."""
    min_column_count = min(map(len, rows.values()), default=0)
    for line_number, fields in rows.items():
        if len(fields) > max(min_column_count, len(CONLLU_COLUMNS)):
            raise TreequorumError(
                f"{path}:{line_number}: has {len(fields)} columns, and another word of the sentence has "
                f"{min_column_count}; look for a tab or space inside a field"
            )


def _convert_row(fields: list[str], layout: _Layout) -> list[str]:
    """Return the row in the columns of CoNLL-U."""
    if layout is _CONLL_U and len(fields) == len(CONLLU_COLUMNS):
        return [field.strip() or MISSING for field in fields]
    values: dict[str, str] = {}
    for columns in (layout.fallback_columns or {}, layout.columns):
        for name, index in columns.items():
            if index < len(fields) and fields[index].strip() not in ("", MISSING):
                values[name] = fields[index].strip()
    return [values.get(name, MISSING) for name in CONLLU_COLUMNS]


def _remove_placeholder_tags(rows: Collection[list[str]]) -> None:
    """Treequorum's output has `X` in UPOS only because UD requires a tag there, so it is no annotation."""
    is_untagged = all(row[UPOS] in (NO_LABEL, PUNCTUATION_TAG) for row in rows)
    if is_untagged and any(CONFIDENCE_ATTRIBUTE in row[MISC] for row in rows):
        for row in rows:
            row[UPOS] = MISSING


def _format_block(block: _Block, word_rows: _Rows, layout: _Layout) -> str:
    """Return `Sentence.conllu`. `word_rows` are in the columns of CoNLL-U already."""
    comments = [comment for comment in block.comments if not _COLUMNS_HEADER.match(comment)]
    lines = []
    for line_number, fields in block.rows.items():
        if line_number in word_rows:
            lines.append("\t".join(word_rows[line_number]))
        elif fields[0].startswith("#"):
            comments.append(" ".join(fields))
        else:
            lines.append("\t".join(_convert_row(fields, layout)))
    return "\n".join(comments + lines)


@lru_cache(maxsize=256)
def _build_position_by_id(word_count: int) -> dict[str, int]:
    """Return the position that each valid value of the HEAD column stands for."""
    return {str(position + 1): position for position in range(ROOT_HEAD, word_count)}


def _parse_heads(rows: _Rows, path: str) -> tuple[int, ...] | None:
    """Return each word's head as a position counted from 0, or None if any head is missing."""
    position_by_id = _build_position_by_id(len(rows))
    head_ids = [row[HEAD] for row in rows.values()]
    for line_number, head_id in zip(rows, head_ids, strict=True):
        if head_id != MISSING and head_id not in position_by_id:
            raise TreequorumError(
                f"{path}:{line_number}: the head {head_id!r} is not a word of this sentence"
            )
    if MISSING in head_ids:
        return None
    return tuple(map(position_by_id.__getitem__, head_ids))


def _build_sentence(block: _Block, rows: _Rows, layout: _Layout, path: str, cycles: LineWarning) -> Sentence:
    rows = {line_number: _convert_row(fields, layout) for line_number, fields in rows.items()}
    for word_id, row in enumerate(rows.values(), start=1):
        row[ID] = str(word_id)
    _remove_placeholder_tags(rows.values())
    first_line = next(iter(rows))
    words = tuple(row[FORM] for row in rows.values())
    heads = _parse_heads(rows, path)
    tree = None
    if heads is not None:
        projection = project_heads(heads)
        if projection.has_cycle:
            cycles.add_line(first_line)
        elif not projection.has_gap:
            tags = (row[XPOS] if row[UPOS] == MISSING else row[UPOS] for row in rows.values())
            escaped_tags = [NO_LABEL if tag == MISSING else escape(tag) for tag in tags]
            tree = Tree.from_spans(words, escaped_tags, projection.constituents)
    return Sentence(
        words,
        path,
        first_line,
        tree,
        from_dependencies=True,
        identifier=_find_comment(block, SENTENCE_ID_COMMENT),
        heads=heads,
        conllu=_format_block(block, rows, layout),
    )
