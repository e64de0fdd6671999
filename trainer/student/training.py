"""Train a student network on examples, with the common `Trainer`."""

import itertools
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data_store.devices import flush_denormals
from trainer.student.batch import StudentBatch
from trainer.student.config import StudentConfig
from trainer.student.examples import Example
from trainer.student.network import StudentNetwork
from trainer.training.checkpointer import Checkpointer
from trainer.training.data_loader import Position, RankBatch, load_micro_batches
from trainer.training.learning_rates import schedule_learning_rates
from trainer.training.metrics_logger import MetricsLogger
from trainer.training.objective import Loss, Objective
from trainer.training.strategies.base import Strategy
from trainer.training.strategies.single_device import SingleDeviceStrategy
from trainer.training.trainer import Trainer, TrainerConfig

_LENGTH_NOISE = 0.15
_WARMUP_FRACTION = 0.05


@dataclass(frozen=True)
class TrainingConfig:
    """AdamW with a short warm-up and a linear decay to zero.

    Attributes:
        representation_learning_rate: For the representation's parameters; `learning_rate` if None.
        validation_interval: Steps between validations and checkpoints; None for the last step only.
    """

    steps: int
    batch_words: int = 400
    learning_rate: float = 3e-3
    representation_learning_rate: float | None = None
    weight_decay: float = 0.01
    validation_interval: int | None = None
    random_seed: int = 0


class StudentObjective(Objective):
    score_name = "log probability per word"

    def compute_loss(self, module: nn.Module, inputs: StudentBatch) -> Loss:
        return Loss(module(inputs))


@dataclass(frozen=True)
class ExampleLoader:
    """A `DataLoader` of `StudentBatch`es, each with sentences of similar length. Sizes count words."""

    examples: Sequence[Example]
    validation_examples: Sequence[Example]
    config: StudentConfig
    training: TrainingConfig

    def iter_batches(self, start: Position, rank: int, world_size: int) -> Generator[RankBatch, None, None]:
        first_epoch, first_batch = start or (0, 0)
        for epoch in itertools.count(first_epoch):
            groups = self._group_examples(self.examples, epoch)
            for index in range(first_batch, len(groups)):
                yield self._load_batch(groups[index], rank, world_size)._replace(
                    next_position=(epoch, index + 1)
                )
            first_batch = 0

    def iter_validation_batches(self, rank: int, world_size: int) -> Iterator[RankBatch]:
        for group in self._group_examples(self.validation_examples, epoch=0):
            yield self._load_batch(group, rank, world_size)

    def _group_examples(self, examples: Sequence[Example], epoch: int) -> list[list[Example]]:
        rng = np.random.default_rng([self.training.random_seed, epoch])
        lengths = np.array([len(example.words) for example in examples])
        order = np.argsort(lengths * rng.lognormal(sigma=_LENGTH_NOISE, size=len(lengths)))
        word_offsets = lengths[order].cumsum() - lengths[order]
        group_count = max(1, round(lengths.sum() / self.training.batch_words))
        boundaries = np.flatnonzero(np.diff(word_offsets * group_count // lengths.sum())) + 1
        groups = [[examples[index] for index in indices] for indices in np.split(order, boundaries)]
        return [groups[index] for index in rng.permutation(len(groups))]

    def _load_batch(self, examples: Sequence[Example], rank: int, world_size: int) -> RankBatch:
        def gather_examples(partition: Sequence[Example]) -> StudentBatch:
            return StudentBatch.gather(partition, self.config, with_targets=True)

        partitions = [examples[offset::world_size] for offset in range(world_size)]
        word_count = sum(len(example.words) for example in examples)
        return RankBatch(load_micro_batches(partitions, gather_examples, rank, world_size), word_count)


def train_network(
    network: StudentNetwork, examples: Sequence[Example], training: TrainingConfig, **options: Any
) -> StudentNetwork:
    """Train `network` with the `options` of `train_parameters`, and return it in evaluation mode."""
    network.load_state_dict(train_parameters(network, examples, training, **options), strict=False)
    return network.eval()


def train_parameters(
    network: StudentNetwork,
    examples: Sequence[Example],
    training: TrainingConfig,
    *,
    validation_examples: Sequence[Example] = (),
    strategy: Strategy | None = None,
    checkpoint_directory: Path | None = None,
    metrics_logger: MetricsLogger | None = None,
) -> dict[str, Tensor]:
    """Train `network` on its device, and return its trained parameters, which DeepSpeed may not leave in it.

    Args:
        validation_examples: If given, the parameters with the best score on them are kept, not the last.
        strategy: By default, one process.
        checkpoint_directory: Where training resumes from. By default no checkpoint outlives the call.
    """
    examples = [example for example in examples if example.is_modelled]
    validation_examples = [example for example in validation_examples if example.is_modelled]
    optimizer = _create_optimizer(network, training)
    with tempfile.TemporaryDirectory() as temporary_directory, flush_denormals():
        trainer = Trainer(
            module=network,
            objective=StudentObjective(),
            data_loader=ExampleLoader(
                examples, validation_examples or examples[:1], network.config, training
            ),
            optimizer=optimizer,
            strategy=strategy or SingleDeviceStrategy(),
            checkpointer=Checkpointer(checkpoint_directory or Path(temporary_directory)),
            metrics_logger=metrics_logger,
            config=TrainerConfig(
                max_steps=training.steps,
                validation_interval=training.validation_interval or training.steps,
                random_seed=training.random_seed,
                constant_buffers=True,
            ),
        )
        schedule_learning_rates(trainer, _WARMUP_FRACTION, decay_fraction=1.0)
        state = trainer.train()
    return state.best_parameters if validation_examples else state.parameters


def _create_optimizer(network: StudentNetwork, training: TrainingConfig) -> torch.optim.Optimizer:
    groups: dict[float, list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        representation_rate = (
            training.representation_learning_rate if name.startswith("representation.") else None
        )
        if parameter.requires_grad:
            groups.setdefault(representation_rate or training.learning_rate, []).append(parameter)
    return torch.optim.AdamW(
        [{"params": parameters, "lr": rate} for rate, parameters in groups.items()],
        betas=(0.9, 0.98),
        weight_decay=training.weight_decay,
        fused=True,
    )
