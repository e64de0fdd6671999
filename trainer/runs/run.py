"""A run: its directory, and the manifest that identifies it. docs/formats.md lists the files."""

import os
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PlainValidator, PositiveInt

from data_store.embeddings.store import CorpusStatistics, EmbeddingStore, Shard
from data_store.encoders.registry import EncoderIdentity, check_unchanged
from data_store.errors import TreequorumError
from data_store.io.atomic import write_text
from data_store.io.json_files import read_record, write_json
from data_store.run_directory import RunDirectory
from trainer.config.loader import format_yaml
from trainer.config.schema import RELEASED_VALUES, Settings, from_dotted, to_dotted

FORMAT_VERSION = 1
MAX_SEEDS = 1_000


def _validate_settings(value: object) -> Settings:
    """Validate as a configuration file is validated, not in the strict mode of other stored fields."""
    if isinstance(value, dict):
        return from_dotted(RELEASED_VALUES | to_dotted(value))
    return Settings.model_validate(value)


@dataclass(frozen=True)
class Derivation:
    """One `refine` or `distill` that led to a run. The field names are keys of run.json.

    Attributes:
        source: The directory of the run that the command read.
        files: The treebanks or texts that it read.
        sentences: The number of sentences that the new parser learned from.
        words: The number of words in those sentences.
    """

    command: Literal["refine", "distill"]
    source: str
    files: tuple[str, ...]
    sentences: int
    words: int


@dataclass(frozen=True)
class RunManifest:
    """The content of run.json. The field names are its keys."""

    corpus: str
    """A digest of the corpus's words."""
    held_out: str
    """A digest of the words of the `--dev` sentences."""
    encoder: EncoderIdentity
    settings: Annotated[Settings, PlainValidator(_validate_settings)]
    store: str
    """The embedding store's path; relative if it is inside the run, so that the run can be moved."""
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)]
    """The number of seeds requested."""
    vision: EncoderIdentity | None = None
    sample_words: PositiveInt | None = None
    """The size of the sample of the corpus that training reads, or None for the whole corpus."""
    derivations: tuple[Derivation, ...] = ()
    """The commands that derived this run from an induced one, oldest first."""


@dataclass(frozen=True)
class Run(RunDirectory):
    """A run directory with cached access to its validated records.

    Attributes:
        encoder_path: The current path of the run's encoder, if it has moved.
    """

    encoder_path: str | None = None

    def bind_encoder_path(self, encoder_path: str | os.PathLike[str] | None) -> "Run":
        """Return this run with the current path of its encoder. Nothing is written."""
        return self if encoder_path is None else Run(self.path, os.fspath(encoder_path))

    def locate_encoder(self) -> EncoderIdentity:
        """Return the encoder's identity with its current path, after checking that it has not changed."""
        return check_unchanged(self.manifest.encoder, self.encoder_path)

    @cached_property
    def manifest(self) -> RunManifest:
        """Every command reads this first, so it also checks that the run is safe to read."""
        if not self.exists:
            reason = "it has no run.json" if self.path.is_dir() else "there is no such directory"
            raise TreequorumError(f"{self.path}: is not a run ({reason})")
        self.check_readable()
        return read_record(self.manifest_path, RunManifest, FORMAT_VERSION)

    def write_manifest(self, manifest: RunManifest) -> "Run":
        """Write run.json and config.yaml, and return the run without cached records."""
        content = asdict(manifest) | {"settings": manifest.settings.model_dump(mode="json")}
        write_json(self.manifest_path, FORMAT_VERSION, content)
        write_text(self.config_path, format_yaml(manifest.settings))
        return Run(self.path)

    @property
    def is_refined(self) -> bool:
        """Whether the run's parser is one that `refine` trained."""
        derivations = self.manifest.derivations
        return bool(derivations) and derivations[-1].command == "refine"

    @property
    def has_student(self) -> bool:
        """Whether a student network replaces the seeds' consensus, beneath any refinement."""
        is_distilled = any(derivation.command == "distill" for derivation in self.manifest.derivations)
        return is_distilled or self.student_model_path.exists()

    @property
    def induced_spans_path(self) -> Path:
        """The parses of the corpus without any refinement, in the format of consensus.jsonl."""
        return self.refinement_directory / "induced.jsonl" if self.is_refined else self.spans_path

    def list_parser_paths(self) -> list[Path]:
        """Return the files that parsing needs besides the seeds' models."""
        paths = (
            [self.student_model_path] if self.has_student else sorted(self.distillation_directory.glob("*"))
        )
        return [*paths, self.refined_model_path, self.corrections_path] if self.is_refined else paths

    def list_trained_seeds(self) -> list[int]:
        return [seed for seed in range(self.manifest.seeds) if self.get_model_path(seed).exists()]

    @cached_property
    def store_path(self) -> Path:
        """The embedding store's directory, which is checked here because most commands never open it."""
        self.check_readable([self.stores_directory])
        return self.path / self.manifest.store

    @cached_property
    def store(self) -> EmbeddingStore:
        return EmbeddingStore(self.store_path)

    @property
    def training_shards(self) -> list[Shard]:
        """The shards that training reads."""
        return self.store.select_shards(self.manifest.sample_words)

    @cached_property
    def statistics(self) -> CorpusStatistics:
        """Stored in the run, because its models need the statistics even after the store is deleted."""
        return read_record(
            self.statistics_path, CorpusStatistics, FORMAT_VERSION, check=self._check_statistics
        )

    def write_statistics(self, statistics: CorpusStatistics) -> None:
        write_json(self.statistics_path, FORMAT_VERSION, asdict(statistics))

    @staticmethod
    def _check_statistics(statistics: CorpusStatistics) -> None:
        mean_sizes = {view: len(vector) for view, vector in statistics.means.items()}
        deviation_sizes = {view: len(vector) for view, vector in statistics.deviations.items()}
        if mean_sizes != deviation_sizes or len(statistics.image_mean) != len(statistics.image_deviation):
            raise ValueError("means and deviations differ in shape")

    def __getstate__(self) -> dict[str, Path]:
        return {"path": self.path}  # Cached records may be large or stale, so they are not pickled.
