"""Start a run in a directory, or verify that the directory holds the same run."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from data_store.embeddings.spool import CorpusSpool, CorpusSummary
from data_store.embeddings.store import EmbeddingStore, StoreManifest
from data_store.encoders.fitted import check_fitted_files, compute_fitted_digest
from data_store.encoders.registry import NO_ENCODER, EncoderIdentity, check_unchanged, resolve_encoder
from data_store.errors import CorruptFileError, TreequorumError
from data_store.io.atomic import is_partial_file
from trainer.config.model_registry import FAMILIES
from trainer.config.schema import Settings, TrainingSettings, from_dotted
from trainer.runs.run import MAX_SEEDS, Run, RunManifest
from trainer.runs.tree_files import check_tree_file

logger = logging.getLogger(__name__)

DEFAULT_SEED_COUNT = 10
MIN_SAMPLE_WORDS = 2_000_000
"""A corpus of up to this many words is stored whole. A default seed reads 40,000 words."""

_MAX_SCHEDULED_BATCH_WORDS = 800  # The largest batch of the paper's schedule.


def plan_run(run: Run, spool: CorpusSpool, settings: Settings, seed_count: int | None) -> RunManifest:
    """Make every check that needs no writing, and return the manifest. `prepare_run` fills in its store."""
    if seed_count is not None and not 1 <= seed_count <= MAX_SEEDS:
        raise TreequorumError(f"seeds must be from 1 to {MAX_SEEDS:,}, not {seed_count}")
    if not spool.corpus.sentence_count:
        raise TreequorumError("no sentences were given")
    for summary in (spool.corpus, spool.held_out):
        _check_trainable(summary, settings)
    if not run.exists or len(run.list_trained_seeds()) < (seed_count or run.manifest.seeds):
        _check_focus_runs(settings)
    if run.exists:
        if run.manifest.derivations:
            derivation = run.manifest.derivations[-1]
            raise TreequorumError(
                f"{run.path}: was written by `{derivation.command}`, and cannot be trained; "
                f"train its source, {derivation.source}"
            )
        if spool.corpus.digest != run.manifest.corpus:
            raise TreequorumError(f"{run.path}: holds a run on other sentences; choose another --out")
        seed_count = seed_count or run.manifest.seeds
        if run.has_trained:
            manifest = _update_encoder_paths(run.manifest, settings)
            _check_resumable(run, manifest, spool, settings, seed_count)
            return replace(manifest, seeds=seed_count)
    elif run.path.exists() and not _is_empty_directory(run):
        raise TreequorumError(f"{run.path}: holds other files and is not a run; choose another --out")
    manifest = RunManifest(
        corpus=spool.corpus.digest,
        held_out=spool.held_out.digest,
        encoder=_resolve_text_encoder(settings),
        settings=settings,
        store="",
        seeds=seed_count or DEFAULT_SEED_COUNT,
        vision=_resolve_vision_encoder(settings, spool),
        sample_words=_count_sample_words(settings),
    )
    if run.exists and _can_keep_encoder(run, manifest):
        return replace(manifest, encoder=run.manifest.encoder)
    return manifest


def prepare_run(run: Run, manifest: RunManifest, spool: CorpusSpool, stores_directory: Path | None) -> Run:
    """Write the manifest and the store's text. The run must be locked.

    Args:
        stores_directory: The directory that `--store` names, if any.
    """
    if not run.exists:
        run = run.write_manifest(manifest)  # Written first, so that an interrupted start can resume.
    elif not run.has_trained and not _can_keep_encoder(run, manifest):
        run.statistics_path.unlink(missing_ok=True)
        shutil.rmtree(run.encoder_directory, ignore_errors=True)
        shutil.rmtree(run.stages_directory, ignore_errors=True)
    store = _prepare_store(run, manifest, spool, stores_directory)
    return run.write_manifest(replace(manifest, store=_format_store_path(run, store)))


def record_fitted_file(run: Run, name: str) -> None:
    """Add the file `name` of `run.encoder_directory` to the run's encoder, and switch to its store."""
    encoder = run.manifest.encoder
    digest = compute_fitted_digest((run.encoder_directory / name).read_bytes())
    encoder = replace(encoder, fitted_files=(*encoder.fitted_files, (name, digest)))
    previous_path = run.store_path
    store = run.store.create_sibling(encoder)
    run.write_manifest(replace(run.manifest, encoder=encoder, store=_format_store_path(run, store)))
    run.clear_cached_records()
    if previous_path.parent == run.stores_directory and not any(previous_path.glob("*.h5")):
        shutil.rmtree(previous_path)


