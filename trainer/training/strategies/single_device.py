"""Training in one process."""

from collections.abc import Callable, Sequence

from torch import Tensor

from trainer.training.strategies.base import LossFunction, Strategy, Value


class SingleDeviceStrategy(Strategy):
    """Uses no process group, even if one is initialised."""

    rank = 0
    world_size = 1

    def step(self, loss_functions: Sequence[LossFunction]) -> None:
        for compute_loss in loss_functions:
            compute_loss(self.wrapped_module).backward()
        self.apply_gradients()

    def all_reduce(self, tensor: Tensor) -> Tensor:
        return tensor

    def all_gather_values(self, value: Value) -> list[Value]:
        return [value]

    def broadcast_from_rank_zero(self, compute: Callable[[], Value]) -> Value:
        return compute()
