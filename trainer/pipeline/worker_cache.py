"""What a worker process keeps between the tasks of one stage."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from data_store.embeddings.store import EmbeddingStore
from data_store.encoders.registry import release_encoders
from trainer.runs.run import Run

if TYPE_CHECKING:
    from trainer.inference.ensemble import EnsembleParser
    from trainer.student.loading import Parser


@lru_cache(maxsize=1)
def open_store(path: Path) -> EmbeddingStore:
    """The manifest of a large corpus takes longer to read than a shard takes to embed."""
    return EmbeddingStore(path)


@lru_cache(maxsize=1)
def load_ensemble(run: Run, seeds: tuple[int, ...]) -> "EnsembleParser":
    from trainer.student.distilled_ensemble import load_ensemble_parser

    return load_ensemble_parser(run, seeds)


@lru_cache(maxsize=1)
def load_teacher(run: Run, seeds: tuple[int, ...]) -> "EnsembleParser":
    """Return the seeds' parser without the student."""
    from trainer.inference.ensemble import EnsembleParser

    return EnsembleParser(run, seeds)


@lru_cache(maxsize=1)
def load_run_parser(run: Run, seed: int | None) -> "Parser":
    from trainer.student.loading import load_parser

    return load_parser(run, seed)


def clear_worker_caches() -> None:
    """Free the cached models and encoders, and the GPU memory that they held."""
    open_store.cache_clear()
    load_ensemble.cache_clear()
    load_teacher.cache_clear()
    load_run_parser.cache_clear()
    release_encoders()
