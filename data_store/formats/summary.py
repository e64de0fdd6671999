"""The record of what one read consumed, which is logged when the read ends."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from data_store.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from data_store.formats.registry import Content, InputFormat
from data_store.trees import Sentence

logger = logging.getLogger(__name__)

_MAX_LISTED_FILES = 10


@dataclass
class ReadSummary:
    """Counts, and the sources with their formats. A source without a format is a Python object."""

    sources: dict[str, InputFormat | None] = field(default_factory=dict)
    skipped_files: list[str] = field(default_factory=list)
    sentence_count: int = 0
    word_count: int = 0
    has_splittable_text: bool = False

    def count_sentences(self, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
        for sentence in sentences:
            self.sentence_count += 1
            self.word_count += len(sentence.words)
            yield sentence

    def log_result(self, options: ReadOptions) -> None:
        """Log the summary at INFO, and a warning for each option that applied to no source."""
        if not self.sources:
            return
        descriptions = [
            f"{name} ({input_format.name})" if input_format else name
            for name, input_format in self.sources.items()
        ]
        sentences = _format_count(self.sentence_count, "sentence")
        words = _format_count(self.word_count, "word")
        message = f"read {sentences}, {words} from {_format_list(descriptions)}"
        if self.skipped_files:
            message += f"; skipped {_format_list(self.skipped_files)}"
        logger.info(message)
        if max(len(descriptions), len(self.skipped_files)) > _MAX_LISTED_FILES:
            logger.debug(f"files read: {descriptions}; files skipped: {self.skipped_files}")
        for flag, reason in self._find_unused_options(options):
            logger.warning(f"{flag} has no effect on {_format_list(descriptions)}: {reason}")

    def _find_unused_options(self, options: ReadOptions) -> Iterator[tuple[str, str]]:
        formats = [input_format for input_format in self.sources.values() if input_format]
        if options.splits_words and not self.has_splittable_text:
            yield "--raw" if options.raw else "--tokenize", "the words are already split"
        if options.text_column and all(item.content is not Content.RECORDS for item in formats):
            yield "--text-column", "it applies to tables and JSON"
        if options.format and not formats:
            yield "--format", "it applies to files"
        if options.encoding != DEFAULT_READ_OPTIONS.encoding and not formats:
            yield "--encoding", "it applies to files"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _format_list(items: list[str]) -> str:
    listed = ", ".join(items[:_MAX_LISTED_FILES])
    remaining_count = len(items) - _MAX_LISTED_FILES
    return f"{listed} and {remaining_count:,} more" if remaining_count > 0 else listed
