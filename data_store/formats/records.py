"""The text fields of table rows and JSON objects."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.formats.text import split_text
from data_store.io.lines import compose_characters
from data_store.trees import ImageReference, Sentence

logger = logging.getLogger(__name__)


class Record(NamedTuple):
    text: str
    line: int
    identifier: str | None = None
    image: ImageReference | None = None


def split_records(records: Iterable[Record], path: str, options: ReadOptions) -> Iterator[Sentence]:
    """Yield the sentences of the records, and report the records whose text is empty."""
    empty_count = 0
    first_empty_line = None
    for record in records:
        if not record.text.strip():
            empty_count += 1
            first_empty_line = first_empty_line or record.line
            continue
        for sentence in split_text(record.text, path, record.line, options):
            yield (
                replace(sentence, identifier=record.identifier, image=record.image)
                if record.image
                else sentence
            )
    if empty_count:
        logger.warning(
            f"{path}:{first_empty_line}: the text is empty; skipped {empty_count:,} such record(s)"
        )


def normalize_json_string(text: str, location: str) -> str:
    """Apply the checks of `read_lines` to the characters that a JSON string spells with escapes."""
    try:
        text.encode()
    except UnicodeError as error:
        raise TreequorumError(f"{location}: the text contains an unpaired surrogate escape") from error
    if "\0" in text:
        raise TreequorumError(f"{location}: the text contains a NUL character")
    return compose_characters(text)
