"""Strategies run an optimizer step on a plain module: on one device, under DDP or under DeepSpeed's ZeRO.

All of them export their state under the same names, so any strategy resumes from any checkpoint.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

from trainer.training.strategies.base import Strategy
from trainer.training.strategies.ddp import DDPStrategy
from trainer.training.strategies.single_device import SingleDeviceStrategy
from trainer.training.strategies.zero import DeepSpeedStrategy

__all__ = [
    "DDPStrategy",
    "DeepSpeedStrategy",
    "SingleDeviceStrategy",
    "Strategy",
    "StrategyFactory",
    "get_strategy_factory",
]

StrategyFactory = Callable[[], Strategy]
"""Creates a strategy. A distributed one must be created after `torch.distributed` is initialised."""


def get_strategy_factory(name: Literal["ddp", "deepspeed"] | None, zero_stage: int) -> StrategyFactory:
    """Return the constructor of the strategy called `name`. Only DeepSpeed uses `zero_stage`."""
    factories: dict[str | None, StrategyFactory] = {
        None: SingleDeviceStrategy,
        "ddp": DDPStrategy,
        "deepspeed": partial(DeepSpeedStrategy, stage=zero_stage),
    }
    return factories[name]
