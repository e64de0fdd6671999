"""UAS, LAS and UPOS as the CoNLL 2018 shared task defines them: F1 over the words that both sides share."""

from collections.abc import Sequence
from typing import NamedTuple

from data_store.trees import ROOT_HEAD, Sentence
from evaluation.treebank.alignment import MissingSentenceError, find_sentences
from evaluation.treebank.gold import GoldTreebank, shares_label_set

CONLL_METRICS = ("uas", "las", "upos")

_UNSPECIFIED_LABELS = frozenset({"dep", "X"})
"""UD's relation and tag of last resort, which a parser without labels writes for most words."""


class _Annotation(NamedTuple):
    """One word's head as a gold position (None if it has none), its relation without subtype, and its tag."""

    head: int | None
    relation: str | None
    tag: str | None


def compute_conll_scores(gold: GoldTreebank, predicted: Sequence[Sentence]) -> dict[str, float]:
    """Score all words, punctuation included, of all gold sentences that have heads.

    Unlike the bracket scores, these include non-projective sentences and sentences of any length.

    Returns:
        `uas` and `conll_words`, the number of gold words. Also `las` if both sides share a set of
        relations, and `upos` if they share a set of tags.
    """
    pairs: list[tuple[_Annotation, _Annotation]] = []
    gold_word_count = 0
    predicted_word_count = 0
    for gold_sentence, parse in _match_all_sentences(gold, predicted):
        if not gold_sentence.heads:
            continue
        gold_word_count += len(gold_sentence.words)
        predicted_word_count += len(parse.words)
        if not parse.heads:
            continue
        positions = gold.align_parse(parse, gold_sentence)
        gold_annotations = _list_annotations(gold_sentence, range(len(gold_sentence.words)))
        for position, annotation in zip(positions, _list_annotations(parse, positions), strict=True):
            if position is not None:
                pairs.append((gold_annotations[position], annotation))

    def compute_f1(match_count: int) -> float:
        return 200 * match_count / (gold_word_count + predicted_word_count)

    attached_pairs = [(expected, actual) for expected, actual in pairs if expected.head == actual.head]
    scores = {"conll_words": gold_word_count, "uas": compute_f1(len(attached_pairs))}
    for metric, field, scored_pairs in (("las", "relation", attached_pairs), ("upos", "tag", pairs)):
        gold_labels = {getattr(expected, field) for expected, _ in pairs} - {None}
        if shares_label_set(
            [getattr(actual, field) for _, actual in pairs], gold_labels - _UNSPECIFIED_LABELS
        ):
            matches = (
                getattr(expected, field) == getattr(actual, field) for expected, actual in scored_pairs
            )
            scores[metric] = compute_f1(sum(matches))
    return scores


def _match_all_sentences(
    gold: GoldTreebank, predicted: Sequence[Sentence]
) -> list[tuple[Sentence, Sentence]]:
    """Pair each gold sentence with its parse; only the scored sentences if `predicted` lacks another."""
    if len(predicted) == len(gold.all_sentences):
        return list(zip(gold.all_sentences, predicted, strict=True))
    try:
        return list(zip(gold.all_sentences, find_sentences(gold.all_sentences, predicted), strict=True))
    except MissingSentenceError:
        return list(zip(gold.sentences, gold.match_sentences(predicted), strict=True))


def _list_annotations(sentence: Sentence, gold_positions: Sequence[int | None]) -> list[_Annotation]:
    heads = [ROOT_HEAD if head == ROOT_HEAD else gold_positions[head] for head in sentence.heads or ()]
    relations = [relation and relation.partition(":")[0] for relation in sentence.get_column("DEPREL")]
    has_columns = sentence.conllu is not None or sentence.tree is None
    tags = sentence.get_column("UPOS") if has_columns else sentence.require_tree().tags
    return list(map(_Annotation, heads, relations, tags))
