"""Low-rank updates of a frozen model's linear layers (LoRA; Hu et al. 2022).

They need no gradient for the frozen weights, which saves a third of a training step, and are small to store.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import linear

RANK = 16


class UpdatedLinear(nn.Module):
    """Computes `layer` with `up @ down` added to its weight. The update starts at zero."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.up = nn.Parameter(torch.zeros(layer.out_features, RANK))
        self.down = nn.Parameter(torch.randn(RANK, layer.in_features) / math.sqrt(3 * layer.in_features))

    def forward(self, inputs: Float[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch outputs"]:
        return self.layer(inputs) + linear(linear(inputs, self.down), self.up)


def add_low_rank_updates(model: nn.Module, skipped_fraction: float = 0.0) -> list[str]:
    """Make the linear layers of `model` `UpdatedLinear`s, and return their names.

    Args:
        skipped_fraction: The fraction of the layers, from the input on, that stay as they are.
    """
    all_layers = [(name, module) for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    layers = dict(all_layers[int(skipped_fraction * len(all_layers)) :])
    for name, layer in layers.items():
        model.set_submodule(name, UpdatedLinear(layer))
    return list(layers)
