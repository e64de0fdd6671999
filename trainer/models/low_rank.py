"""The TN-PCFG of Yang, Zhao and Tu (2021), "PCFGs Can Do Better", whose binary rules have a low rank."""

import math

import torch
from torch import nn

from trainer.models.base import ModelConfig
from trainer.models.factored import FactoredPCFG, FactoredRules
from trainer.modules.emissions import NeuralWordEmissions
from trainer.modules.layers import build_residual_mlp, extend_root


class LowRankPCFG(FactoredPCFG):
    """p(A -> B C) is the sum over `grammar.rank` states r of U[A, r] V[B, r] W[C, r].

    Three networks compute U, V and W from shared symbol embeddings. The rows of U sum to 1, and so do the
    columns of V and W. Unlike the other neural PCFGs, the authors' model does not use Xavier
    initialisation: embeddings are standard normal, and layers have torch's default initialisation.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width = config.grammar.embedding
        rank = config.grammar.rank
        self.root_embedding = nn.Parameter(torch.randn(width))
        self.root_network = build_residual_mlp(width, width, self.nonterminal_count)
        self.symbol_embeddings = nn.Parameter(torch.randn(len(self.labels), width))
        self.parent_network = _build_factor_network(width, rank)
        self.child_networks = nn.ModuleList(_build_factor_network(width, rank) for _ in range(2))
        if isinstance(self.emissions, NeuralWordEmissions):
            _reset_to_default_initialization(self.emissions)

    def compute_rules(self) -> FactoredRules:
        parent_embeddings = self.symbol_embeddings[: self.nonterminal_count]
        child_logits = torch.stack([network(self.symbol_embeddings).T for network in self.child_networks])
        return FactoredRules(
            root=extend_root(self.root_network(self.root_embedding), self.preterminal_count),
            states=self.parent_network(parent_embeddings).log_softmax(1),
            children=child_logits.log_softmax(2),
        )


def _build_factor_network(width: int, rank: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, rank))


def _reset_to_default_initialization(emissions: NeuralWordEmissions) -> None:
    nn.init.normal_(emissions.embeddings)
    for layer in emissions.network.modules():
        if isinstance(layer, nn.Linear):
            layer.reset_parameters()
    bound = 1 / math.sqrt(emissions.word_vectors.shape[1])
    nn.init.uniform_(emissions.word_vectors, -bound, bound)
