"""The stage that writes the shards that training reads, and the corpus statistics."""

import logging
from itertools import islice
from pathlib import Path

from data_store.embeddings.store import Shard
from data_store.encoders.registry import CHARACTERS
from data_store.errors import CorruptFileError
from trainer.pipeline.executor import Executor
from trainer.pipeline.stage import Stage
from trainer.pipeline.task import Task
from trainer.pipeline.worker_cache import open_store
from trainer.runs.run import Run

logger = logging.getLogger(__name__)

_UNKNOWN_WORD_WARNING_FRACTION = 0.05


class EmbedStage(Stage):
    activity = "embedding"

    def list_inputs(self) -> list[Path]:
        store = self.run.store
        paths = [store.text_path]
        if not all(shard.path.exists() for shard in self._list_shards()):
            paths += store.list_source_paths()
        return paths

    def list_outputs(self) -> list[Path]:
        paths = [self.run.statistics_path, *(shard.path for shard in self._list_shards())]
        return [*paths, self.run.character_table_path] if self._learns_encoder else paths

    def is_complete(self) -> bool:
        # Before training starts, the statistics on disk may be those of an earlier encoder.
        if not self.run.has_trained or self._learns_encoder:
            return False
        return super().is_complete() and all(shard.is_intact() for shard in self._list_shards())

    def create_tasks(self, executor: Executor) -> list[Task]:
        if self._learns_encoder:
            self.run_task(executor, Task("the character encoder", ensure_character_encoder, (self.run,)))
        # The first shards are small. Scheduled last, they keep every worker busy to the end.
        shards = reversed(self._list_shards())
        return [Task(f"embedding {shard.path.name}", embed_shard, (self.run, shard)) for shard in shards]

    def finalize(self) -> None:
        if self.run.has_trained and self.run.statistics_path.exists():
            return  # Trained parameters depend on the stored statistics.
        statistics = self.run.store.compute_statistics(self.run.training_shards)
        self.run.write_statistics(statistics)
        unknown_fraction = statistics.unknown_words / statistics.words
        if unknown_fraction > _UNKNOWN_WORD_WARNING_FRACTION:
            logger.warning(
                "%s does not know %.0f%% of the words; `--encoder characters` learns from the corpus alone",
                self.run.manifest.encoder.name,
                100 * unknown_fraction,
            )

    @property
    def _learns_encoder(self) -> bool:
        return self.run.manifest.encoder.kind == CHARACTERS

    def _list_shards(self) -> list[Shard]:
        return [*self.run.training_shards, *self.run.store.held_out]


def ensure_character_encoder(run: Run) -> None:
    from data_store.encoders import characters

    try:
        characters.CharacterEncoder(run.character_table_path)
    except CorruptFileError:
        sentences = islice(run.store.iter_modelled_sentences(), characters.MAX_TRAINING_SENTENCES)
        characters.train_character_encoder(sentences, run.character_table_path)


def embed_shard(run: Run, shard: Shard) -> None:
    open_store(run.store_path).ensure_shard(shard, run.path)
