"""Convert dependencies to bracketed trees, and any input to plain text."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.formats.corpus import read_corpus, read_trees, stream_corpus
from data_store.formats.options import ReadOptions
from data_store.formats.writers import format_records, select_format
from data_store.io.garbage_collection import disable_gc
from data_store.output import check_output_path, write_lines
from data_store.trees import Sentence
from data_store.trees.projection import complete_tree
from evaluation.treebank.gold import GoldTreebank
from treequorum.api.inputs import File

logger = logging.getLogger(__name__)

_OUTPUT_FORMATS = ("trees", "text")


def convert(
    files: File | Iterable[File],
    out: File | None = None,
    *,
    to: str | None = None,
    max_length: int | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    text_column: str | None = None,
    tokenize: bool = False,
    raw: bool = False,
) -> list[str]:
    """Convert dependencies to bracketed trees, or any input to one sentence per line.

    Args:
        files: The input files or directories.
        out: A file to write the lines to as well.
        to: `trees` or `text`. By default the suffix of `out` decides; failing that, dependencies
            become trees, and other input becomes text.
        max_length: Keep only the trees with at most this many words besides punctuation.
        encoding: The encoding of the files.
        format: The format of the files. Detected by default.
        text_column: The column or JSON key that holds the text.
        tokenize: Whether to split words, keeping one sentence per line.
        raw: Whether to split running prose into sentences and words.

    Returns:
        One line for each sentence, without a line terminator.
    """
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    output_path = None if out is None else Path(out)
    options = ReadOptions(encoding, format, text_column, tokenize, raw)
    if output_path is not None:
        check_output_path(output_path, paths)
    lines = list(iter_converted_lines(paths, output_path, to, max_length, options))
    if output_path is not None:
        write_lines(lines, output_path, inputs=paths)
    return lines


def iter_converted_lines(
    paths: Sequence[Path], out: Path | None, to: str | None, max_length: int | None, options: ReadOptions
) -> Iterator[str]:
    """Yield the lines that `convert` returns. Only the suffix of `out` is used.

    Memory is constant if `to` or that suffix selects text.
    """
    if to not in (None, *_OUTPUT_FORMATS):
        raise TreequorumError(f"--to {to}: choose text or trees")
    output_format = select_format(out, _OUTPUT_FORMATS, {"--to": to})
    if output_format == "trees":
        yield from _format_trees(read_trees(paths, options), max_length)
        return

    sentences: Iterable[Sentence]
    if output_format == "text":
        sentences = stream_corpus(paths, options)
    else:
        sentences = read_corpus(paths, options)
        if any(sentence.from_dependencies for sentence in sentences):
            yield from _format_trees(sentences, max_length)
            return
    if max_length is not None:
        raise TreequorumError("--max-length applies only to --to trees, and the output is text")
    yield from format_records((sentence.words for sentence in sentences), "words", "text")


@disable_gc()
def _format_trees(sentences: Sequence[Sentence], max_length: int | None) -> Iterator[str]:
    """Format every tree of a bracketed treebank; with dependencies or `max_length`, those that are scored."""
    if max_length is None and not any(sentence.from_dependencies for sentence in sentences):
        return format_records(map(complete_tree, sentences), "tree", "trees")
    gold = GoldTreebank(sentences, max_length=max_length)
    logger.info(
        f"{len(gold.trees):,} trees; left out {gold.left_out['without_tree']:,} not projective "
        f"and {gold.left_out['too_short_or_long']:,} too short or long (`--to text` keeps all)"
    )
    return format_records(gold.trees, "tree", "trees")
