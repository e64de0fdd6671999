"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from treequorum.cli.options import Device, Encoding, Format, ParseSource, Raw, TextColumn, Tokenize
from treequorum.cli.run_options import EncoderPath

commands = Typer()


@commands.command("report")
def write_report(
    source: ParseSource,
    text: Annotated[
        Path | None, Argument(metavar="TEXT", help="New text for the run to parse and report on.")
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="The .html file for TEXT or TREES. [default: beside it]"),
    ] = None,
    gold: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A treebank for some of the sentences; repeatable.")
    ] = None,
    gold_format: Annotated[
        str | None, Option(metavar="NAME", help="The format of --gold, if it differs from --format.")
    ] = None,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
    encoder: EncoderPath = None,
    device: Device = None,
) -> None:
    """Write a web page for browsing the trees of a run, of new text, or of a file.

    For a run alone, this writes its report.html and metrics.json again.

    Examples:
        treequorum report runs/mine --gold gold.trees
        treequorum report runs/mine new.txt --out new.html
        treequorum report parsed.jsonl
    """
    from treequorum.api.reporting import report

    report_path = report(
        source,
        gold or [],
        sentences=text,
        out=out,
        gold_format=gold_format,
        encoder=encoder,
        device=device,
        encoding=encoding,
        format=input_format,
        text_column=text_column,
        tokenize=tokenize,
        raw=raw,
    )
    print(report_path)
