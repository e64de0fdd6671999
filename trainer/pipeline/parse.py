"""The stage that parses a run's corpus shard by shard, and joins the parts into its tree files."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from data_store.embeddings.chunks import EmbeddedChunk
from data_store.embeddings.shards import read_shard
from data_store.embeddings.spool import compute_digest
from data_store.embeddings.store import Shard
from data_store.errors import CorruptFileError
from data_store.io.atomic import write_atomically
from data_store.io.garbage_collection import disable_gc
from data_store.trees import Tree
from evaluation.consensus.flattening import flatten_parse
from evaluation.consensus.parse import Parse
from trainer.config.model_registry import get_family
from trainer.config.schema import Settings
from trainer.pipeline.executor import Executor
from trainer.pipeline.parts import is_part_intact, read_part, write_part
from trainer.pipeline.stage import Stage
from trainer.pipeline.task import Task
from trainer.pipeline.worker_cache import load_ensemble, open_store
from trainer.runs.cluster_io import load_labeler
from trainer.runs.ensemble_metadata import (
    ClusteredCategories,
    EnsembleMetadata,
    delete_ensemble_metadata,
    has_flat_consensus,
    is_finished,
    read_ensemble_metadata,
    write_ensemble_metadata,
)
from trainer.runs.head_statistics import HeadStatistics
from trainer.runs.run import Run
from trainer.runs.tree_files import check_tree_file

_ALIGNMENT_SHARD_COUNT = 6  # The first shards are small: six hold about 8,000 words.
_CLUSTERED_SHARD_COUNT = 3  # At most this many full shards are clustered too.


class ParseStage(Stage):
    """Writes the consensus of the seeds that have a model, and each seed's trees."""

    activity = "parsing"

    def list_inputs(self) -> list[Path]:
        embeds_shards = len(self.run.training_shards) < len(self.run.store.shards)
        return self.run.store.list_source_paths() if embeds_shards else []

    def list_outputs(self) -> list[Path]:
        run = self.run
        return [
            run.consensus_path,
            run.spans_path,
            run.pioc_path,
            run.get_dependencies_path(),
            *map(run.get_parses_path, run.list_trained_seeds()),
            *map(run.get_dependencies_path, self._list_dependency_seeds()),
        ]

    def is_complete(self) -> bool:
        if not is_finished(self.run):
            return False
        try:
            metadata = read_ensemble_metadata(self.run)
            paths = self.list_outputs()
            if metadata.heads is None and not self._list_dependency_seeds():
                paths.remove(self.run.get_dependencies_path())
            for path in paths:
                check_tree_file(self.run, path)
            if isinstance(metadata.categories, ClusteredCategories):
                load_labeler(self.run, metadata.categories.digest)
            return metadata.seeds == self.run.list_trained_seeds()
        except CorruptFileError:
            return False

    def create_tasks(self, executor: Executor) -> list[Task]:
        find_categories = (
            cluster_categories if _uses_clusters(self.run.manifest.settings) else align_categories
        )
        alignment = Task("aligning the categories", find_categories, (self.run,), is_exclusive=True)
        self._metadata: EnsembleMetadata = self.run_task(executor, alignment)
        stored_shards = set(self.run.training_shards)
        return [
            Task(
                f"parsing {shard.path.name}",
                parse_shard,
                (self.run, self._metadata, shard, shard in stored_shards),
            )
            for shard in reversed(self.run.store.shards)
        ]

    def finalize(self) -> None:
        sentence_count = 0
        with ExitStack() as stack:
            partial_paths = {
                path: stack.enter_context(write_atomically(path)) for path in self.list_outputs()
            }
            for shard in self.run.store.shards:
                part = read_part(_get_part_path(self.run, self._metadata, shard))
                sentence_count += part[_get_part_key(self.run, self.run.consensus_path)].count("\n")
                for path, partial_path in partial_paths.items():
                    with partial_path.open("ab") as file:
                        file.write(part[_get_part_key(self.run, path)].encode())
            # The tree files are replaced one at a time, so the run is unfinished until all are.
            delete_ensemble_metadata(self.run)
        write_ensemble_metadata(self.run, replace(self._metadata, sentence_count=sentence_count))
        shutil.rmtree(self.run.parts_directory)

    def _list_dependency_seeds(self) -> list[int]:
        settings = self.run.manifest.settings
        return [seed for seed in self.run.list_trained_seeds() if get_family(settings, seed).predicts_heads]


def align_categories(run: Run) -> EnsembleMetadata:
    """Learn shared categories on the first shards, and on one from the middle of the corpus."""
    shards = run.training_shards
    middle_index = _ALIGNMENT_SHARD_COUNT + len(shards) // 2
    sample = shards[:_ALIGNMENT_SHARD_COUNT] + shards[middle_index : middle_index + 1]
    seeds = run.list_trained_seeds()
    chunks = [read_shard(shard.path) for shard in sample]
    heads = _learn_head_statistics(run, _parse_sample(run, sample, chunks), chunks)
    return EnsembleMetadata(seeds, load_ensemble(run, tuple(seeds)).learn_categories(chunks), heads=heads)


