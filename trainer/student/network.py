"""The student network: word representation, context, and heads for tags, phrases and dependencies."""

import pkgutil
import re
from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from trainer.runs.run import Run
from trainer.student.batch import IGNORED, StudentBatch
from trainer.student.config import StudentConfig
from trainer.student.examples import (
    ATTENTION_FEATURE_COUNT,
    INDUCED_ARC_FEATURE,
    INDUCED_FEATURE_COUNT,
    SUPPORT_FEATURE,
)
from trainer.student.span_chart import compute_tree_loss

REPRESENTATIONS = {
    "vectors": "trainer.student.vectors:VectorRepresentation",
    "characters": "trainer.student.characters:CharacterRepresentation",
    "encoder": "trainer.student.encoder:EncoderRepresentation",
}
"""Each representation's `module:Class`: an `nn.Module` that is built from `(config, run)`, has a `size`,
and maps a `StudentBatch` to `[tokens, size]`."""

_DISTANCE_BOUNDARIES = (0, 1, 2, 3, 4, 6, 9, 14, 22)
_MASKED_SCORE = -1e4
_LABEL_SEPARATOR = re.compile(r"(?<=\w)[-=:]")

# Adam moves all weights at about one rate, so a factor on a path sets how fast that path learns.
_FEATURE_SCALE = 3.0
_LINEAR_PATH_SCALE = 5.0
_PROBE_SCALE = 0.3
_CONTEXT_TAG_WEIGHT = 0.5
_INDUCED_PRIOR = 3.0  # The initial logit of an induced span or arc, relative to any other.


class WordStates(NamedTuple):
    """The words of a batch in context. Padding is zero in `states`.

    Attributes:
        tag_probe: The logits of the linear classifier, or None if there is none. Likewise `relation_probe`.
    """

    states: Float[Tensor, "batch words size"]
    tag_probe: Float[Tensor, "batch words tags"] | None
    relation_probe: Float[Tensor, "batch words relations"] | None


