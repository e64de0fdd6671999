"""Data-parallel training with torch's DistributedDataParallel."""

from collections.abc import Sequence

from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from trainer.training.strategies.base import LossFunction
from trainer.training.strategies.distributed import DistributedStrategy


class DDPStrategy(DistributedStrategy):
    """Every rank holds the whole module and optimizer. Every trainable parameter must get a gradient."""

    wrapped_module: DistributedDataParallel

    def set_up(self, module: nn.Module, optimizer: Optimizer, max_gradient_norm: float | None = None) -> None:
        super().set_up(module, optimizer, max_gradient_norm)
        # DDP would broadcast the buffers before every step. The trainer does so before validation only.
        buffer_names = [name for name, _ in module.named_buffers()]
        DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(module, buffer_names)
        self.wrapped_module = DistributedDataParallel(module)

    def step(self, loss_functions: Sequence[LossFunction]) -> None:
        with self.wrapped_module.no_sync():
            for compute_loss in loss_functions[:-1]:
                self._accumulate_gradients(compute_loss)
        self._accumulate_gradients(loss_functions[-1])
        self.apply_gradients()

    def _accumulate_gradients(self, compute_loss: LossFunction) -> None:
        # DDP averages gradients over ranks, and the batch's gradient is their sum.
        loss = compute_loss(self.wrapped_module) * self.world_size
        loss.backward()
