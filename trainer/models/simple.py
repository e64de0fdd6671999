"""The simple neural PCFG of Liu et al. (2023), which scales to thousands of symbols."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from trainer.models.base import ModelConfig
from trainer.models.factored import FactoredPCFG, FactoredRules
from trainer.modules.emissions import NeuralWordEmissions, WordEmissions
from trainer.modules.layers import (
    ResidualBlock,
    build_embeddings,
    build_residual_mlp,
    extend_root,
    initialize_xavier,
)
from trainer.modules.vocabulary import Vocabulary


class SimplePCFG(FactoredPCFG):
    """p(A -> B C) = L(B | A) R(C | A).

    A symbol has one embedding w, which it uses as the root, as a parent, as a child and as an emitter.
    L(B | A) is proportional to exp(f_left(w_B) . f_parent(w_A)), where each f(w) is ReLU(M w + b) + w.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width = config.grammar.embedding
        self.root_embedding = build_embeddings(1, width)
        self.symbol_embeddings = build_embeddings(len(self.labels), width)
        self.parent_layer = initialize_xavier(nn.Linear(width, width))
        self.child_layers = initialize_xavier(nn.ModuleList(nn.Linear(width, width) for _ in range(2)))
        if isinstance(self.emissions, NeuralWordEmissions):
            vocabulary = self.emissions.vocabulary
            self.emissions = TiedWordEmissions(vocabulary, self.symbol_embeddings, self.nonterminal_count)

    def compute_rules(self) -> FactoredRules:
        symbols = self.symbol_embeddings
        nonterminals = symbols[: self.nonterminal_count]
        parents = self.parent_layer(nonterminals).relu() + nonterminals
        children = torch.stack([layer(symbols).relu() + symbols for layer in self.child_layers])
        return FactoredRules(
            root=extend_root(nonterminals @ self.root_embedding[0], self.preterminal_count),
            states=None,
            children=torch.bmm(parents.expand(2, -1, -1), children.mT).log_softmax(2),
        )


class TiedWordEmissions(WordEmissions):
    """p(word | T) is proportional to exp(u_word . (f(w_T) + w_T)), where f has three residual blocks.

    Args:
        symbol_embeddings: The grammar's embeddings. Those after the first `nonterminal_count` are the w_T.
    """

    def __init__(
        self, vocabulary: Vocabulary, symbol_embeddings: nn.Parameter, nonterminal_count: int
    ) -> None:
        super().__init__(vocabulary)
        width = symbol_embeddings.shape[1]
        self.symbol_embeddings = symbol_embeddings
        self._nonterminal_count = nonterminal_count
        self.network = initialize_xavier(build_residual_mlp(width, width).append(ResidualBlock(width)))
        self.word_vectors = build_embeddings(vocabulary.size, width)

    def compute_log_probabilities(
        self, condition: Float[Tensor, " size"] | None = None
    ) -> Float[Tensor, "categories vocabulary"]:
        preterminals = self.symbol_embeddings[self._nonterminal_count :]
        return ((self.network(preterminals) + preterminals) @ self.word_vectors.T).log_softmax(1)
