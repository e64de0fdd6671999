"""Write the scorecards of `evaluate` and `sweep` as one table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data_store.errors import TreequorumError
from data_store.formats.writers import format_records, select_format
from data_store.output import write_lines

TABLE_FORMATS = ("markdown", "csv", "tsv", "latex")


def select_table_format(out: Path | None, table: str | None) -> str:
    """Return the format that the suffix of `out` or `--table` selects; by default Markdown."""
    if table not in (None, *TABLE_FORMATS):
        raise TreequorumError(f"unknown table format {table!r}; choose from {', '.join(TABLE_FORMATS)}")
    return select_format(out, TABLE_FORMATS, {"--table": table}) or "markdown"


def write_table(
    scorecards: Mapping[str, Mapping[str, Any]], out: Path | None, format_name: str, by_label: bool = False
) -> None:
    """Write a row for each of `scorecards` to `out`, or to standard output if that is None or `-`."""
    from evaluation.report.system_table import SystemTable

    table = SystemTable.from_scorecards(scorecards, by_label)
    if format_name == "markdown":
        write_lines(table.format_markdown(), out)
    elif format_name == "latex":
        write_lines(table.format_latex(), out)
    else:
        write_lines(format_records(table.iter_records(), "row", format_name), out)
