"""`search`: find constructions in a run or a tree file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.formats.writers import format_records, list_formats, select_format
from data_store.output import check_output_path, write_lines
from evaluation.search import Match, iter_matches
from trainer.runs.category_names import CategoryNames
from treequorum.api.arguments import reject_options
from treequorum.api.inputs import File, Trees
from treequorum.api.parse_sources import find_category_names, iter_parses, list_source_paths
from treequorum.display.concordance import iter_concordance_lines, iter_concordance_rows


def search(
    source: Trees,
    pattern: str,
    out: File | None = None,
    *,
    min_support: float = 0.0,
    count: bool = False,
    trees: bool = False,
    json: bool = False,
    encoding: str = "utf-8",
    format: str | None = None,
) -> list[Match] | int | None:
    """Find the nodes that match a Tgrep pattern.

    Args:
        source: A run, a tree file, the JSON lines of `parse`, or a list of parses or trees.
        pattern: A Tgrep pattern, such as `NP < PP`.
        out: A file, or `-` for standard output. Its suffix selects the format; a concordance by default.
        min_support: Keep only the matches with at least this support, from 0 to 1.
        count: Give the number of matches instead.
        trees: Write each match as a bracketed tree.
        json: Write JSON lines.
        encoding: The encoding of a tree file.
        format: The format of a tree file. Detected by default.

    Returns:
        The matches or their count; None if they were written to `out`.
    """
    if not 0 <= min_support <= 1:
        raise TreequorumError(f"--min-support must be from 0 to 1, not {min_support}")
    matches = iter_matches(iter_parses(source, ReadOptions(encoding, format)), pattern, min_support)
    if out is None:
        reject_options({"trees": trees, "json": json}, "without --out")
        return sum(1 for _ in matches) if count else list(matches)

    out = Path(out)
    flags = {"--count": "count" if count else None, "--trees": "trees" if trees else None}
    flags["--json"] = "jsonl" if json else None
    format_name = select_format(out, ["trees", "jsonl", "tsv", "csv"], flags)
    check_output_path(out, list_source_paths(source))
    if format_name is None:
        matches = _log_categories(matches, find_category_names(source))
    write_lines(_format_matches(matches, format_name), out)
    return None


def _format_matches(matches: Iterable[Match], format_name: str | None) -> Iterable[str]:
    if format_name is None:
        return iter_concordance_lines(matches)
    if format_name == "count":
        return [str(sum(1 for _ in matches))]
    if format_name in list_formats("row"):
        return format_records(iter_concordance_rows(matches), "row", format_name)
    return map(Match.to_json if format_name == "jsonl" else str, matches)


def _log_categories(matches: Iterable[Match], names: CategoryNames) -> Iterator[Match]:
    """Yield `matches`, and then log the typical words of their unnamed categories."""
    labels: dict[str, None] = {}
    for match in matches:
        labels[match.label] = None
        yield match
    names.log_typical_words(labels)
