"""Small layers and log-space arithmetic that several model families share."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from jaxtyping import Float
from torch import Tensor, nn

ModuleT = TypeVar("ModuleT", bound=nn.Module)

_MIN_DEVIATION = 1e-6
_RESIDUAL_BLOCK_COUNT = 2
_ONE_WORD_PROBABILITY = 1e-6


class Standardizer(nn.Module):
    """Subtracts a fixed mean from each dimension and divides it by a fixed standard deviation."""

    mean: Float[Tensor, " dimension"]
    deviation: Float[Tensor, " dimension"]

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.dimension = len(mean)
        deviations = torch.tensor(deviation)
        self.register_buffer("mean", torch.tensor(mean))
        # A constant dimension is not scaled.
        self.register_buffer("deviation", deviations.where(deviations > _MIN_DEVIATION, 1.0))

    def forward(self, vectors: Float[Tensor, "rows dimension"]) -> Float[Tensor, "rows dimension"]:
        return (vectors.to(self.mean.dtype) - self.mean).div_(self.deviation)


class ResidualBlock(nn.Module):
    """g(y) = ReLU(V ReLU(U y + p) + q) + y, from the appendix of Kim et al. (2019)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width, width)

    def forward(self, inputs: Float[Tensor, "*batch width"]) -> Float[Tensor, "*batch width"]:
        return self.second(self.first(inputs).relu()).relu() + inputs


def build_residual_mlp(input_size: int, width: int, output_size: int | None = None) -> nn.Sequential:
    """Return a linear layer, two residual blocks and, if `output_size` is given, a linear output layer."""
    network = nn.Sequential(nn.Linear(input_size, width))
    network.extend(ResidualBlock(width) for _ in range(_RESIDUAL_BLOCK_COUNT))
    return network if output_size is None else network.append(nn.Linear(width, output_size))


def build_embeddings(row_count: int, width: int) -> nn.Parameter:
    """Return a Xavier-uniform matrix."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(row_count, width)))


def initialize_xavier(module: ModuleT) -> ModuleT:
    """Draw every matrix of `module` from the Xavier-uniform distribution, and return `module`."""
    for parameter in module.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)
    return module


def extend_root(
    root_logits: Float[Tensor, "*batch nonterminals"], preterminal_count: int
) -> Float[Tensor, "*batch symbols"]:
    """Return the log probability of each nonterminal, and then of each preterminal, at the root.

    The published grammars cannot generate a one-word sentence. The preterminals share a fixed probability
    of one in a million, so that such a sentence has a tree and a finite likelihood.
    """
    nonterminals = root_logits.log_softmax(-1) + math.log1p(-_ONE_WORD_PROBABILITY)
    preterminal_score = math.log(_ONE_WORD_PROBABILITY / preterminal_count)
    return nn.functional.pad(nonterminals, (0, preterminal_count), value=preterminal_score)


def compute_log_matmul(
    left: Float[Tensor, "*batch rows inner"], right: Float[Tensor, "*batch inner columns"]
) -> Float[Tensor, "*batch rows columns"]:
    """Return `log(exp(left) @ exp(right))`. In float64, terms 700 nats below the maximum still count."""
    row_maxima = left.detach().amax(-1, keepdim=True)
    column_maxima = right.detach().amax(-2, keepdim=True)
    product = (left - row_maxima).double().exp() @ (right - column_maxima).double().exp()
    return product.log().to(left.dtype) + row_maxima + column_maxima