class BidirectionalLSTM(nn.Module):
    """Two one-way LSTMs over padded input, which is faster on a CPU than a packed sequence."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.left_to_right = nn.LSTM(size, size // 2, batch_first=True)
        self.right_to_left = nn.LSTM(size, size - size // 2, batch_first=True)

    def forward(
        self, states: Float[Tensor, "batch words size"], is_word: Bool[Tensor, "batch words"]
    ) -> Float[Tensor, "batch words size"]:
        positions = torch.arange(is_word.shape[1], device=is_word.device)
        reversed_positions = (is_word.sum(1, keepdim=True) - 1 - positions).where(is_word, positions)
        reversal = (torch.arange(len(states), device=states.device)[:, None], reversed_positions)
        left_context, _ = self.left_to_right(states)
        right_context, _ = self.right_to_left(states[reversal])
        return torch.cat([left_context, right_context[reversal]], -1)


class FactoredClassifier(nn.Module):
    """A linear layer whose classes share weights by their parts: `NP-SBJ` with `NP` and with `S-SBJ`."""

    has_part: Float[Tensor, "parts classes"]

    def __init__(self, input_size: int, names: Sequence[str]) -> None:
        super().__init__()
        name_parts = [{name, *(f" {part}" for part in _split_label(name))} for name in names]
        parts = sorted(set().union(*name_parts))
        has_part = torch.tensor([[part in class_parts for class_parts in name_parts] for part in parts])
        self.register_buffer("has_part", has_part.float(), persistent=False)
        self.parts = nn.Linear(input_size, len(parts))

    def forward(self, inputs: Float[Tensor, "items input"]) -> Float[Tensor, "items classes"]:
        return self.parts(inputs) @ self.has_part


class PairHead(nn.Module):
    """Scores every ordered pair of words with one hidden layer, and classifies chosen pairs."""

    def __init__(
        self, input_size: int, feature_count: int, classes: Sequence[str], config: StudentConfig
    ) -> None:
        super().__init__()
        size = config.pair_size
        self.sides = nn.Linear(input_size, 2 * size)
        self.distances = nn.Embedding(2 * len(_DISTANCE_BOUNDARIES) + 1, size)
        nn.init.normal_(self.distances.weight, std=0.1)
        self.features = nn.Linear(feature_count, size, bias=False) if feature_count else None
        self.output = nn.Linear(size, 1)
        self.distance_weights = nn.Parameter(torch.zeros(self.distances.num_embeddings))
        self.feature_weights = nn.Parameter(torch.zeros(feature_count)) if feature_count else None
        self.class_sides = nn.Linear(input_size, 2 * size) if classes else None
        self.class_output = FactoredClassifier(size, classes) if classes else None

    @torch.no_grad()
    def initialize_prior(self, feature_index: int) -> None:
        """Start by preferring the pairs that have one feature, and disfavoring all others."""
        assert self.feature_weights is not None
        self.feature_weights[feature_index] = _INDUCED_PRIOR / (_FEATURE_SCALE * _LINEAR_PATH_SCALE)
        self.output.bias.fill_(-_INDUCED_PRIOR / 2)

    def score_pairs(
        self, states: Float[Tensor, "batch words input"], batch: StudentBatch
    ) -> Float[Tensor, "batch row column"]:
        rows, columns = self.sides(states).chunk(2, -1)
        positions = torch.arange(states.shape[1], device=states.device)
        hidden = rows[:, :, None] + columns[:, None]
        distances = _bucket_offsets(positions - positions[:, None])
        hidden += self.distances(distances)
        linear_scores = self.distance_weights[distances]
        if self.features is not None:
            assert batch.pair_features is not None
            assert self.feature_weights is not None
            features = _FEATURE_SCALE * batch.pair_features
            hidden += self.features(features)
            linear_scores = linear_scores + features @ self.feature_weights
        return self.output(hidden.relu_()).squeeze(-1).float() + _LINEAR_PATH_SCALE * linear_scores

    def classify_pairs(
        self, states: Float[Tensor, "batch words input"], pairs: Int[Tensor, "pairs 3"]
    ) -> Float[Tensor, "pairs classes"]:
        """Return class logits for `pairs`, each a sentence, a row and a column."""
        assert self.class_sides is not None
        assert self.class_output is not None
        sentence, row, column = pairs.unbind(1)
        rows, columns = self.class_sides(states).chunk(2, -1)
        hidden = (
            rows[sentence, row] + columns[sentence, column] + self.distances(_bucket_offsets(column - row))
        )
        return self.class_output(hidden.relu())


class StudentNetwork(nn.Module):
    """Calling it returns the training loss. `decoding.parse_examples` parses with it."""

    def __init__(self, config: StudentConfig, run: Run) -> None:
        super().__init__()
        self.config = config
        size = config.hidden_size
        self.representation = pkgutil.resolve_name(REPRESENTATIONS[config.representation])(config, run)
        self.input_dropout = nn.Dropout(config.input_dropout)
        self.dropout = nn.Dropout(config.dropout)
        self.projection = nn.Linear(self.representation.size, size)
        feature_count = ATTENTION_FEATURE_COUNT if config.reads_attention else 0
        if config.induced_categories:
            feature_count += INDUCED_FEATURE_COUNT
            self.induced_embeddings = nn.Parameter(torch.zeros(3, len(config.induced_categories) + 1, size))
        self.context = nn.ModuleList(BidirectionalLSTM(size) for _ in range(config.context_layers))
        if config.tags:
            self.tag_head = nn.Linear(size, len(config.tags))
        if config.has_spans:
            self.span_head = PairHead(3 * size, feature_count, config.labels, config)
        if config.has_arcs:
            self.arc_head = PairHead(size, feature_count, config.relations, config)
        if config.induced_categories and config.has_spans:
            self.span_head.initialize_prior(SUPPORT_FEATURE)
        if config.induced_categories and config.has_arcs:
            self.arc_head.initialize_prior(INDUCED_ARC_FEATURE)
        self.tag_probe = None
        self.relation_probe = None
        if config.has_probes and config.tags:
            self.tag_probe = _create_probe(self.representation.size, len(config.tags))
            self.tag_embeddings = nn.Parameter(torch.randn(len(config.tags), size) / 2)
            self.tag_priors = nn.Parameter(torch.zeros(len(config.induced_categories) + 1, len(config.tags)))
        if config.has_probes and config.has_arcs and config.relations:
            self.relation_probe = _create_probe(self.representation.size, len(config.relations))

    def encode_words(self, batch: StudentBatch) -> WordStates:
        config = self.config
        inputs = self.input_dropout(self.representation(batch))
        tokens = config.projection_scale * self.projection(inputs)
        if self.training and config.word_dropout:
            tokens = tokens * (torch.rand_like(tokens[:, :1]) >= config.word_dropout)
        states = _pad_tokens(tokens, batch)

        tag_probe = None
        relation_probe = None
        if self.relation_probe is not None:
            relation_probe = _PROBE_SCALE * _pad_tokens(self.relation_probe(inputs), batch)
        if self.tag_probe is not None:
            tag_probe = _PROBE_SCALE * _pad_tokens(self.tag_probe(inputs), batch)
            if batch.induced_categories is not None:
                tag_probe = tag_probe + _FEATURE_SCALE * self.tag_priors[batch.induced_categories[..., 0]]
            states = states + tag_probe.detach().softmax(-1) @ self.tag_embeddings
        if batch.induced_categories is not None:
            roles = torch.arange(3, device=states.device)
            states = states + self.induced_embeddings[roles, batch.induced_categories].sum(2)
        for layer in self.context:
            states = states + layer(self.dropout(states), batch.is_word)
        return WordStates(self.dropout(states) * batch.is_word[..., None], tag_probe, relation_probe)

    def score_tags(self, words: WordStates) -> Float[Tensor, "batch words tags"]:
        logits = self.tag_head(words.states)
        return logits if words.tag_probe is None else words.tag_probe + _CONTEXT_TAG_WEIGHT * logits

    def score_relations(
        self, words: WordStates, arcs: Int[Tensor, "arcs 3"]
    ) -> Float[Tensor, "arcs relations"]:
        """Return logits for `arcs`, each a sentence, a dependent and a head."""
        logits = self.arc_head.classify_pairs(words.states, arcs)
        if words.relation_probe is None:
            return logits
        return logits + words.relation_probe[arcs[:, 0], arcs[:, 1]]

    def score_arcs(
        self, states: Float[Tensor, "batch words size"], batch: StudentBatch
    ) -> Float[Tensor, "batch dependent head"]:
        """Return logits over each word's heads. The diagonal stands for the root."""
        return self.arc_head.score_pairs(states, batch).masked_fill(~batch.is_word[:, None], _MASKED_SCORE)

    def forward(self, batch: StudentBatch) -> Float[Tensor, ""]:
        """Return the negative log probability of the batch's annotation."""
        config = self.config
        targets = batch.targets
        assert targets is not None
        words = self.encode_words(batch)
        states = words.states
        losses = []
        if config.tags:
            losses.append(_sum_cross_entropy(self.tag_head(states), targets.tags))
        if words.tag_probe is not None:
            losses.append(_sum_cross_entropy(words.tag_probe, targets.tags))
        if config.has_spans:
            windows = add_neighbors(states)
            scores = self.span_head.score_pairs(windows, batch)
            losses.append(compute_tree_loss(scores, targets.span_constraints, batch.lengths).sum())
        if config.labels:
            label_logits = self.span_head.classify_pairs(windows, targets.labeled_spans[:, :3])
            losses.append(_sum_cross_entropy(label_logits, targets.labeled_spans[:, 3]))
        if config.has_arcs:
            losses.append(_sum_cross_entropy(self.score_arcs(states, batch), targets.heads))
        if config.has_arcs and config.relations:
            has_head = targets.heads != IGNORED
            arcs = torch.cat([has_head.nonzero(), targets.heads[has_head, None]], 1)
            losses.append(_sum_cross_entropy(self.score_relations(words, arcs), targets.relations[has_head]))
        return torch.stack(losses).sum()


