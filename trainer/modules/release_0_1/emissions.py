"""The first revision of the word emissions."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from data_store.batching.batch import Batch
from trainer.modules.emissions import WordEmissions
from trainer.modules.latent import compute_log_normalizers
from trainer.modules.release_0_1.layers import SymbolLogits
from trainer.modules.vocabulary import Vocabulary

_NETWORK_LOGIT_SCALE = 2


class OffsetWordEmissions(WordEmissions):
    """A condition has an offset for each word, which is added to the logits of every category.

    Args:
        network_width: The width of the network that computes the logits, or None for a plain table.
    """

    def __init__(self, category_count: int, vocabulary: Vocabulary, network_width: int | None) -> None:
        super().__init__(vocabulary)
        self.network: SymbolLogits | None = None
        if network_width is None:
            self.word_logits = nn.Parameter(torch.randn(category_count, vocabulary.size))
        else:
            self.network = SymbolLogits(category_count, vocabulary.size, network_width)
            # The bias starts at Zipf's law, with the unknown word as the most frequent.
            frequency_ranks = torch.arange(2.0, vocabulary.size + 2).roll(-1)
            self.word_logits = nn.Parameter(-frequency_ranks.log())

    def get_table_parameters(self) -> list[nn.Parameter]:
        return [self.word_logits]

    def compute_log_probabilities(
        self, condition: Float[Tensor, " vocabulary"] | None = None
    ) -> Float[Tensor, "categories vocabulary"]:
        logits = self.word_logits if condition is None else self.word_logits + condition
        if self.network is not None:
            logits = logits + _NETWORK_LOGIT_SCALE * self.network()
        return logits.log_softmax(1)

    def _score_conditionally(
        self, batch: Batch, conditions: Float[Tensor, "batch vocabulary"]
    ) -> Float[Tensor, "tokens categories"]:
        log_probabilities = self.compute_log_probabilities()
        word_indices = self.vocabulary(batch)
        scores = nn.functional.embedding(word_indices, log_probabilities.T)
        scores = scores + conditions[batch.sentence_indices, word_indices, None]
        return scores - compute_log_normalizers(conditions, log_probabilities)[batch.sentence_indices]
