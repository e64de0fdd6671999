"""The `sweep` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from data_store.errors import TreequorumError
from treequorum.cli.options import Device, Encoding, Format, Raw, TextColumn, Tokenize
from treequorum.cli.training import Address, Assignments, Config, Corpus, Dev, Encoder, Store, WorkerTimeout
from treequorum.cli.trees import Convention, GoldFormat, TableFormat

commands = Typer()


@commands.command()
def sweep(
    corpus: Corpus,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The directory for the runs.")],
    vary: Annotated[
        list[str],
        Option(metavar="KEY=A,B", help="A setting and its values; repeat it to try every combination."),
    ],
    gold: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The treebank to score against. [default: the corpus's own trees]"),
    ] = None,
    convention: Convention = "jin",
    table: TableFormat = None,
    seeds: Annotated[int | None, Option(help="How many grammars each run trains. [default: 10]")] = None,
    encoder: Encoder = None,
    config: Config = None,
    assignments: Assignments = None,
    dev: Dev = None,
    store: Store = None,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    gold_format: GoldFormat = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
    address: Address = None,
    device: Device = None,
    worker_timeout: WorkerTimeout = None,
) -> None:
    """Induce a run for each combination of settings, and print a table of their scores.

    The runs share their word vectors and one Ray cluster. The same command resumes an interrupted sweep.

    Examples:
        treequorum sweep corpus.txt --vary categories=15,30 --gold gold.trees --out runs/sweep
    """
    from trainer.config.loader import parse_assignments
    from treequorum.api import sweeping
    from treequorum.api.table_output import select_table_format, write_table

    table_format = select_table_format(None, table)
    scorecards = sweeping.sweep(
        corpus,
        out,
        _parse_variations(vary),
        gold=gold or None,
        convention=convention,
        seeds=seeds,
        dev=dev,
        config=config,
        store=store,
        encoding=encoding,
        format=input_format,
        gold_format=gold_format,
        text_column=text_column,
        tokenize=tokenize,
        raw=raw,
        address=address,
        device=device,
        worker_timeout=worker_timeout,
        **parse_assignments(assignments or []) | ({"encoder.name": encoder} if encoder else {}),
    )
    write_table(scorecards, None, table_format)


def _parse_variations(variations: list[str]) -> dict[str, list[Any]]:
    """The values are the items of a YAML list, so quotes protect a comma inside one."""
    import yaml

    values_by_key = {}
    for variation in variations:
        key, separator, text = variation.partition("=")
        if not separator:
            raise TreequorumError(f"--vary {variation}: expected key=value,value")
        if key in values_by_key:
            raise TreequorumError(f"--vary {key}: is given twice")
        try:
            values_by_key[key] = yaml.safe_load(f"[{text}]")
        except yaml.YAMLError as error:
            raise TreequorumError(f"--vary {variation}: the values are not a YAML list") from error
    return values_by_key
