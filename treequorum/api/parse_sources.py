"""Read the parses that `search`, `draw` and `report` are given: a run, `parse`'s output, or a treebank."""

import os
from collections.abc import Iterator
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.formats.corpus import CorpusReader
from data_store.formats.options import ReadOptions
from data_store.formats.registry import find_format_by_suffix, get_format
from data_store.io.json_files import build_corruption_error
from data_store.io.lines import read_lines
from data_store.trees import Tree
from evaluation.consensus.annotated_parse import convert_sentence
from evaluation.consensus.parse import Parse
from trainer.runs.archive import is_archive
from trainer.runs.category_names import CategoryNames, iter_named_consensus, read_category_names
from treequorum.api.inputs import Trees, load_trees
from treequorum.api.tree_sources import find_run, warn_if_options_unused


def iter_parses(source: Trees, options: ReadOptions) -> Iterator[Parse]:
    """Yield the parses of `source` in order. Only a run and the JSON lines of `parse` have support."""
    if not isinstance(source, str | os.PathLike):
        yield from _iter_given_parses(source, options)
        return
    path = Path(source)
    if is_archive(path):
        raise TreequorumError(
            f"{path}: a .zip bundle holds no trees; `treequorum parse {path} TEXT` writes some"
        )
    run = find_run(path)
    input_format = get_format(options.format) if options.format else find_format_by_suffix(path)
    if run is not None:
        warn_if_options_unused(options)
        yield from iter_named_consensus(run)
    elif input_format is get_format("jsonl"):
        yield from _iter_json_parses(path, options.encoding)
    else:
        yield from map(convert_sentence, CorpusReader(options, requires_trees=True).read_paths([path]))


def find_category_names(source: Trees) -> CategoryNames:
    """Return the names of the run that `source` names; no names for any other source."""
    run = find_run(source)
    return CategoryNames() if run is None else read_category_names(run)


def list_source_paths(source: Trees) -> list[Path]:
    """Return the files and directories in `source`, which `--out` must not overwrite."""
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    items = source if isinstance(source, list | tuple) else []
    return [Path(item) for item in items if isinstance(item, os.PathLike)]


def _iter_given_parses(source: Trees, options: ReadOptions) -> Iterator[Parse]:
    items = [source] if isinstance(source, Parse | Tree) or hasattr(source, "label") else source
    for item in items:  # type: ignore[union-attr]
        if isinstance(item, Parse):
            yield item
        elif isinstance(item, Tree):
            yield Parse(item, ())
        elif isinstance(item, os.PathLike):
            yield from iter_parses(item, options)
        else:
            yield from map(convert_sentence, load_trees([item], options))


def _iter_json_parses(path: Path, encoding: str) -> Iterator[Parse]:
    for line_number, line in enumerate(read_lines(path, encoding), start=1):
        if line.isspace():
            continue
        try:
            parse = Parse.from_json(line)
        except ValueError as error:
            remedy = "expected the JSON lines that `parse` writes"
            raise build_corruption_error(f"{path}:{line_number}", error, remedy) from error
        yield parse
