"""CSV and TSV tables, in the dialects that spreadsheets and data tools write."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.formats.records import Record, split_records
from data_store.formats.text import MAX_LINE_CHARACTERS, QUOTED_CELL, has_doubled_quotes
from data_store.formats.tokenization import UNSPACED_CHARACTER
from data_store.trees import Sentence

logger = logging.getLogger(__name__)

_SAMPLE_LINES = 1_000
_MAX_TITLE_ROWS = 10
_MIN_FULLY_QUOTED_LINES = 10
_DELIMITERS = "\t;,|"
# A locale's CSV leaves the other locales' delimiters unquoted, so a single column is never split.
_NO_DELIMITER = "\x1f"
_OPTIONALLY_QUOTED_DELIMITERS = ("\t", _NO_DELIMITER)
_SEPARATOR_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_COLUMN_NAME = re.compile(r"[^\W\d][\w-]{0,30}")
_HEADER_ROW = re.compile(r'(?:"?[A-Za-z_]\w*"?)?(?:[,;]"?[A-Za-z_]\w*"?)+\s*', re.ASCII)
_CODE_FENCE = "```"
_FORMULA_ERRORS = frozenset({"#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!", "#N/A"})


@dataclass(frozen=True)
class _Layout:
    """Where the text is. `header_line` is 0 and `header` is empty for a table without a header row."""

    delimiter: str
    column_index: int
    column_count: int
    header_line: int = 0
    header: tuple[str, ...] = ()


class _QuotingError(TreequorumError):
    """A row that the CSV parser rejects, with the range of lines that it consumed."""

    def __init__(self, message: str, first_line: int = 0, last_line: int = 0) -> None:
        super().__init__(message)
        self.first_line = first_line
        self.last_line = last_line


def detect_table(head: list[str], options: ReadOptions) -> bool:
    """Recognize a table in a file whose suffix does not declare one, such as Excel's "Unicode Text"."""
    if _SEPARATOR_DECLARATION.fullmatch(head[0]) or _HEADER_ROW.fullmatch(head[0]):
        return True
    layout = _find_header(head, _DELIMITERS, options)
    if layout is not None and options.text_column:
        return True
    if layout is None or _is_header_inside_prose(layout, head):
        return _has_tab_separated_sentences(head) or _has_quoted_lines(head)
    if _has_number(layout.header, options):  # A CoNLL row with the word "text".
        return False
    if layout.delimiter == _NO_DELIMITER:
        return not any(map(str.strip, head[: layout.header_line - 1]))
    # "Images, text, and sound" is a sentence.
    return layout.delimiter == "\t" or f"{layout.delimiter} " not in head[layout.header_line - 1]


