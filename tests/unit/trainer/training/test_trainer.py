"""The Trainer on a plain module, in one process."""

import re
import threading
from pathlib import Path

import pytest
import torch
from regression import OPTIMIZER_FACTORIES, SquaredError, assert_same_state, build_regression_trainer
from torch import nn

from data_store.errors import CorruptFileError, TreequorumError
from trainer.runs.tensor_files import read_tensors, write_tensors
from trainer.training import checkpointer
from trainer.training.checkpointer import Checkpointer
from trainer.training.metrics_logger import MetricsLogger

MANUAL_PATH = Path(__file__).parents[4] / "docs" / "training.md"


def test_the_manuals_example_fits_its_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)
    namespace = {}
    exec(example, namespace)
    expected = {"weight": torch.tensor([[3.0]]), "bias": torch.tensor([1.0])}
    torch.testing.assert_close(namespace["state"].best_parameters, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("micro_batch_count", [1, 3])
def test_updates_equal_those_of_a_plain_torch_loop(tmp_path, micro_batch_count):
    trainer = build_regression_trainer(tmp_path, optimizer_name="sgd", micro_batch_count=micro_batch_count)
    state = trainer.train()

    reference = build_regression_trainer(tmp_path / "unused", optimizer_name="sgd")
    batches = reference.data_loader.iter_batches((), rank=0, world_size=1)
    losses = []
    for _ in range(8):
        features, targets = next(batches).micro_batches[0].inputs
        loss = nn.functional.mse_loss(reference.module(features), targets)
        loss.backward()
        reference.optimizer.step()
        reference.optimizer.zero_grad()
        losses.append(loss.item())
    torch.testing.assert_close(trainer.module.state_dict(), reference.module.state_dict())
    expected_losses = [(4, sum(losses[:4]) / 4), (8, sum(losses[4:]) / 4)]
    torch.testing.assert_close(state.losses, expected_losses, atol=1e-5, rtol=0)


@pytest.mark.parametrize("micro_batch_count", [1, 3])
def test_clipping_limits_the_norm_of_the_global_batchs_gradient(tmp_path, micro_batch_count):
    options = {"max_steps": 1, "max_gradient_norm": 0.01, "micro_batch_count": micro_batch_count}
    trainer = build_regression_trainer(tmp_path, **options)
    trainer.optimizer = torch.optim.SGD(trainer.module.parameters(), lr=1)
    initial = nn.utils.parameters_to_vector(trainer.module.parameters())
    trainer.train()
    update = nn.utils.parameters_to_vector(trainer.module.parameters()) - initial
    assert update.norm().item() == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize("optimizer_name", OPTIMIZER_FACTORIES)
def test_resuming_is_exact_with_dropout_and_batch_normalisation(tmp_path, optimizer_name):
    def train_module(name, max_steps):
        hidden_layers = [nn.BatchNorm1d(5), nn.Dropout()]
        options = {"optimizer_name": optimizer_name, "hidden_layers": hidden_layers, "batch_size": 3}
        return build_regression_trainer(tmp_path / name, max_steps=max_steps, **options).train()

    expected = train_module("uninterrupted", max_steps=12)
    train_module("resumed", max_steps=4)
    assert_same_state(train_module("resumed", max_steps=12), expected)
    assert expected.parameters["3.num_batches_tracked"] == 12


def test_frozen_parameters_are_not_stored(tmp_path):
    state = build_regression_trainer(tmp_path).train()
    assert set(state.parameters) == {"1.weight", "1.bias", "3.weight", "3.bias"}


def test_early_stopping_keeps_the_best_parameters(tmp_path):
    class ScriptedScores(SquaredError):
        scores = iter([1.0, 3.0, 2.0, 3.0, 9.0])

        def compute_score(self, module, inputs):
            return torch.tensor(next(self.scores))

    options = {"batch_size": 5, "validation_interval": 1}
    trainer = build_regression_trainer(tmp_path / "stopped", early_stopping_validations=2, **options)
    trainer.objective = ScriptedScores()
    state = trainer.train()
    assert state.step == 4
    expected = build_regression_trainer(tmp_path / "two_steps", max_steps=2, **options).train()
    torch.testing.assert_close(state.best_parameters, expected.parameters, atol=0, rtol=0)


def test_the_last_step_is_saved_and_two_checkpoints_are_kept(tmp_path):
    build_regression_trainer(tmp_path, max_steps=13).train()
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["checkpoint-00000012.safetensors", "checkpoint-00000013.safetensors"]


def test_training_leaves_no_thread_and_restores_the_random_state(tmp_path):
    trainer = build_regression_trainer(tmp_path, metrics_logger=MetricsLogger(tmp_path / "tensorboard"))
    threads = set(threading.enumerate())
    random_state = torch.get_rng_state()
    trainer.train()
    assert set(threading.enumerate()) <= threads
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_failed_checkpoint_write_is_raised(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(checkpointer, "write_tensors", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        build_regression_trainer(tmp_path, max_steps=4).train()


def test_a_non_finite_validation_score_is_raised_before_its_checkpoint(tmp_path):
    trainer = build_regression_trainer(tmp_path)
    features, _ = trainer.data_loader.validation_dataset[0]
    features.fill_(torch.nan)
    with pytest.raises(TreequorumError, match="validation score is not finite at step 4"):
        trainer.train()
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_of_another_module_is_refused(tmp_path):
    build_regression_trainer(tmp_path).train()
    trainer = build_regression_trainer(tmp_path, hidden_layers=[nn.Linear(5, 5)])
    with pytest.raises(
        CorruptFileError, match=r"00000008.safetensors: does not fit the model \(tensor '3.bias'"
    ):
        trainer.train()


def test_optimizer_state_of_another_shape_is_refused(tmp_path):
    build_regression_trainer(tmp_path).train()
    path = Checkpointer(tmp_path).get_path(8)
    tensors, notes = read_tensors(path)
    write_tensors(path, tensors | {"moments/exp_avg/1.bias": torch.zeros(2)}, notes)
    with pytest.raises(CorruptFileError, match=r"'exp_avg/1.bias' has shape \[2\], not \[5\]"):
        build_regression_trainer(tmp_path).train()


@pytest.mark.parametrize(
    ("extra_tensors", "changed_notes", "cause"),
    [
        ({}, {"step": "8"}, "step"),
        ({}, {"cursor": [-1, 0]}, "cursor"),
        ({}, {"checks": [[4]]}, "checks"),
        ({"gradients/1.bias": torch.zeros(5)}, {}, "unexpected tensor"),
    ],
)
def test_an_invalid_checkpoint_is_logged_and_skipped(tmp_path, caplog, extra_tensors, changed_notes, cause):
    build_regression_trainer(tmp_path).train()
    path = Checkpointer(tmp_path).get_path(8)
    tensors, notes = read_tensors(path)
    write_tensors(path, tensors | extra_tensors, notes | changed_notes)
    assert Checkpointer(tmp_path).load().step == 4
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert record.getMessage().startswith(f"{path}: is damaged ({cause}")
