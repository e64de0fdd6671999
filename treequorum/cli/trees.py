"""The commands that work on tree files: aggregate, evaluate and convert."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from data_store.errors import TreequorumError
from treequorum.cli.options import Device, Encoding, Format, OutFile, Raw, TextColumn, Tokenize
from treequorum.cli.run_options import STANDARD_STREAM, EncoderPath

commands = Typer()

Gold = Annotated[list[Path], Option(metavar="FILE", help="Bracketed trees or dependencies; repeatable.")]
GoldFormat = Annotated[
    str | None, Option(metavar="NAME", help="The format of --gold, if it differs from --format.")
]
Convention = Annotated[str, Option(metavar="jin|kim|evalb", help="Which words and spans count.")]
TableFormat = Annotated[
    str | None,
    Option(metavar="markdown|csv|tsv|latex", help="Write the scores as a table in this format."),
]


@commands.command()
def aggregate(
    members: Annotated[list[Path], Argument(metavar="RUN|TREES", help="Runs, or any parsers' trees.")],
    out: OutFile = None,
    method: Annotated[
        str | None,
        Option(
            metavar="pioc|tree-average|posterior-average",
            help="How to merge the trees. [default: a run's own; else pioc]",
        ),
    ] = None,
    flatten: Annotated[bool, Option("--flatten", help="Let PIoC leave ambiguous short spans flat.")] = False,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
) -> None:
    """Merge several parses of the same sentences into one.

    Examples:
        treequorum aggregate runs/mine other.trees --method tree-average --out both.trees
    """
    from data_store.formats.writers import format_records, list_formats, select_format
    from data_store.output import check_output_path, write_lines
    from treequorum.api import scoring

    check_output_path(out, members)
    output_format = select_format(out, list_formats("tree")) or "trees"
    trees = scoring.aggregate(members, method=method, flatten=flatten, encoding=encoding, format=input_format)
    write_lines(format_records(trees, "tree", output_format), out, inputs=members)


@commands.command()
def evaluate(
    predicted: Annotated[
        list[Path], Argument(metavar="PREDICTED", help="Tree files, CoNLL-U files, runs or bundles.")
    ],
    gold: Gold,
    convention: Convention = "jin",
    max_length: Annotated[
        int | None,
        Option(
            min=1,
            help="Score only sentences up to this length; evalb counts punctuation, the others do not. "
            "[default: 40 for dependencies, any for trees]",
        ),
    ] = None,
    against: Annotated[
        list[Path] | None, Option(metavar="FILE", help="One other parser or run, for a paired comparison.")
    ] = None,
    names: Annotated[
        list[str] | None,
        Option("--name", metavar="NAME", help="A system's name in the table; give one for each, in order."),
    ] = None,
    out: OutFile = None,
    table: TableFormat = None,
    by_label: Annotated[bool, Option("--by-label", help="Tabulate the recall of each gold label.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    gold_format: GoldFormat = None,
    encoder: EncoderPath = None,
    device: Device = None,
) -> None:
    """Score trees against a treebank, beside the branching baselines.

    A run parses the treebank's words unless its corpus has them. Several systems go into one table.

    Examples:
        treequorum evaluate runs/mine --gold test.trees
        treequorum evaluate runs/mine other.trees --name ours --name theirs --gold test.trees --out table.tex
    """
    from treequorum.api import scoring

    if against and len(against) > 1:
        raise TreequorumError(
            f"--against was given {len(against)} times, and a paired comparison takes one other parser; "
            "run evaluate once for each"
        )
    systems = _name_systems(predicted, names or [])
    asks_for_table = bool(out or table or by_label)
    if as_json and asks_for_table:
        raise TreequorumError("--json cannot be combined with --out, --table or --by-label")
    has_named_rows = len(systems) > 1 or bool(names)
    writes_table = not as_json and (asks_for_table or has_named_rows)
    if against and writes_table:
        raise TreequorumError("the table of systems has no paired comparison; use --against with --json")
    scorecards = scoring.evaluate(
        systems,
        gold,
        convention=convention,
        max_length=max_length,
        against=against[0] if against else None,
        encoding=encoding,
        format=input_format,
        gold_format=gold_format,
        encoder=encoder,
        device=device,
        out=(out or STANDARD_STREAM) if writes_table else None,
        table=table,
        by_label=by_label,
    )
    result = scorecards if has_named_rows else scorecards[str(predicted[0])]
    if as_json:
        print(json.dumps(result, indent=1))
    elif not writes_table:
        from rich.console import Console

        from treequorum.display.tables import build_score_table

        Console(highlight=False).print(build_score_table(result))


def _name_systems(paths: list[Path], names: list[str]) -> dict[str, Path]:
    if names and len(names) != len(paths):
        raise TreequorumError(
            f"--name was given {len(names)} times for {len(paths)} systems; give one for each"
        )
    systems = dict(zip(names or map(str, paths), paths, strict=True))
    if len(systems) < len(paths):
        raise TreequorumError("two systems have the same name; give each its own with --name")
    return systems


@commands.command()
def convert(
    files: Annotated[list[Path], Argument(metavar="FILE", help="Dependencies, bracketed trees or text.")],
    out: OutFile = None,
    to: Annotated[
        str | None,
        Option(
            metavar="trees|text",
            help="What to write. [default: by the suffix of --out; else trees for dependencies, and text for "
            "other input]",
        ),
    ] = None,
    max_length: Annotated[
        int | None,
        Option(
            min=2,
            help="Keep only trees with at most this many words besides punctuation. "
            "[default: 40 for dependencies, any for trees]",
        ),
    ] = None,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
) -> None:
    """Turn dependencies into constituents, or any input into plain text.

    Examples:
        treequorum convert gold.conllu --out gold.trees
    """
    from data_store.formats.options import ReadOptions
    from data_store.output import write_lines
    from treequorum.api.conversion import iter_converted_lines

    options = ReadOptions(encoding, input_format, text_column, tokenize, raw)
    write_lines(iter_converted_lines(files, out, to, max_length, options), out, inputs=files)
