"""The first revision of the lexicalized and the bilexicalized PCFG."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from data_store.batching.batch import Batch
from trainer.charts.headed import HeadedWeights
from trainer.models.base import ModelConfig
from trainer.models.components import build_preterminal_mask, build_word_emissions
from trainer.models.headed import HeadedPCFG, HeadedScores
from trainer.modules.latent import SentenceLatent
from trainer.modules.release_0_1.layers import ChildDistribution, build_linear, build_logit_projection


class _WordScores(NamedTuple):
    as_root: Float[Tensor, "tokens symbols"]
    as_dependent: Float[Tensor, "tokens #symbols #states"]
    kl_divergence: Float[Tensor, " batch"] | float = 0.0


class _StatePCFG(HeadedPCFG):
    """Each rule factors through one of `grammar.rank` states.

    Attributes:
        choose: Computes the logits of p(state | parent, head word) from `parents` and `head_words`.
        keep: log p(symbol of the head child | state).
        give: log p(symbol and side of the dependent child | state).
    """

    def __init__(self, config: ModelConfig, emitter_count: int) -> None:
        super().__init__(config)
        grammar = config.grammar
        width = grammar.embedding
        self.emissions = build_word_emissions(config, self.word_indices, emitter_count)
        self.root_logits = nn.Parameter(torch.zeros(len(self.labels)))
        is_preterminal = build_preterminal_mask(grammar)
        self.keep = ChildDistribution(grammar.rank, is_preterminal, width)
        dependent_kinds = (2 * is_preterminal[:, None] + torch.arange(2)).flatten()
        self.give = ChildDistribution(grammar.rank, dependent_kinds, width)
        self.head_words = nn.Embedding(self.emissions.vocabulary.size, width)
        nn.init.zeros_(self.head_words.weight)
        self.parents = nn.Parameter(torch.randn(grammar.categories + 1, width))
        self.choose = nn.Sequential(nn.ReLU(), build_linear(width, grammar.rank))

    def compute_word_scores(self, batch: Batch, sample: bool) -> _WordScores:
        raise NotImplementedError

    def get_table_parameters(self) -> list[nn.Parameter]:
        return [self.root_logits, *self.emissions.get_table_parameters()]

    def compute_scores(self, batch: Batch, sample: bool) -> HeadedScores:
        as_root, as_dependent, kl_divergence = self.compute_word_scores(batch, sample)
        head_embeddings = self.head_words(self.emissions.vocabulary(batch))
        dependents = self.give().T.unflatten(0, (-1, 2)) + as_dependent[:, :, None]
        states = self.choose(head_embeddings[:, None] + self.parents).log_softmax(2)
        weights = HeadedWeights(
            batch.pad_tokens(self.merge_preterminals(self.root_logits.log_softmax(0) + as_root, dim=1)),
            batch.pad_tokens(states[:, :-1, None]),
            self.merge_preterminals(self.keep().T, dim=0).expand(len(batch.lengths), -1, -1),
            batch.pad_tokens(self.merge_preterminals(dependents, dim=1)),
        )
        return HeadedScores(weights, batch.pad_tokens(as_root[:, self.nonterminal_count :]), kl_divergence)


class LexicalizedPCFG(_StatePCFG):
    """A word depends on its symbol and, through the offsets `word_tilt`, on the sentence's latent vector."""

    def __init__(self, config: ModelConfig) -> None:
        grammar = config.grammar
        super().__init__(config, emitter_count=grammar.categories + grammar.preterminals)
        vocabulary_size = self.emissions.vocabulary.size
        self.latent = SentenceLatent(vocabulary_size, grammar.embedding, grammar.latent)
        self.word_tilt = build_logit_projection(grammar.latent, vocabulary_size)

    def compute_word_scores(self, batch: Batch, sample: bool) -> _WordScores:
        latent, kl_divergence = self.latent(batch, self.emissions.vocabulary(batch), sample)
        scores = self.emissions(batch, self.word_tilt(latent)).scores
        return _WordScores(scores, scores[..., None], kl_divergence)


class BilexicalizedPCFG(_StatePCFG):
    """Each symbol emits the root word, and each state emits dependent words."""

    def __init__(self, config: ModelConfig) -> None:
        grammar = config.grammar
        super().__init__(config, emitter_count=grammar.categories + grammar.preterminals + grammar.rank)

    def compute_word_scores(self, batch: Batch, sample: bool) -> _WordScores:
        scores = self.emissions(batch).scores
        symbol_count = len(self.labels)
        return _WordScores(scores[:, :symbol_count], scores[:, None, symbol_count:])
