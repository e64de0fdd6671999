"""The dependency model with valence of Klein and Manning (2004), with induced word classes."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from data_store.batching.batch import Batch
from data_store.trees import ROOT_HEAD
from trainer.charts.decoding.top_down import Node
from trainer.charts.eisner import ValenceWeights, compute_eisner_inside, decode_heads
from trainer.models.base import DecoderOutput, ModelConfig, ModelOutput
from trainer.models.emission_model import EmissionModel
from trainer.modules.emissions import TableWordEmissions
from trainer.modules.layers import compute_log_matmul
from trainer.modules.word_classes import cluster_words

_HARMONIC_WEIGHT = 4.0
"""The weight of the harmonic loss, without which a model that learns its classes converges to chains."""

_EM_SENTENCE_COUNT = 2_000
"""EM reads this many of the shortest sentences. The paper's have at most ten words."""
_EM_ITERATION_COUNT = 10
_EM_PSEUDO_COUNT = 0.1
_OTHER_CLASS_LOGIT = -30.0
"""The initial logit of a word in a class to which it does not belong, relative to that in its own class."""

_FUNCTION_WORD_FREQUENCY = 0.005
"""A class has function words if the geometric mean of its tokens' relative frequencies exceeds this."""
_FUNCTION_HEAD_PENALTY = 3.0
"""In nats, for each dependent of a function word."""

_DECISION_SHAPE = (2, 2, 2)
"""Left or right; whether the head has a dependent on that side yet; continue or stop."""


class DependencyModel(EmissionModel):
    """A head draws its class from its word anew for each decision, so the chart need not track classes.

    With a table of words, `fit_initial_parameters` follows the paper: hard classes, the harmonic
    initialisation and EM. Other emissions, and `grammar.revision` 1, learn their classes by gradient
    descent, with a harmonic loss.
    """

    log_frequencies: Float[Tensor, " vocabulary"]

    def __init__(self, config: ModelConfig) -> None:
        class_count = config.grammar.categories
        super().__init__(config, emitter_count=class_count)
        self.labels = [f"C{index}" for index in range(class_count)]
        self._locality = config.grammar.locality
        self.root_logits = nn.Parameter(torch.zeros(class_count))
        self.attach_logits = nn.Parameter(torch.zeros(2, class_count, class_count))
        self.decisions = nn.Parameter(torch.zeros(class_count, *_DECISION_SHAPE))
        counts = np.ones(len(self.known_words) + 1)  # The unknown word counts as a rare word.
        word_counts = [config.corpus.word_counts.get(word, 0) for word in self.word_indices]
        np.add.at(counts, np.array(list(self.word_indices.values()), np.int64), word_counts)
        self.register_buffer("log_frequencies", torch.tensor(counts / config.corpus.words).log().float())

    @torch.no_grad()
    def fit_initial_parameters(self, batches: Iterable[Batch]) -> None:
        if not isinstance(self.emissions, TableWordEmissions):
            return
        vocabulary = self.emissions.vocabulary
        sentences = [words for batch in batches for words in vocabulary(batch).split(batch.lengths.tolist())]
        arrays = [words.numpy() for words in sentences]
        class_count = len(self.labels)
        classes = torch.from_numpy(cluster_words(arrays, vocabulary.size, class_count))
        word_counts = torch.cat(sentences).bincount(minlength=vocabulary.size).clamp_min(1)
        is_other_class = classes != torch.arange(class_count)[:, None]
        self.emissions.word_logits.copy_(word_counts.log() + _OTHER_CLASS_LOGIT * is_other_class)

        sentences.sort(key=lambda words: (len(words) == 1, len(words)))
        self._run_em([classes[words] for words in sentences[:_EM_SENTENCE_COUNT]])

    def get_table_parameters(self) -> list[nn.Parameter]:
        """At the tables' learning rate, `decisions` would converge to chains before any classes form.

        After EM, every table has the lower learning rate, for the same reason.
        """
        if isinstance(self.emissions, TableWordEmissions):
            return []
        return [self.root_logits, self.attach_logits, *super().get_table_parameters()]

    def forward(self, batch: Batch) -> ModelOutput:
        emissions = self.emissions(batch)
        weights = self._compute_weights(batch, emissions.scores, with_priors=self.training)
        log_partition, _ = compute_eisner_inside(weights, batch.lengths)
        output = self.compute_objective(batch, emissions, log_partition).to_model_output(emissions.penalty)
        if not self.training or isinstance(self.emissions, TableWordEmissions):
            return output
        harmonic_loss = _compute_harmonic_loss(weights, batch.lengths)
        return output._replace(loss=output.loss + _HARMONIC_WEIGHT * harmonic_loss)

    def decode(self, batch: Batch, decoder: str) -> DecoderOutput:
        scores = self.emissions(batch).scores
        weights = self._compute_weights(batch, scores, with_priors=True)
        _, marginals = compute_eisner_inside(weights, batch.lengths)
        heads = np.zeros(marginals.root.shape, np.int64)
        trees = []
        for row, classes in enumerate(scores.argmax(1).split(batch.lengths.tolist())):
            length = len(classes)
            root_marginals = marginals.root[row, :length].numpy()
            arc_marginals = marginals.attach[row, :length, :length].numpy()
            heads[row, :length] = decode_heads(root_marginals, arc_marginals)
            trees.append(_convert_to_binary_tree(heads[row, :length].tolist(), classes.tolist()))
        return DecoderOutput.from_trees(trees)._replace(heads=heads)

    def _compute_weights(
        self, batch: Batch, emission_scores: Float[Tensor, "tokens classes"], with_priors: bool
    ) -> ValenceWeights:
        """Return the chart's log weights. They are log probabilities unless `with_priors` is set."""
        word_scores = batch.pad_tokens(emission_scores)
        head_classes = word_scores.softmax(2)
        positions = torch.arange(word_scores.shape[1], device=word_scores.device)

        dependent_classes = (head_classes[:, None] @ self.attach_logits.softmax(2)).log()
        left_arcs, right_arcs = compute_log_matmul(dependent_classes, word_scores.mT[:, None]).unbind(1)
        arcs = left_arcs.where(positions < positions[:, None], right_arcs)
        if with_priors:
            arcs = arcs + self._compute_arc_priors(head_classes)

        decisions = (head_classes @ self.decisions.softmax(3).flatten(1)).log().unflatten(2, _DECISION_SHAPE)
        root = (word_scores + self.root_logits.log_softmax(0)).logsumexp(2)
        return ValenceWeights(root, arcs, decisions)

    def _compute_arc_priors(
        self, head_classes: Float[Tensor, "batch words classes"]
    ) -> Float[Tensor, "#batch head dependent"]:
        """Divide an arc's weight by `arc_length ** locality`, and penalise a function word as its head."""
        positions = torch.arange(head_classes.shape[1], device=head_classes.device)
        priors = -self._locality * _compute_log_distances(positions)[None]
        if not isinstance(self.emissions, TableWordEmissions):
            return priors
        mean_log_frequencies = self.emissions.compute_log_probabilities().exp() @ self.log_frequencies
        is_function_class = mean_log_frequencies > math.log(_FUNCTION_WORD_FREQUENCY)
        penalties = _FUNCTION_HEAD_PENALTY * (head_classes.detach() * is_function_class).sum(2, keepdim=True)
        return priors - penalties

    def _run_em(self, sentences: list[Int[Tensor, " words"]]) -> None:
        """Fit the tables to sentences of classes.

        The tables start uniform, so the first E step counts trees by the arc priors alone. That is the
        harmonic initialisation.
        """
        classes = nn.utils.rnn.pad_sequence(sentences, batch_first=True)
        lengths = torch.tensor(list(map(len, sentences)))
        positions = torch.arange(classes.shape[1])
        arc_indices = ((positions > positions[:, None]).long(), classes[:, :, None], classes[:, None])
        priors = self._compute_arc_priors(nn.functional.one_hot(classes, len(self.labels)))
        tables = [
            (self.root_logits, (classes,)),
            (self.attach_logits, arc_indices),
            (self.decisions, (classes,)),
        ]
        for _ in range(_EM_ITERATION_COUNT):
            root, arcs, decisions = (table[indices] for table, indices in tables)
            _, counts = compute_eisner_inside(ValenceWeights(root, arcs + priors, decisions), lengths)
            for (table, indices), token_counts in zip(tables, counts, strict=True):
                table.fill_(_EM_PSEUDO_COUNT).index_put_(indices, token_counts.to(table), accumulate=True)
                table.div_(table.sum(-1, keepdim=True)).log_()


