"""The neural PCFG of Kim et al. (2019)."""

from jaxtyping import Float
from torch import Tensor, nn

from trainer.models.base import ModelConfig
from trainer.models.components import build_preterminal_mask, build_symbol_labels
from trainer.models.pcfg import PCFG, Rules
from trainer.modules.layers import build_embeddings, build_residual_mlp, extend_root, initialize_xavier


class PreterminalPCFG(PCFG):
    """A PCFG in which nonterminals only branch and preterminals only emit."""

    log_terminal: Float[Tensor, " symbols"]

    def __init__(self, config: ModelConfig, latent_size: int = 0) -> None:
        grammar = config.grammar
        super().__init__(config, grammar.categories + grammar.preterminals, grammar.preterminals, latent_size)
        self.labels = build_symbol_labels(grammar)
        self.preterminal_count = grammar.preterminals
        self.register_buffer("log_terminal", build_preterminal_mask(grammar).log())


class NeuralPCFG(PreterminalPCFG):
    """The rules are functions of symbol embeddings. `NeuralWordEmissions` has the equation for T -> w.

    p(S -> A) is proportional to exp(u_A . f(w_S) + b_A), and p(A -> B C) to exp(u_BC . w_A + b_BC).

    Args:
        latent_size: The size of the vector that a subclass appends to w_S and w_T.
    """

    def __init__(self, config: ModelConfig, latent_size: int = 0) -> None:
        super().__init__(config, latent_size)
        width = config.grammar.embedding
        nonterminal_count = config.grammar.categories
        self.root_embedding = build_embeddings(1, width)
        self.root_network = initialize_xavier(
            build_residual_mlp(width + latent_size, width, nonterminal_count)
        )
        self.nonterminal_embeddings = build_embeddings(nonterminal_count, width)
        self.expansions = initialize_xavier(nn.Linear(width, len(self.labels) ** 2))

    def compute_rules(self) -> Rules:
        root_logits = self.root_network(self.root_embedding)[0]
        return Rules(
            extend_root(root_logits, self.preterminal_count), self.compute_binary(), self.log_terminal
        )

    def compute_binary(self) -> Float[Tensor, "parent left right"]:
        return (
            self.expansions(self.nonterminal_embeddings).log_softmax(1).unflatten(1, (len(self.labels), -1))
        )
