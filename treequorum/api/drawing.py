"""`draw`: one sentence's tree or dependencies as a figure."""

from collections.abc import Iterable
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.formats.writers import list_formats, select_format
from data_store.output import check_output_path, write_lines
from evaluation.consensus.parse import Parse
from evaluation.figures import latex as latex_figures
from evaluation.figures import svg as svg_figures
from treequorum.api.inputs import File, Trees
from treequorum.api.parse_sources import find_category_names, iter_parses, list_source_paths


def draw(
    source: Trees | Parse,
    out: File | None = None,
    *,
    sentence: int = 1,
    dependencies: bool = False,
    latex: bool = False,
    font: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
) -> str:
    """Draw one sentence, and return the text of the SVG or LaTeX document.

    Args:
        source: A run, a tree file, the JSON lines of `parse`, a parse, or a list of parses or trees.
        out: A `.svg` or `.tex` file to write the figure to as well, or `-` for standard output.
        sentence: The sentence's number, counted from 1.
        dependencies: Draw the dependencies instead of the phrases.
        latex: Write LaTeX instead of SVG, as a `.tex` file does.
        font: The name of a font for all text.
        encoding: The encoding of a tree file.
        format: The format of a tree file. Detected by default.
    """
    if sentence < 1:
        raise TreequorumError(f"--sentence counts from 1, so it cannot be {sentence}")
    source = [source] if isinstance(source, Parse) else source
    out = None if out is None else Path(out)
    format_name = select_format(out, list_formats("figure"), {"--latex": "latex" if latex else None})
    if out is not None:
        check_output_path(out, list_source_paths(source))
    parse = _select_parse(iter_parses(source, ReadOptions(encoding, format)), sentence)
    if dependencies and parse.heads is None:
        raise TreequorumError(f"--dependencies: sentence {sentence} has phrases, but no heads")

    figures = latex_figures if format_name == "latex" else svg_figures
    figure = figures.draw_dependencies(parse, font) if dependencies else figures.draw_tree(parse.tree, font)
    if out is not None:
        write_lines([figure], out)
    labels = [] if dependencies else [label for _, _, label in parse.tree.constituents]
    find_category_names(source).log_typical_words([*labels, *parse.tree.tags])
    return figure


def _select_parse(parses: Iterable[Parse], sentence_number: int) -> Parse:
    number = 0
    for number, parse in enumerate(parses, start=1):
        if number < sentence_number:
            continue
        if not parse.tree.words:
            raise TreequorumError(f"--sentence {number}: is an empty parse")
        return parse
    raise TreequorumError(f"--sentence {sentence_number}: there are only {number:,} sentences")
