"""A joint embedding of caption spans and images, trained with negative examples from the same batch."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.functional import normalize

from data_store.batching.batch import Batch
from trainer.modules.layers import Standardizer

_MAX_NEGATIVE_SPANS = 256
_INVERSE_TEMPERATURE = 10
"""Converts cosine similarities to logits."""


class MatchScores(NamedTuple):
    """Each is the sum of two means: over negative images, and over negative spans."""

    hinge_loss: Float[Tensor, " spans"]
    """How far the true pair's lead falls short of the margin. Shi et al. (2019) call it abstractness."""
    concreteness: Float[Tensor, " spans"]
    """How far the true pair's lead exceeds the margin."""


class ImageMatcher(nn.Module):
    """Matches span vectors to images. A model builds those vectors from the word embeddings in `words`.

    Args:
        vocabulary_size: The number of word embeddings.
        width: The size of the joint embedding.
        standardizer: Standardises the image features.
        margin: The lead in cosine similarity that a true pair should have over a negative example.
    """

    def __init__(self, vocabulary_size: int, width: int, standardizer: Standardizer, margin: float) -> None:
        super().__init__()
        self._margin = margin
        self.standardizer = standardizer
        self.words = nn.Embedding(vocabulary_size, width)
        nn.init.normal_(self.words.weight, std=0.02)
        self.images = nn.Linear(standardizer.dimension, width, bias=False)

    def forward(
        self, batch: Batch, spans: Float[Tensor, "spans width"], sentence_indices: Int[Tensor, " spans"]
    ) -> MatchScores:
        """Compare each span and its image with the batch's other images and a sample of their spans."""
        similarities = self.compute_similarities(batch, spans)
        true_similarities = similarities.gather(1, sentence_indices[:, None])
        span_sample = slice(None, None, 1 + len(spans) // _MAX_NEGATIVE_SPANS)
        sampled_span_similarities = similarities[span_sample].T[sentence_indices]
        leads = true_similarities - torch.cat([similarities, sampled_span_similarities], 1)

        is_negative_image = ~_match_identical_images(batch)[sentence_indices]
        is_negative_span = is_negative_image[:, sentence_indices[span_sample]]
        weights = torch.cat([_normalize_mask(is_negative_image), _normalize_mask(is_negative_span)], 1)
        return MatchScores(
            hinge_loss=(weights * (self._margin - leads).relu()).sum(1),
            concreteness=(weights * (leads - self._margin).relu()).sum(1),
        )

    def compute_similarities(
        self, batch: Batch, spans: Float[Tensor, "spans width"]
    ) -> Float[Tensor, "spans batch"]:
        """Return the cosine similarity of each span vector to each image of the batch."""
        images = self.images(self.standardizer(batch.images))
        return normalize(spans) @ normalize(images).T

    def compute_retrieval_log_probability(
        self, batch: Batch, captions: Float[Tensor, "batch width"]
    ) -> Float[Tensor, " batch"]:
        """Return the log probability that each caption selects its image from those of the batch."""
        probabilities = (_INVERSE_TEMPERATURE * self.compute_similarities(batch, captions)).softmax(1)
        return (probabilities * _match_identical_images(batch)).sum(1).log()


def _match_identical_images(batch: Batch) -> Bool[Tensor, "batch batch"]:
    """Return whether each pair of sentences are captions of the same image."""
    assert batch.images is not None
    return (batch.images[:, None] == batch.images).all(2)


def _normalize_mask(mask: Bool[Tensor, "rows columns"]) -> Float[Tensor, "rows columns"]:
    """Return weights that average over the true entries of each row."""
    return mask / mask.sum(1, keepdim=True).clamp_min(1)
