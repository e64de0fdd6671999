"""Read the sentences of files, directories and standard input."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.formats.checks import check_limits, check_tokenization
from data_store.formats.file_types import get_skip_reason, iter_visible_files
from data_store.formats.input_files import open_input_file
from data_store.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from data_store.formats.registry import Content, InputFormat, find_format_by_suffix
from data_store.formats.summary import ReadSummary
from data_store.io.garbage_collection import disable_gc
from data_store.io.lines import STANDARD_INPUT, UnsupportedFileError, strip_compression_suffix
from data_store.trees import Sentence


def stream_corpus(
    paths: Iterable[Path | str], options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterator[Sentence]:
    """Yield the non-empty sentences of files, directories or `-` (standard input), and log a summary."""
    reader = CorpusReader(options)
    return reader.stream_sentences(reader.read_paths(paths))


@disable_gc()
def read_corpus(paths: Iterable[Path | str], options: ReadOptions = DEFAULT_READ_OPTIONS) -> list[Sentence]:
    return list(stream_corpus(paths, options))


@disable_gc()
def read_trees(paths: Iterable[Path | str], options: ReadOptions = DEFAULT_READ_OPTIONS) -> list[Sentence]:
    """Read treebanks and parser output. Empty parses are kept, and no limit on length applies."""
    reader = CorpusReader(options, requires_trees=True)
    return list(reader.stream_sentences(reader.read_paths(paths)))


class CorpusReader:
    """The state of one read, which may combine several sources and logs one summary.

    Args:
        options: The reading flags.
        requires_trees: Refuse files without annotation, and keep empty parses.
    """

    def __init__(self, options: ReadOptions, requires_trees: bool = False) -> None:
        self.summary = ReadSummary()
        self._options = options
        self._requires_trees = requires_trees

    def stream_sentences(self, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
        """Check and count the sentences of all sources, and log the summary after the last one."""
        if not self._requires_trees:
            sentences = check_limits(sentence for sentence in sentences if sentence.words)
        yield from self.summary.count_sentences(sentences)
        self.summary.log_result(self._options)

    def read_paths(self, paths: Iterable[Path | str]) -> Iterator[Sentence]:
        for path in map(Path, paths):
            if str(path) != STANDARD_INPUT and path.is_dir():
                yield from self._read_directory(path)
            else:
                yield from self._open_file(path)

    def check_text(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        """Apply the tokenization checks to text, unless an option has split its words."""
        self.summary.has_splittable_text = True
        return sentences if self._options.splits_words else check_tokenization(sentences)

    def _open_file(self, path: Path) -> Iterator[Sentence]:
        input_format, sentences = open_input_file(path, self._options, self._requires_trees)
        name = "standard input" if str(path) == STANDARD_INPUT else str(path)
        self.summary.sources[name] = input_format
        self.summary.has_splittable_text |= input_format.holds_text
        if input_format.holds_text and input_format.checks_tokenization:
            return self.check_text(sentences)
        return sentences

    def _read_directory(self, directory: Path) -> Iterator[Sentence]:
        paths = list(iter_visible_files(directory))
        treebank_by_stem = {
            _strip_suffixes(path): path for path in paths if _is_treebank(find_format_by_suffix(path))
        }
        skipped_files = []
        for path in paths:
            relative_path = path.relative_to(directory)
            reason = get_skip_reason(relative_path)
            treebank_path = treebank_by_stem.get(_strip_suffixes(path))
            if treebank_path and not _is_treebank(find_format_by_suffix(path)):
                reason = f"accompanies {treebank_path.name}"
            if reason is None:
                try:
                    sentences = self._open_file(path)
                except UnsupportedFileError as error:
                    reason = error.reason
                else:
                    yield from sentences
                    continue
            skipped_files.append(f"{path} ({reason})")
        if len(skipped_files) == len(paths):
            example = f"; skipped {skipped_files[0]}" if skipped_files else ""
            raise TreequorumError(f"{directory}: the directory has no readable files{example}")
        self.summary.skipped_files.extend(skipped_files)


def _is_treebank(input_format: InputFormat | None) -> bool:
    return input_format is not None and input_format.content is Content.TREES


def _strip_suffixes(path: Path) -> Path:
    return strip_compression_suffix(path).with_suffix("")
