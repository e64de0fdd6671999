"""The first revision of the simple and the low-rank PCFG."""

import torch
from torch import nn

from trainer.models.base import ModelConfig
from trainer.models.components import build_preterminal_mask
from trainer.models.factored import FactoredPCFG, FactoredRules
from trainer.modules.release_0_1.layers import ChildDistribution, SymbolLogits


class SimplePCFG(FactoredPCFG):
    """If `state_count` is None, the state is the parent."""

    def __init__(self, config: ModelConfig, state_count: int | None = None) -> None:
        super().__init__(config)
        grammar = config.grammar
        self.root_logits = nn.Parameter(torch.zeros(len(self.labels)))
        self.states: SymbolLogits | None = None
        if state_count is None:
            state_count = grammar.categories
        else:
            self.states = SymbolLogits(grammar.categories, state_count, grammar.embedding)
        self.sides = ChildDistribution(2 * state_count, build_preterminal_mask(grammar), grammar.embedding)

    def get_table_parameters(self) -> list[nn.Parameter]:
        return [self.root_logits, *super().get_table_parameters()]

    def compute_rules(self) -> FactoredRules:
        states = None if self.states is None else self.states().log_softmax(1)
        return FactoredRules(self.root_logits.log_softmax(0), states, self.sides().unflatten(0, (2, -1)))


class LowRankPCFG(SimplePCFG):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, state_count=config.grammar.rank)
