"""The base class of the PCFGs whose phrases have head words. They predict constituents and dependencies."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from data_store.batching.batch import Batch
from trainer.charts.headed import HeadedMarginals, HeadedWeights, compute_headed_inside, decode_phrase_heads
from trainer.models.base import DecoderOutput, Model, ModelConfig, ModelOutput
from trainer.models.components import build_symbol_labels


class HeadedScores(NamedTuple):
    weights: HeadedWeights
    preterminal_scores: Float[Tensor, "batch words preterminals"] | None
    """log p(word | preterminal), or None if preterminals emit no words."""
    kl_divergence: Float[Tensor, " batch"] | float = 0.0
    """That of the sentence's latent vector, if the model has one."""


class HeadedPCFG(Model):
    """A word is generated once, by the highest node that it heads. Subclasses define `compute_scores`."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.labels = build_symbol_labels(config.grammar)
        self.nonterminal_count = config.grammar.categories
        self.preterminal_count = config.grammar.preterminals

    def compute_scores(self, batch: Batch, sample: bool) -> HeadedScores:
        """Compute the chart's inputs. `sample` says whether a latent vector is sampled or is its mean."""
        raise NotImplementedError

    def select_preterminals(
        self, scores: HeadedScores, marginals: HeadedMarginals
    ) -> Int[Tensor, "batch words"]:
        """Tag each word with the preterminal that gives it the highest probability."""
        assert scores.preterminal_scores is not None
        return scores.preterminal_scores.argmax(2)

    def forward(self, batch: Batch) -> ModelOutput:
        weights, _, kl_divergence = self.compute_scores(batch, sample=True)
        log_partition, _ = compute_headed_inside(weights, batch.lengths, self.compute_loss_span_scores(batch))
        log_likelihood = log_partition - kl_divergence
        return ModelOutput(-log_likelihood.sum(), log_likelihood)

    def decode(self, batch: Batch, decoder: str) -> DecoderOutput:
        scores = self.compute_scores(batch, sample=False)
        _, marginals = compute_headed_inside(scores.weights, batch.lengths, self.compute_span_scores(batch))
        tags = self.nonterminal_count + self.select_preterminals(scores, marginals)
        output = DecoderOutput.from_marginals(marginals.categories[..., :-1], tags, batch.lengths)
        head_marginals = marginals.heads.cpu().numpy()
        heads = np.zeros(tags.shape, np.int64)
        for row, length in enumerate(batch.lengths.tolist()):
            nodes = output.nodes[row, : 2 * length - 1]
            heads[row, :length] = decode_phrase_heads(head_marginals[row], nodes)
        return output._replace(heads=heads)

    def merge_preterminals(self, log_weights: Tensor, dim: int) -> Tensor:
        """Sum over the preterminals on the symbol axis `dim`, which gives the chart's last category.

        No rule below a preterminal depends on which one it is.
        """
        nonterminals, preterminals = log_weights.split([self.nonterminal_count, self.preterminal_count], dim)
        return torch.cat([nonterminals, preterminals.logsumexp(dim, keepdim=True)], dim)


class ConcatenatedLinear(nn.Linear):
    """A linear layer on the concatenation of inputs that broadcast against each other.

    Each input is multiplied by its own columns of the weight, so the concatenation is never built.
    """

    def forward(self, *inputs: Float[Tensor, "*#batch _"]) -> Float[Tensor, "*batch outputs"]:
        weights = self.weight.split([part.shape[-1] for part in inputs], dim=1)
        return sum(map(nn.functional.linear, inputs, weights), start=self.bias)
