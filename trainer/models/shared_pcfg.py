"""The PCFG of Jin et al. (2019), in which every category can both branch and emit a word."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from trainer.config.schema import GrammarSettings
from trainer.models.base import ModelConfig
from trainer.models.depth import limit_depth
from trainer.models.pcfg import PCFG, Rules
from trainer.modules.emissions import VectorEmissions
from trainer.modules.rule_scorer import RecurrentRuleScorer, RuleLogits


class SharedCategoryPCFG(PCFG):
    """The families `flow`, `realnvp`, `gaussian` and `multinomial`, which differ only in their emissions."""

    def __init__(self, config: ModelConfig) -> None:
        grammar = config.grammar
        super().__init__(config, grammar.categories_at_all_depths, emitter_count=grammar.categories)
        self.labels = [f"C{index}" for index in range(grammar.categories)]
        self._max_depth = grammar.depth
        self.rule_scorer: RecurrentRuleScorer | None = None
        if grammar.rule_scorer == "recurrent":
            assert isinstance(self.emissions, VectorEmissions)
            self.rule_scorer = RecurrentRuleScorer(self.emissions.standardizer.dimension)
        else:
            logits = _sample_logits(grammar)
            self.root_logits = nn.Parameter(logits.root)
            self.terminal_logits = nn.Parameter(logits.terminal)
            self.expansion_logits = nn.Parameter(logits.expansion)

    def get_table_parameters(self) -> list[nn.Parameter]:
        return [*self.parameters(recurse=False), *super().get_table_parameters()]

    def compute_rules(self) -> Rules:
        """Equations 2 and 3."""
        if self.rule_scorer is None:
            logits = RuleLogits(self.root_logits, self.terminal_logits, self.expansion_logits)
        else:
            logits = self.rule_scorer(self.emissions.means)
        category_count = len(self.labels)
        binary = logsigmoid(-logits.terminal)[:, None] + logits.expansion.log_softmax(1)
        rules = Rules(
            root=logits.root.log_softmax(0),
            binary=binary.unflatten(1, (category_count, category_count)),
            terminal=logsigmoid(logits.terminal),
        )
        return rules if self._max_depth is None else limit_depth(rules, self._max_depth)


def _sample_logits(grammar: GrammarSettings) -> RuleLogits:
    """Return the logits of a grammar whose distributions are drawn from a symmetric Dirichlet prior."""

    def sample_probabilities(*shape: int) -> Float[Tensor, "..."]:
        return torch.distributions.Dirichlet(torch.full(shape, grammar.concentration)).sample()

    count = grammar.categories
    root = sample_probabilities(count)
    if grammar.revision == 1:  # It took the probabilities as logits.
        return RuleLogits(root, sample_probabilities(count), sample_probabilities(count, count**2))
    branch, terminal = sample_probabilities(count, 2).log().unbind(1)
    return RuleLogits(root.log(), terminal - branch, sample_probabilities(count, count**2).log())
