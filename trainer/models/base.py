"""The interface that training and parsing require of every model family."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from data_store.batching.batch import Batch
from data_store.embeddings.store import CorpusStatistics
from trainer.charts.decoding.minimum_risk import decode_minimum_risk
from trainer.charts.decoding.top_down import Node
from trainer.config.model_registry import FAMILIES
from trainer.config.schema import EmissionSettings, GrammarSettings, GroundingSettings, Settings
from trainer.modules.vocabulary import select_words

_CORPUS_MIN_COUNT = 2
"""The minimum count of the words in `CorpusStatistics.vocabulary`."""


@dataclass(frozen=True)
class ModelConfig:
    """The settings and corpus statistics from which a model is built."""

    grammar: GrammarSettings
    emissions: EmissionSettings
    grounding: GroundingSettings
    corpus: CorpusStatistics
    view: str | None
    """The key in `Batch.vectors` of the vectors that the model emits, or None if it emits words."""


class ModelOutput(NamedTuple):
    loss: Float[Tensor, ""]
    """Summed over sentences, so that the losses of micro-batches add up to the loss of the batch."""
    log_likelihood: Float[Tensor, " batch"]
    """The validation metric, which decides early stopping."""
    penalty: Float[Tensor, ""] | float = 0.0
    """The regularisation term that depends only on the parameters. It is added once per step."""


class DecoderOutput(NamedTuple):
    span_marginals: Float[np.ndarray, "batch first_word last_word"]
    nodes: Int[np.ndarray, "batch nodes 3"]
    """(start, end, label) in pre-order, words included. A sentence of n words fills 2n - 1 rows."""
    heads: Int[np.ndarray, "batch words"] | None = None
    """The index of each word's head, or -1 for the root. None if the model predicts no dependencies."""

    @classmethod
    def from_marginals(
        cls,
        phrase_marginals: Float[Tensor, "batch first_word last_word categories"],
        tags: Int[Tensor, "batch words"],
        lengths: Int[Tensor, " batch"],
    ) -> DecoderOutput:
        """Decode the trees with the most expected correct spans, and label their words with `tags`."""
        span_marginals = phrase_marginals.sum(3).cpu().numpy()
        nodes = decode_minimum_risk(span_marginals, phrase_marginals, lengths)
        starts, ends, labels = np.moveaxis(nodes, 2, 0)
        first_word_tags = np.take_along_axis(tags.cpu().numpy(), starts, axis=1)
        nodes[..., 2] = np.where(ends - starts == 1, first_word_tags, labels)
        return cls(span_marginals, nodes)

    @classmethod
    def from_trees(cls, trees: Sequence[Sequence[Node]]) -> DecoderOutput:
        """Give each tree's spans a marginal of 1, for a model without marginals. Nodes may be unsorted."""
        max_node_count = max(map(len, trees))
        max_length = max_node_count // 2 + 1
        span_marginals = np.zeros((len(trees), max_length, max_length))
        nodes = np.zeros((len(trees), max_node_count, 3), np.int64)
        for row, tree in enumerate(trees):
            preorder = np.array(sorted(tree, key=lambda node: (node[0], -node[1])))
            nodes[row, : len(tree)] = preorder
            span_marginals[row, preorder[:, 0], preorder[:, 1] - 1] = 1
        return cls(span_marginals, nodes)


