"""The layers of the first revision's models."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

_RESIDUAL_BLOCK_COUNT = 2
_MAX_LOGIT_OFFSET = 25.0
"""In nats. It keeps the exponentials in `compute_log_normalizers` within the range of float32."""


class SymbolLogits(nn.Module):
    """Computes each symbol's logits over outcomes, from its embedding and a shared residual network."""

    def __init__(self, symbol_count: int, outcome_count: int, width: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.randn(symbol_count, width))
        self.blocks = nn.ModuleList(
            nn.Sequential(build_linear(width, width), nn.ReLU(), build_linear(width, width), nn.ReLU())
            for _ in range(_RESIDUAL_BLOCK_COUNT)
        )
        self.outcomes = nn.Linear(width, outcome_count, bias=False)
        nn.init.xavier_uniform_(self.outcomes.weight)

    def forward(self) -> Float[Tensor, "symbols outcomes"]:
        hidden: Tensor = self.embeddings
        for block in self.blocks:
            hidden = hidden + block(hidden)
        # Without centring, the component that all symbols share is learned first and dominates the logits.
        centered = hidden - hidden.mean(0)
        return self.outcomes(nn.functional.rms_norm(centered, hidden.shape[1:]))


class ChildDistribution(nn.Module):
    """Computes log p(outcome | symbol) = log p(kind | symbol) + log p(outcome | kind, symbol).

    An outcome is a child or a pair of children, and its kind says which of them are preterminals.
    The logits of the kinds are plain parameters, which change more slowly than a network's outputs.
    Otherwise the grammar becomes fully left- or right-branching before it has learned any word class.

    Args:
        symbol_count: The number of distributions.
        outcome_kinds: The kind of each outcome, numbered from 0.
        width: The size of the symbol embeddings.
    """

    kind_one_hot: Float[Tensor, "outcomes kinds"]

    def __init__(self, symbol_count: int, outcome_kinds: Int[Tensor, " outcomes"], width: int) -> None:
        super().__init__()
        self.logits = SymbolLogits(symbol_count, len(outcome_kinds), width)
        self.register_buffer("kind_one_hot", nn.functional.one_hot(outcome_kinds).float())
        self.kinds = nn.Parameter(torch.zeros(symbol_count, self.kind_one_hot.shape[1]))

    def forward(self) -> Float[Tensor, "symbols outcomes"]:
        log_probabilities = self.logits().log_softmax(1)
        kind_totals = log_probabilities.double().exp() @ self.kind_one_hot.double()
        log_kind_totals = kind_totals.log().to(log_probabilities.dtype)
        return log_probabilities + (self.kinds.log_softmax(1) - log_kind_totals) @ self.kind_one_hot.T


def build_linear(input_size: int, output_size: int) -> nn.Linear:
    """Return a linear layer with Xavier-uniform weights and zero bias."""
    layer = nn.Linear(input_size, output_size)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def build_logit_projection(latent_size: int, outcome_count: int) -> nn.Module:
    """Return a clipped linear map from z to logit offsets.

    Its weights start at zero, so that the sampling noise in z does not dominate early training.
    """
    layer = nn.Linear(latent_size, outcome_count, bias=False)
    nn.init.zeros_(layer.weight)
    return nn.Sequential(layer, nn.Hardtanh(-_MAX_LOGIT_OFFSET, _MAX_LOGIT_OFFSET))
