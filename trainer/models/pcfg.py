"""The base class of the PCFGs that have an explicit table of binary rules."""

from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from data_store.batching.batch import Batch
from trainer.charts.distribution import TreeDistribution
from trainer.models.base import DecoderOutput, ModelConfig, ModelOutput
from trainer.models.emission_model import EmissionModel, SentenceLosses
from trainer.modules.emissions import EmissionOutput


class Rules(NamedTuple):
    """A grammar's log probabilities."""

    root: Float[Tensor, " categories"]
    binary: Float[Tensor, "parent left right"]
    """If there are fewer parents than categories, only the first categories branch."""
    terminal: Float[Tensor, " categories"]
    """The log probability that the category emits a word instead of branching."""


class PCFGScores(NamedTuple):
    """The inputs of the chart and of the loss."""

    root: Float[Tensor, "*batch categories"]
    binary: Float[Tensor, "*batch parent left right"]
    emissions: EmissionOutput
    """Its `scores` have a column for each category, and include `Rules.terminal`."""


class PCFG(EmissionModel):
    """Subclasses define `labels` and `compute_rules`. Category `c` has the name `labels[c % len(labels)]`.

    Args:
        config: The settings.
        category_count: The number of categories in the chart.
        emitter_count: The number of emission distributions. They belong to the last categories.
        latent_size: The size of the latent vector that conditions neural word emissions, if any.
    """

    emitter_indices: Int[Tensor, " categories"]

    def __init__(
        self, config: ModelConfig, category_count: int, emitter_count: int, latent_size: int = 0
    ) -> None:
        super().__init__(config, emitter_count, latent_size)
        self.register_buffer("emitter_indices", torch.arange(-category_count, 0) % emitter_count)

    def compute_rules(self) -> Rules:
        raise NotImplementedError

    def forward(self, batch: Batch) -> ModelOutput:
        scores = self.compute_scores(batch)
        return self.compute_sentence_losses(batch, scores).to_model_output(scores.emissions.penalty)

    def compute_scores(self, batch: Batch) -> PCFGScores:
        """Compute everything that precedes the chart.

        Only `batch.word_hashes` and `batch.vectors` are read, so stacked seeds can run this under `vmap`.
        """
        rules = self.compute_rules()
        emissions = self.apply_terminal_rules(rules, self.emissions(batch))
        return PCFGScores(rules.root, rules.binary, emissions)

    def compute_sentence_losses(self, batch: Batch, scores: PCFGScores) -> SentenceLosses:
        """Run the chart and compute the loss. No parameter is read, so `scores` may mix several seeds."""
        trees = self.build_distribution(batch, scores, self.compute_loss_span_scores(batch))
        return self.compute_objective(batch, scores.emissions, trees.log_partition)

    def compute_posterior(self, batch: Batch) -> TreeDistribution:
        """Return the distribution over each sentence's trees that parsing uses. It includes cohesion."""
        return self.build_distribution(batch, self.compute_scores(batch), self.compute_span_scores(batch))

    def decode(self, batch: Batch, decoder: str) -> DecoderOutput:
        trees = self.compute_posterior(batch)
        nodes = trees.viterbi_nodes if decoder == "viterbi" else trees.minimum_risk_nodes
        nodes[..., 2] %= len(self.labels)
        return DecoderOutput(trees.span_marginals.cpu().numpy(), nodes)

    def apply_terminal_rules(self, rules: Rules, emissions: EmissionOutput) -> EmissionOutput:
        """Convert the scores of the emitters to those of the rules `category -> token`."""
        scores = emissions.scores.index_select(1, self.emitter_indices) + rules.terminal
        return emissions._replace(scores=scores)

    def build_distribution(
        self,
        batch: Batch,
        scores: PCFGScores,
        span_scores: Float[Tensor, "batch first_word last_word"] | None,
        pair_scores: Float[Tensor, "batch left right"] | None = None,
    ) -> TreeDistribution:
        """Pad the scores and pass them to the chart. In training mode the host does not wait for a GPU."""
        word_scores = batch.pad_tokens(scores.emissions.scores)
        return TreeDistribution(
            scores.root,
            scores.binary,
            word_scores,
            batch.lengths,
            span_scores,
            pair_scores,
            wait=not self.training,
        )
