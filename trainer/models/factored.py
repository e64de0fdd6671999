"""The base class of the PCFGs whose two children are independent given a state."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from data_store.batching.batch import Batch
from trainer.charts.factored import FactoredWeights, compute_factored_inside
from trainer.models.base import DecoderOutput, ModelConfig, ModelOutput
from trainer.models.components import build_symbol_labels
from trainer.models.emission_model import EmissionModel


class FactoredRules(NamedTuple):
    """A grammar's log probabilities. The symbols are the nonterminals, and then the preterminals."""

    root: Float[Tensor, " symbols"]
    states: Float[Tensor, "nonterminals states"] | None
    """log p(state | parent), or None if the state is the parent."""
    children: Float[Tensor, "2 states symbols"]
    """log p(left child | state), and log p(right child | state)."""


class FactoredPCFG(EmissionModel):
    """Subclasses define `compute_rules`. The table of all binary rules is never built."""

    def __init__(self, config: ModelConfig) -> None:
        grammar = config.grammar
        super().__init__(config, emitter_count=grammar.preterminals)
        self.labels = build_symbol_labels(grammar)
        self.nonterminal_count = grammar.categories
        self.preterminal_count = grammar.preterminals

    def compute_rules(self) -> FactoredRules:
        raise NotImplementedError

    def forward(self, batch: Batch) -> ModelOutput:
        emissions = self.emissions(batch)
        log_partition, _ = self._compute_inside(batch, emissions.scores, self.compute_loss_span_scores(batch))
        return self.compute_objective(batch, emissions, log_partition).to_model_output(emissions.penalty)

    def decode(self, batch: Batch, decoder: str) -> DecoderOutput:
        with torch.enable_grad():
            scores = self.emissions(batch).scores.detach().requires_grad_()
            log_partition, marginals = self._compute_inside(batch, scores, self.compute_span_scores(batch))
            (preterminal_marginals,) = torch.autograd.grad(log_partition.sum(), scores)
        tags = self.nonterminal_count + batch.pad_tokens(preterminal_marginals.argmax(1))
        return DecoderOutput.from_marginals(marginals, tags, batch.lengths)

    def _compute_inside(
        self,
        batch: Batch,
        emission_scores: Float[Tensor, "tokens preterminals"],
        span_scores: Float[Tensor, "batch first_word last_word"] | None,
    ) -> tuple[Float[Tensor, " batch"], Float[Tensor, "batch first_word last_word nonterminals"]]:
        """Return the log partition and the marginals of the phrases."""
        rules = self.compute_rules()
        symbol_counts = [self.nonterminal_count, self.preterminal_count]
        phrase_root, word_root = rules.root.split(symbol_counts)
        phrase_children, preterminal_children = rules.children.split(symbol_counts, dim=2)
        word_children = batch.pad_tokens(_sum_preterminals(emission_scores, preterminal_children))
        weights = FactoredWeights(phrase_root, rules.states, phrase_children, word_children)
        log_partition, marginals = compute_factored_inside(weights, batch.lengths, span_scores)
        # The chart has no tree for a one-word sentence, whose root is a preterminal.
        one_word_log_partition = (batch.pad_tokens(emission_scores)[:, 0] + word_root).logsumexp(1)
        return log_partition.where(batch.is_word.sum(1) > 1, one_word_log_partition), marginals


def _sum_preterminals(
    emission_scores: Float[Tensor, "tokens preterminals"], children: Float[Tensor, "2 states preterminals"]
) -> Float[Tensor, "tokens 2 states"]:
    """Return the log of the sum over T of p(T | side, state) p(token | T)."""
    max_scores = emission_scores.detach().amax(1, keepdim=True)
    sums = (emission_scores - max_scores).exp() @ children.exp().flatten(0, 1).T
    return (sums.clamp_min(torch.finfo(sums.dtype).tiny).log() + max_scores).unflatten(1, (2, -1))
