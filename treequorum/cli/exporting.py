"""The `export` command."""

from typing import Annotated

from typer import Option, Typer

from treequorum.cli.options import OutFile, RunArgument
from treequorum.cli.run_options import STANDARD_STREAM, Seed

commands = Typer()


@commands.command("export")
def export_grammar(
    run: RunArgument,
    out: OutFile = None,
    export_format: Annotated[
        str | None,
        Option(
            "--format",
            metavar="nltk|bundle",
            help="What to write. By default, the suffix of --out selects it.",
        ),
    ] = None,
    seed: Seed = None,
    smallest: Annotated[float, Option(min=0, max=1, help="Omit rules less probable than this.")] = 0.0,
) -> None:
    """Write one seed's rules for NLTK, or a bundle: a small copy of the run that can parse.

    A bundle is one file if --out ends in .zip, and a directory otherwise.

    Examples:
        treequorum export runs/mine --out mine.zip
        treequorum export runs/mine --out mine.pcfg --smallest 0.001
    """
    from treequorum.api.exporting import export

    export(run, out or STANDARD_STREAM, format=export_format, seed=seed, smallest=smallest)
