"""The interface between the trainer and a form of parallelism."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

Value = TypeVar("Value")

LossFunction = Callable[[nn.Module], Tensor]
"""Calls the module on one micro-batch. The losses of all micro-batches on all ranks sum to the batch's."""

STEP_KEY = "step"
"""The key of the step count in a torch optimizer's state. Checkpoints store it once, not per parameter."""


class Strategy(ABC):
    """Trains one module, between `set_up` and `close`. Every rank must make the same calls in the same order.

    The default state methods serve strategies in which each rank holds the whole module and optimizer.
    """

    rank: int
    world_size: int
    wrapped_module: nn.Module
    """The module as it must be called."""

    def set_up(self, module: nn.Module, optimizer: Optimizer, max_gradient_norm: float | None = None) -> None:
        """Prepare `module` and `optimizer` for training. `module` is already on its device.

        Args:
            max_gradient_norm: The limit on the Euclidean norm of a global batch's gradient, if any.
        """
        self.wrapped_module = module
        self.optimizer = optimizer
        self._max_gradient_norm = max_gradient_norm
        self._parameters = get_trainable_parameters(module)

    @abstractmethod
    def step(self, loss_functions: Sequence[LossFunction]) -> None:
        """Accumulate the gradients of this rank's micro-batches, and update the parameters once."""

    def apply_gradients(self) -> None:
        """Clip the accumulated gradients, update the parameters, and clear the gradients."""
        if self._max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(self._parameters.values(), self._max_gradient_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def close(self, after_error: bool) -> None:
        """Release what `set_up` acquired, even if it failed midway.

        Args:
            after_error: Whether training raised an exception. Other ranks may then be blocked in a
                collective, so this call must not wait for them.
        """
        del self.wrapped_module

    @abstractmethod
    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Sum `tensor` over all ranks in place, and return it."""

    @abstractmethod
    def all_gather_values(self, value: Value) -> list[Value]:
        """Return every rank's `value`, in rank order."""

    @abstractmethod
    def broadcast_from_rank_zero(self, compute: Callable[[], Value]) -> Value:
        """Call `compute` on rank 0 only, and return its result on every rank."""

    def gather_parameters(self) -> dict[str, Tensor]:
        """Return CPU copies of the trainable parameters, by name."""
        return {name: copy_to_cpu(parameter) for name, parameter in self._parameters.items()}

    def gather_optimizer_state(self) -> dict[str, Tensor]:
        """Return CPU copies of the optimizer's state, under names such as `exp_avg/PARAMETER_NAME`."""
        return {
            f"{key}/{name}": copy_to_cpu(tensor)
            for name, parameter in self._parameters.items()
            for key, tensor in self.optimizer.state[parameter].items()
            if key != STEP_KEY
        }

    def load_optimizer_state(self, optimizer_state: dict[str, Tensor], step: int) -> None:
        """Restore what `gather_optimizer_state` returned after `step` steps."""
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        parameter_indices = {parameter: index for index, parameter in enumerate(parameters)}
        state_dict = self.optimizer.state_dict()
        for state_name, tensor in optimizer_state.items():
            key, name = split_state_name(state_name)
            state = state_dict["state"].setdefault(parameter_indices[self._parameters[name]], {})
            state[STEP_KEY] = torch.tensor(float(step))
            state[key] = tensor.clone()
        self.optimizer.load_state_dict(state_dict)


def get_trainable_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def split_state_name(state_name: str) -> tuple[str, str]:
    """Split `exp_avg/layer.weight` into the optimizer's key and the parameter's name."""
    key, _, parameter_name = state_name.partition("/")
    return key, parameter_name


def copy_to_cpu(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)