def count_trainable_sentences(summary: CorpusSummary, settings: Settings, min_length: int = 1) -> int:
    """Count the sentences that every family of the run can train on."""
    max_length = _get_max_length(settings)
    return sum(count for length, count in summary.length_counts.items() if min_length <= length <= max_length)


def _can_keep_encoder(run: Run, manifest: RunManifest) -> bool:
    """Return whether what `run` has fitted to its corpus is intact, and is what `manifest` would fit."""
    stored = run.manifest
    try:
        check_fitted_files(stored.encoder, run)
    except CorruptFileError:
        return False
    # The identity covers the name, which may be spelled differently.
    stored_settings = stored.settings.encoder.model_copy(update={"name": manifest.settings.encoder.name})
    is_same_model = replace(stored.encoder, fitted_files=()) == replace(manifest.encoder, fitted_files=())
    return is_same_model and stored_settings == manifest.settings.encoder


def _format_store_path(run: Run, store: EmbeddingStore) -> str:
    """The path is relative if the store is inside the run, so that the run can be moved."""
    return str(store.path.relative_to(run.path) if store.path.is_relative_to(run.path) else store.path)


def _prepare_store(
    run: Run, manifest: RunManifest, spool: CorpusSpool, stores_directory: Path | None
) -> EmbeddingStore:
    """Reuse the run's store if it matches. Write only inside the run or `stores_directory`.

    The stored path may have been chosen by someone else, so a store elsewhere is only ever read.
    """
    store_manifest = StoreManifest.from_spool(spool, manifest.encoder, manifest.vision)
    parent = stores_directory.absolute() if stores_directory else run.stores_directory
    try:
        store = run.store if run.manifest.store else None
    except CorruptFileError:
        store = None
    if store is not None and store.manifest == store_manifest:
        if store.path.parent == parent and store.path.name != "..":
            store.write_text(spool)
            return store
        # Until a run has embedded its corpus, `record_fitted_file` may write beside its store.
        if stores_directory is None and run.has_embedded:
            shards = [*store.select_shards(manifest.sample_words), *store.held_out]
            if all(shard.is_intact() for shard in shards):
                return store
            logger.warning(
                "%s: is incomplete, and is written to only if --store names %s; embedding inside the run",
                store.path,
                store.path.parent,
            )
    return EmbeddingStore.create(parent, store_manifest, spool)


def _count_sample_words(settings: Settings) -> int:
    """Store at least as many words as any seed reads, so that sampling repeats no sentence."""
    budgets = [
        family.training.steps * _get_max_batch_words(family.training)
        for family in settings.list_family_settings()
    ]
    return max(MIN_SAMPLE_WORDS, *budgets)


def _get_max_batch_words(training: TrainingSettings) -> int:
    if training.batch_words:
        return training.batch_words
    if training.batch_sentences:
        return max(training.batch_sentences) * training.max_length
    return _MAX_SCHEDULED_BATCH_WORDS


def _check_focus_runs(settings: Settings) -> None:
    """The runs that `grammar.focus` names must have trees that no annotation has reached."""
    for family in settings.list_family_settings():
        if family.grammar.focus_run is None:
            continue
        source = Run(Path(family.grammar.focus_run))
        check_tree_file(source, source.spans_path)
        if any(derivation.command == "refine" for derivation in source.manifest.derivations):
            raise TreequorumError(f"setting grammar.focus: {source.path} was refined on annotation")