class Model(nn.Module):
    """The base class of all model families.

    Parameter names are the keys of stored safetensors files, and must not change. Buffers are not stored.

    ZeRO stage 3 requires every rank to call the same submodules the same number of times. A loop over
    words must therefore use parameters directly, and call no submodule.

    Attributes:
        labels: The category names, indexed by the labels in `DecoderOutput.nodes`.
        supports_cuda_graphs: Whether training on a `UniformBatch` gives every parameter a gradient, and
            never copies between the host and a GPU.
        views: The keys of `Batch.vectors` that the model reads.
        known_words: The vocabulary's entries, case-folded, the most frequent first.
        word_indices: The index in `known_words` of each word that has one. With `emissions.fold_digits`,
            several words share an entry.
    """

    labels: list[str]
    supports_cuda_graphs = False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.views = [] if config.view is None else [config.view]
        self.known_words, self.word_indices = _select_known_words(config.corpus, config.emissions)
        grammar = config.grammar
        self._cohesion_weight = grammar.cohesion_weight
        self._training_span_weight = grammar.focus_weight if grammar.focus else grammar.cohesion_weight

    def forward(self, batch: Batch) -> ModelOutput:
        raise NotImplementedError

    def decode(self, batch: Batch, decoder: str) -> DecoderOutput:
        """Parse the batch. `decoder` is the value of the setting `parsing.decoder`."""
        raise NotImplementedError

    def fit_initial_parameters(self, batches: Iterable[Batch]) -> None:
        """Initialise parameters from a sample of the training sentences. The model is on the CPU."""

    def get_table_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that are tables of logits, which need a higher learning rate."""
        return []

    def get_parameter_groups(self, learning_rate: float, table_learning_rate: float) -> list[dict[str, Any]]:
        """Return one optimizer group for each distinct learning rate, in the order of `parameters()`."""
        tables = set(self.get_table_parameters())
        parameters_by_rate: dict[float, list[nn.Parameter]] = {}
        for parameter in self.parameters():
            rate = table_learning_rate if parameter in tables else learning_rate
            parameters_by_rate.setdefault(rate, []).append(parameter)
        return [{"params": parameters, "lr": rate} for rate, parameters in parameters_by_rate.items()]

    def compute_span_scores(self, batch: Batch) -> Float[Tensor, "batch first_word last_word"] | None:
        """Return the weighted cohesion of each span, or None if the weight is 0 or the encoder gives none."""
        if not self._cohesion_weight or batch.cohesion is None:
            return None
        return self._cohesion_weight * batch.cohesion

    def compute_loss_span_scores(self, batch: Batch) -> Float[Tensor, "batch first_word last_word"] | None:
        """Return the span scores for `forward`. In evaluation mode there are none: it gives a likelihood."""
        if not self.training or not self._training_span_weight or batch.cohesion is None:
            return None
        return self._training_span_weight * batch.cohesion


@contextmanager
def fork_cpu_generator(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator within the block, and restore it afterwards.

    `torch.manual_seed` is not used because it also seeds every CUDA generator.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def build_model(run_settings: Settings, corpus: CorpusStatistics, seed: int) -> Model:
    """Build one seed's untrained model on the CPU. The caller's random generators are left unchanged.

    Consecutive seeds cycle through the run's families, and a family's seeds cycle through the views.
    """
    settings = run_settings.get_seed_settings(seed)
    view = _select_view(settings.emissions, list(corpus.means), seed // len(run_settings.families))
    config = ModelConfig(settings.grammar, settings.emissions, settings.grounding, corpus, view)
    family = FAMILIES[settings.model]
    released_class_path = family.released_class_path if settings.grammar.revision == 1 else None
    model_class = pkgutil.resolve_name(f"trainer.models.{released_class_path or family.class_path}")
    with fork_cpu_generator(seed), torch.device("cpu"):
        return model_class(config)


def _select_known_words(
    corpus: CorpusStatistics, settings: EmissionSettings
) -> tuple[list[str], dict[str, int]]:
    if settings.min_count == _CORPUS_MIN_COUNT and not settings.fold_digits:
        # The statistics of release 0.1.0 have this list, in order of frequency, and no counts.
        word_counts = dict.fromkeys(corpus.vocabulary[: settings.vocabulary], _CORPUS_MIN_COUNT)
    else:
        word_counts = corpus.word_counts
    return select_words(word_counts, settings.vocabulary, settings.min_count, settings.fold_digits)


def _select_view(settings: EmissionSettings, views: list[str], index_in_family: int) -> str | None:
    if not settings.reads_vectors:
        return None
    if settings.view in views:
        return settings.view
    return views[index_in_family % len(views)]
