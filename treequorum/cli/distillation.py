"""The `distill` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from treequorum.cli.options import Device, Encoding, Format, Raw, RunArgument, TextColumn, Tokenize
from treequorum.cli.run_options import EncoderPath

commands = Typer()


@commands.command("distill")
def distill_run(
    run: RunArgument,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The new run's directory.")],
    text: Annotated[
        list[Path] | None, Argument(metavar="TEXT", help="More text to learn from, which RUN parses first.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="The number of training steps. By default it grows with the text.")
    ] = None,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
    encoder: EncoderPath = None,
    device: Device = None,
) -> None:
    """Train a small, fast parser that imitates a run and needs no pretrained encoder.

    It learns the run's trees, labels and heads, also those of a refined run. RUN is not changed.

    Examples:
        treequorum distill runs/mine --out runs/small
        treequorum distill runs/mine more.txt --out runs/small
    """
    from treequorum.api.distillation import distill

    distill(
        run,
        text or None,
        out=out,
        steps=steps,
        encoder=encoder,
        device=device,
        encoding=encoding,
        format=input_format,
        text_column=text_column,
        tokenize=tokenize,
        raw=raw,
    )
