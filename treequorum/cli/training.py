"""The commands that make a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.run_directory import RunDirectory
from trainer.config.model_registry import FAMILIES
from trainer.config.presets import PRESETS
from treequorum.cli.options import Device, Encoding, Format, Raw, RunArgument, TextColumn, Tokenize

if TYPE_CHECKING:
    from treequorum.api.grammar import Grammar

commands = Typer()

Corpus = Annotated[
    list[Path],
    Argument(metavar="CORPUS", help="Text, table or tree files, directories, or - for standard input."),
]
Dev = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Held-out sentences, whose likelihood decides early stopping."),
]
Images = Annotated[Path | None, Option(metavar="DIR", help="The images that COCO-style captions name.")]
Encoder = Annotated[
    str | None,
    Option(
        metavar="NAME|PATH",
        help="A Hugging Face model, a file of vectors, or characters. [default: xlm-roberta-base]",
    ),
]
Config = Annotated[
    str | None, Option(metavar="NAME|FILE", help=f"A YAML file of settings, or one of: {', '.join(PRESETS)}.")
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting; repeatable.")
]
MaxLength = Annotated[int | None, Option(help="Train on sentences up to this long. All are parsed.")]
DropPunctuation = Annotated[
    bool, Option("--drop-punctuation", help="Hide punctuation from the encoder and grammar.")
]
Store = Annotated[
    Path | None, Option(metavar="DIR", help="Keep embeddings here, so that several runs can share them.")
]
Address = Annotated[
    str | None,
    Option(
        metavar="HOST:PORT",
        envvar="RAY_ADDRESS",
        help="The Ray cluster to join; by default a private one is started.",
    ),
]
WorkerTimeout = Annotated[
    float | None,
    Option(metavar="SECONDS", help="How long to wait while the cluster has no free workers. [default: 900]"),
]


@commands.command("induce")
def induce(
    corpus: Corpus,
    out: Annotated[Path | None, Option("--out", "-o", metavar="RUN", help="The run's directory.")] = None,
    seeds: Annotated[int | None, Option(help="How many grammars to train. [default: 10]")] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"One or more model families, with commas: {', '.join(FAMILIES)}. [default: gaussian]",
        ),
    ] = None,
    encoder: Encoder = None,
    config: Config = None,
    assignments: Assignments = None,
    steps: Annotated[int | None, Option(help="The maximum number of training steps per seed.")] = None,
    max_length: MaxLength = None,
    drop_punctuation: DropPunctuation = False,
    dev: Dev = None,
    images: Images = None,
    store: Store = None,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
    address: Address = None,
    workers_per_seed: Annotated[int, Option(help="Train each seed data-parallel on this many workers.")] = 1,
    strategy: Annotated[
        str | None, Option(metavar="ddp|deepspeed", help="How a seed's workers share the model.")
    ] = None,
    zero_stage: Annotated[int | None, Option(help="DeepSpeed's ZeRO stage: 1, 2 or 3. [default: 2]")] = None,
    device: Device = None,
    worker_timeout: WorkerTimeout = None,
) -> None:
    """Learn a grammar from a corpus, and parse the corpus with it.

    This trains several grammars, called seeds, and merges their trees into one consensus tree for each
    sentence. The same command resumes an interrupted run.

    Examples:
        treequorum induce corpus.txt --out runs/mine
        treequorum induce sentences.csv --tokenize --seeds 4 --out runs/quick
    """
    from trainer.pipeline.options import ExecutionOptions
    from treequorum.api.grammar import Grammar
    from treequorum.api.induction import RunRequest, resume_run, start_run

    changes = _collect_changes(
        assignments,
        model=model,
        encoder=encoder,
        steps=steps,
        max_length=max_length,
        drop_punctuation=drop_punctuation or None,
    )
    options = ExecutionOptions(address, workers_per_seed, strategy, zero_stage, device, worker_timeout)
    request = RunRequest(config, changes, seeds, store, options)
    read_options = ReadOptions(encoding, input_format, text_column, tokenize, raw)
    is_run = len(corpus) == 1 and RunDirectory(corpus[0]).exists
    if is_run and out is not None and out.resolve() != corpus[0].resolve():
        raise TreequorumError(f"{corpus[0]}: is a run, which continues in its own directory; omit --out")
    if is_run:
        run = resume_run(corpus[0], dev, images, read_options, request)
    elif out is None:
        raise TreequorumError(f"{corpus[0]}: is not a run; to start one on it, add --out DIR")
    else:
        run = start_run(corpus, dev, images, read_options, out, request)
    _print_result(Grammar(run), run)


_TRAIN_HELP = """Finish a run that embed or induce began.

Give the run's directory as CORPUS. The options are those of induce.

Examples:
    treequorum train runs/mine
    treequorum train runs/mine --seeds 20
"""
commands.command("train", help=_TRAIN_HELP)(induce)


@commands.command()
def embed(
    corpus: Corpus,
    out: Annotated[Path, Option("--out", "-o", metavar="RUN", help="The run's directory.")],
    encoder: Encoder = None,
    config: Config = None,
    assignments: Assignments = None,
    max_length: MaxLength = None,
    drop_punctuation: DropPunctuation = False,
    dev: Dev = None,
    images: Images = None,
    store: Store = None,
    encoding: Encoding = "utf-8",
    input_format: Format = None,
    text_column: TextColumn = None,
    tokenize: Tokenize = False,
    raw: Raw = False,
    address: Address = None,
    device: Device = None,
    worker_timeout: WorkerTimeout = None,
) -> None:
    """Turn a corpus into word vectors, which is the first stage of induce.

    Examples:
        treequorum embed corpus.txt --out runs/mine
    """
    from trainer.pipeline.options import ExecutionOptions
    from treequorum.api.induction import RunRequest, start_run

    changes = _collect_changes(
        assignments, encoder=encoder, max_length=max_length, drop_punctuation=drop_punctuation or None
    )
    options = ExecutionOptions(address, device=device, worker_timeout=worker_timeout)
    request = RunRequest(config, changes, None, store, options, last_stage="embed")
    read_options = ReadOptions(encoding, input_format, text_column, tokenize, raw)
    run = start_run(corpus, dev, images, read_options, out, request)
    print(f"{run.statistics.words:,} words are in {run.store_path}")


@commands.command()
def status(run_directory: RunArgument) -> None:
    """Show whether a run has finished, and the progress of each seed.

    Examples:
        treequorum status runs/mine
    """
    from rich.console import Console

    from trainer.runs.archive import open_run
    from treequorum.display.progress import render_status

    Console(highlight=False).print(render_status(open_run(run_directory)))


def _collect_changes(assignments: list[str] | None, **named_options: Any) -> dict[str, Any]:
    """Merge `--set` assignments with the named options that were given."""
    from trainer.config.loader import parse_assignments

    given_options = {key: value for key, value in named_options.items() if value is not None}
    return parse_assignments(assignments or []) | given_options


def _print_result(grammar: "Grammar", run: RunDirectory) -> None:
    from rich.console import Console

    from treequorum.display.tables import build_score_table

    if "recall" in grammar.metrics:
        Console(highlight=False).print(build_score_table(grammar.metrics))
    noun = "seed" if len(grammar.seeds) == 1 else "seeds"
    print(f"{run.consensus_path}: the consensus of {len(grammar.seeds)} {noun}")
    print(f"Open the report in a browser: {run.report_path}")
