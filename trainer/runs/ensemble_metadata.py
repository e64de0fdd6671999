"""outcome.json: the members of the consensus. It is written last, and marks the run as finished."""

from dataclasses import asdict, dataclass
from functools import partial

from pydantic import PositiveInt

from data_store.errors import TreequorumError
from data_store.io.json_files import read_record, write_json
from evaluation.consensus.categories import SharedCategories
from trainer.runs.head_statistics import HeadStatistics
from trainer.runs.run import FORMAT_VERSION, Run


@dataclass(frozen=True)
class ClusteredCategories:
    """Categories that the clusters in categories.safetensors assign. The fields are keys of outcome.json."""

    names: list[str]
    """The word categories, then the phrase categories."""
    view: str
    """The view of the word vectors that were clustered."""
    digest: str
    """Identifies the content of categories.safetensors."""


Categories = SharedCategories | ClusteredCategories


@dataclass(frozen=True)
class EnsembleMetadata:
    """The content of outcome.json. The field names are its keys."""

    seeds: list[int]
    """The seeds in the consensus: fewer than were requested if some failed."""
    categories: Categories
    sentence_count: PositiveInt | None = None
    """The number of sentences in each tree file. Version 0.1.0 did not store it."""
    heads: HeadStatistics | None = None
    """None in a run of version 0.1.0, which has a consensus.conllu only if a seed predicts heads."""


def is_finished(run: Run) -> bool:
    return run.ensemble_metadata_path.exists()


def write_ensemble_metadata(run: Run, metadata: EnsembleMetadata) -> None:
    write_json(run.ensemble_metadata_path, FORMAT_VERSION, asdict(metadata))


def delete_ensemble_metadata(run: Run) -> None:
    run.ensemble_metadata_path.unlink(missing_ok=True)


def read_ensemble_metadata(run: Run) -> EnsembleMetadata:
    """Return the validated record, or raise `TreequorumError` if `run` is not a finished run."""
    seed_count = run.manifest.seeds
    if not is_finished(run):
        trained_count = len(run.list_trained_seeds())
        raise TreequorumError(
            f"{run.path}: the run is unfinished ({trained_count} of {seed_count} seeds trained); "
            f"`treequorum train {run.path}` resumes it"
        )
    return read_record(
        run.ensemble_metadata_path,
        EnsembleMetadata,
        FORMAT_VERSION,
        check=partial(_check_metadata, seed_count=seed_count),
        remedy=f"delete it, and `treequorum train {run.path}` writes it again",
    )


def has_flat_consensus(run: Run, metadata: EnsembleMetadata) -> bool:
    """PIoC flattens in its own way, and version 0.1.0, which stored no `heads`, flattened nothing else."""
    settings = run.manifest.settings.parsing
    return settings.flatten and settings.consensus != "pioc" and metadata.heads is not None


def check_seed(run: Run, metadata: EnsembleMetadata, seed: int | None) -> None:
    """Raise `TreequorumError` unless `seed` is None or a member of the consensus."""
    if seed is not None and seed not in metadata.seeds:
        raise TreequorumError(f"{run.path}: has no seed {seed}; its seeds are {metadata.seeds}")


def _check_metadata(metadata: EnsembleMetadata, seed_count: int) -> None:
    seeds = metadata.seeds
    if not seeds or len(set(seeds)) != len(seeds) or not all(0 <= seed < seed_count for seed in seeds):
        raise ValueError(f"seeds must be distinct integers from 0 to {seed_count - 1}")
    if isinstance(metadata.categories, SharedCategories) and len(metadata.categories.sizes) != len(seeds):
        raise ValueError("categories.sizes must have one size for each seed")
