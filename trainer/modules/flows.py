"""The normalising flows of Jin et al. (2019), which map word vectors to latent vectors."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn

from data_store.devices import has_fast_bfloat16

_ROW_MULTIPLE = 16
"""The token count is padded to a multiple of this, because each new shape compiles another kernel."""


@dataclass(frozen=True)
class FlowConfig:
    is_affine: bool
    """True for Real NVP, which scales and shifts. False for NICE, which only shifts."""
    coupling_layer_count: int
    hidden_layer_count: int
    hidden_width: int | None
    """None makes a coupling network's hidden layers as wide as its input."""
    full_width: bool
    """Whether to size and initialise the networks as if their input were the whole vector, half masked."""
    start_as_identity: bool
    mixed_precision: bool
    """Whether the coupling networks run in bfloat16 on devices where that is fast."""


class CouplingFlow(nn.Module):
    """Each layer transforms one half of a vector by a function of the other half. The halves alternate."""

    def __init__(self, dimension: int, config: FlowConfig) -> None:
        super().__init__()
        self._config = config
        self._half_sizes = [dimension - dimension // 2, dimension // 2]
        self.couplings = nn.ModuleList()
        for layer_index in range(config.coupling_layer_count):
            input_size = self._half_sizes[layer_index % 2]
            output_size = (dimension - input_size) * (2 if config.is_affine else 1)
            self.couplings.append(_build_coupling_network(input_size, output_size, dimension, config))

    def forward(
        self, vectors: Float[Tensor, "tokens dimension"]
    ) -> tuple[Float[Tensor, "tokens dimension"], Float[Tensor, " tokens"]]:
        """Return the paper's inverse of g applied to `vectors`, and the log determinant of its Jacobian."""
        token_count = len(vectors)
        vectors = nn.functional.pad(vectors, (0, 0, 0, -token_count % _ROW_MULTIPLE))
        halves = list(vectors.split(self._half_sizes, dim=1))
        log_determinant = vectors.new_zeros(len(vectors))
        use_bfloat16 = self._config.mixed_precision and has_fast_bfloat16(vectors.device)
        for layer_index, coupling in enumerate(self.couplings):
            source = layer_index % 2
            target = 1 - source
            with torch.autocast(vectors.device.type, torch.bfloat16, enabled=use_bfloat16):
                coupling_output = coupling(halves[source])
            if self._config.is_affine:
                halves[target], log_scale = _apply_affine_coupling(halves[target], coupling_output)
                log_determinant = log_determinant + log_scale.sum(1)
            else:
                halves[target] = halves[target] + coupling_output  # Equation 7.
        return torch.cat(halves, dim=1)[:token_count], log_determinant[:token_count]


def _apply_affine_coupling(
    half: Float[Tensor, "tokens half"], coupling_output: Float[Tensor, "tokens 2*half"]
) -> tuple[Float[Tensor, "tokens half"], Float[Tensor, "tokens half"]]:
    """Equation 8. Return the scaled and shifted half, and the log of the scale."""
    shift, unbounded_log_scale = coupling_output.to(half.dtype).chunk(2, dim=1)
    log_scale = unbounded_log_scale.tanh()  # As in Real NVP. Without this bound the scales overflow.
    return half * log_scale.exp() + shift, log_scale


def _build_coupling_network(
    input_size: int, output_size: int, dimension: int, config: FlowConfig
) -> nn.Sequential:
    """Return a multilayer perceptron with ReLU activations."""
    nominal_input_size = dimension if config.full_width else input_size
    hidden_sizes = [config.hidden_width or nominal_input_size] * config.hidden_layer_count
    layers = [nn.Linear(*sizes) for sizes in pairwise([input_size, *hidden_sizes, output_size])]
    bound = math.sqrt(3 / (2 * input_size))  # Gives a variance of 1 / (the word vectors' dimension).
    network = nn.Sequential()
    for layer in layers:
        is_output_layer = layer is layers[-1]
        if is_output_layer and config.start_as_identity:
            # `zeros_` would consume no random numbers, and so change the rest of a seed's parameters.
            nn.init.uniform_(layer.weight, 0, 0)
            nn.init.zeros_(layer.bias)
        elif not config.full_width:
            nn.init.uniform_(layer.weight, -bound, bound)
            nn.init.zeros_(layer.bias)
        elif layer is layers[0]:  # Every layer keeps torch's initialisation, which depends on the fan-in.
            for parameter in layer.parameters():
                parameter.data *= math.sqrt(input_size / dimension)
        network.append(layer)
        if not is_output_layer:
            network.append(nn.ReLU())
    return network