def read_table(
    lines: Iterable[str], path: str, options: ReadOptions, allow_quoting: bool = True
) -> Iterator[Sentence]:
    """Yield the sentences in the text column. The first lines determine delimiter, header and quoting."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = map(_strip_trailing_spaces, lines)
    sample = _read_sample(lines, options)
    delimiters = _DELIMITERS if allow_quoting else "\t"
    if sample and (declaration := _SEPARATOR_DECLARATION.fullmatch(sample[0])):
        delimiters = declaration[1]
        sample[0] = "\n"
    if not any(map(str.strip, sample)):
        return
    layout = _find_header(sample, delimiters, options) or _infer_layout(sample, delimiters, path, options)
    if layout.header and layout.header.count(layout.header[layout.column_index]) > 1:
        raise TreequorumError(
            f"{path}:{layout.header_line}: several columns are named {options.column_name!r}; "
            "rename one, and select it with --text-column"
        )
    title_lines = sample[: max(layout.header_line - 1, 0)]
    if title_count := sum(bool(line.strip(f"{_DELIMITERS} \n")) for line in title_lines):
        logger.warning(f"{path}:{layout.header_line}: skipped {title_count} line(s) above this header row")
    sample = sample[layout.header_line :]
    is_quoted = allow_quoting and _uses_quoting(sample, layout, path)
    yield from split_records(_read_cells(chain(sample, lines), layout, is_quoted, path), path, options)


def read_unquoted_table(lines: Iterable[str], path: str, options: ReadOptions) -> Iterator[Sentence]:
    """Read a tab-separated table in which every quotation mark is text."""
    return read_table(lines, path, options, allow_quoting=False)


def _read_sample(lines: Iterator[str], options: ReadOptions) -> list[str]:
    """Read the lines that determine the dialect. An ordinary CSV header suffices, so a pipe streams."""
    sample = list(islice(lines, 1))
    layout = _find_header(sample, _DELIMITERS, options)
    if layout is None or layout.delimiter in _OPTIONALLY_QUOTED_DELIMITERS:
        sample.extend(islice(lines, _SAMPLE_LINES - 1))
    return sample


def _strip_trailing_spaces(line: str) -> str:
    return line.rstrip(" \n") + "\n"


def _split_line(line: str, delimiter: str) -> list[str]:
    """Parse one line leniently, to inspect the layout."""
    row = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _count_filled_cells(row: Iterable[str]) -> int:
    return sum(map(bool, row))


def _has_number(row: Iterable[str], options: ReadOptions) -> bool:
    """Return whether a cell is a number, which indicates data unless the user named the column."""
    return not options.text_column and any(cell.isdecimal() for cell in row)


def _find_header(sample: list[str], delimiters: str, options: ReadOptions) -> _Layout | None:
    """Find the first row that names the text column and is preceded only by title rows."""
    previous_line = ""
    for line_number, line in enumerate(sample[: _MAX_TITLE_ROWS + 1], start=1):
        for delimiter in delimiters + _NO_DELIMITER:
            row = _split_line(line, delimiter)
            indices = [index for index, cell in enumerate(row) if options.is_text_column(cell)]
            if not indices or (len(row) == 1 and delimiter != _NO_DELIMITER):
                continue
            if _is_column_number(options.column_name, len(row)):  # The cell is a numeric ID or label.
                continue
            # A data row can contain the word "text" too.
            previous_count = _count_filled_cells(_split_line(previous_line, delimiter))
            follows_full_row = previous_count >= max(2, _count_filled_cells(row))
            if follows_full_row or (line_number > 1 and _has_number(row, options)):
                continue
            exact_indices = [index for index in indices if row[index] == options.column_name]
            return _Layout(delimiter, (exact_indices or indices)[0], len(row), line_number, tuple(row))
        previous_line = line
    return None


def _infer_layout(sample: list[str], delimiters: str, path: str, options: ReadOptions) -> _Layout:
    """Choose the column of a table in which no header names it: by number, or the only one with text."""
    delimiter = next((item for item in delimiters if _is_delimiter(item, sample)), _NO_DELIMITER)
    rows = [_split_line(line, delimiter) for line in sample]
    line_number, first_row = next(
        ((number, row) for number, row in enumerate(rows, start=1) if any(row)), (1, rows[0])
    )
    column_count = max(map(len, rows))
    filled_indices = {index for row in rows for index, cell in enumerate(row) if cell}
    if _is_column_number(options.column_name, column_count):
        column_index = int(options.column_name) - 1
    elif not options.text_column and len(filled_indices) == 1 and not _is_column_name("".join(first_row)):
        column_index = min(filled_indices)
    else:
        cells = ", ".join(repr(cell[:30]) for cell in first_row[:10])
        raise TreequorumError(
            f"{path}:{line_number}: no column is named {options.column_name!r} (the first row has {cells}); "
            "pass --text-column NAME, --text-column NUMBER if there is no header row, "
            "or --format if this is not a table"
        )
    first_cell = "".join(first_row[column_index : column_index + 1])
    logger.warning(
        f"{path}:{line_number}: no header row was found, so {first_cell[:40]!r} is read as a sentence; "
        "if it is a header, pass it as --text-column"
    )
    return _Layout(delimiter, column_index, column_count)


def _is_column_number(text_column: str, column_count: int) -> bool:
    return text_column.isdecimal() and 1 <= int(text_column) <= column_count


def _is_column_name(cell: str) -> bool:
    return bool(_COLUMN_NAME.fullmatch(cell)) and not UNSPACED_CHARACTER.search(cell)


def _is_delimiter(character: str, sample: list[str]) -> bool:
    """Distinguish a delimiter from punctuation, which only some lines have and which a space follows."""
    lines = [QUOTED_CELL.sub("cell", line) for line in sample if line.strip()]
    if sum(character in line for line in lines) >= 0.9 * len(lines):
        return True
    without_space = re.compile(f"{re.escape(character)}(?! )")
    return 2 * sum(bool(without_space.search(line)) for line in lines) > len(lines)


def _is_header_inside_prose(layout: _Layout, head: list[str]) -> bool:
    """Return whether text precedes the header line, and most later lines have another number of cells."""
    if not any(map(str.strip, head[: layout.header_line - 1])):
        return False
    rows = [_split_line(line, layout.delimiter) for line in head[layout.header_line :] if line.strip()]
    matching_count = sum(len(row) == layout.column_count for row in rows)
    return 2 * matching_count <= len(rows)


def _has_tab_separated_sentences(head: list[str]) -> bool:
    """Return whether the lines have a constant number of tabs, and mostly a cell of several words."""
    rows = [line.strip().split("\t") for line in head if line.strip()]
    if len(rows) < 2:
        return False
    column_count, row_count = Counter(map(len, rows)).most_common(1)[0]
    if column_count < 2 or row_count < 0.9 * len(rows):
        return False
    return 2 * sum(any(len(cell.split()) > 2 for cell in row) for row in rows) > len(rows)


def _has_quoted_lines(head: list[str]) -> bool:
    """Recognize a single column without a header by its quoting."""
    lines = [line.strip() for line in head if '"' in line]
    if not all(map(QUOTED_CELL.fullmatch, lines)):
        return False
    is_fully_quoted = len(lines) == sum(bool(line.strip()) for line in head) >= _MIN_FULLY_QUOTED_LINES
    return is_fully_quoted or any(map(has_doubled_quotes, lines))


def _uses_quoting(sample: list[str], layout: _Layout, path: str) -> bool:
    """Return False if the quotation marks are text, as in the TSV files that scripts write."""
    if layout.delimiter not in _OPTIONALLY_QUOTED_DELIMITERS:
        return True
    cells = [cell.strip() for line in sample for cell in line.split(layout.delimiter) if '"' in cell]
    if any(map(has_doubled_quotes, cells)):
        return True
    try:
        rows = [row for _, row in _read_rows(sample, layout, path, is_quoted=True)]
    except _QuotingError as error:
        if error.last_line == _SAMPLE_LINES:  # The sample ends inside a quoted cell.
            return True
        logger.warning(
            f"{path}:{error.first_line}: the quoting is not valid CSV, so quotation marks are read as text"
        )
        return False
    # A writer that quotes cells quotes every cell with a quotation mark, and doubles the mark.
    has_literal_quotes = any('"' in cell for row in rows for cell in row)
    return not has_literal_quotes or any('""' in cell for cell in cells)


def _read_rows(
    lines: Iterable[str], layout: _Layout, path: str, is_quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row below the header."""
    reader = csv.reader(
        lines,
        delimiter=layout.delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line_number = layout.header_line + 1
    try:
        for row in reader:
            if layout.delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in row):
                raise csv.Error("a quoted cell spans several rows")
            yield line_number, [cell.strip() for cell in row]
            line_number = layout.header_line + reader.line_num + 1
    except csv.Error as error:
        advice = "enclose the cell in quotation marks, and double those inside it"
        if layout.delimiter in _OPTIONALLY_QUOTED_DELIMITERS:
            advice += ", or pass --format tsv-unquoted to read all quotation marks as text"
        reason = str(error).replace(f"'{_NO_DELIMITER}'", "line end")
        message = f"{path}:{line_number}: the row is not valid CSV ({reason}); {advice}"
        raise _QuotingError(message, line_number, layout.header_line + reader.line_num) from error


