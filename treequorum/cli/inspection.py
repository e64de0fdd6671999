"""The `search` and `draw` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from treequorum.cli.options import Encoding, Format, OutFile, ParseSource
from treequorum.cli.run_options import STANDARD_STREAM, AsJson

commands = Typer()


@commands.command("search")
def search_trees(
    source: ParseSource,
    pattern: Annotated[str, Argument(metavar="PATTERN", help="A Tgrep pattern, in single quotes.")],
    out: OutFile = None,
    min_support: Annotated[
        float,
        Option(metavar="FRACTION", help="Keep only phrases that at least this fraction of the seeds have."),
    ] = 0.0,
    count: Annotated[bool, Option("--count", help="Print only the number of matches.")] = False,
    trees: Annotated[bool, Option("--trees", help="Write each match as a bracketed tree.")] = False,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
) -> None:
    """Find the phrases or words that match a Tgrep pattern, and list them in context.

    In a pattern, `A < B` is an A with a child B, `A << B` is an A that contains B, and `A . B` is an A
    just before B. A and B are categories, words, /regular expressions/, or * for any node.

    Examples:
        treequorum search runs/mine '* <<, of' --min-support 0.8
        treequorum search gold.trees 'NP < PP' --count
    """
    from treequorum.api.searching import search

    search(
        source,
        pattern,
        out or STANDARD_STREAM,
        min_support=min_support,
        count=count,
        trees=trees,
        json=as_json,
        encoding=encoding,
        format=input_format,
    )


@commands.command("draw")
def draw_sentence(
    source: ParseSource,
    sentence: Annotated[int, Option(help="The sentence's number, counted from 1.")] = 1,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="A .svg or .tex file. [default: standard output]"),
    ] = None,
    dependencies: Annotated[
        bool, Option("--dependencies", help="Draw the dependencies instead of the phrases.")
    ] = False,
    latex: Annotated[bool, Option("--latex", help="Write LaTeX, as a .tex --out also does.")] = False,
    font: Annotated[str | None, Option(metavar="NAME", help="An installed font for all text.")] = None,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
) -> None:
    """Draw one sentence's tree or dependencies as SVG or LaTeX.

    Examples:
        treequorum draw runs/mine --sentence 12 --out figure.svg
        treequorum draw treebank.conllu --sentence 3 --dependencies --out figure.tex
    """
    from treequorum.api.drawing import draw

    draw(
        source,
        out or STANDARD_STREAM,
        sentence=sentence,
        dependencies=dependencies,
        latex=latex,
        font=font,
        encoding=encoding,
        format=input_format,
    )
