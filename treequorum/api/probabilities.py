"""`score` and `sample`: a grammar's probabilities, and samples from them.

With `out`, a path or `-` for standard output, the result is streamed there and None is returned.
Without `out`, the result is returned.
"""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from data_store.errors import TreequorumError
from data_store.formats.writers import format_records, list_formats, select_format
from data_store.output import check_output_path, write_lines
from data_store.trees import Tree
from treequorum.api.arguments import (
    check_sentence_files,
    compare_with_defaults,
    list_run_inputs,
    reject_options,
)
from treequorum.api.grammar import ReadKeywords, load
from treequorum.api.inputs import File, Text
from treequorum.display.score_formats import RowKind, iter_json_lines, iter_table_rows

if TYPE_CHECKING:
    from trainer.inference.seed_grammar import Score


def score(
    run: File,
    sentences: Text,
    out: File | None = None,
    *,
    seed: int | None = None,
    best: int = 0,
    surprisal: bool = False,
    json: bool = False,
    encoder: File | None = None,
    **read_options: Unpack[ReadKeywords],
) -> "list[Score] | None":
    """Score `sentences` with one seed of a finished run or bundle. See `load` and `Grammar.score`.

    Args:
        out: The output file, whose suffix selects the format; a tab-separated table by default.
        json: Write JSON lines.
    """
    grammar = load(run, encoder=encoder)
    if out is None:
        reject_options({"json": json}, "without --out")
        return grammar.score(sentences, seed=seed, best=best, surprisal=surprisal, **read_options)

    out = Path(out)
    flags = {"--json": "jsonl" if json else None}
    format_name = select_format(out, [*list_formats("row"), "jsonl"], flags) or "tsv"
    if best and surprisal and format_name != "jsonl":
        raise TreequorumError("a table has rows for --best or for --surprisal; add --json to get both")
    check_output_path(out, list_run_inputs(run, encoder))
    sentences = check_sentence_files(sentences, out)
    scores = grammar.score_lazily(sentences, seed=seed, best=best, surprisal=surprisal, **read_options)
    if format_name == "jsonl":
        write_lines(iter_json_lines(scores), out)
    else:
        row_kind: RowKind = "word" if surprisal else "tree" if best else "sentence"
        write_lines(format_records(iter_table_rows(scores, row_kind), "row", format_name), out)
    return None


def sample(
    run: File,
    sentences: Text | None = None,
    out: File | None = None,
    *,
    count: int = 10,
    trees: bool = False,
    seed: int | None = None,
    random_seed: int | None = None,
    encoder: File | None = None,
    **read_options: Unpack[ReadKeywords],
) -> list[Tree] | None:
    """Sample `count` new sentences, or `count` trees for each of `sentences` in turn.

    See `load`, `Grammar.sample` and `Grammar.sample_trees`.

    Args:
        out: The output file, whose suffix selects the format.
        trees: Write new sentences as bracketed trees instead of text.
    """
    if sentences is None:
        reject_options({"encoder": encoder is not None} | compare_with_defaults(read_options), "without TEXT")
    grammar = load(run, encoder=encoder)
    supported = list_formats("tree", "words") if sentences is None else list_formats("tree")
    default_format = "text" if sentences is None else "trees"
    out = None if out is None else Path(out)
    format_name = select_format(out, supported, {"--trees": "trees" if trees else None}) or default_format
    if out is not None:
        check_output_path(out, list_run_inputs(run, encoder))

    samples: Iterable[Tree]
    if sentences is None:
        samples = grammar.sample(count, seed=seed, random_seed=random_seed)
    else:
        sentences = sentences if out is None else check_sentence_files(sentences, out)
        samples = chain.from_iterable(
            grammar.sample_trees(sentences, count, seed=seed, random_seed=random_seed, **read_options)
        )

    if out is None:
        return list(samples)
    if format_name in list_formats("tree"):
        write_lines(format_records(samples, "tree", format_name), out)
    else:
        write_lines(format_records((tree.words for tree in samples), "words", format_name), out)
    return None