def _resolve_text_encoder(settings: Settings) -> EncoderIdentity:
    """A run whose models read only words, without cohesion, needs no encoder."""
    families = settings.list_family_settings()
    reads_vectors = any(family.emissions.reads_vectors for family in families)
    if reads_vectors and settings.encoder.name == NO_ENCODER:
        raise TreequorumError(f"setting encoder.name: model {settings.model} needs an encoder")
    name = settings.encoder.name if settings.trains_with_encoder else NO_ENCODER
    identity = resolve_encoder(name, settings.encoder.views, settings.encoder.quantize)
    trains_transformer = {
        "encoder.adapt": settings.encoder.adapt is True,
        "parsing.student": settings.parsing.student == "encoder",
    }
    for key, is_requested in trains_transformer.items():
        if is_requested and not identity.is_transformer:
            raise TreequorumError(f"setting {key}: needs a transformer, and the run's encoder is {name}")
    return identity


def _resolve_vision_encoder(settings: Settings, spool: CorpusSpool) -> EncoderIdentity | None:
    grounded_families = [name for name in settings.families if FAMILIES[name].needs_images]
    if not grounded_families:
        return None
    location = spool.corpus.location_without_image or spool.held_out.location_without_image
    if location is not None:
        raise TreequorumError(
            f"{location}: has no image, which model {grounded_families[0]} needs; "
            "give captions in COCO's JSON, and their directory with --images"
        )
    return resolve_encoder(settings.encoder.vision, ())


def _get_max_length(settings: Settings) -> int:
    return min(family.training.max_length for family in settings.list_family_settings())


def _check_trainable(summary: CorpusSummary, settings: Settings) -> None:
    if summary.sentence_count and not count_trainable_sentences(summary, settings, min_length=2):
        raise TreequorumError(
            f"{summary.source}: no sentence has 2 to {_get_max_length(settings)} words to train on; "
            "split the words with --tokenize, or raise --max-length"
        )


def _update_encoder_paths(manifest: RunManifest, settings: Settings) -> RunManifest:
    """Return `manifest` with the paths that `settings` gives for its local encoders.

    An encoder's content identifies it, so its path may change or be spelled differently.
    """
    stored_values = manifest.settings.to_dotted()
    values = settings.to_dotted()
    identities = {"encoder.name": manifest.encoder, "encoder.vision": manifest.vision}
    for key, identity in identities.items():
        if identity is None or not Path(identity.name).is_absolute():
            continue
        is_path_current = values[key] == stored_values[key] and Path(identity.name).exists()
        if is_path_current or not Path(values[key]).expanduser().exists():
            continue
        current_identity = check_unchanged(identity, values[key])
        # `check_unchanged` accepts other precomputed vectors, which only new text may have.
        if current_identity.version == identity.version:
            identities[key] = current_identity
            stored_values[key] = values[key]
    return replace(
        manifest,
        encoder=identities["encoder.name"] or manifest.encoder,
        vision=identities["encoder.vision"],
        settings=from_dotted(stored_values),
    )


def _check_resumable(
    run: Run, manifest: RunManifest, spool: CorpusSpool, settings: Settings, seed_count: int
) -> None:
    if spool.held_out.digest != manifest.held_out:
        raise TreequorumError(f"{run.path}: holds a run with another --dev; choose another --out")
    if seed_count < manifest.seeds:
        raise TreequorumError(
            f"{run.path}: holds a run with {manifest.seeds} seeds, and --seeds {seed_count} is lower; "
            "choose another --out"
        )
    stored_settings = manifest.settings.to_dotted()
    encoders = {"encoder.name": run.manifest.encoder, "encoder.vision": run.manifest.vision}
    for key, value in settings.to_dotted().items():
        encoder = encoders.get(key)
        is_same_path = encoder is not None and str(Path(value).expanduser().absolute()) == encoder.name
        if value != stored_settings[key] and not is_same_path:
            raise TreequorumError(
                f"{run.path}: holds a run with {key}={stored_settings[key]}, not {value}; choose another "
                f"--out, or resume it with --config {run.config_path}"
            )
    check_unchanged(manifest.encoder)
    check_fitted_files(manifest.encoder, run)


def _is_empty_directory(run: Run) -> bool:
    return run.path.is_dir() and all(
        path == run.lock_path or is_partial_file(path) for path in run.path.iterdir()
    )