def _is_total_row(row: list[str]) -> bool:
    if row[0].casefold() not in ("total", "grand total"):
        return False
    totals = "".join(row[1:])
    return bool(totals) and not any(map(str.isalpha, totals))


def _read_cells(lines: Iterable[str], layout: _Layout, is_quoted: bool, path: str) -> Iterator[Record]:
    """Yield the text cell of each row, except for empty rows and repetitions of the header."""
    for line_number, row in _read_rows(lines, layout, path, is_quoted):
        if "".join(row) in ("", _CODE_FENCE) or (layout.column_count > 1 and tuple(row) == layout.header):
            continue
        if _is_total_row(row):
            logger.warning(f"{path}:{line_number}: skipped a row of totals")
            continue
        if any(row[layout.column_count :]):
            raise TreequorumError(
                f"{path}:{line_number}: the row has {len(row)} cells, and the table has "
                f"{layout.column_count} columns; enclose text that contains {layout.delimiter!r} "
                "in quotation marks"
            )
        text = row[layout.column_index] if layout.column_index < len(row) else ""
        if text in _FORMULA_ERRORS:
            raise TreequorumError(
                f"{path}:{line_number}: the cell holds the spreadsheet error {text}; "
                "format the column as text, and enter the sentence again"
            )
        yield Record(text, line_number)
