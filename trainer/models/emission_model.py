"""The base class and the loss of the grammars that can emit either vectors or words."""

from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor, nn

from data_store.batching.batch import Batch
from trainer.models.base import Model, ModelConfig, ModelOutput
from trainer.models.components import build_vector_emissions, build_word_emissions
from trainer.modules.emissions import EmissionOutput, VectorEmissions, WordEmissions


class SentenceLosses(NamedTuple):
    losses: Float[Tensor, " batch"]
    log_likelihood: Float[Tensor, " batch"]

    def to_model_output(self, penalty: Float[Tensor, ""]) -> ModelOutput:
        return ModelOutput(self.losses.sum(), self.log_likelihood, penalty)


class EmissionModel(Model):
    """A model with `emitter_count` emission distributions, of the kind that `emissions.kind` names.

    Neural word emissions are conditioned on a vector of `latent_size` elements, unless that is 0.
    """

    emissions: VectorEmissions | WordEmissions

    def __init__(self, config: ModelConfig, emitter_count: int, latent_size: int = 0) -> None:
        super().__init__(config)
        self._similarity_weight = config.emissions.similarity_penalty
        if config.view is None:
            self.emissions = build_word_emissions(config, self.word_indices, emitter_count, latent_size)
        else:
            self.emissions = build_vector_emissions(config, config.view, emitter_count)

    def get_table_parameters(self) -> list[nn.Parameter]:
        return self.emissions.get_table_parameters()

    def compute_objective(
        self,
        batch: Batch,
        emissions: EmissionOutput,
        log_partition: Float[Tensor, " batch"],
        kl_divergence: Float[Tensor, " batch"] | float = 0.0,
    ) -> SentenceLosses:
        """Compute the terms of equation 10 in Jin et al. (2019) that depend on the sentence, as a loss.

        Args:
            batch: The sentences.
            emissions: The output of `self.emissions` for them.
            log_partition: The chart's result on `emissions.scores`.
            kl_divergence: That of a latent vector. It makes the log likelihood an evidence lower bound.
        """
        log_likelihood = log_partition + (batch.sum_by_sentence(emissions.log_offsets) - kl_divergence)
        similarity_penalty = self._similarity_weight * batch.sum_by_sentence(emissions.displacements)
        return SentenceLosses(similarity_penalty - log_likelihood, log_likelihood)
