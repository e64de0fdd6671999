"""The compound PCFG of Kim et al. (2019): a neural PCFG whose rules depend on a latent vector z."""

from jaxtyping import Float
from torch import Tensor, nn

from trainer.models.base import ModelConfig
from trainer.models.latent_pcfg import LatentPCFG, LatentRules
from trainer.models.neural import NeuralPCFG
from trainer.modules.emissions import NeuralWordEmissions
from trainer.modules.latent import SentenceLatent, append_latent
from trainer.modules.layers import extend_root, initialize_xavier
from trainer.modules.vocabulary import Vocabulary


class CompoundPCFG(LatentPCFG, NeuralPCFG):
    """z is appended to each symbol embedding of the neural PCFG.

    The logit of A -> B C is linear in [w_A; z], so it is the sum of a term for A and a term for z.
    `expansions` and `pair_offsets` are the two blocks of the paper's matrix.
    """

    def __init__(self, config: ModelConfig) -> None:
        grammar = config.grammar
        super().__init__(config, grammar.latent)
        self.latent_size = grammar.latent
        self.vocabulary = Vocabulary(self.word_indices)
        self.latent = initialize_xavier(
            SentenceLatent(self.vocabulary.size, 2 * grammar.lstm_size, grammar.latent)
        )
        self.pair_offsets = initialize_xavier(nn.Linear(grammar.latent, len(self.labels) ** 2, bias=False))

    def compute_latent_rules(self, latent: Float[Tensor, "batch latent"]) -> LatentRules:
        root_logits = self.root_network(append_latent(self.root_embedding, latent))[:, 0]
        return LatentRules(
            root=extend_root(root_logits, self.preterminal_count),
            binary=self.compute_binary(),
            pair_offsets=self.pair_offsets(latent),
            emission_conditions=latent if isinstance(self.emissions, NeuralWordEmissions) else None,
        )
