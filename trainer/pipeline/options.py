"""Where and how the tasks of a run execute."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from data_store.errors import TreequorumError

if TYPE_CHECKING:
    from trainer.training.strategies import StrategyFactory

STRATEGIES = ("ddp", "deepspeed")
DEVICES = ("cpu", "cuda")
DEFAULT_ZERO_STAGE = 2
DEFAULT_WORKER_TIMEOUT_SECONDS = 900.0


@dataclass(frozen=True)
class ExecutionOptions:
    """These options change results only by rounding, so a run may resume under different ones.

    Attributes:
        address: The Ray cluster to join. None starts a private one.
        workers_per_seed: The number of ranks in each training task.
        strategy: "ddp" or "deepspeed". None is DDP for several ranks, and no process group for one.
        zero_stage: DeepSpeed's ZeRO stage. None is stage 2.
        device: "cpu" or "cuda". None uses GPUs if torch can use them.
        worker_timeout: Seconds to wait while a joined cluster has too few workers for any task.
    """

    address: str | None = None
    workers_per_seed: int = 1
    strategy: str | None = None
    zero_stage: int | None = None
    device: str | None = None
    worker_timeout: float | None = None

    def __post_init__(self) -> None:
        if self.strategy not in (None, *STRATEGIES):
            raise TreequorumError(f"unknown strategy {self.strategy!r}; choose from {', '.join(STRATEGIES)}")
        if self.device not in (None, *DEVICES):
            raise TreequorumError(f"unknown device {self.device!r}; choose from {', '.join(DEVICES)}")
        if self.workers_per_seed < 1:
            raise TreequorumError(f"--workers-per-seed must be at least 1, not {self.workers_per_seed}")
        if self.zero_stage not in (None, 1, 2, 3):
            raise TreequorumError(f"--zero-stage must be 1, 2 or 3, not {self.zero_stage}")
        if self.zero_stage is not None and self.strategy != "deepspeed":
            raise TreequorumError("--zero-stage has no effect without --strategy deepspeed")
        if self.worker_timeout is not None and self.address is None:
            raise TreequorumError("--worker-timeout has no effect without --address")
        if self.worker_timeout is not None and not self.worker_timeout > 0:
            raise TreequorumError(f"--worker-timeout must be positive, not {self.worker_timeout}")

    @property
    def is_distributed(self) -> bool:
        """Whether training tasks run in a torch.distributed process group."""
        return self.workers_per_seed > 1 or self.strategy is not None

    def get_strategy_factory(self) -> "StrategyFactory":
        """Return the constructor of the training strategy. This imports torch, so call it on a worker."""
        from trainer.training.strategies import get_strategy_factory

        zero_stage = self.zero_stage or DEFAULT_ZERO_STAGE
        if self.strategy == "deepspeed":
            return get_strategy_factory("deepspeed", zero_stage)
        return get_strategy_factory("ddp" if self.is_distributed else None, zero_stage)
