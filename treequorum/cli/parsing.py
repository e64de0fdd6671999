"""The `parse` command."""

from typing import Annotated

from typer import Option, Typer

from treequorum.cli.options import Device, Encoding, Format, OutFile, Raw, RunArgument, TextColumn, Tokenize
from treequorum.cli.run_options import STANDARD_STREAM, AsJson, EncoderPath, TextArgument

commands = Typer()


@commands.command("parse")
def parse_text(
    run: RunArgument,
    text: TextArgument = STANDARD_STREAM,
    out: OutFile = None,
    seed: Annotated[int | None, Option(help="Use this seed instead of the consensus.")] = None,
    as_json: AsJson = False,
    conllu: Annotated[
        bool, Option("--conllu", help="Write dependencies, as a .conllu --out also does.")
    ] = False,
    keep_brackets: Annotated[
        bool, Option("--keep-brackets", help="Keep the brackets, labels and tags that the input has.")
    ] = False,
    keep_heads: Annotated[
        bool, Option("--keep-heads", help="Keep the heads, relations and tags that the input has.")
    ] = False,
    flatten: Annotated[
        bool, Option("--flatten", help="Keep only the phrases that hold all dependents of their head word.")
    ] = False,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
    encoder: EncoderPath = None,
    device: Device = None,
    address: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Parse on this Ray cluster. Needs --out; the same command resumes."),
    ] = None,
    worker_timeout: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="How long to wait for that cluster's workers.")
    ] = None,
) -> None:
    """Parse new text with a run or a bundle.

    Examples:
        treequorum parse runs/mine new.txt
        treequorum parse runs/mine prose.txt --raw --out prose.conllu
        treequorum parse runs/mine started.conllu --keep-heads --out draft.conllu
    """
    from treequorum.api.parsing import parse

    parse(
        run,
        text,
        out or STANDARD_STREAM,
        seed=seed,
        json=as_json,
        conllu=conllu,
        keep_brackets=keep_brackets,
        keep_heads=keep_heads,
        flatten=flatten,
        encoder=encoder,
        device=device,
        address=address,
        worker_timeout=worker_timeout,
        encoding=encoding,
        format=input_format,
        text_column=text_column,
        tokenize=tokenize,
        raw=raw,
    )
