"""The choice of heads, on trees and attention that are written out here."""

import numpy as np
import pytest

from data_store.embeddings.chunks import EmbeddedChunk
from data_store.errors import CorruptFileError
from data_store.formats.brackets import read_brackets
from data_store.trees import Tree
from evaluation.consensus.parse import Parse
from trainer.inference.heads import HeadFinder
from trainer.runs.head_statistics import HeadStatistics, RoleProbe

HEAD_INITIAL = HeadStatistics(0.0)


def read_tree(text):
    (sentence,) = read_brackets([text], "test")
    return sentence.tree


def create_chunk(lengths, attention=None, vectors=None):
    views = {} if vectors is None else {"mean": np.array(vectors, np.float16)}
    flat_attention = None if attention is None else np.array(attention, np.float16).ravel()
    return EmbeddedChunk(
        np.array(lengths), np.zeros(sum(lengths), int), views, None, attention=flat_attention
    )


def find_heads(text, vocabulary=(), statistics=HEAD_INITIAL, chunk=None):
    tree = read_tree(text)
    finder = HeadFinder(vocabulary, statistics, drop_punctuation=True)
    (parse,) = finder.add_heads([Parse(tree, ())], chunk or create_chunk([len(tree.words)]))
    return parse


@pytest.mark.parametrize(("text", "expected"), [("(X The owl)", (1, -1)), ("(X owl the)", (-1, 0))])
def test_a_frequent_word_depends_on_a_rare_one(text, expected):
    assert find_heads(text, ["the"]).heads == expected


def test_a_head_final_corpus_heads_its_phrases_on_the_right():
    text = "(X (X a b) (X c d))"
    assert find_heads(text).heads[3] == 1
    assert find_heads(text, statistics=HeadStatistics(1.0)).heads == (1, 3, 3, -1)


@pytest.mark.parametrize(("target", "expected_head"), [(1, 1), (2, 2)])
def test_a_word_depends_on_the_word_that_it_attends_to(target, expected_head):
    attention = np.full((3, 3), 0.01)
    attention[0, target] = 0.9
    attention[1, 2] = attention[2, 1] = 0.5
    assert find_heads("(X a (X b c))", chunk=create_chunk([3], attention)).heads[0] == expected_head


@pytest.mark.parametrize("embedded_count", [3, 6], ids=["punctuation dropped", "punctuation embedded"])
def test_punctuation_depends_on_the_phrase_that_it_sets_off(embedded_count):
    chunk = create_chunk([embedded_count], np.full((embedded_count, embedded_count), 0.1))
    parse = find_heads("(X “ (X yes (X , (X owls (X hoot .)))))", statistics=HeadStatistics(1.0), chunk=chunk)
    assert parse.heads == (4, 4, 1, 4, -1, 4)


def test_confidence_is_higher_where_the_evidence_is_stronger():
    assert find_heads("(X the owl)", ["the"]).head_confidence > find_heads("(X the owl)").head_confidence


@pytest.mark.parametrize("words", [["!", "?"], ["word"] * 501], ids=["only punctuation", "too long"])
def test_a_sentence_that_cannot_be_modelled_depends_on_its_first_word(words):
    parse = Parse(Tree.from_spans(words, words, []), ())
    (result,) = HeadFinder([]).add_heads([parse], create_chunk([0]))
    assert result.heads == (-1, *[0] * (len(words) - 1))


@pytest.mark.parametrize(("text", "expected"), [("(X a (X b (X c d)))", 0), ("(X (X (X a b) c) d)", 1)])
def test_head_finality_follows_the_branching_of_the_trees(text, expected):
    statistics = HeadFinder([]).learn_statistics([([read_tree(text)] * 5, create_chunk([4] * 5))])
    assert statistics == HeadStatistics(expected)


def test_a_rare_word_with_the_vector_of_a_function_word_is_treated_as_one():
    noun, postposition = [1, 0], [0, 1]
    trees = [read_tree("(X owl of)")] * 20
    sample = (trees, create_chunk([2] * 20, vectors=[noun, postposition] * 20))
    statistics = HeadFinder(["of"]).learn_statistics([sample])
    chunk = create_chunk([2], vectors=[noun, postposition])
    assert find_heads("(X hawk notwithstanding)", ["of"]).heads == (1, -1)
    assert find_heads("(X hawk notwithstanding)", ["of"], statistics, chunk).heads == (-1, 0)


def test_a_probe_of_another_size_is_refused():
    statistics = HeadStatistics(0.0, RoleProbe("mean", [(0, 0, 0)], (0, 0, 0)))
    with pytest.raises(CorruptFileError, match="probe does not fit"):
        find_heads("(X a b)", statistics=statistics, chunk=create_chunk([2], vectors=np.eye(2)))
