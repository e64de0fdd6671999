"""The stage of `parse --address`, which parses new text with a finished run."""

from collections.abc import Iterator
from pathlib import Path

from data_store.embeddings.chunks import get_modelled_words
from data_store.embeddings.embed import embed_sentences
from data_store.embeddings.spool import compute_digest
from data_store.embeddings.store import EmbeddingStore, Shard
from data_store.encoders.null import NullEncoder
from evaluation.consensus.parse import Parse
from trainer.pipeline.executor import Executor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.parts import is_part_intact, read_part, write_part
from trainer.pipeline.stage import Stage
from trainer.pipeline.task import Task
from trainer.pipeline.worker_cache import load_run_parser, open_store
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.run import Run


class ParseTextStage(Stage):
    """Reads the text of `store` and writes part files beside it. Vectors are never stored.

    Args:
        seed: The seed to parse with, or None for the consensus.
    """

    activity = "parsing"

    def __init__(self, run: Run, options: ExecutionOptions, store: EmbeddingStore, seed: int | None) -> None:
        super().__init__(run, options)
        self._store = store
        self._seed = seed
        model_records = run.manifest_path.read_bytes() + run.ensemble_metadata_path.read_bytes()
        self._parser_key = compute_digest(model_records + str(seed).encode() + self._digest_parser_files())

    def list_inputs(self) -> list[Path]:
        seeds = read_ensemble_metadata(self.run).seeds if self._seed is None else [self._seed]
        model_paths = [*map(self.run.get_model_path, seeds), *self.run.list_parser_paths()]
        return [*model_paths, self._store.text_path, *self._store.list_source_paths()]

    def list_outputs(self) -> list[Path]:
        return [self._get_part_path(shard) for shard in self._store.shards]

    def is_complete(self) -> bool:
        return all(map(is_part_intact, self.list_outputs()))

    def create_tasks(self, executor: Executor) -> list[Task]:
        arguments = (self.run, self._seed, self._store.path)
        return [
            Task(
                f"parsing {shard.path.stem}",
                parse_text_shard,
                (*arguments, shard, self._get_part_path(shard)),
            )
            for shard in reversed(self._store.shards)
            if not is_part_intact(self._get_part_path(shard))
        ]

    def iter_parses(self) -> Iterator[Parse]:
        """Yield the parses of a complete stage in the order of the text."""
        for path in self.list_outputs():
            yield from map(Parse.from_json, read_part(path))

    def _digest_parser_files(self) -> bytes:
        return "".join(compute_digest(path.read_bytes()) for path in self.run.list_parser_paths()).encode()

    def _get_part_path(self, shard: Shard) -> Path:
        return self._store.path / f"{shard.path.stem}-{self._parser_key}.json.gz"


def parse_text_shard(run: Run, seed: int | None, store_path: Path, shard: Shard, part_path: Path) -> None:
    parser = load_run_parser(run, seed)
    sentences = [sentence.words for sentence in shard.read_sentences()]
    if parser.needs_embedding:
        chunk, _ = open_store(store_path).embed_text(shard, run.path)
    else:
        drop_punctuation = run.manifest.settings.encoder.drop_punctuation
        modelled_words = [get_modelled_words(words, drop_punctuation) for words in sentences]
        chunk, _ = embed_sentences(NullEncoder(), modelled_words, shard.text.first_sentence)
    parses = parser.parse(sentences, chunk)
    write_part(part_path, [parse.to_json() for parse in parses])
