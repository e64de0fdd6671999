import logging

import nltk
import pytest

import treequorum
from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.trees import Tree
from treequorum.api.inputs import iter_sentences, load_trees


def test_paths_strings_and_word_lists_keep_their_order(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    path = tmp_path / "a.txt"
    path.write_text("b c\n")
    sentences = iter_sentences(["a -LRB-", path, ["New York", "-RRB-"], path])
    assert [sentence.words for sentence in sentences] == [
        ("a", "("),
        ("b", "c"),
        ("New York", ")"),
        ("b", "c"),
    ]
    assert caplog.messages == [f"read 4 sentences, 8 words from Python objects, {path} (text)"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (ReadOptions(tokenize=True), [("Stop", ".", "Run", "!"), ("a.b,",)]),
        (ReadOptions(raw=True), [("Stop", "."), ("Run", "!"), ("a.b,",)]),
    ],
)
def test_strings_are_split_and_word_lists_are_not(options, expected):
    assert [sentence.words for sentence in iter_sentences(["Stop. Run!", ["a.b,"]], options)] == expected


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (["a", " "], "sentences:2: the sentence is empty"),
        ([["a", ""]], "sentences:1: .*words is empty"),
        (["a", float("nan")], "sentences:2: expected a string, a Path or a list of words, found nan"),
        ([{"text": "a"}], "sentences:1: expected a string"),
        (["我们明天去公园散步。"], "sentences:1: .*--tokenize"),
    ],
)
def test_invalid_sentence_is_refused_with_its_number(items, message):
    with pytest.raises(TreequorumError, match=message):
        list(iter_sentences(items))


@pytest.mark.parametrize("options", [{"format": "csv"}, {"encoding": "cp1252"}, {"tokenize": True}])
def test_option_without_effect_on_word_lists_is_reported(caplog, options):
    list(iter_sentences([["a"]], ReadOptions(**options)))
    assert f"--{next(iter(options))} has no effect" in caplog.text


def test_paths_and_trees_keep_their_order(tmp_path):
    path = tmp_path / "a.trees"
    path.write_text("(S (N b) (V b))\n")
    sentences = load_trees(["(S (N a) (V a))", path, nltk.Tree.fromstring("(S (N c) (V c))"), path])
    assert [sentence.words[0] for sentence in sentences] == ["a", "b", "c", "b"]
    assert sentences[2].location == "trees:3"


def test_nltk_leaves_may_hold_parentheses_and_spaces():
    words = ["(", "New York", ":)", "a\\", ")"]
    tree = Tree.from_spans(words, ["N"] * 5, [(0, 5, "S"), (1, 3, "NP")])
    unescaped, escaped = load_trees([tree.to_nltk(), nltk.Tree.fromstring(str(tree))])
    assert unescaped.tree == tree
    assert escaped.tree == tree


def test_single_nltk_tree_is_one_tree():
    (sentence,) = load_trees(nltk.Tree("S", [nltk.Tree("NP", [("a", "D"), ("cat", "N")]), ("sits", "V")]))
    assert str(sentence.tree) == "(S (NP (D a) (N cat)) (V sits))"


def test_empty_list_of_trees_is_refused():
    with pytest.raises(TreequorumError, match="no trees were given"):
        load_trees([])


def test_text_with_penn_escapes_scores_against_its_treebank():
    (sentence,) = iter_sentences(["Our cat -LRB- a tabby -RRB- sleeps"])
    predicted = Tree.from_spans(sentence.words, ["X"] * 7, [(0, 2, "X"), (2, 6, "X"), (3, 5, "X")])
    gold = "(S (NP (D Our) (N cat)) (PRN (-LRB- -LRB-) (NP (D a) (N tabby)) (-RRB- -RRB-)) (V sleeps))"
    assert treequorum.evaluate([predicted], [gold])["recall"] == 100
