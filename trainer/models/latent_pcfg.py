"""The base class of the PCFGs whose rules depend on a latent vector z, which each sentence draws."""

from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from data_store.batching.batch import Batch
from trainer.charts.distribution import TreeDistribution
from trainer.models.base import ModelOutput
from trainer.models.neural import PreterminalPCFG
from trainer.models.pcfg import PCFGScores, Rules
from trainer.modules.emissions import WordEmissions
from trainer.modules.latent import SentenceLatent, compute_log_normalizers
from trainer.modules.vocabulary import Vocabulary


class LatentRules(NamedTuple):
    """The rules given each z. p(A -> B C | z) is proportional to exp(binary[A, B, C] + pair_offsets[B C])."""

    root: Float[Tensor, "batch symbols"]
    binary: Float[Tensor, "parent left right"]
    pair_offsets: Float[Tensor, "batch left*right"]
    emission_conditions: Float[Tensor, "batch size"] | None
    """The input of `WordEmissions`, or None if the emissions do not depend on z."""


class ConditionalScores(NamedTuple):
    """The chart's inputs given each sentence's z, and the KL divergence of z's posterior from its prior."""

    scores: PCFGScores
    pair_scores: Float[Tensor, "batch left right"]
    kl_divergence: Float[Tensor, " batch"]


class LatentPCFG(PreterminalPCFG):
    """Subclasses define the attributes below and `compute_latent_rules`. `compute_rules` does not apply."""

    vocabulary: Vocabulary
    latent: SentenceLatent
    latent_size: int
    supports_cuda_graphs = True

    def compute_latent_rules(self, latent: Float[Tensor, "batch latent"]) -> LatentRules:
        raise NotImplementedError

    def forward(self, batch: Batch) -> ModelOutput:
        """The log likelihood is the evidence lower bound, estimated from one sample of z."""
        span_scores = self.compute_loss_span_scores(batch)
        scores, pair_scores, kl_divergence = self._compute_conditional_scores(batch, sample=True)
        trees = self.build_distribution(batch, scores, span_scores, pair_scores)
        losses = self.compute_objective(batch, scores.emissions, trees.log_partition, kl_divergence)
        return losses.to_model_output(scores.emissions.penalty)

    def compute_posterior(self, batch: Batch) -> TreeDistribution:
        """Return the distribution over trees given the posterior mean of z."""
        scores, pair_scores, _ = self._compute_conditional_scores(batch, sample=False)
        return self.build_distribution(batch, scores, self.compute_span_scores(batch), pair_scores)

    def compute_grammar(
        self, latent: Float[Tensor, " latent"]
    ) -> tuple[Rules, Float[Tensor, "preterminals vocabulary"] | None]:
        """Return the rules given one z, and the words' log probabilities unless the model emits vectors."""
        root, binary, pair_offsets, conditions = self.compute_latent_rules(latent[None])
        binary = (binary.flatten(1) + pair_offsets).log_softmax(1).view_as(binary)
        rules = Rules(root[0], binary, self.log_terminal)
        if not isinstance(self.emissions, WordEmissions):
            return rules, None
        return rules, self.emissions.compute_log_probabilities(None if conditions is None else conditions[0])

    def _compute_conditional_scores(self, batch: Batch, sample: bool) -> ConditionalScores:
        """All sentences share one table of binary rules in the chart, and differ in their pair scores.

        After the offsets, a nonterminal's rules must be renormalised. The normaliser cannot enter the shared
        table, so it is subtracted where the nonterminal is generated: as the root, or as a child.
        """
        latent, kl_divergence = self.latent(batch, self.vocabulary(batch), sample)
        root, binary, pair_offsets, conditions = self.compute_latent_rules(latent)
        pair_offsets = pair_offsets - pair_offsets.detach().amax(1, keepdim=True)  # Avoids overflow.
        log_normalizers = compute_log_normalizers(pair_offsets, binary.flatten(1))
        log_normalizers = pad(log_normalizers, (0, self.preterminal_count))
        pair_scores = pair_offsets.unflatten(1, binary.shape[1:])
        pair_scores = pair_scores - log_normalizers[:, :, None] - log_normalizers[:, None]

        rules = Rules(root - log_normalizers, binary, self.log_terminal)
        emissions = self.emissions(batch) if conditions is None else self.emissions(batch, conditions)
        scores = PCFGScores(rules.root, binary, self.apply_terminal_rules(rules, emissions))
        return ConditionalScores(scores, pair_scores, kl_divergence)
