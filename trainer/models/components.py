"""Builders that pass each shared module the settings that it uses."""

from collections.abc import Mapping, Sequence

import torch
from jaxtyping import Int
from torch import Tensor

from trainer.config.schema import EmissionSettings, GrammarSettings
from trainer.models.base import ModelConfig
from trainer.modules.emissions import NeuralWordEmissions, TableWordEmissions, VectorEmissions, WordEmissions
from trainer.modules.flows import FlowConfig
from trainer.modules.image_matching import ImageMatcher
from trainer.modules.layers import Standardizer
from trainer.modules.release_0_1.emissions import OffsetWordEmissions
from trainer.modules.vocabulary import Vocabulary


def build_vector_emissions(config: ModelConfig, view: str, category_count: int) -> VectorEmissions:
    settings = config.emissions
    return VectorEmissions(
        category_count,
        view,
        Standardizer(config.corpus.means[view], config.corpus.deviations[view]),
        None if settings.kind == "gaussian" else _build_flow_config(settings),
        standardize=settings.standardize,
        mean_noise=settings.mean_noise,
        learn_variance=settings.learn_variance,
        mean_distance_weight=settings.mean_distance_penalty,
    )


def _build_flow_config(settings: EmissionSettings) -> FlowConfig:
    return FlowConfig(
        is_affine=settings.kind == "realnvp",
        coupling_layer_count=settings.coupling_layers,
        hidden_layer_count=settings.hidden_layers,
        hidden_width=settings.hidden_width,
        full_width=settings.full_width,
        start_as_identity=settings.start_as_identity,
        mixed_precision=settings.precision == "mixed",
    )


def build_word_emissions(
    config: ModelConfig, words: Mapping[str, int] | Sequence[str], category_count: int, latent_size: int = 0
) -> WordEmissions:
    """Return the emissions that `emissions.kind` names. Only neural ones take a latent vector."""
    vocabulary = Vocabulary(words)
    width = config.grammar.embedding
    is_neural = config.emissions.kind == "neural"
    if config.grammar.revision == 1:
        return OffsetWordEmissions(category_count, vocabulary, width if is_neural else None)
    if is_neural:
        return NeuralWordEmissions(category_count, vocabulary, width, latent_size)
    return TableWordEmissions(category_count, vocabulary)


def build_image_matcher(config: ModelConfig, vocabulary_size: int) -> ImageMatcher:
    standardizer = Standardizer(config.corpus.image_mean, config.corpus.image_deviation)
    return ImageMatcher(vocabulary_size, config.grammar.embedding, standardizer, config.grounding.margin)


def build_symbol_labels(grammar: GrammarSettings) -> list[str]:
    """Return the names of a grammar's symbols: nonterminals N0, N1, ..., then preterminals T0, T1, ..."""
    nonterminals = [f"N{index}" for index in range(grammar.categories)]
    preterminals = [f"T{index}" for index in range(grammar.preterminals)]
    return nonterminals + preterminals


def build_preterminal_mask(grammar: GrammarSettings) -> Int[Tensor, " symbols"]:
    """Return 0 for each nonterminal and 1 for each preterminal."""
    return torch.tensor([0] * grammar.categories + [1] * grammar.preterminals)
