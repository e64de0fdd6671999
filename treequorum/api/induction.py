"""From text to a finished run: `induce`, `embed`, `train` and `status`."""

import importlib.util
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from cluster.job import Job
from cluster.launch import launch_job
from data_store.embeddings.spool import CorpusSpool
from data_store.embeddings.store import Shard
from data_store.errors import TreequorumError
from data_store.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from data_store.trees import Sentence
from trainer.config.loader import resolve_settings
from trainer.config.schema import Settings
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.registry import create_stages
from trainer.runs.archive import open_run
from trainer.runs.ensemble_metadata import is_finished, read_ensemble_metadata
from trainer.runs.planning import count_trainable_sentences, plan_run, prepare_run
from trainer.runs.progress import read_progress
from trainer.runs.run import Run
from trainer.runs.sources import SourceSpool, merge_sources
from treequorum.api.grammar import Grammar
from treequorum.api.inputs import File, Text, iter_sentences
from treequorum.api.results import write_results
from treequorum.display.progress import ProgressDisplay

logger = logging.getLogger(__name__)

_EMBED_KEY_PREFIXES = ("encoder.", "training.max_length")


@dataclass(frozen=True)
class RunRequest:
    """The options of `induce` other than its input.

    Attributes:
        changes: Settings from `--set`, named options or keywords, which override `config`.
        last_stage: The stage after which to stop, or None to finish the run.
    """

    config: File | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    seed_count: int | None = None
    stores_directory: File | None = None
    options: ExecutionOptions = field(default_factory=ExecutionOptions)
    last_stage: str | None = None


def induce(
    sentences: Text,
    out: File,
    *,
    seeds: int | None = None,
    dev: Text | None = None,
    images: File | None = None,
    config: File | None = None,
    store: File | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    text_column: str | None = None,
    tokenize: bool = False,
    raw: bool = False,
    address: str | None = None,
    workers_per_seed: int = 1,
    strategy: str | None = None,
    zero_stage: int | None = None,
    device: str | None = None,
    worker_timeout: float | None = None,
    **settings: Any,
) -> Grammar:
    """Embed `sentences`, train `seeds` grammars (ten by default) and merge their trees, all in `out`.

    `sentences` is a file, or a list of paths, sentences or lists of words. The named keywords are the
    command's options. Other keywords are settings, such as `model="gaussian"` or `steps=500`;
    docs/settings.md lists them. Repeating a call resumes it. If a seed fails permanently, the others
    are merged and `TreequorumError` is raised.
    """
    options = ExecutionOptions(address, workers_per_seed, strategy, zero_stage, device, worker_timeout)
    request = RunRequest(config, settings, seeds, store, options)
    read_options = ReadOptions(encoding, format, text_column, tokenize, raw)
    return Grammar(start_run(sentences, dev, images, read_options, out, request))


def embed(
    sentences: Text,
    out: File,
    *,
    dev: Text | None = None,
    images: File | None = None,
    config: File | None = None,
    store: File | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    text_column: str | None = None,
    tokenize: bool = False,
    raw: bool = False,
    address: str | None = None,
    device: str | None = None,
    worker_timeout: float | None = None,
    **settings: Any,
) -> None:
    """Run the first stage of `induce` alone."""
    options = ExecutionOptions(address, device=device, worker_timeout=worker_timeout)
    request = RunRequest(config, settings, None, store, options, last_stage="embed")
    read_options = ReadOptions(encoding, format, text_column, tokenize, raw)
    start_run(sentences, dev, images, read_options, out, request)


def train(
    run: File,
    *,
    seeds: int | None = None,
    dev: Text | None = None,
    images: File | None = None,
    config: File | None = None,
    store: File | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    text_column: str | None = None,
    tokenize: bool = False,
    raw: bool = False,
    address: str | None = None,
    workers_per_seed: int = 1,
    strategy: str | None = None,
    zero_stage: int | None = None,
    device: str | None = None,
    worker_timeout: float | None = None,
    **settings: Any,
) -> Grammar:
    """Finish the run that `embed` or `induce` began.

    The keywords are those of `induce`. The corpus is read from the run's store, so `images` and the
    input options apply only to `dev`.
    """
    options = ExecutionOptions(address, workers_per_seed, strategy, zero_stage, device, worker_timeout)
    request = RunRequest(config, settings, seeds, store, options)
    read_options = ReadOptions(encoding, format, text_column, tokenize, raw)
    return Grammar(resume_run(run, dev, images, read_options, request))


def status(run: File) -> dict[str, Any]:
    """Return the run's `state` (running, finished or stopped), and each seed's progress under `seeds`."""
    opened_run = open_run(run)
    seeds = [asdict(read_progress(opened_run, seed)) for seed in range(opened_run.manifest.seeds)]
    if opened_run.is_locked:
        return {"state": "running", "seeds": seeds}
    return {"state": "finished" if is_finished(opened_run) else "stopped", "seeds": seeds}


def start_run(
    sentences: Text,
    dev: Text | None,
    images: File | None,
    read_options: ReadOptions,
    out: File,
    request: RunRequest,
) -> Run:
    """Read `sentences` and run the stages in `out`, resuming any run on the same sentences there."""
    path = Path(out).absolute()
    settings = resolve_settings(request.config, request.changes, _get_released_settings(Run(path)))
    corpus = _read_sentences(sentences, images, read_options)
    held_out = _read_sentences(dev, images, read_options) if dev else []
    return _execute_run(path, corpus, held_out, settings, request)


