"""The training loop, for any `nn.Module` under any strategy. docs/training.md has an example."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils._pytree import tree_map

from data_store.errors import TreequorumError
from trainer.runs.tensor_files import check_tensor_shapes, copy_tensors
from trainer.training.checkpointer import Checkpointer
from trainer.training.data_loader import DataLoader, MicroBatch, RankBatch
from trainer.training.metrics_logger import MetricsLogger
from trainer.training.objective import Objective
from trainer.training.state import TrainingState
from trainer.training.strategies.base import (
    Strategy,
    copy_to_cpu,
    get_trainable_parameters,
    split_state_name,
)

ValidationHook = Callable[["Trainer"], None]


@dataclass(frozen=True)
class TrainerConfig:
    max_steps: int
    validation_interval: int
    """Steps between validations. Each validation, and so the last step, writes a checkpoint."""
    validation_steps: Collection[int] = ()
    """Further steps after which to validate, such as the last step of each epoch."""
    max_gradient_norm: float | None = None
    """A gradient with a greater Euclidean norm, over all parameters, is scaled down to this norm."""
    early_stopping_validations: int | None = None
    """Training stops after this many validations in a row without a new best score."""
    log_interval: int = 10
    """Steps between points of the loss curve. On a GPU, each point synchronises with the device."""
    random_seed: int = 0
    constant_buffers: bool = False
    """Whether training leaves the module's buffers unchanged, so that checkpoints can omit them."""


