"""Parse examples with a student network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from data_store.batching.batch import batch_by_length
from data_store.devices import flush_denormals
from data_store.io.garbage_collection import disable_gc
from data_store.threads import map_in_threads
from data_store.trees import NO_LABEL, ROOT_HEAD, Tree, escape
from data_store.trees.projection import project_heads
from evaluation.consensus.best_bracketing import find_best_bracketing
from evaluation.consensus.parse import Parse
from trainer.student.annotation import ROOT_RELATION
from trainer.student.batch import StudentBatch, build_span_constraints
from trainer.student.constraints import apply_annotation, decode_constrained_heads
from trainer.student.examples import Example
from trainer.student.network import StudentNetwork, WordStates, add_neighbors
from trainer.student.span_chart import compute_span_marginals

if TYPE_CHECKING:
    from jaxtyping import Float


@disable_gc()
def parse_examples(network: StudentNetwork, examples: Sequence[Example]) -> list[Parse]:
    """Return a parse of each example that agrees with its annotation.

    `support` and `head_confidence` are the network's probabilities. A layer that the network does not
    predict comes from the example's induced parse, but phrases follow from predicted heads.
    """
    device = next(network.parameters()).device
    lengths = np.array([len(example.words) * example.is_modelled for example in examples])

    def parse_indices(indices: list[int]) -> list[tuple[int, Parse]]:
        batch = StudentBatch.gather([examples[index] for index in indices], network.config, False)
        with torch.no_grad(), flush_denormals():
            return list(zip(indices, _parse_batch(network, batch.to(device)), strict=True))

    parses: dict[int, Parse] = {}
    for indexed_parses in map_in_threads(parse_indices, list(batch_by_length(lengths)), device):
        parses.update(indexed_parses)
    return [
        apply_annotation(parses.get(index) or _create_flat_parse(example), example.annotation)
        for index, example in enumerate(examples)
    ]


def _parse_batch(network: StudentNetwork, batch: StudentBatch) -> list[Parse]:
    config = network.config
    encoded = network.encode_words(batch)
    parses = [example.induced or _create_flat_parse(example) for example in batch.examples]
    if config.tags:
        names = np.array(config.tags, object)[network.score_tags(encoded).argmax(-1).cpu().numpy()]
        parses = [
            replace(parse, tree=Tree(parse.tree.words, tuple(tags[:length]), parse.tree.constituents))
            for parse, tags, length in zip(parses, names.tolist(), batch.lengths, strict=True)
        ]
    if config.has_arcs:
        parses = _predict_dependencies(network, batch, encoded, parses)
    if config.has_spans:
        return _predict_phrases(network, batch, encoded.states, parses)
    if config.has_arcs:
        pairs = zip(parses, batch.examples, strict=True)
        return [_project_phrases(apply_annotation(parse, example.annotation)) for parse, example in pairs]
    return parses


def _predict_phrases(
    network: StudentNetwork,
    batch: StudentBatch,
    states: Float[Tensor, "batch words size"],
    parses: list[Parse],
) -> list[Parse]:
    config = network.config
    windows = add_neighbors(states)
    constraints = build_span_constraints([example.annotation for example in batch.examples], batch.lengths)
    scores = network.span_head.score_pairs(windows, batch)
    marginals = compute_span_marginals(scores, constraints, batch.lengths)
    sentence_spans = [
        _select_spans(marginals[row, :length, :length], config.span_threshold)
        for row, length in enumerate(batch.lengths)
    ]
    rows = np.repeat(np.arange(len(parses)), [len(spans) for spans in sentence_spans])
    starts, ends = np.concatenate(sentence_spans).T
    probabilities = marginals[rows, starts, ends - 1].clip(0, 1).tolist()
    chains = [[NO_LABEL]] * len(rows)
    if config.labels:
        pairs = torch.from_numpy(np.stack([rows, starts, ends - 1], 1)).to(states.device)
        label_chains = [label.split() for label in config.labels]
        label_indices = network.span_head.classify_pairs(windows, pairs).argmax(1).tolist()
        chains = [label_chains[index] for index in label_indices]

    nodes = zip(starts.tolist(), ends.tolist(), chains, probabilities, strict=True)
    results = []
    for parse, spans in zip(parses, sentence_spans, strict=True):
        sentence_nodes = list(islice(nodes, len(spans)))
        constituents = [(start, end, label) for start, end, chain, _ in sentence_nodes for label in chain]
        support = [probability for _, _, chain, probability in sentence_nodes for _ in chain]
        tree = Tree(parse.tree.words, parse.tree.tags, tuple(constituents))
        results.append(replace(parse, tree=tree, support=tuple(support)))
    return results


def _select_spans(marginals: Float[np.ndarray, "first last"], threshold: float) -> np.ndarray:
    """Return, in pre-order, the compatible `(start, end)` spans that most exceed `threshold` in total."""
    spans = find_best_bracketing((marginals - threshold).clip(0))
    is_word = spans[:, 1] - spans[:, 0] == 1
    return spans[marginals[spans[:, 0], spans[:, 1] - 1] >= np.where(is_word, 0.5, threshold)]


def _predict_dependencies(
    network: StudentNetwork,
    batch: StudentBatch,
    encoded: WordStates,
    parses: list[Parse],
) -> list[Parse]:
    probabilities = network.score_arcs(encoded.states, batch).softmax(-1).cpu().numpy()
    sentence_heads = [
        decode_constrained_heads(probabilities[row, :length, :length], example.annotation.heads)
        for row, (example, length) in enumerate(zip(batch.examples, batch.lengths, strict=True))
    ]
    rows, words = batch.is_word.cpu().numpy().nonzero()
    heads = np.concatenate(sentence_heads)
    columns = np.where(heads == ROOT_HEAD, words, heads)
    boundaries = batch.lengths.cumsum()[:-1]
    confidences = np.split(probabilities[rows, words, columns], boundaries)

    relations: list[tuple[str, ...] | None] = [None] * len(parses)
    names = network.config.relations
    if names:
        pairs = torch.from_numpy(np.stack([rows, words, columns], 1)).to(encoded.states.device)
        logits = network.score_relations(encoded, pairs).cpu().numpy()
        if ROOT_RELATION in names:
            logits[:, names.index(ROOT_RELATION)] = np.where(heads == ROOT_HEAD, np.inf, -np.inf)
        relations = [tuple(part) for part in np.split(np.array(names, object)[logits.argmax(1)], boundaries)]
    return [
        replace(
            parse,
            heads=sentence_heads[row],
            relations=relations[row],
            head_confidence=tuple(confidences[row].tolist()),
        )
        for row, parse in enumerate(parses)
    ]


def _project_phrases(parse: Parse) -> Parse:
    """Make each head with its dependents a phrase, with the head's relation and confidence."""
    heads = parse.heads
    assert heads is not None
    assert parse.head_confidence is not None
    spans = Tree.from_spans(parse.tree.words, parse.tree.tags, project_heads(heads).constituents).constituents
    head_words = [
        next(word for word in range(start, end) if not start <= heads[word] < end) for start, end, _ in spans
    ]
    constituents = tuple(
        (start, end, escape(parse.relations[word]) if parse.relations else NO_LABEL)
        for (start, end, _), word in zip(spans, head_words, strict=True)
    )
    support = (1.0, *(parse.head_confidence[word] for word in head_words[1:]))
    return replace(parse, tree=replace(parse.tree, constituents=constituents), support=support)


def _create_flat_parse(example: Example) -> Parse:
    """Return the parse of a sentence that is too long to model: the first word heads all others."""
    word_count = len(example.words)
    tree = Tree.from_spans(example.words, [NO_LABEL] * word_count, [])
    return Parse(tree, (1.0,), heads=(ROOT_HEAD, *[0] * (word_count - 1)))
