"""The visually grounded compound PCFG of Zhao and Titov (2020)."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from data_store.batching.batch import Batch
from trainer.models.base import ModelConfig
from trainer.models.components import build_image_matcher
from trainer.models.compound import CompoundPCFG
from trainer.models.latent_pcfg import LatentPCFG

_MATCHED_WIDTH_FRACTION = 0.3
"""About half of a sentence's spans are at most this fraction of its length."""


class ImageGrounding(LatentPCFG):
    """A mixin by which likely spans must match the image. A span's vector is the sum of its words'."""

    supports_cuda_graphs = False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.matcher = build_image_matcher(config, self.vocabulary.size)
        self._matching_weight = config.grounding.weight

    def compute_loss_span_scores(self, batch: Batch) -> Float[Tensor, "batch first_word last_word"] | None:
        """In training, subtract each span's weighted hinge loss from its cohesion.

        To first order, that lowers the log partition by the sum of the costs times their spans'
        marginals. One pass therefore gives the paper's loss, with no derivative of the marginals.
        """
        if not self.training:
            return None
        costs = self._compute_matching_costs(batch)
        cohesion = super().compute_loss_span_scores(batch)
        return -costs if cohesion is None else cohesion - costs

    def embed_captions(self, batch: Batch) -> Float[Tensor, "batch width"]:
        return self._embed_words(batch).sum(1)

    def _compute_matching_costs(self, batch: Batch) -> Float[Tensor, "batch first_word last_word"]:
        prefix_sums = torch.nn.functional.pad(self._embed_words(batch).cumsum(1), (0, 0, 1, 0))
        is_matched = _select_short_spans(batch.is_word)
        sentence_indices, first_words, last_words = is_matched.nonzero().unbind(1)
        spans = prefix_sums[sentence_indices, last_words + 1] - prefix_sums[sentence_indices, first_words]
        costs = self._matching_weight * self.matcher(batch, spans, sentence_indices).hinge_loss
        return costs.new_zeros(is_matched.shape).masked_scatter(is_matched, costs)

    def _embed_words(self, batch: Batch) -> Float[Tensor, "batch words width"]:
        """Return the word vectors, with zeros for padding."""
        return batch.pad_tokens(self.matcher.words(self.vocabulary(batch))) * batch.is_word[..., None]


class GroundedCompoundPCFG(ImageGrounding, CompoundPCFG):
    """The family `vc-pcfg`."""


def _select_short_spans(is_word: Bool[Tensor, "batch words"]) -> Bool[Tensor, "batch first_word last_word"]:
    """Return a mask of about the shorter half of each sentence's spans of two or more words."""
    positions = torch.arange(is_word.shape[1], device=is_word.device)
    widths = positions - positions[:, None] + 1
    max_widths = (_MATCHED_WIDTH_FRACTION * is_word.sum(1)).ceil() + 1
    return (widths > 1) & (widths <= max_widths[:, None, None]) & is_word[:, None]
