"""Running prose (`--raw`), split into sentences and words."""

import logging
from collections.abc import Iterable, Iterator

from data_store.formats.conllu import format_tokens
from data_store.formats.tokenization import has_sentence_end, locate_words, split_sentences, tokenize_words
from data_store.trees import Sentence

logger = logging.getLogger(__name__)

_MAX_BUFFERED_CHARACTERS = 100_000
"""Bounds the memory for a text that has neither blank lines nor lines that end a sentence."""


def read_prose(lines: Iterable[str], path: str, first_line: int = 1) -> Iterator[Sentence]:
    """Yield the sentences of prose whose lines may be wrapped.

    A blank line ends a sentence, and so does a line break after sentence-final punctuation. Any other
    line break is a space. Logs a warning if lines were joined although the text appears to have one
    sentence a line.
    """
    splitter = _ProseSplitter(path)
    for line_number, line in enumerate(lines, start=first_line):
        yield from splitter.add_line(line, line_number)
    yield from splitter.flush_buffer()
    if splitter.has_suspicious_joins():
        logger.warning(
            f"{path}:{splitter.first_joined_line}: --raw joined this line to the next "
            f"({splitter.joined_count:,} line breaks in all); "
            "if each line is one sentence, pass --tokenize instead"
        )


class _ProseSplitter:
    """Buffers lines until a sentence ends, and counts the line breaks inside and after sentences."""

    def __init__(self, path: str) -> None:
        self.first_joined_line: int | None = None
        self.joined_count = 0
        self._unpunctuated_joined_count = 0
        self._sentence_final_count = 0
        self._path = path
        self._buffer = ""
        self._buffer_line = 0
        self._source = ""  # The text of `_buffer` with its original white space.
        self._source_offset = 0
        self._previous_line_ended_sentence = False

    def add_line(self, line: str, line_number: int) -> Iterator[Sentence]:
        self._source += line
        line = line.strip()
        if line and self._previous_line_ended_sentence:
            self._sentence_final_count += 1
        self._previous_line_ended_sentence = has_sentence_end(line)
        if not self._buffer:
            self._buffer_line = line_number
        self._buffer += line + "\n"
        if not line or self._previous_line_ended_sentence:
            yield from self.flush_buffer()
        elif len(self._buffer) > _MAX_BUFFERED_CHARACTERS:
            yield from self.flush_buffer(keep_last_sentence=True)

    def flush_buffer(self, keep_last_sentence: bool = False) -> Iterator[Sentence]:
        texts = list(split_sentences(self._buffer))
        self._buffer = texts.pop() if keep_last_sentence and len(texts) > 1 else ""
        position = 0
        for text in texts:
            self._count_joins(text)
            if words := tokenize_words(text):
                ranges = locate_words(words, self._source, position)
                position = ranges[-1][1]
                rows = format_tokens(words, ranges, self._source, self._source_offset)
                yield Sentence(tuple(words), self._path, self._buffer_line, conllu=rows)
            self._buffer_line += text.count("\n")
        if not self._buffer:
            position = len(self._source)
        self._source = self._source[position:]
        self._source_offset += position

    def has_suspicious_joins(self) -> bool:
        """In wrapped prose, most line breaks are inside sentences, and those end in punctuation."""
        if not self.joined_count:
            return False
        mostly_unpunctuated = 2 * self._unpunctuated_joined_count > self.joined_count
        return mostly_unpunctuated or self._sentence_final_count >= self.joined_count

    def _count_joins(self, text: str) -> None:
        if join_count := text.strip().count("\n"):
            self.first_joined_line = self.first_joined_line or self._buffer_line
            self.joined_count += join_count
            if not has_sentence_end(text):
                self._unpunctuated_joined_count += join_count
