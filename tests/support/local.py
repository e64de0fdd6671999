"""Runs made by the real pipeline stages in this process, which saves Ray's start-up."""

import shutil
from contextlib import closing

from data_store.embeddings.spool import CorpusSpool
from trainer.config.loader import resolve_settings
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.registry import create_stages, run_pipeline
from trainer.runs.planning import plan_run, prepare_run
from trainer.runs.run import Run
from trainer.training.checkpointer import Checkpointer
from treequorum.api.results import write_results


def create_planned_run(directory, corpus, seeds=1, held_out=(), config=None, store=None, **changes):
    settings = resolve_settings(config, changes)
    with closing(CorpusSpool(corpus, held_out, settings.encoder.drop_punctuation)) as spool:
        manifest = plan_run(Run(directory), spool, settings, seeds)
        return prepare_run(Run(directory), manifest, spool, store)


def run_stages(run, last_stage=None):
    run_pipeline(create_stages(run, ExecutionOptions(), last_stage), LocalExecutor())
    return run


def create_embedded_run(directory, corpus, seeds=1, **options):
    return run_stages(create_planned_run(directory, corpus, seeds, **options), "embed")


def create_finished_run(directory, corpus, seeds=1, **options):
    run = run_stages(create_planned_run(directory, corpus, seeds, **options))
    indices = [index for index, sentence in enumerate(corpus) if sentence.tree or sentence.heads]
    write_results(run, [corpus[index] for index in indices], indices)
    return run


def copy_from_checkpoint(run, directory, step):
    """Copy the run as a kill would have left it just after `step`, or before any step if that is 0."""
    shutil.copytree(run.path, directory)
    for path in directory.glob("seed-*/*.safetensors"):
        if path.name != f"checkpoint-{step:08}.safetensors":
            path.unlink()
    assert Run(directory).has_trained == bool(step)
    return Run(directory)


def load_last_parameters(run):
    return Checkpointer(run.get_seed_directory(0)).load().parameters
