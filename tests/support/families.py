"""Small models of every family, and batches for them."""

import torch

from data_store.batching.batch import Batch
from data_store.embeddings.chunks import hash_word
from data_store.embeddings.store import CorpusStatistics
from trainer.config.loader import resolve_settings
from trainer.config.model_registry import FAMILIES
from trainer.models.base import build_model

FAMILY_CASES = {family: {"model": family} for family in FAMILIES} | {
    "dimi": {"config": "dimi"},
    "vg-nsl-reduced": {"model": "vg-nsl", "parser_dimension": 2},
    "compound-flow": {"model": "compound", "kind": "nice", "cohesion_weight": 1},
    "simple-flow": {"model": "simple", "kind": "nice", "cohesion_weight": 1},
}
"""The settings of every registered family, and of the variants that run different code."""

VIEW = "mean"
STATISTICS = CorpusStatistics(
    vocabulary=["a"],
    words=9,
    unknown_words=0,
    means={VIEW: [1.0, -2.0, 0.5, 0.0, 3.0]},
    deviations={VIEW: [0.5, 2.0, 1.0, 3.0, 0.1]},
    image_mean=[0.0] * 3,
    image_deviation=[1.0] * 3,
)
_SIZES = {
    "categories": 2,
    "preterminals": 20,
    "rank": 3,
    "embedding": 6,
    "latent": 2,
    "lstm_size": 3,
    "precision": "float32",
}


def build_small_model(family, config=None, noise=0.1, **settings):
    """Return a float64 model in evaluation mode, with `noise` added so that no parameter is zero."""
    model = build_model(resolve_settings(config, _SIZES | settings | {"model": family}), STATISTICS, 0)
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data += noise * torch.randn(parameter.shape, generator=generator)
    return model.double().eval().requires_grad_(False)


def build_batch(sentences, cohesion=None):
    """Return a batch of the sentences, with random vectors and images."""
    generator = torch.Generator().manual_seed(0)
    lengths = torch.tensor([len(words) for words in sentences])
    word_hashes = torch.tensor([hash_word(word) for words in sentences for word in words])
    vectors = torch.randn(len(word_hashes), len(STATISTICS.means[VIEW]), generator=generator).double()
    images = torch.randn(len(sentences), len(STATISTICS.image_mean), generator=generator).double()
    return Batch(lengths, word_hashes, {VIEW: vectors}, cohesion, images)
