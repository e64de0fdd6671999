"""`flatten_parse` against the constituents that the heads imply."""

import pytest
from toy import generate_toy_corpus

from data_store.errors import TreequorumError
from data_store.trees import Tree
from data_store.trees.projection import project_heads
from evaluation.consensus.flattening import flatten_parse
from evaluation.consensus.parse import Parse


def test_the_remaining_phrases_are_the_subtrees_of_the_heads():
    for sentence in generate_toy_corpus(50):
        parse = Parse(sentence.tree, (1.0,) * len(sentence.tree.constituents), heads=sentence.heads)
        spans = {constituent[:2] for constituent in flatten_parse(parse).tree.constituents}
        assert spans == {constituent[:2] for constituent in project_heads(sentence.heads).constituents}


def test_a_phrase_keeps_its_label_and_support_although_a_mark_outside_depends_on_it():
    words = ["the", "big", "dog", ",", "sings"]
    tree = Tree.from_spans(words, words, [(0, 5, "S"), (0, 3, "NP"), (1, 3, "N")])
    flat_parse = flatten_parse(Parse(tree, (1.0, 0.5, 0.9), heads=(2, 2, 4, 2, -1)))
    assert flat_parse.tree.constituents == ((0, 5, "S"), (0, 3, "NP"))
    assert flat_parse.support == (1.0, 0.5)


def test_a_parse_without_heads_is_refused():
    with pytest.raises(TreequorumError, match="needs heads"):
        flatten_parse(Parse(Tree.from_spans("ab", "XX", []), (1.0,)))