def cluster_categories(run: Run) -> EnsembleMetadata:
    """Cluster the words of a sample of shards, and the phrases that one seed finds in the first of them."""
    from trainer.inference.cluster_labels import fit_clusters

    shards = run.training_shards
    later_shards = shards[_ALIGNMENT_SHARD_COUNT:]
    sample = (
        shards[:_ALIGNMENT_SHARD_COUNT] + later_shards[:: len(later_shards) // _CLUSTERED_SHARD_COUNT + 1]
    )
    chunks = [read_shard(shard.path) for shard in sample]
    shard_trees = _parse_sample(run, sample[: _ALIGNMENT_SHARD_COUNT + 1], chunks)
    categories = fit_clusters(run, chunks, list(chain.from_iterable(shard_trees)))
    heads = _learn_head_statistics(run, shard_trees, chunks)
    return EnsembleMetadata(run.list_trained_seeds(), categories, heads=heads)


def _parse_sample(run: Run, shards: Sequence[Shard], chunks: Sequence[EmbeddedChunk]) -> list[list[Tree]]:
    """Return the first seed's trees over the modelled words of each shard. Further `chunks` are ignored."""
    parser = load_ensemble(run, (run.list_trained_seeds()[0],))
    return [
        parser.parse_modelled_words([sentence.words for sentence in shard.read_sentences()], chunk)
        for shard, chunk in zip(shards, chunks, strict=False)
    ]


def _learn_head_statistics(
    run: Run, shard_trees: Sequence[Sequence[Tree]], chunks: Sequence[EmbeddedChunk]
) -> HeadStatistics:
    from trainer.inference.heads import HeadFinder

    return HeadFinder.from_run(run, None).learn_statistics(zip(shard_trees, chunks, strict=False))


def _uses_clusters(settings: Settings) -> bool:
    """Clusters need vectors at parse time, which only a family that emits vectors guarantees."""
    reads_vectors = any(family.emissions.reads_vectors for family in settings.list_family_settings())
    return reads_vectors and settings.parsing.labels == "clusters"


@disable_gc()
def parse_shard(run: Run, metadata: EnsembleMetadata, shard: Shard, is_stored: bool) -> None:
    """Write the shard's part: its text for each tree file. A shard that is not stored is embedded now."""
    from trainer.inference.heads import HeadFinder

    part_path = _get_part_path(run, metadata, shard)
    if is_part_intact(part_path):
        return
    sentences = shard.read_sentences()
    chunk = read_shard(shard.path) if is_stored else open_store(run.store_path).embed_text(shard, run.path)[0]
    parser = load_ensemble(run, tuple(metadata.seeds))
    parses = parser.parse_shard([sentence.words for sentence in sentences], chunk, metadata.categories)

    head_finder = HeadFinder.from_run(run, metadata.heads)
    consensus = _assign_identifiers(head_finder.add_heads(parses.consensus, chunk), shard)
    if has_flat_consensus(run, metadata):
        consensus = list(map(flatten_parse, consensus))
    lines: dict[Path, Iterable[str]] = {
        run.consensus_path: map(str, consensus),
        run.spans_path: map(Parse.to_json, consensus),
        run.get_dependencies_path(): map(Parse.to_conllu, consensus),
        run.pioc_path: map(str, parses.pioc),
    }
    for seed, trees in parses.seed_trees.items():
        lines[run.get_parses_path(seed)] = map(str, trees)
    for seed, seed_parses in parses.seed_dependencies.items():
        lines[run.get_dependencies_path(seed)] = map(Parse.to_conllu, _assign_identifiers(seed_parses, shard))
    texts = {_get_part_key(run, path): "\n".join(file_lines) + "\n" for path, file_lines in lines.items()}
    write_part(part_path, texts)


def _assign_identifiers(parses: Sequence[Parse], shard: Shard) -> list[Parse]:
    numbered_parses = enumerate(parses, start=shard.text.first_sentence + 1)
    return [replace(parse, identifier=str(number)) for number, parse in numbered_parses]


def _get_part_key(run: Run, tree_file: Path) -> str:
    return tree_file.relative_to(run.path).as_posix()


def _get_part_path(run: Run, metadata: EnsembleMetadata, shard: Shard) -> Path:
    """The name identifies the seeds, clusters and head statistics, so that no part outlives a change."""
    digest = metadata.categories.digest if isinstance(metadata.categories, ClusteredCategories) else ""
    ensemble_key = compute_digest(f"{metadata.seeds}{digest}{metadata.heads}".encode())
    return run.parts_directory / f"{shard.path.stem}-{ensemble_key}.json.gz"
