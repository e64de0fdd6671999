"""A toy regression for testing the Trainer on a plain module."""

import gc
import json
import threading
import weakref
from copy import deepcopy

import torch
from torch import nn

from data_store.errors import TreequorumError
from trainer.training.checkpointer import Checkpointer
from trainer.training.data_loader import DatasetLoader
from trainer.training.objective import Loss, Objective
from trainer.training.strategies import SingleDeviceStrategy
from trainer.training.trainer import Trainer, TrainerConfig

OPTIMIZER_FACTORIES = {
    "adamw": lambda parameters: torch.optim.AdamW(parameters, lr=0.02, weight_decay=0.5),
    "sgd": lambda parameters: torch.optim.SGD(parameters, lr=0.02, momentum=0.9, weight_decay=0.1),
}


class SquaredError(Objective):
    def compute_loss(self, module, inputs):
        features, targets = inputs
        return Loss((module(features) - targets).square().sum())


def build_regression_trainer(
    directory,
    strategy=None,
    optimizer_name="adamw",
    hidden_layers=(),
    micro_batch_count=1,
    batch_size=4,
    metrics_logger=None,
    **config,
):
    """Build a trainer of a network with a frozen layer. By default, every third batch has one example."""
    torch.manual_seed(0)
    examples = [(features, features.sum(0, keepdim=True)) for features in torch.randn(14, 3)]
    hidden_layers = deepcopy(hidden_layers)  # Spawned ranks receive them in shared memory.
    frozen_layer = nn.Linear(3, 3).requires_grad_(False)
    module = nn.Sequential(frozen_layer, nn.Linear(3, 5), nn.Tanh(), *hidden_layers, nn.Linear(5, 1))
    return Trainer(
        module=module,
        objective=SquaredError(),
        data_loader=DatasetLoader(
            examples[:9], examples[9:], batch_size, micro_batch_count=micro_batch_count
        ),
        optimizer=OPTIMIZER_FACTORIES[optimizer_name](module.parameters()),
        strategy=strategy or SingleDeviceStrategy(),
        checkpointer=Checkpointer(directory),
        metrics_logger=metrics_logger,
        config=TrainerConfig(**{"max_steps": 8, "validation_interval": 4, **config}),
    )


def assert_same_state(state, expected, atol=0.0, rtol=0.0):
    """Compare two `TrainingState`s; exactly, by default."""
    assert state.step == expected.step
    assert state.position == expected.position
    for name in ("parameters", "optimizer_state", "best_parameters", "losses", "validation_scores"):
        torch.testing.assert_close(getattr(state, name), getattr(expected, name), atol=atol, rtol=rtol)


def train_and_record_leaks(directory, strategy_factory, **options):
    """Train, then write this rank's error and whatever outlived the trainer to `directory/rank-N.json`."""
    threads_before = set(threading.enumerate())
    trainer = build_regression_trainer(directory, strategy_factory(), **options)
    report_path = directory / f"rank-{trainer.strategy.rank}.json"
    parameter = weakref.ref(trainer.module[-1].weight)
    optimizer = weakref.ref(trainer.optimizer)
    error_message = None
    try:
        trainer.train()
    except TreequorumError as error:
        error_message = str(error)
    del trainer
    gc.collect()
    report = {
        "error": error_message,
        "new_threads": [thread.name for thread in set(threading.enumerate()) - threads_before],
        "process_group_count": len(torch.distributed.distributed_c10d._world.pg_map),
        "is_parameter_alive": parameter() is not None,
        "is_optimizer_alive": optimizer() is not None,
    }
    directory.mkdir(exist_ok=True)
    report_path.write_text(json.dumps(report))
