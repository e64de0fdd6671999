"""The registry of output formats, and the rule by which the suffix of `--out` selects one.

To add a format, write a function that formats one record and add a line to `WRITERS`. Every command
that produces that kind of record then accepts the new suffix.
"""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, Literal

from data_store.errors import TreequorumError
from data_store.formats.text import format_text
from data_store.output import COMPRESSORS

RecordKind = Literal["words", "tree", "parse", "row", "grammar", "figure"]
"""A sentence's words, a `Tree`, a `Parse`, the cells of a table row, or the text of a grammar or figure."""

_GENERIC_TEXT_SUFFIX = ".txt"
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_UNSUPPORTED_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".gif", ".pdf", ".eps", ".ps", ".dot"}
    | {".json", ".xml", ".html", ".htm", ".yaml", ".yml", ".toml", ".rtf", ".doc", ".docx", ".odt"}
    | {".xls", ".xlsx", ".ods", ".parquet", ".arrow", ".sqlite", ".db"}
    | {".conll", ".conllx", ".conllup", ".cupt", ".dp", ".export"}
    | {".h5", ".hdf5", ".npy", ".npz", ".pt", ".pkl", ".safetensors", ".vec"}
    | {".tar", ".tgz", ".7z", ".rar", ".zst", ".lz4", ".lzma", *COMPRESSORS}
)


@dataclass(frozen=True)
class Writer:
    """An output format: its file suffixes, and a function for each kind of record that it can hold."""

    suffixes: tuple[str, ...]
    formatters: Mapping[RecordKind, Callable[[Any], str]]


def _format_row(cells: Iterable[object], dialect: str) -> str:
    line = io.StringIO()
    csv.writer(line, dialect).writerow(map(_format_cell, cells))
    return line.getvalue().removesuffix("\r\n")


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6f}"
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return "'" + value  # A spreadsheet would evaluate the text as a formula.
    return value


_TREE_SUFFIXES = (".trees", ".tree", ".mrg", ".psd", ".ptb", ".linetrees")
_TEXT_SUFFIXES = (".txt", ".text", ".tok", ".toks", ".tokens", ".linetoks", ".sents", ".words")

WRITERS = {
    "trees": Writer(_TREE_SUFFIXES, {"tree": str, "parse": str}),
    "jsonl": Writer((".jsonl", ".ndjson"), {"parse": methodcaller("to_json")}),
    "conllu": Writer((".conllu",), {"parse": methodcaller("to_conllu")}),
    "text": Writer(_TEXT_SUFFIXES, {"words": format_text}),
    "tsv": Writer((".tsv",), {"row": partial(_format_row, dialect="excel-tab")}),
    "csv": Writer((".csv",), {"row": partial(_format_row, dialect="excel")}),
    "markdown": Writer((".md",), {}),  # Only a table of scores, which formats itself.
    "nltk": Writer((".pcfg", ".cfg", ".grammar", ".nltk"), {"grammar": str}),
    "svg": Writer((".svg",), {"figure": str}),
    "latex": Writer((".tex",), {"figure": str}),
    "bundle": Writer((".zip",), {}),  # A binary format, which only `export` writes.
}


def list_formats(*kinds: RecordKind) -> list[str]:
    """Return the names of the formats that can hold any of `kinds`."""
    return [name for name, writer in WRITERS.items() if writer.formatters.keys() & set(kinds)]


def format_records(records: Iterable[Any], kind: RecordKind, format_name: str) -> Iterator[str]:
    """Return the text of each record, without a final line terminator."""
    return map(WRITERS[format_name].formatters[kind], records)


def select_format(
    out: Path | None, supported: Sequence[str], flags: Mapping[str, str | None] | None = None
) -> str | None:
    """Return the format that the suffix of `out` or a flag selects, or None if neither selects one.

    `.txt` selects `text` if that is supported. Otherwise it selects nothing, like an unknown suffix,
    because every format is a text file.

    Args:
        out: The value of `--out`. A compression suffix is ignored.
        supported: The names of the formats that the command can write.
        flags: For each flag, the format that it selects, or None if it was not given.

    Raises:
        TreequorumError: If the suffix is that of an unsupported format, or two selections differ.
    """
    selections = {flag: name for flag, name in (flags or {}).items() if name is not None}
    if out is not None:
        suffix_format = _get_suffix_format(out, supported)
        if suffix_format is not None:
            selections[f"--out {out}"] = suffix_format
    if len(set(selections.values())) > 1:
        conflict = " and ".join(f"{flag} selects {name}" for flag, name in selections.items())
        raise TreequorumError(f"conflicting output formats: {conflict}")
    return next(iter(selections.values()), None)


def _get_suffix_format(out: Path, supported: Sequence[str]) -> str | None:
    name = Path(out.name.lower())
    suffix = Path(name.stem).suffix if name.suffix in COMPRESSORS else name.suffix
    for format_name in supported:
        if suffix in WRITERS[format_name].suffixes:
            return format_name
    is_known = suffix in _UNSUPPORTED_SUFFIXES or any(
        suffix in writer.suffixes for writer in WRITERS.values()
    )
    if is_known and suffix != _GENERIC_TEXT_SUFFIX:
        choices = ", ".join(WRITERS[format_name].suffixes[0] for format_name in supported)
        raise TreequorumError(f"--out {out}: this command cannot write {suffix} files; it writes {choices}")
    return None
