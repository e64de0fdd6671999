"""The neural bilexicalized PCFG of Yang, Zhao and Tu (2021), "Neural Bi-Lexicalized PCFG Induction"."""

import math

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from data_store.batching.batch import Batch
from trainer.charts.headed import HeadedMarginals, HeadedWeights
from trainer.models.base import ModelConfig
from trainer.models.components import build_word_emissions
from trainer.models.headed import ConcatenatedLinear, HeadedPCFG, HeadedScores
from trainer.modules.emissions import NeuralWordEmissions
from trainer.modules.layers import (
    ResidualBlock,
    build_embeddings,
    build_residual_mlp,
    extend_root,
    initialize_xavier,
)


class BilexicalizedPCFG(HeadedPCFG):
    """A phrase A with the head word a has a head child B and a dependent child C with the head word b.

    The rule's probability is the sum over `grammar.rank` states H of
    p(H | A, a) p(B | H) p(C, side | H) p(b | H), so b depends on a.

    Attributes:
        root_emissions: p(the sentence's head word | the root's nonterminal).
        emissions: p(b | H).
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        grammar = config.grammar
        width = grammar.embedding
        self.root_embedding = build_embeddings(1, width)
        self.root_network = initialize_xavier(build_residual_mlp(width, width, grammar.categories))
        self.root_emissions = build_word_emissions(config, self.word_indices, grammar.categories)
        self.emissions = build_word_emissions(config, self.word_indices, grammar.rank)
        self.parent_embeddings = (
            self.root_emissions.embeddings
            if isinstance(self.root_emissions, NeuralWordEmissions)
            else build_embeddings(grammar.categories, width)
        )
        self.word_embeddings = build_embeddings(self.emissions.vocabulary.size, width)
        self.state_input = initialize_xavier(ConcatenatedLinear(2 * width, width))
        self.state_network = initialize_xavier(
            nn.Sequential(ResidualBlock(width), nn.Linear(width, grammar.rank))
        )
        self.head_embeddings = build_embeddings(grammar.rank, width)
        self.head_layer = initialize_xavier(nn.Linear(width, len(self.labels)))
        self.dependent_embeddings = build_embeddings(grammar.rank, width)
        self.dependent_layer = initialize_xavier(nn.Linear(width, 2 * len(self.labels)))

    def get_table_parameters(self) -> list[nn.Parameter]:
        return self.root_emissions.get_table_parameters() + self.emissions.get_table_parameters()

    def compute_scores(self, batch: Batch, sample: bool) -> HeadedScores:
        head_words = nn.functional.embedding(self.emissions.vocabulary(batch), self.word_embeddings)[:, None]
        hidden = self.state_input(head_words, self.parent_embeddings).relu() + head_words
        states = self.state_network(hidden).log_softmax(2)
        children = self.merge_preterminals(self.compute_children(), dim=0)
        dependent_words = batch.pad_tokens(self.emissions(batch).scores)
        weights = HeadedWeights(
            root=batch.pad_tokens(self._compute_root(batch)),
            state=batch.pad_tokens(states)[:, :, :, None],
            head_child=children[:, 2].expand(len(batch.lengths), -1, -1),
            dependent_child=children[:, :2] + dependent_words[:, :, None, None],
        )
        return HeadedScores(weights, preterminal_scores=None)

    def compute_children(self) -> Float[Tensor, "symbols 3 states"]:
        """Return log p(C, left | H), log p(C, right | H) and log p(B | H)."""
        dependents = self.dependent_layer(self.dependent_embeddings).log_softmax(1).T.unflatten(0, (-1, 2))
        heads = self.head_layer(self.head_embeddings).log_softmax(1).T
        return torch.cat([dependents, heads[:, None]], dim=1)

    def select_preterminals(
        self, scores: HeadedScores, marginals: HeadedMarginals
    ) -> Int[Tensor, "batch words"]:
        """Tag each word with its most probable preterminal given the sentence."""
        preterminals = self.compute_children()[self.nonterminal_count :].softmax(0)
        return (marginals.word_states.flatten(2) @ preterminals.flatten(1).T).argmax(2)

    def _compute_root(self, batch: Batch) -> Float[Tensor, "tokens nonterminals+1"]:
        """A one-word sentence draws its word from the mean of the nonterminals' distributions."""
        root = extend_root(self.root_network(self.root_embedding), preterminal_count=1)
        word_scores = self.root_emissions(batch).scores
        mean_scores = word_scores.logsumexp(1, keepdim=True) - math.log(self.nonterminal_count)
        return root + torch.cat([word_scores, mean_scores], dim=1)
