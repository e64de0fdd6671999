"""Attachment scores: the percentage of words that have the gold head."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from data_store.trees import ROOT_HEAD, Sentence
from evaluation.treebank.conll_scores import compute_conll_scores
from evaluation.treebank.gold import GoldTreebank

_NO_HEAD = -2
"""Matches no gold head. For a word that the parse lacks, or whose ancestors are a cycle of punctuation."""


def compute_attachment_scores(gold: GoldTreebank, predicted: Sequence[Sentence]) -> dict[str, Any]:
    """Score the heads of `predicted` on the sentences and words that `gold` scores.

    Returns:
        `attachment` and the keys of `compute_conll_scores`, or `{}` unless both sides have heads.
    """
    if not any(sentence.heads for sentence in predicted):
        return {}
    # Words are numbered through the whole treebank; each list has the head of every word.
    gold_heads: list[int] = []
    predicted_heads: list[int] = []
    previous_words: list[int] = []
    next_words: list[int] = []
    rows = zip(gold.sentences, gold.match_sentences(predicted), gold.list_kept_positions(), strict=True)
    for gold_sentence, parse, kept_positions in rows:
        if not gold_sentence.heads or not parse.heads:
            continue
        word_indices = range(len(gold_heads), len(gold_heads) + len(kept_positions))
        index_by_gold_position = dict(zip(kept_positions, word_indices, strict=True))
        index_by_parse_position = {
            parse_position: index_by_gold_position[gold_position]
            for parse_position, gold_position in enumerate(gold.align_parse(parse, gold_sentence))
            if gold_position is not None and gold_position in index_by_gold_position
        }
        gold_heads += _map_heads(gold_sentence.heads, index_by_gold_position).values()
        parse_heads = _map_heads(parse.heads, index_by_parse_position)
        predicted_heads += [parse_heads.get(index, _NO_HEAD) for index in word_indices]
        previous_words += [ROOT_HEAD, *word_indices[:-1]]
        next_words += [*word_indices[1:], ROOT_HEAD]
    if not gold_heads:
        return {}
    baselines = {
        "head_is_previous_word": _score_heads(gold_heads, previous_words),
        "head_is_next_word": _score_heads(gold_heads, next_words),
    }
    scores = _score_heads(gold_heads, predicted_heads)
    attachment = {**scores, "words": len(gold_heads), "baselines": baselines}
    return {"attachment": attachment, **compute_conll_scores(gold, predicted)}


def _map_heads(heads: Sequence[int], index_by_position: Mapping[int, int]) -> dict[int, int]:
    """Map the index of each word in `index_by_position` to that of its nearest ancestor among those words."""
    index_by_ancestor = {ROOT_HEAD: ROOT_HEAD, **index_by_position}
    head_by_index = {}
    for position, index in index_by_position.items():
        ancestor = heads[position]
        for _ in heads:  # Bounded, because predicted heads may form a cycle.
            if ancestor in index_by_ancestor:
                break
            ancestor = heads[ancestor]
        head_by_index[index] = index_by_ancestor.get(ancestor, _NO_HEAD)
    return head_by_index


def _score_heads(gold_heads: list[int], predicted_heads: list[int]) -> dict[str, float]:
    gold = np.array(gold_heads)
    predicted = np.array(predicted_heads)
    is_correct = gold == predicted
    is_reversed = (gold != ROOT_HEAD) & (predicted[gold] == np.arange(len(gold)))
    return {
        "directed": 100 * float(is_correct.mean()),
        "undirected": 100 * float((is_correct | is_reversed).mean()),
    }
