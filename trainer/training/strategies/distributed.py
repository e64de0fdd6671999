"""The collectives that all multi-process strategies share."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, distributed

from data_store.errors import TreequorumError
from trainer.training.strategies.base import Strategy, Value


class DistributedStrategy(Strategy):
    """Communicates over the default process group, which the caller initialises and destroys."""

    def __init__(self) -> None:
        self.rank = distributed.get_rank()
        self.world_size = distributed.get_world_size()

    def all_reduce(self, tensor: Tensor) -> Tensor:
        distributed.all_reduce(tensor)
        return tensor

    def all_gather_values(self, value: Value) -> list[Value]:
        values = [value] * self.world_size
        distributed.all_gather_object(values, value)
        return values

    def broadcast_from_rank_zero(self, compute: Callable[[], Value]) -> Value:
        """A `TreequorumError` or `OSError` from `compute` is raised on every rank, so that none waits."""
        message: list[Any] = [None]
        if self.rank == 0:
            try:
                message = [compute()]
            except (TreequorumError, OSError) as error:
                message = [error]
        distributed.broadcast_object_list(message, src=0)
        (result,) = message
        if isinstance(result, Exception):
            raise result
        return result
