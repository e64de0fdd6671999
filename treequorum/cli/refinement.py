"""The `refine` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from treequorum.cli.options import Device, Encoding, Format, RunArgument
from treequorum.cli.run_options import EncoderPath

commands = Typer()


@commands.command("refine")
def refine_run(
    run: RunArgument,
    treebank: Annotated[
        list[Path], Argument(metavar="TREEBANK", help="Corrected bracketed trees or CoNLL-U.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The new run's directory.")],
    partial: Annotated[
        bool, Option("--partial", help="The bracketed trees have only some of their phrases.")
    ] = False,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    encoder: EncoderPath = None,
    device: Device = None,
) -> None:
    """Learn from a few corrected sentences, and write a new run that parses as they are annotated.

    The command prints cross-validated scores. RUN is not changed. If it is itself refined, its
    corrections are kept.

    Examples:
        treequorum refine runs/mine corrected.conllu --out runs/round-1
        treequorum refine runs/mine corrected.trees --out runs/phrases
    """
    from treequorum.api.refinement import refine
    from treequorum.display.cross_validation import iter_score_lines

    grammar = refine(
        run,
        treebank,
        out,
        partial=partial,
        encoder=encoder,
        device=device,
        encoding=encoding,
        format=input_format,
    )
    for line in iter_score_lines(grammar.cross_validation):
        print(line)
