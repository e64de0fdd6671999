"""The neural lexicalized PCFG of Zhu, Bisk and Neubig (2020)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from data_store.batching.batch import Batch
from trainer.charts.headed import HeadedWeights
from trainer.models.base import ModelConfig
from trainer.models.components import build_word_emissions
from trainer.models.headed import ConcatenatedLinear, HeadedPCFG, HeadedScores
from trainer.modules.emissions import NeuralWordEmissions
from trainer.modules.latent import SentenceLatent, append_latent
from trainer.modules.layers import (
    ResidualBlock,
    build_embeddings,
    build_residual_mlp,
    extend_root,
    initialize_xavier,
)


class LexicalizedPCFG(HeadedPCFG):
    """A phrase A with the head word a has a head child B and a dependent child C with the head word b.

    The rule's probability is p(B, side | A, a, z) p(C | A, B, side, a, z) p(b | C, z), where z is the
    sentence's latent vector. The chart's states are the pairs (B, C), with one B for all preterminals.

    Attributes:
        state_heads: 0 where the state's B is the chart's category, and `-inf` elsewhere.
        symbol_categories: 0 where the symbol belongs to the chart's category, and `-inf` elsewhere.
    """

    state_heads: Float[Tensor, "categories states"]
    symbol_categories: Float[Tensor, "categories symbols"]

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        grammar = config.grammar
        width = grammar.embedding
        symbol_count = len(self.labels)
        self.emissions = build_word_emissions(config, self.word_indices, symbol_count, grammar.latent)
        vocabulary_size = self.emissions.vocabulary.size
        self.latent = initialize_xavier(
            SentenceLatent(vocabulary_size, 2 * grammar.lstm_size, grammar.latent)
        )
        self.word_embeddings = (
            self.emissions.word_vectors
            if isinstance(self.emissions, NeuralWordEmissions)
            else build_embeddings(vocabulary_size, width)
        )
        self.root_embedding = build_embeddings(1, width)
        self.root_network = initialize_xavier(
            build_residual_mlp(width + grammar.latent, width, grammar.categories)
        )
        self.parent_embeddings = build_embeddings(grammar.categories, width)
        context_size = 2 * width + grammar.latent
        self.head_input = initialize_xavier(ConcatenatedLinear(context_size, width))
        self.head_network = initialize_xavier(
            nn.Sequential(ResidualBlock(width), nn.Linear(width, 2 * symbol_count))
        )
        self.dependent_layers = initialize_xavier(
            nn.ModuleList(ConcatenatedLinear(context_size, symbol_count**2) for _ in range(2))
        )

        categories = torch.eye(grammar.categories + 1).log()
        self.register_buffer("state_heads", categories.repeat_interleave(symbol_count, dim=1))
        category_by_symbol = torch.arange(symbol_count).clamp_max(grammar.categories)
        self.register_buffer("symbol_categories", categories[:, category_by_symbol])

    def get_table_parameters(self) -> list[nn.Parameter]:
        return self.emissions.get_table_parameters()

    def compute_scores(self, batch: Batch, sample: bool) -> HeadedScores:
        word_indices = self.emissions.vocabulary(batch)
        latent, kl_divergence = self.latent(batch, word_indices, sample)
        is_conditional = isinstance(self.emissions, NeuralWordEmissions)
        word_scores = batch.pad_tokens(self.emissions(batch, latent if is_conditional else None).scores)
        root_logits = self.root_network(append_latent(self.root_embedding, latent))
        root = extend_root(root_logits, self.preterminal_count) + word_scores

        head_words = nn.functional.embedding(batch.pad_tokens(word_indices), self.word_embeddings)
        rules = self.merge_preterminals(self.compute_rules(head_words, latent), dim=4)
        # A dependent word's score is the same for both sides and for every B.
        dependents = (word_scores[:, :, None] + self.symbol_categories).tile(len(self.state_heads))
        weights = HeadedWeights(
            root=self.merge_preterminals(root, dim=2),
            state=rules.flatten(4),
            head_child=self.state_heads.expand(len(latent), -1, -1),
            dependent_child=dependents[:, :, :, None].expand(-1, -1, -1, 2, -1),
        )
        return HeadedScores(weights, word_scores[..., self.nonterminal_count :], kl_divergence)

    def compute_rules(
        self, head_words: Float[Tensor, "batch words width"], latent: Float[Tensor, "batch latent"]
    ) -> Float[Tensor, "batch words parent side head_child dependent_child"]:
        """Return log p(B, side | A, a, z) + log p(C | A, B, side, a, z)."""
        context = (head_words[:, :, None], self.parent_embeddings, latent[:, None, None])
        heads = self.head_network(self.head_input(*context)).log_softmax(3).unflatten(3, (2, -1, 1))
        dependent_logits = torch.stack([layer(*context) for layer in self.dependent_layers], dim=3)
        return heads + dependent_logits.unflatten(4, (len(self.labels), -1)).log_softmax(5)
