"""The first revision of `neural`."""

import torch
from torch import nn

from trainer.models.base import ModelConfig
from trainer.models.components import build_preterminal_mask
from trainer.models.neural import PreterminalPCFG
from trainer.models.pcfg import Rules
from trainer.modules.release_0_1.layers import ChildDistribution


class NeuralPCFG(PreterminalPCFG):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        grammar = config.grammar
        self.root_logits = nn.Parameter(torch.zeros(len(self.labels)))
        is_preterminal = build_preterminal_mask(grammar)
        pair_kinds = (2 * is_preterminal[:, None] + is_preterminal).flatten()
        self.expansions = ChildDistribution(grammar.categories, pair_kinds, grammar.embedding)

    def get_table_parameters(self) -> list[nn.Parameter]:
        return [self.root_logits, *super().get_table_parameters()]

    def compute_rules(self) -> Rules:
        binary = self.expansions().unflatten(1, (len(self.labels), -1))
        return Rules(self.root_logits.log_softmax(0), binary, self.log_terminal)
