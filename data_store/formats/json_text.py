"""Text in JSON documents and in JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from data_store.errors import TreequorumError
from data_store.formats.captions import is_coco_document, read_captions
from data_store.formats.options import ReadOptions
from data_store.formats.records import Record, normalize_json_string, split_records
from data_store.formats.tokenization import has_sentence_end
from data_store.trees import Sentence

DOCUMENT_OPENINGS = ("[", "{", "[{")
"""The possible first lines of an indented JSON document."""

_JSON_START = re.compile(r'\s*(?:(?:\[\s*)?\{\s*"[^"]*"\s*:|(?:\[\s*){1,2}"[^\s"][^"]*"\s*[,\]])')


def detect_json(head: list[str]) -> bool:
    return bool(_JSON_START.match("".join(head)))


def detect_json_lines(head: list[str]) -> bool:
    first_line = next(filter(str.strip, head), "").strip()
    return first_line.startswith("{") and detect_json([first_line]) and _is_json(first_line)


def read_json_lines(lines: Iterable[str], path: str, options: ReadOptions) -> Iterator[Sentence]:
    """Read one JSON value a line. A file that holds one indented document is read as a document."""
    numbered_lines = ((number, line) for number, line in enumerate(lines, start=1) if line.strip())
    first_number, first_line = next(numbered_lines, (0, ""))
    if not first_line:
        return
    if first_line.strip() in DOCUMENT_OPENINGS:
        text = first_line + "".join(line for _, line in numbered_lines)
        yield from _read_document(_parse_json(text, path, first_number), path, options)
        return
    first_value = _parse_json(first_line, path, first_number)
    if is_coco_document(first_value):
        yield from read_captions(first_value, path, options)
        first_records: Iterable[Record] = ()
    else:
        first_records = _extract_records(first_value, path, first_number, options)
    other_records = (
        record
        for number, line in numbered_lines
        for record in _extract_records(_parse_json(line, path, number), path, number, options)
    )
    yield from split_records(chain(first_records, other_records), path, options)


def read_json(lines: Iterable[str], path: str, options: ReadOptions) -> Iterator[Sentence]:
    """Read one JSON document, or JSON Lines under the suffix `.json`."""
    lines = list(lines)
    filled_lines = list(filter(str.strip, lines))
    if len(filled_lines) > 1 and _is_json(filled_lines[0]):
        yield from read_json_lines(lines, path, options)
    elif filled_lines:
        yield from _read_document(_parse_json("".join(lines), path, 1), path, options)


def _is_json(text: str) -> bool:
    try:
        _parse_json(text, "", 1)
    except TreequorumError:
        return False
    return True


def _parse_json(text: str, path: str, first_line: int) -> Any:
    """Parse `text`, keeping numbers as they are spelled: a spreadsheet exports the text `1984` as one."""
    try:
        return json.loads(text.rstrip(), parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise TreequorumError(
            f"{path}:{first_line + error.lineno - 1}: is not valid JSON ({error.msg}, column {error.colno})"
        ) from error
    except RecursionError as error:
        raise TreequorumError(f"{path}:{first_line}: the JSON is nested too deeply") from error


def _read_document(document: Any, path: str, options: ReadOptions) -> Iterator[Sentence]:
    """Read a whole document. The line number of a sentence is the 1-based index of its record."""
    if is_coco_document(document):
        return read_captions(document, path, options)
    records = (
        record
        for number, item in enumerate(_list_items(document, options), start=1)
        for record in _extract_records(item, path, number, options)
    )
    return split_records(records, path, options)


def _list_items(document: Any, options: ReadOptions) -> list[Any]:
    """Return the items of an array, of a column of texts, or of the only array in an object."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    key = _find_text_key(document, options)
    if key is None:
        arrays = [value for value in document.values() if isinstance(value, list)]
        if len(arrays) == 1 and all(isinstance(item, dict) for item in arrays[0]):
            return arrays[0]
        return [document]
    column = document[key]
    if isinstance(column, dict):  # The default layout of pandas: row labels to values.
        return list(column.values())
    return [column] if not isinstance(column, list) or _is_word_array(column) else column


def _find_text_key(item: dict[str, Any], options: ReadOptions) -> str | None:
    if options.column_name in item:
        return options.column_name
    return next(filter(options.is_text_column, item), None)


def _extract_records(item: Any, path: str, line_number: int, options: ReadOptions) -> Iterator[Record]:
    """Yield the text of one item: an object with the text key, a string, or an array of words."""
    location = f"{path}:{line_number}"
    if isinstance(item, list) and item and all(isinstance(element, dict) for element in item):
        for element in item:
            yield from _extract_records(element, path, line_number, options)
        return
    if isinstance(item, dict):
        key = _find_text_key(item, options)
        if key is None:
            keys = ", ".join(map(repr, list(item)[:10]))
            raise TreequorumError(
                f"{location}: no key is named {options.column_name!r} (the object has {keys or 'none'}); "
                "pass --text-column NAME"
            )
        item = item[key]
    for text in _list_texts(item, location):
        yield Record(normalize_json_string(text, location), line_number)


def _is_word_array(array: list[Any]) -> bool:
    """Distinguish the words of one sentence from an array of sentences."""
    if not all(isinstance(element, str) for element in array):
        return False
    sentence_count = sum(" " in text or (len(text) > 3 and has_sentence_end(text)) for text in array)
    return 2 * sentence_count <= len(array)


def _list_texts(value: Any, location: str) -> list[str]:
    if value is None or isinstance(value, str):
        return [value or ""]
    if not isinstance(value, list) or not all(isinstance(element, str) for element in value):
        raise TreequorumError(
            f"{location}: expected a string or an array of words, found {json.dumps(value)[:40]}"
        )
    if not _is_word_array(value):
        return value
    return [" ".join("_".join(word.split(" ")) for word in value)]