def create_network(config: StudentConfig, run: Run, random_seed: int = 0) -> StudentNetwork:
    """Return an untrained network on the CPU, without changing torch's random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(random_seed)
        return StudentNetwork(config, run)


def add_neighbors(states: Float[Tensor, "batch words size"]) -> Float[Tensor, "batch words 3*size"]:
    """Concatenate each state with those before and after it: a span's edge lies between two words."""
    padded = pad(states, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], states, padded[:, 2:]], -1)


def _create_probe(input_size: int, class_count: int) -> nn.Linear:
    probe = nn.Linear(input_size, class_count)
    nn.init.zeros_(probe.weight)
    return probe


def _pad_tokens(
    tokens: Float[Tensor, "tokens size"], batch: StudentBatch
) -> Float[Tensor, "batch words size"]:
    padded = tokens.new_zeros(*batch.is_word.shape, tokens.shape[1])
    padded[batch.is_word] = tokens
    return padded


def _bucket_offsets(offsets: Int[Tensor, "*pairs"]) -> Int[Tensor, "*pairs"]:
    buckets = torch.bucketize(offsets.abs(), offsets.new_tensor(_DISTANCE_BOUNDARIES))
    return len(_DISTANCE_BOUNDARIES) + offsets.sign() * buckets


def _split_label(name: str) -> list[str]:
    """Return the categories, function tags and subtypes in a label, a relation or a unary chain."""
    return [part for label in name.split() for part in _LABEL_SEPARATOR.split(label)]


def _sum_cross_entropy(
    logits: Float[Tensor, "*items classes"], targets: Int[Tensor, "*items"]
) -> Float[Tensor, ""]:
    return cross_entropy(logits.flatten(0, -2).float(), targets.flatten(), reduction="sum")
