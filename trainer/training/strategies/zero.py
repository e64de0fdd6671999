"""Data-parallel training with DeepSpeed's ZeRO. DeepSpeed is optional, so it is imported on first use."""

import gc
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from trainer.training.strategies.base import STEP_KEY, LossFunction, copy_to_cpu, split_state_name
from trainer.training.strategies.distributed import DistributedStrategy


class DeepSpeedStrategy(DistributedStrategy):
    """Ranks partition the optimizer's state (stage 1), the gradients (2) and the parameters (3).

    ZeRO flattens parameters, so the optimizer must be elementwise, as Adam, AdamW and SGD are. In stage 3,
    every rank must call the same submodules in the same order, and the module stays partitioned afterwards.
    """

    wrapped_module: Any
    """DeepSpeed's engine."""

    def __init__(self, stage: int) -> None:
        super().__init__()
        self._stage = stage
        self._deepspeed: Any = None

    def set_up(self, module: nn.Module, optimizer: Optimizer, max_gradient_norm: float | None = None) -> None:
        super().set_up(module, optimizer, max_gradient_norm)
        self._deepspeed = _import_deepspeed(next(module.parameters()).device)
        element_count = sum(parameter.numel() for parameter in self._parameters.values())
        config = {
            "train_micro_batch_size_per_gpu": 1,
            "gradient_clipping": max_gradient_norm or 0.0,
            "zero_allow_untested_optimizer": True,
            # The default bucket would allocate 2 GB, however small the module.
            "zero_optimization": {"stage": self._stage, "reduce_bucket_size": element_count},
        }
        self.wrapped_module, *_ = self._deepspeed.initialize(model=module, optimizer=optimizer, config=config)

    def step(self, loss_functions: Sequence[LossFunction]) -> None:
        engine = self.wrapped_module
        for index, compute_loss in enumerate(loss_functions):
            engine.set_gradient_accumulation_boundary(index == len(loss_functions) - 1)
            # DeepSpeed averages gradients over ranks, and the batch's gradient is their sum.
            engine.backward(compute_loss(engine) * self.world_size)
            engine.step()

    def close(self, after_error: bool) -> None:
        if self._deepspeed is None:
            return
        # DeepSpeed caches a clone of the default process group, which would be stale in the next one.
        groups = self._deepspeed.utils.groups
        if not after_error:  # On a GPU, both calls wait for the pending collectives.
            self.wrapped_module.destroy()
            if groups._WORLD_GROUP is not None:
                distributed.destroy_process_group(groups._WORLD_GROUP)
        groups._WORLD_GROUP = None
        super().close(after_error)
        gc.collect()  # The engine and its buffers are in reference cycles.

    def gather_parameters(self) -> dict[str, Tensor]:
        gather = self._deepspeed.utils.safe_get_full_fp32_param
        return {name: copy_to_cpu(gather(parameter)) for name, parameter in self._parameters.items()}

    def gather_optimizer_state(self) -> dict[str, Tensor]:
        self._link_optimizer_state()
        gather = self._deepspeed.utils.safe_get_full_optimizer_state
        keys = [key for key in self.optimizer.state[self._get_flat_partitions()[0]] if key != STEP_KEY]
        return {
            f"{key}/{name}": copy_to_cpu(gather(parameter, key))
            for name, parameter in self._parameters.items()
            for key in keys
        }

    def load_optimizer_state(self, optimizer_state: dict[str, Tensor], step: int) -> None:
        keys = sorted({split_state_name(state_name)[0] for state_name in optimizer_state})
        self._allocate_optimizer_state(keys, step)
        self._link_optimizer_state()
        for state_name, tensor in optimizer_state.items():
            key, name = split_state_name(state_name)
            parameter = self._parameters[name]
            values = tensor.to(parameter.device).flatten()
            if self._stage < 3:
                self._deepspeed.utils.safe_set_full_optimizer_state(parameter, values, key)
            else:
                # Stage 3 pads each parameter to equal partitions, which its full-tensor setter ignores.
                padded_values = nn.functional.pad(values, (0, -len(values) % self.world_size))
                partition = padded_values.view(self.world_size, -1)[self.rank]
                self._deepspeed.utils.safe_set_local_optimizer_state(parameter, partition, key)

    def _get_flat_partitions(self) -> list[Tensor]:
        """Return this rank's partitions of the flattened parameters, which key the optimizer's state."""
        zero_optimizer = self.wrapped_module.optimizer
        if self._stage < 3:
            return zero_optimizer.single_partition_of_fp32_groups
        return zero_optimizer.fp32_partitioned_groups_flat

    def _allocate_optimizer_state(self, keys: Sequence[str], step: int) -> None:
        """Create the state that the optimizer would otherwise create in its first step."""
        for partition in self._get_flat_partitions():
            state = {key: torch.zeros_like(partition) for key in keys}
            step_device = partition.device if self.optimizer.defaults.get("fused") else "cpu"
            state[STEP_KEY] = torch.tensor(float(step), device=step_device)
            self.optimizer.state[partition] = state

    def _link_optimizer_state(self) -> None:
        """Map parameters to their state. Stages 1 and 2 do so too early, when only one group has state."""
        if self._stage < 3:
            self.wrapped_module.optimizer._relink_hp_params_optimizer_state()


def _import_deepspeed(device: torch.device) -> Any:
    os.environ["DS_ACCELERATOR"] = device.type  # Read once, at the first import.
    import deepspeed

    # The shared-memory all-reduce needs a compiler and minutes to build, and gloo does the same job.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    return deepspeed