def _compute_log_distances(positions: Int[Tensor, " words"]) -> Float[Tensor, "head dependent"]:
    return (positions - positions[:, None]).abs().clamp_min(1).log()


def _compute_harmonic_loss(weights: ValenceWeights, lengths: Int[Tensor, " batch"]) -> Float[Tensor, ""]:
    """Return the cross-entropy of the model's decisions to continue or stop against those of harmonic trees.

    In the harmonic distribution over trees, an arc's weight is the inverse of its length.
    """
    root, arcs, decisions = (torch.zeros(weight.shape) for weight in weights)
    arcs -= _compute_log_distances(torch.arange(root.shape[1]))
    _, expected_counts = compute_eisner_inside(ValenceWeights(root, arcs, decisions), lengths)
    return -(expected_counts.decide.to(weights.decide) * weights.decide).sum()


def _convert_to_binary_tree(heads: list[int], classes: list[int]) -> list[Node]:
    """Return the nodes of a projective dependency tree's phrases, each labelled with its head's class.

    A head combines with its right dependents and then with its left dependents, nearest first.
    """
    dependents: dict[int, list[int]] = {head: [] for head in (ROOT_HEAD, *range(len(heads)))}
    for word, head in enumerate(heads):
        dependents[head].append(word)
    breadth_first = list(dependents[ROOT_HEAD])
    for word in breadth_first:
        breadth_first.extend(dependents[word])

    nodes = []
    subtree_spans: dict[int, tuple[int, int]] = {}
    for head in reversed(breadth_first):
        start = head
        end = head + 1
        nodes.append((start, end, classes[head]))
        for dependent in sorted(dependents[head], key=lambda word: (word < head, abs(word - head))):
            dependent_start, dependent_end = subtree_spans[dependent]
            start = min(start, dependent_start)
            end = max(end, dependent_end)
            nodes.append((start, end, classes[head]))
        subtree_spans[head] = (start, end)
    return nodes
