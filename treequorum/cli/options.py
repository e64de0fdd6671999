"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunArgument = Annotated[Path, Argument(metavar="RUN", help="The directory of a run.")]
ParseSource = Annotated[
    Path,
    Argument(metavar="RUN|TREES", help="A run, a treebank, or a file that parse wrote."),
]
OutFile = Annotated[
    Path | None,
    Option(
        "--out",
        "-o",
        metavar="FILE",
        help="The output file; its suffix selects the format. [default: standard output]",
    ),
]
Encoding = Annotated[str, Option(metavar="NAME", help="The input files' encoding.")]
Raw = Annotated[bool, Option("--raw", help="Split running prose into sentences and words.")]
Format = Annotated[
    str | None, Option("--format", metavar="NAME", help="The input files' format; detected by default.")
]
TextColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column or JSON key that holds the text. [default: text]")
]
Tokenize = Annotated[bool, Option("--tokenize", help="Split words, and keep one sentence per line.")]
Device = Annotated[
    str | None, Option(metavar="cpu|cuda", help="The device to compute on. [default: a GPU if usable]")
]
