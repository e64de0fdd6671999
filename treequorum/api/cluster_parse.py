"""Parse a text of any size on a Ray cluster."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from cluster.job import Job
from cluster.launch import launch_job
from data_store.embeddings.spool import CorpusSpool
from data_store.embeddings.store import EmbeddingStore, StoreManifest
from data_store.errors import TreequorumError
from data_store.run_directory import RunDirectory
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.parse_text import ParseTextStage
from trainer.runs.archive import open_run
from trainer.runs.ensemble_metadata import check_seed, read_ensemble_metadata
from trainer.runs.sources import SourceSpool
from treequorum.api.grammar import read_output_names
from treequorum.display.progress import ProgressDisplay

_REQUESTED_WORKER_COUNT = 16


@contextmanager
def parse_on_cluster(
    run_path: Path,
    sentences: Iterable[Sentence],
    out: Path,
    *,
    seed: int | None,
    encoder: str | None,
    address: str,
    device: str | None,
    worker_timeout: float | None,
) -> Iterator[Iterator[Parse]]:
    """Parse every sentence, then yield an iterator over the parses in the order of the text.

    Finished shards are kept in a hidden directory beside `out`, so that repeating the call resumes.
    That directory is deleted when the block ends without an error.
    """
    run = open_run(run_path.absolute(), temporary_parent=out.parent)  # Every node can read beside `out`.
    options = ExecutionOptions(address, device=device, worker_timeout=worker_timeout)
    check_seed(run, read_ensemble_metadata(run), seed)
    if run.manifest.encoder.kind == "precomputed" and encoder is None:
        raise TreequorumError(
            f"{run.path}: was trained on precomputed vectors; pass the text's with --encoder"
        )
    identity = run.bind_encoder_path(encoder).locate_encoder()
    if encoder is not None:
        run = run.bind_encoder_path(identity.name)  # The workers need an absolute path.
    names = read_output_names(run, seed)
    work_directory = RunDirectory(out.absolute().with_name(f".{out.name}.parts"))
    with ExitStack() as stack:
        sources = stack.enter_context(closing(SourceSpool()))
        drop_punctuation = run.manifest.settings.encoder.drop_punctuation
        with closing(CorpusSpool(sources.record_sentences(sentences), [], drop_punctuation)) as spool:
            lock_file = stack.enter_context(work_directory.lock())
            manifest = StoreManifest.from_spool(spool, identity)
            store = EmbeddingStore.create(work_directory.stores_directory, manifest, spool)
        stage = ParseTextStage(run, options, store, seed)
        job = Job([stage], options, work_directory.path, 1, _REQUESTED_WORKER_COUNT, Path.home())
        with ProgressDisplay(run) as display:
            launch_job(job, lock_file, display.update)
        yield sources.attach_sources(map(names.rename_parse, stage.iter_parses()))
    shutil.rmtree(work_directory.path)
