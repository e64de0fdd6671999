"""The first revision of `compound` and `vc-pcfg`."""

from jaxtyping import Float
from torch import Tensor

from trainer.models.base import ModelConfig
from trainer.models.latent_pcfg import LatentPCFG, LatentRules
from trainer.models.release_0_1.neural import NeuralPCFG
from trainer.models.vc_pcfg import ImageGrounding
from trainer.modules.latent import SentenceLatent
from trainer.modules.release_0_1.layers import build_logit_projection
from trainer.modules.vocabulary import Vocabulary


class CompoundPCFG(LatentPCFG, NeuralPCFG):
    """Three projections of z, stored as `*_tilt`, offset the logits of the root, of pairs and of words."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.latent_size = config.grammar.latent
        self.vocabulary = Vocabulary(self.word_indices)
        self.latent = SentenceLatent(self.vocabulary.size, config.grammar.embedding, self.latent_size)
        self.root_tilt = build_logit_projection(self.latent_size, len(self.labels))
        self.pair_tilt = build_logit_projection(self.latent_size, len(self.labels) ** 2)
        emits_words = not config.emissions.reads_vectors
        self.word_tilt = (
            build_logit_projection(self.latent_size, self.vocabulary.size) if emits_words else None
        )

    def compute_latent_rules(self, latent: Float[Tensor, "batch latent"]) -> LatentRules:
        rules = self.compute_rules()
        return LatentRules(
            root=(rules.root + self.root_tilt(latent)).log_softmax(1),
            binary=rules.binary,
            pair_offsets=self.pair_tilt(latent),
            emission_conditions=None if self.word_tilt is None else self.word_tilt(latent),
        )


class GroundedCompoundPCFG(ImageGrounding, CompoundPCFG):
    """The family `vc-pcfg`."""
