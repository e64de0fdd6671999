import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_store.formats.brackets import read_brackets
from data_store.trees import EMPTY_TREE, Tree, format_tree, restore_words, unescape

FRAGMENTS = [
    "(",
    ")",
    " ",
    "\\",
    "-",
    "LRB",
    "-RRB-",
    "U0020",
    "-UD800-",
    "\u00a0",
    "*",
    "*T*",
    "a",
    "=",
    "0",
]
fragments = st.sampled_from(FRAGMENTS) | st.characters(exclude_categories=["Cs"])
any_word = st.lists(fragments, min_size=1, max_size=4).map("".join)


@given(st.lists(any_word, min_size=1, max_size=5))
def test_any_words_round_trip_through_a_tree_file(words):
    spans = [(start, len(words), "C1") for start in range(max(1, len(words) - 1))]
    tree = Tree.from_spans(words, ["C2"] * len(words), spans)
    line = format_tree(tree)
    assert len(line.splitlines()) == 1
    assert len(nltk.Tree.fromstring(line).leaves()) == len(words)
    assert next(read_brackets([line], "test")).tree == tree


@pytest.mark.parametrize(
    ("token", "expected"),
    [("-UD800-", "-UD800-"), ("-UDFFF-", "-UDFFF-"), ("-UD7A3-", "힣"), ("a-U0020-b-LCB-", "a b{")],
)
def test_unescape_decodes_code_points_except_surrogates(token, expected):
    assert unescape(token) == expected


def test_to_nltk_keeps_unary_chains_and_unescaped_words():
    tree = Tree(("a", "(", "b"), ("A", "P", "B"), ((0, 3, "S"), (1, 3, "VP"), (1, 3, "NP")))
    noun_phrase = nltk.Tree("NP", [nltk.Tree("P", ["("]), nltk.Tree("B", ["b"])])
    assert tree.to_nltk() == nltk.Tree("S", [nltk.Tree("A", ["a"]), nltk.Tree("VP", [noun_phrase])])
    assert str(tree) == "(S (A a) (VP (NP (P -LRB-) (B b))))"


def test_the_empty_tree_is_an_empty_parse():
    assert str(EMPTY_TREE) == "(())"
    assert EMPTY_TREE.to_nltk() == nltk.Tree.fromstring("(())")


def test_restored_punctuation_attaches_as_high_as_possible():
    tree = Tree(("a", "b", "c"), ("A", "B", "C"), ((0, 3, "S"), (0, 2, "NP")))
    restored = restore_words(tree, ["a", "-", "b", ",", "c", "."], [0, 2, 4])
    assert str(restored) == "(S (NP (A a) (PUNCT -) (B b)) (PUNCT ,) (C c) (PUNCT .))"


def test_a_sentence_without_kept_words_gets_a_flat_tree():
    assert str(restore_words(EMPTY_TREE, ["a", "b", "."], [])) == "(X (X a) (X b) (PUNCT .))"
