"""Arguments and options of the commands that use a finished run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

TextArgument = Annotated[Path, Argument(metavar="TEXT", help="A file or directory, or - for standard input.")]
Seed = Annotated[int | None, Option(help="The seed whose grammar is used. [default: the first]")]
AsJson = Annotated[bool, Option("--json", help="Write JSON lines, as a .jsonl --out also does.")]
EncoderPath = Annotated[
    str | None, Option(metavar="PATH", help="The current path of the run's vector file or model directory.")
]

STANDARD_STREAM = Path("-")