def resume_run(
    path: File, dev: Text | None, images: File | None, read_options: ReadOptions, request: RunRequest
) -> Run:
    """Resume a run from the words in its store. Settings that `request` omits keep their stored values."""
    run = open_run(Path(path).absolute())
    settings = resolve_settings(request.config, request.changes, _get_stored_settings(run, request))
    if not run.store_path.is_dir() or not run.manifest.store:
        raise TreequorumError(f"{run.path}: has no store; `induce` with the corpus rebuilds it")
    if not dev and (images is not None or read_options != DEFAULT_READ_OPTIONS):
        logger.warning("--images and the input options have no effect on a stored corpus, only on --dev")
    corpus = _iter_stored_sentences(run.store.shards)
    held_out = (
        _read_sentences(dev, images, read_options) if dev else _iter_stored_sentences(run.store.held_out)
    )
    return _execute_run(run.path, corpus, held_out, settings, request)


def _get_released_settings(run: Run) -> dict[str, Any]:
    """Return the settings of a run that release 0.1.0 trained, whose defaults were not today's."""
    is_released = run.exists and run.has_trained and run.manifest.settings.grammar.revision == 1
    return run.manifest.settings.to_dotted() if is_released else {}


def _get_stored_settings(run: Run, request: RunRequest) -> dict[str, Any]:
    stored = run.manifest.settings.to_dotted()
    if run.has_trained:
        return stored
    # The settings hold a local encoder's path as it was typed, relative to another working directory.
    for key, encoder in (("encoder.name", run.manifest.encoder), ("encoder.vision", run.manifest.vision)):
        if encoder and Path(encoder.name).is_absolute():
            stored[key] = encoder.name
    if request.config:
        # A new configuration replaces the stored one, except for the named options of `embed`.
        return {key: value for key, value in stored.items() if key.startswith(_EMBED_KEY_PREFIXES)}
    return stored


def _read_sentences(text: Text, images: File | None, read_options: ReadOptions) -> Iterable[Sentence]:
    sentences = iter_sentences(text, read_options)
    if images is None:
        return sentences
    from data_store.io.images import resolve_images

    return resolve_images(list(sentences), Path(images))


def _iter_stored_sentences(shards: Iterable[Shard]) -> Iterator[Sentence]:
    for shard in shards:
        yield from shard.read_sentences()


def _collect_annotated(sentences: Iterable[Sentence], annotated: dict[int, Sentence]) -> Iterator[Sentence]:
    """Yield every sentence, and keep those that scoring needs in `annotated`, by index."""
    for index, sentence in enumerate(sentences):
        if sentence.tree or sentence.heads or sentence.from_dependencies:
            annotated[index] = sentence
        yield sentence


def _execute_run(
    path: Path,
    corpus: Iterable[Sentence],
    held_out: Iterable[Sentence],
    settings: Settings,
    request: RunRequest,
) -> Run:
    with open_prepared_run(path, corpus, held_out, settings, request) as (run, lock_file):
        _launch_stages(run, lock_file, request)
    return run


@contextmanager
def open_prepared_run(
    path: Path,
    corpus: Iterable[Sentence],
    held_out: Iterable[Sentence],
    settings: Settings,
    request: RunRequest,
) -> Iterator[tuple[Run, IO[str]]]:
    """Yield the locked run and its lock file. Once the block has run its stages, write its results."""
    if request.options.strategy == "deepspeed" and importlib.util.find_spec("deepspeed") is None:
        raise TreequorumError("DeepSpeed is not installed; install treequorum with its `deepspeed` extra")
    treebank: dict[int, Sentence] = {}
    sources = SourceSpool()
    corpus = sources.record_sentences(_collect_annotated(corpus, treebank))
    with closing(sources), closing(CorpusSpool(corpus, held_out, settings.encoder.drop_punctuation)) as spool:
        plan_run(Run(path), spool, settings, request.seed_count)  # Validates before creating any file.
        with Run(path).lock() as lock_file:
            manifest = plan_run(Run(path), spool, settings, request.seed_count)
            stores_directory = Path(request.stores_directory) if request.stores_directory else None
            run = prepare_run(Run(path), manifest, spool, stores_directory)
            spool.close()
            sources.save_sources(run)
            _log_training_data(run, spool)
            yield run, lock_file
            run.clear_cached_records()  # A stage may have changed the encoder, and with it the store.
            if request.last_stage is None:
                merge_sources(run)
                write_results(run, list(treebank.values()), list(treebank))
                _check_failed_seeds(run)


def _log_training_data(run: Run, spool: CorpusSpool) -> None:
    trainable_count = count_trainable_sentences(spool.corpus, run.manifest.settings)
    logger.info(
        "training on %s of %s sentences, those within --max-length; all are parsed",
        f"{trainable_count:,}",
        f"{spool.corpus.sentence_count:,}",
    )
    if len(run.training_shards) < len(run.store.shards):
        logger.info("training draws them from a sample of about %s words", f"{run.manifest.sample_words:,}")


def _launch_stages(run: Run, lock_file: IO[str], request: RunRequest) -> None:
    options = request.options
    job = Job(
        stages=create_stages(run, options, request.last_stage),
        options=options,
        directory=run.path,
        worker_count=options.workers_per_seed,
        requested_worker_count=run.manifest.seeds * options.workers_per_seed,
        home=Path.home(),
    )
    with ProgressDisplay(run) as display:
        launch_job(job, lock_file, display.update)


def _check_failed_seeds(run: Run) -> None:
    merged_seeds = read_ensemble_metadata(run).seeds
    failed_seeds = [seed for seed in range(run.manifest.seeds) if seed not in merged_seeds]
    if failed_seeds:
        raise TreequorumError(
            f"{len(failed_seeds)} of {run.manifest.seeds} seeds failed, and {run.consensus_path} is the "
            f"consensus of the other {len(merged_seeds)}; seed {failed_seeds[0]} failed: "
            f"{read_progress(run, failed_seeds[0]).error}"
        )
