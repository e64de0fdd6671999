"""Stacked seeds, and steps without synchronisation. These tests use a GPU if there is one."""

from contextlib import contextmanager, nullcontext
from functools import partial

import pytest
import torch
from families import build_small_model
from local import copy_from_checkpoint, create_embedded_run
from toy import generate_toy_corpus

from data_store.batching.batch import Batch
from data_store.batching.stacked_batch import UniformBatch
from data_store.embeddings.shards import read_shard
from trainer.models.base import build_model
from trainer.runs.progress import read_progress
from trainer.training.checkpointer import Checkpointer
from trainer.training.seeds import build_optimizer, train_seed, train_stacked
from trainer.training.stacking import SeedStack

SETTINGS = {"steps": 16, "check_every": 4, "batch_words": 50, "check_words": 100, "categories": 5}
CLIPPED_NEURAL_SETTINGS = {"model": "neural", "preterminals": 6, "embedding": 8, "max_gradient_norm": 0.5}
CALL_COUNT = 3  # On a GPU, the calls run eagerly, record a graph and replay it.


@pytest.mark.parametrize(
    "model_settings",
    [{"precision": "float32"}, {"model": "multinomial", "depth": 1}, CLIPPED_NEURAL_SETTINGS],
)
def test_stacked_seeds_match_separately_trained_seeds(tmp_path, transformer, model_settings):
    corpus = generate_toy_corpus(80)
    settings = SETTINGS | model_settings
    separate_run = create_embedded_run(tmp_path / "separate", corpus, 3, encoder=transformer, **settings)
    for seed in range(3):
        train_seed(separate_run, seed)
    stacked_run = copy_from_checkpoint(separate_run, tmp_path / "stacked", 12)
    for path in stacked_run.path.glob("seed-0[12]/*.safetensors"):  # Only seed 0 resumes.
        path.unlink()
    train_stacked(stacked_run, range(3))
    for seed in range(3):
        state = Checkpointer(stacked_run.get_seed_directory(seed)).load()
        expected = Checkpointer(separate_run.get_seed_directory(seed)).load()
        torch.testing.assert_close(state.parameters, expected.parameters, atol=1e-3, rtol=0)
        torch.testing.assert_close(state.optimizer_state, expected.optimizer_state, atol=1e-3, rtol=1e-2)
        torch.testing.assert_close(state.losses, expected.losses, atol=1e-3, rtol=0)
        assert stacked_run.get_model_path(seed).exists()
        assert read_progress(stacked_run, seed).state == "done"


def test_a_stack_continues_after_some_seeds_stop_early(tmp_path):
    settings = SETTINGS | {"steps": 40, "check_every": 2, "patience": 1, "table_learning_rate": 1.0}
    corpus = generate_toy_corpus(80)
    separate_run = create_embedded_run(tmp_path / "separate", corpus, 4, model="multinomial", **settings)
    stacked_run = copy_from_checkpoint(separate_run, tmp_path / "stacked", 0)
    for seed in range(4):
        train_seed(separate_run, seed)
    train_stacked(stacked_run, range(4))
    scores = [read_progress(stacked_run, seed).checks for seed in range(4)]
    expected = [read_progress(separate_run, seed).checks for seed in range(4)]
    assert len(set(map(len, expected))) > 1
    torch.testing.assert_close(scores, expected, atol=0.01, rtol=0)


@pytest.fixture
def device(monkeypatch):
    """A GPU, or else the meta device: it holds no values, so any read by the host fails."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    # Neither fused Adam nor autocast supports the meta device.
    monkeypatch.setattr(torch.optim.Adam, "step", lambda _: None)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    return torch.device("meta")


@contextmanager
def raise_on_synchronisation(device):
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


def create_short_run(directory, transformer, family):
    corpus = generate_toy_corpus(20, max_length=5)
    return create_embedded_run(directory, corpus, encoder=transformer, model=family, **SETTINGS)


def gather_batch(run, model, sentence_indices):
    chunk = read_shard(run.store.shards[0].path)
    return Batch.gather([(chunk, index) for index in sentence_indices], model.views)


@pytest.mark.parametrize("family", ["flow", "neural", "compound"])
def test_forward_and_backward_do_not_synchronise(tmp_path, transformer, family, device):
    run = create_short_run(tmp_path, transformer, family)
    model = build_model(run.manifest.settings, run.statistics, 0).to(device)
    batch = gather_batch(run, model, [0, 1])
    with raise_on_synchronisation(device):
        for _ in range(CALL_COUNT):
            model(batch.to(device)).loss.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_a_uniform_batch_needs_no_copy_between_host_and_device(device):
    model = build_small_model("compound").requires_grad_().float().train().to(device)
    word_hashes = torch.zeros(2, 3, dtype=torch.long, device=device)
    with raise_on_synchronisation(device):
        model(UniformBatch.from_tensors(word_hashes)).loss.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize("family", ["flow", "neural"])
def test_a_stacked_step_does_not_synchronise(tmp_path, transformer, device, family):
    run = create_short_run(tmp_path, transformer, family)
    models = [build_model(run.manifest.settings, run.statistics, seed).to(device) for seed in range(2)]
    batches = [(gather_batch(run, model, [0, seed + 1]), 1) for seed, model in enumerate(models)]
    optimizer_factory = partial(build_optimizer, settings=run.manifest.settings.training)
    with raise_on_synchronisation(device):
        stack = SeedStack(
            {model: optimizer_factory(model) for model in models}, optimizer_factory, max_gradient_norm=3
        )
        for _ in range(CALL_COUNT):
            losses = stack.step(batches)
    assert losses.shape == (2,)
