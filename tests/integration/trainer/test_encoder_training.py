"""The two stages that train a transformer, on two ranks under DDP and under DeepSpeed."""

from functools import partial

import pytest
import torch
from local import create_planned_run, run_stages
from ranks import run_on_two_ranks
from toy import generate_toy_corpus, write_transformer

from data_store.encoders.adapter import Adapter
from trainer.pipeline.adapt import adapt_encoder
from trainer.pipeline.distill import train_student, write_teacher_spans
from trainer.pipeline.options import ExecutionOptions
from trainer.runs.distillation import get_student_path
from trainer.runs.run import Run
from trainer.runs.tensor_files import read_tensors

OPTIONS = {
    "ddp": ExecutionOptions(workers_per_seed=2),
    "deepspeed": ExecutionOptions(workers_per_seed=2, strategy="deepspeed", zero_stage=3),
}
SETTINGS = {
    "adapt_steps": 6,
    "adapt_batch_pieces": 20,  # So small that a rank sometimes has no sentence.
    "quantize": False,
    "steps": 1,
    "categories": 4,
    "student": "encoder",
    "student_steps": 3,
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds a run for each strategy, with an adapter file beside it, and one process's adapter."""
    directory = tmp_path_factory.mktemp("ranks")
    corpus = generate_toy_corpus(40, max_length=12)
    encoder = str(write_transformer(directory / "model"))
    functions = []
    for name, options in OPTIONS.items():
        run = run_stages(create_planned_run(directory / name, corpus, encoder=encoder, **SETTINGS), "train")
        shard = run.store.shards[0]
        part_paths = {shard: run.path / "spans.json.gz"}
        write_teacher_spans(run, (0,), shard, part_paths[shard])
        adapter_path = directory / f"{name}.safetensors"
        functions.append(partial(adapt_encoder, run, options, run.path / "adapt", adapter_path))
        functions.append(partial(train_student, run, options, part_paths, run.path / "distill"))
    adapt_encoder(run, ExecutionOptions(), directory / "single", directory / "single.safetensors")
    run_on_two_ranks(functions, directory)
    return directory


@pytest.mark.parametrize("name", OPTIONS)
def test_adaptation_on_two_ranks_matches_one_process(directory, name):
    adapter = Adapter.from_bytes((directory / f"{name}.safetensors").read_bytes())
    expected = Adapter.from_bytes((directory / "single.safetensors").read_bytes())
    torch.testing.assert_close(adapter.embeddings, expected.embeddings, atol=1e-3, rtol=0)
    # Softmax ignores part of a key's update, and Adam amplifies the rounding errors in its gradient.
    names = [name for name in expected.updates if ".key." not in name]
    updates = [adapter.updates[name] for name in names]
    torch.testing.assert_close(updates, [expected.updates[name] for name in names], atol=3e-4, rtol=0)


def test_the_student_is_the_same_under_ddp_and_deepspeed(directory):
    """Dropout differs between ranks, so one process is no reference."""
    parameters, _ = read_tensors(get_student_path(Run(directory / "deepspeed")))
    expected, _ = read_tensors(get_student_path(Run(directory / "ddp")))
    torch.testing.assert_close(parameters, expected, atol=2e-4, rtol=0)
