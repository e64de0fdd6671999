"""Train the seeds of a run: build a `Trainer` from the run's settings, and store its result in the run."""

import socket
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor, nn

from data_store.batching.batch import Batch
from data_store.devices import flush_denormals, get_default_device
from trainer.config.schema import TrainingSettings
from trainer.models.base import Model, build_model
from trainer.runs.model_io import save_model
from trainer.runs.run import Run
from trainer.training.checkpointer import Checkpointer
from trainer.training.focus import FocusSpans
from trainer.training.graphed_trainer import GraphedTrainer
from trainer.training.metrics_logger import ProgressLogger
from trainer.training.objective import Loss, Objective
from trainer.training.sentence_loader import SentenceLoader
from trainer.training.stacking import train_in_stacks
from trainer.training.strategies import SingleDeviceStrategy, Strategy, StrategyFactory
from trainer.training.trainer import Trainer, TrainerConfig, ValidationHook

_ADAM_SECOND_MOMENT_DECAY = 0.999


def train_seed(
    run: Run,
    seed: int,
    strategy_factory: StrategyFactory = SingleDeviceStrategy,
    micro_batch_count: int = 1,
    validation_hook: ValidationHook | None = None,
) -> None:
    """Train one seed on the default device, from its last checkpoint, and write its model file.

    Args:
        strategy_factory: For a distributed strategy, every rank calls this function, after it has
            initialised `torch.distributed`.
        micro_batch_count: The number of forward passes into which a rank splits its share of a batch.
        validation_hook: See `Trainer`. Its trainer's `config.random_seed` is the seed.
    """
    trainer = _build_trainer(run, seed, strategy_factory(), micro_batch_count, validation_hook)
    with flush_denormals():
        trainer.train()
    _save_result(run, seed, trainer)


def train_stacked(run: Run, seeds: Sequence[int], validation_hook: ValidationHook | None = None) -> None:
    """Train seeds of one stackable family like `train_seed`, in one forward and backward pass per step."""
    seed_by_trainer = {
        _build_trainer(run, seed, SingleDeviceStrategy(), 1, validation_hook): seed for seed in seeds
    }
    settings = run.manifest.settings.get_seed_settings(seeds[0]).training
    finished_trainers = train_in_stacks(list(seed_by_trainer), partial(build_optimizer, settings=settings))
    with flush_denormals(), closing(finished_trainers):
        for trainer in finished_trainers:
            _save_result(run, seed_by_trainer[trainer], trainer)


def build_optimizer(model: Model, settings: TrainingSettings) -> torch.optim.Adam:
    groups = model.get_parameter_groups(settings.learning_rate, settings.table_learning_rate)
    return torch.optim.Adam(groups, betas=(settings.momentum, _ADAM_SECOND_MOMENT_DECAY), fused=True)


class GrammarObjective(Objective):
    """A `Model`'s loss, with log likelihood as the validation score."""

    score_name = "log likelihood a word"

    def compute_loss(self, module: nn.Module, inputs: Batch) -> Loss:
        output = module(inputs)
        return Loss(output.loss, output.penalty)

    def compute_score(self, module: nn.Module, inputs: Batch) -> Float[Tensor, ""]:
        return module(inputs).log_likelihood.sum()

    def describe_divergence(self, module: nn.Module, inputs: Batch) -> str:
        if not all(vectors.isfinite().all() for vectors in inputs.vectors.values()):
            return "the stored vectors are not finite"
        remedy = "lower training.learning_rate or training.table_learning_rate"
        for name, parameter in module.named_parameters():
            if not parameter.isfinite().all():
                return f"the parameter {name} diverged; {remedy}"
        return f"the model's scores overflowed; {remedy}"


def _build_trainer(
    run: Run, seed: int, strategy: Strategy, micro_batch_count: int, validation_hook: ValidationHook | None
) -> Trainer:
    seed_settings = run.manifest.settings.get_seed_settings(seed)
    settings = seed_settings.training
    focus_run = seed_settings.grammar.focus_run
    model = build_model(run.manifest.settings, run.statistics, seed)
    data_loader = SentenceLoader(
        [shard.path for shard in run.training_shards],
        [shard.path for shard in run.store.held_out],
        settings,
        model.views,
        seed,
        micro_batch_count,
        focus_spans=None if focus_run is None else FocusSpans(run, Path(focus_run)),
    )
    model.fit_initial_parameters(data_loader.iter_sample_batches())
    model.to(get_default_device())
    epoch_ends = data_loader.list_epoch_ends()
    max_steps = max(epoch_ends, default=settings.steps)
    hosts = strategy.all_gather_values(socket.gethostname())
    is_single_pass = isinstance(strategy, SingleDeviceStrategy) and micro_batch_count == 1
    is_graphed = is_single_pass and model.supports_cuda_graphs and get_default_device().type == "cuda"
    trainer_class = GraphedTrainer if is_graphed else Trainer
    return trainer_class(
        module=model,
        objective=GrammarObjective(),
        data_loader=data_loader,
        optimizer=build_optimizer(model, settings),
        strategy=strategy,
        checkpointer=Checkpointer(run.get_seed_directory(seed)),
        metrics_logger=ProgressLogger(
            run.get_tensorboard_directory(seed), run.get_progress_path(seed), max_steps, hosts
        ),
        validation_hook=validation_hook,
        config=TrainerConfig(
            max_steps=max_steps,
            validation_interval=settings.check_every or max_steps,
            validation_steps=epoch_ends,
            max_gradient_norm=settings.max_gradient_norm,
            early_stopping_validations=settings.patience,
            random_seed=seed,
            constant_buffers=True,
        ),
    )


def _save_result(run: Run, seed: int, trainer: Trainer) -> None:
    """On rank 0, write the model file and then mark the seed as done."""
    if trainer.strategy.rank == 0:
        save_model(run, seed, trainer.state.best_parameters, trainer.state.validation_scores)
        assert isinstance(trainer.metrics_logger, ProgressLogger)
        trainer.metrics_logger.report_progress(trainer.state, "done")
