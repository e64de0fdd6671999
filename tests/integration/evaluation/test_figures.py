"""The LaTeX that `draw` writes is compiled, and its words are read back from the PDF."""

import shutil
import subprocess

import pytest

import treequorum
from data_store.trees import Tree
from evaluation.consensus.parse import Parse

SPECIAL_WORDS = [r"\input{x}", "50%", "a&b", "$1", "#2", "[a=b,c]", "}", "<~^>"]

pytestmark = pytest.mark.skipif(
    not (shutil.which("xelatex") and shutil.which("pdftotext")),
    reason="needs texlive-xetex, lmodern, poppler-utils, fonts-noto-core and fonts-noto-cjk",
)


def compile_figure(words, engine, directory, dependencies):
    """Return the text of the compiled figure, with each line from left to right."""
    tree = Tree.from_spans(words, ["T"] * len(words), [(0, 2, "P")])
    parse = Parse(tree, (), heads=(-1, *range(len(words) - 1)))
    treequorum.draw(parse, directory / "figure.tex", dependencies=dependencies)
    subprocess.run([engine, "-halt-on-error", "figure.tex"], cwd=directory, check=True, input=b"")
    return subprocess.check_output(["pdftotext", "-layout", "figure.pdf", "-"], cwd=directory, text=True)


@pytest.mark.parametrize("dependencies", [False, True])
def test_special_characters_stay_text(tmp_path, dependencies):
    text = compile_figure(SPECIAL_WORDS, "pdflatex", tmp_path, dependencies)
    assert [word for word in SPECIAL_WORDS if word not in text] == []


def test_each_script_gets_a_font(tmp_path):
    words = ["İstanbul", "한국어를", "语言", "язык"]
    assert set(words) <= set(compile_figure(words, "xelatex", tmp_path, dependencies=False).split())


def test_a_right_to_left_sentence_starts_at_the_right(tmp_path):
    text = compile_figure(["a", "مەن", "كىتاب", "z"], "xelatex", tmp_path, dependencies=True)
    assert text.index("z") < text.index("a")