class Trainer:
    """Trains `module` from the checkpointer's newest checkpoint, or from its current parameters.

    Under a distributed strategy, every rank builds the same trainer and calls `train`.

    Args:
        module: Already on its device. Frozen parameters are neither updated nor stored.
        optimizer: Holds all trainable parameters of `module`.
        validation_hook: Called with the trainer after each validation, before its checkpoint.
    """

    def __init__(
        self,
        *,
        module: nn.Module,
        objective: Objective,
        data_loader: DataLoader,
        optimizer: Optimizer,
        strategy: Strategy,
        checkpointer: Checkpointer,
        config: TrainerConfig,
        metrics_logger: MetricsLogger | None = None,
        validation_hook: ValidationHook | None = None,
    ) -> None:
        self.module = module
        self.objective = objective
        self.data_loader = data_loader
        self.optimizer = optimizer
        self.strategy = strategy
        self.checkpointer = checkpointer
        self.config = config
        self.metrics_logger = metrics_logger if strategy.rank == 0 else None
        self.validation_hook = validation_hook
        self.device = next(module.parameters()).device
        self.state = TrainingState()
        self._loss_sum = torch.zeros((), device=self.device)  # Since the last point of the loss curve.

    def train(self) -> TrainingState:
        """Train to the end, and return the final state. Its `best_parameters` are the result."""
        with self.open_session():
            while self.should_continue_training():
                batch = self.load_batch()
                self.train_step(batch)
                self.finish_step(batch)
        return self.state

    @contextmanager
    def open_session(self) -> Iterator[None]:
        """Resume and start all components. On exit, close them and restore torch's random state."""
        strategy = self.strategy
        with ExitStack() as cleanup:
            cuda_devices = [self.device] if self.device.type == "cuda" else []
            cleanup.enter_context(torch.random.fork_rng(devices=cuda_devices))

            # Ranks can see different files on a network file system, so one reads for all.
            self.state = strategy.broadcast_from_rank_zero(self.checkpointer.load)
            if self.state.step > 0:
                self._restore_parameters()
            self.module.train()
            cleanup.push(self._close_strategy)
            strategy.set_up(self.module, self.optimizer, self.config.max_gradient_norm)
            if self.state.step > 0:
                strategy.load_optimizer_state(self.state.optimizer_state, self.state.step)

            validation_batches = self.data_loader.iter_validation_batches(strategy.rank, strategy.world_size)
            self._validation_batches = list(validation_batches)
            batches = self.data_loader.iter_batches(self.state.position, strategy.rank, strategy.world_size)
            self._batches = cleanup.enter_context(closing(batches))

            if self.metrics_logger is not None:
                self.metrics_logger.open(self.state)
                cleanup.callback(self.metrics_logger.close)
            cleanup.callback(self.checkpointer.wait_for_write)
            yield

    def should_continue_training(self) -> bool:
        limit = self.config.early_stopping_validations
        if limit is not None and self.state.validations_since_best >= limit:
            return False
        return self.state.step < self.config.max_steps

    def load_batch(self) -> RankBatch:
        start_time = time.monotonic()
        batch = next(self._batches)
        if self.metrics_logger is not None:
            self.metrics_logger.add_data_loading_time(time.monotonic() - start_time)
        return batch

    def train_step(self, batch: RankBatch) -> None:
        """Update the parameters on one global batch."""
        self.strategy.step(
            [partial(self._compute_loss, batch, micro_batch) for micro_batch in batch.micro_batches]
        )

    def record_loss(self, loss: Float[Tensor, ""]) -> None:
        """Add a term of the current step's loss to the loss curve, without waiting for the device."""
        self._loss_sum += loss.detach()

    def finish_step(self, batch: RankBatch) -> None:
        """Advance the state past `batch`, then log, validate and save a checkpoint if those are due."""
        self.state.step += 1
        self.state.position = batch.next_position
        should_validate = (
            self.state.step == self.config.max_steps
            or self.state.step % self.config.validation_interval == 0
            or self.state.step in self.config.validation_steps
        )
        if should_validate or self.state.step % self.config.log_interval == 0:
            self._log_mean_loss(batch)
        if should_validate:
            self.run_validation()
            self.save_checkpoint()

    @torch.no_grad()
    def run_validation(self) -> None:
        """Append the mean score of the validation batches to the state."""
        self._broadcast_buffers()
        self._seed_generator(step=0)  # Every validation draws the same random numbers.
        module = self.strategy.wrapped_module
        module.eval()
        scores = [
            self.objective.compute_score(module, self._move_to_device(inputs)) * weight
            for batch in self._validation_batches
            for inputs, weight in batch.micro_batches
        ]
        module.train()
        total_score = self.strategy.all_reduce(torch.stack(scores).double().sum())
        mean_score = float(total_score / sum(batch.global_size for batch in self._validation_batches))
        if not math.isfinite(mean_score):
            problem = f"the validation score is not finite at step {self.state.step}"
            self._raise_divergence_error(problem, self._validation_batches[0].micro_batches[0])
        self.state.validation_scores.append((self.state.step, mean_score))
        self._log_scalar(self.objective.score_name, mean_score)
        if self.validation_hook is not None:
            self.validation_hook(self)

    def save_checkpoint(self) -> None:
        """Gather the parameters and the optimizer's state from all ranks, and write them on rank 0."""
        buffers = {name: copy_to_cpu(buffer) for name, buffer in self._get_mutable_buffers().items()}
        self.state.parameters = self.strategy.gather_parameters() | buffers
        self.state.optimizer_state = self.strategy.gather_optimizer_state()
        if self.state.validations_since_best == 0:
            self.state.best_parameters = self.state.parameters
        if self.strategy.rank == 0:
            self.checkpointer.save(self.state)

    def _close_strategy(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.strategy.close(after_error=error_type is not None)

    def _compute_loss(self, batch: RankBatch, micro_batch: MicroBatch, module: nn.Module) -> Tensor:
        """Return `micro_batch`'s term of the global batch's loss."""
        self._seed_generator(self.state.step)
        total, penalty = self.objective.compute_loss(module, self._move_to_device(micro_batch.inputs))
        global_micro_batch_count = self.strategy.world_size * len(batch.micro_batches)
        loss = total * (micro_batch.weight / batch.global_size) + penalty / global_micro_batch_count
        # On a GPU this check would synchronise, and on one of several ranks it would leave the others
        # blocked. In those cases, `_log_mean_loss` detects the divergence.
        if loss.is_cpu and self.strategy.world_size == 1 and not loss.isfinite():
            self._raise_divergence_error(f"the loss is not finite at step {self.state.step + 1}", micro_batch)
        self.record_loss(loss)
        return loss

    def _log_mean_loss(self, batch: RankBatch) -> None:
        step = self.state.step
        previous_step = self.state.losses[-1][0] if self.state.losses else 0
        mean_loss = float(self.strategy.all_reduce(self._loss_sum)) / (step - previous_step)
        self._loss_sum.zero_()
        if not math.isfinite(mean_loss):
            problem = f"the loss is not finite in steps {previous_step + 1} to {step}"
            self._raise_divergence_error(problem, batch.micro_batches[0])
        self.state.losses.append((step, mean_loss))
        self._log_scalar("loss", mean_loss)

    def _log_scalar(self, name: str, value: float) -> None:
        if self.metrics_logger is not None:
            self.metrics_logger.log_scalar(name, value, self.state)

    def _raise_divergence_error(self, problem: str, micro_batch: MicroBatch) -> NoReturn:
        cause = self.objective.describe_divergence(self.module, micro_batch.inputs)
        raise TreequorumError(f"{problem}: {cause}")

    def _restore_parameters(self) -> None:
        """Check that the loaded checkpoint fits the module, and copy its parameters in."""
        path = self.checkpointer.get_path(self.state.step)
        targets = get_trainable_parameters(self.module) | self._get_mutable_buffers()
        check_tensor_shapes(path, self.state.best_parameters, targets)
        for state_name, tensor in self.state.optimizer_state.items():
            if tensor.dim() > 0:
                _, name = split_state_name(state_name)
                expected = {state_name: targets[name]} if name in targets else {}
                check_tensor_shapes(path, {state_name: tensor}, expected)
        copy_tensors(path, self.state.parameters, targets)

    def _get_mutable_buffers(self) -> dict[str, Tensor]:
        """Return the persistent buffers, such as batch normalisation's running statistics."""
        if self.config.constant_buffers:
            return {}
        persistent_names = self.module.state_dict().keys()
        return {name: buffer for name, buffer in self.module.named_buffers() if name in persistent_names}

    def _broadcast_buffers(self) -> None:
        """Give every rank the buffers of rank 0, which are the ones that the checkpoint stores."""
        for buffer in self._get_mutable_buffers().values():
            buffer.copy_(self.strategy.broadcast_from_rank_zero(buffer.cpu))

    def _move_to_device(self, inputs: Any) -> Any:
        return tree_map(lambda leaf: leaf.to(self.device), inputs)

    def _seed_generator(self, step: int) -> None:
        """Seed the device's generator from `step`, so that a resumed run draws the same random numbers."""
        if self.device.type == "cuda":
            generator = torch.cuda.default_generators[self.device.index]
        else:
            generator = torch.default_generator
        generator.manual_seed(hash((self.config.random_seed, step, self.strategy.rank)) % 2**32)
