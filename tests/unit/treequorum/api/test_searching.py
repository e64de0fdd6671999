"""`search`, against NLTK's own Tgrep and against trees that are small enough to check by inspection."""

import json

import pytest
from command import invoke_cli, invoke_cli_expecting_error
from nltk.tgrep import tgrep_nodes
from nltk.tree import ParentedTree
from toy import generate_toy_corpus

import treequorum
from data_store.trees import Tree
from evaluation.consensus.parse import Parse

TREES = [
    "(S (NP (D the) (N dog)) (VP (V sees) (NP (NP (D a) (N cat)) (PP (P in) (NP (N town))))))",
    "(S (NP (N 개가)) (VP (V =ran) (X -LRB-)))",
]


@pytest.fixture
def tree_file(tmp_path):
    path = tmp_path / "input.trees"
    path.write_text("\n".join(TREES) + "\n")
    return path


@pytest.fixture
def json_file(tmp_path):
    tree = Tree(("a", "b", "c", "d"), ("T",) * 4, ((0, 4, "P"), (0, 2, "P"), (2, 4, "P")))
    path = tmp_path / "parses.jsonl"
    path.write_text(Parse(tree, (1.0, 0.8, 0.3), "first").to_json() + "\n")
    return path


@pytest.mark.parametrize("pattern", ["NP", "NP < PP", "S << (VP < NP)", "NP $. VP", "/P$/ !> S", "* <, Det"])
def test_matches_are_those_of_nltk(pattern):
    trees = TREES + [str(sentence.tree) for sentence in generate_toy_corpus(20)]
    nodes_by_tree = tgrep_nodes(pattern, map(ParentedTree.fromstring, trees))
    expected = [node.pformat(margin=10_000) for nodes in nodes_by_tree for node in nodes]
    assert expected
    assert list(map(str, treequorum.search(trees, pattern))) == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a . cat", ["(D a)"]),
        ("dog >> NP", ["(N dog)"]),
        ('"("', ["(X -LRB-)"]),
        ("NP << /가$/", ["(NP (N 개가))"]),
    ],
)
def test_words_have_parents_and_neighbours(pattern, expected):
    assert list(map(str, treequorum.search(TREES, pattern))) == expected


def test_count_prints_one_integer(tree_file):
    assert invoke_cli("search", tree_file, "NP", "--count").stdout == "5\n"
    assert invoke_cli("search", tree_file, "ADJP", "--count").stdout == "0\n"


def test_the_concordance_aligns_the_matches(tree_file):
    lines = invoke_cli("search", tree_file, "NP < D").stdout.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "1 NP [the dog] sees a cat in town",
        "1 NP the dog sees [a cat] in town",
    ]
    assert lines[0].index("[") == lines[1].index("[")


def test_json_lines_locate_each_match(tree_file):
    record = json.loads(invoke_cli("search", tree_file, "PP", "--json").stdout)
    assert (record["sentence"], record["start"], record["end"], record["text"]) == (1, 5, 7, "in town")


def test_a_table_keeps_formulas_as_text(tree_file, tmp_path):
    invoke_cli("search", tree_file, "V $. X", "--out", tmp_path / "matches.csv")
    assert (tmp_path / "matches.csv").read_text().splitlines()[1] == "2,,V,,개가,'=ran,("


@pytest.mark.parametrize(("pattern", "expected"), [("P", [(0, 4), (0, 2)]), ("T", [(0, 1), (1, 2)])])
def test_min_support_applies_to_the_phrase_at_or_above_a_match(json_file, pattern, expected):
    matches = treequorum.search(json_file, pattern, min_support=0.8)
    assert [(match.start, match.end) for match in matches] == expected


def test_non_projective_dependencies_keep_their_tags(tmp_path):
    path = tmp_path / "input.dp"
    path.write_text("a\tADJ\t3\nb\tVERB\t0\nc\tNOUN\t2\n")
    assert list(map(str, treequorum.search(path, "VERBP"))) == ["(VERBP (ADJ a) (VERB b) (NOUN c))"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["NP < ("], "not a valid Tgrep pattern"),
        (["NP <<< N"], "not a valid Tgrep pattern"),
        (["/(/"], "not a valid Tgrep pattern"),
        (["@undefined"], "macro undefined not defined"),
        (["NP", "--min-support", "0.5"], "has no support"),
        (["NP", "--min-support", "80"], "from 0 to 1"),
        (["NP", "--count", "--json"], "conflicting"),
        (["NP", "--out", "matches.svg"], "cannot write .svg"),
        (["NP", "--out", "input.trees"], "also an input"),
    ],
)
def test_invalid_arguments_are_refused(tree_file, arguments, message):
    assert message in invoke_cli_expecting_error("search", tree_file, *arguments, cwd=tree_file.parent)
