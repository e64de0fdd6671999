"""`draw`. tests/integration/evaluation/test_figures.py compiles the LaTeX."""

from itertools import pairwise
from xml.etree import ElementTree

import pytest
from command import invoke_cli, invoke_cli_expecting_error

import treequorum
from data_store.trees import Tree
from evaluation.consensus.parse import Parse
from evaluation.figures.layout import list_arcs


def create_parse(words, heads=None):
    return Parse(Tree.from_spans(words, ["T"] * len(words), [(0, 2, "P")]), (), heads=heads)


def read_positions(svg):
    """Return the x coordinate of each text, by its content."""
    return {text.text: float(text.get("x")) for text in ElementTree.fromstring(svg).findall("{*}text")}


@pytest.fixture
def tree_file(tmp_path):
    path = tmp_path / "input.trees"
    path.write_text("(S (N dogs) (V bark))\n(S (N cats) (V sleep))\n")
    return path


def test_sentences_are_numbered_from_one(tree_file, tmp_path):
    invoke_cli("draw", tree_file, "--sentence", 2, "--out", tmp_path / "figure.svg")
    assert set(read_positions((tmp_path / "figure.svg").read_text())) == {"S", "N", "V", "cats", "sleep"}


@pytest.mark.parametrize("dependencies", [False, True])
def test_markup_stays_text(dependencies):
    words = ["</text><script>", "&amp;", 'a"\x01']
    svg = treequorum.draw(create_parse(words, (1, -1, 1)), dependencies=dependencies, font='"><x')
    assert {"</text><script>", "&amp;", 'a"\ufffd'} <= set(read_positions(svg))


def test_a_right_to_left_sentence_starts_at_the_right_even_with_a_latin_word():
    words = ["BBC", "خەۋەر", "تارقاتتى"]
    positions = read_positions(treequorum.draw(create_parse(words)))
    assert sorted(words, key=positions.get, reverse=True) == words


def test_wide_characters_get_a_full_em():
    words = ["가나다라마바사", "我们喜欢语言学", "ことばのきまり"]
    positions = read_positions(treequorum.draw(create_parse(words)))
    assert min(positions[right] - positions[left] for left, right in pairwise(words)) > 7 * 16


def test_an_arc_is_above_those_that_it_contains_or_crosses():
    arcs = list_arcs(create_parse(list("abcde"), heads=(2, 3, 3, -1, 3)))
    assert {arc.dependent: arc.level for arc in arcs} == {2: 1, 4: 1, 0: 1, 1: 2, 3: 3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sentence", 0], "counts from 1"),
        (["--sentence", 3], "only 2 sentences"),
        (["--dependencies"], "no heads"),
        (["--out", "figure.png"], "it writes .svg, .tex"),
        (["--latex", "--out", "figure.svg"], "conflicting"),
        (["--latex", "--font", r"}\input{x"], "name of an installed font"),
    ],
)
def test_invalid_arguments_are_refused(tree_file, arguments, message):
    assert message in invoke_cli_expecting_error("draw", tree_file, *arguments, cwd=tree_file.parent)
