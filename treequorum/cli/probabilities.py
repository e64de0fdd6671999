"""The `score` and `sample` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from treequorum.cli.options import Encoding, Format, OutFile, Raw, RunArgument, TextColumn, Tokenize
from treequorum.cli.run_options import STANDARD_STREAM, AsJson, EncoderPath, Seed, TextArgument

commands = Typer()


@commands.command("score")
def score_text(
    run: RunArgument,
    text: TextArgument = STANDARD_STREAM,
    out: OutFile = None,
    seed: Seed = None,
    best: Annotated[int, Option(min=0, max=10_000, metavar="K", help="List the K best trees.")] = 0,
    surprisal: Annotated[
        bool, Option("--surprisal", help="Write a row for each word: its surprisal, depth and node counts.")
    ] = False,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
    encoder: EncoderPath = None,
) -> None:
    """Compute each sentence's log probability and tree entropy.

    A model that emits vectors gives a log density. Contextual vectors depend on the whole sentence, so
    that density is not a probability of the words, and there is no surprisal.

    Examples:
        treequorum score runs/mine new.txt --best 5
        treequorum score runs/focused stories.txt --surprisal --out predictors.csv
    """
    from treequorum.api.probabilities import score

    score(
        run,
        text,
        out or STANDARD_STREAM,
        seed=seed,
        best=best,
        surprisal=surprisal,
        json=as_json,
        encoder=encoder,
        encoding=encoding,
        format=input_format,
        text_column=text_column,
        tokenize=tokenize,
        raw=raw,
    )


@commands.command("sample")
def sample_trees(
    run: RunArgument,
    text: Annotated[Path | None, Argument(metavar="TEXT", help="Sample trees for these sentences.")] = None,
    out: OutFile = None,
    count: Annotated[
        int, Option("--count", "-n", min=1, help="The number of sentences, or of trees per sentence.")
    ] = 10,
    trees: Annotated[bool, Option("--trees", help="Write new sentences as trees.")] = False,
    seed: Seed = None,
    random_seed: Annotated[int | None, Option(min=0, help="Makes the samples reproducible.")] = None,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
    encoder: EncoderPath = None,
) -> None:
    """Sample new sentences from a word-emitting grammar, or trees for given sentences.

    Examples:
        treequorum sample runs/focused --count 5
        treequorum sample runs/mine new.txt --count 5
    """
    from treequorum.api.probabilities import sample

    sample(
        run,
        text,
        out or STANDARD_STREAM,
        count=count,
        trees=trees,
        seed=seed,
        random_seed=random_seed,
        encoder=encoder,
        encoding=encoding,
        format=input_format,
        text_column=text_column,
        tokenize=tokenize,
        raw=raw,
    )
