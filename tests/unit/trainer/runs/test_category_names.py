"""category_names.txt, and the outputs that use it."""

import re

import nltk
import pytest
from command import invoke_cli, invoke_cli_expecting_error
from released import copy_released_runs

import treequorum
from trainer.runs.category_names import read_category_names
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus


@pytest.fixture
def run(tmp_path):
    run = Run(copy_released_runs(tmp_path) / "words_run")
    treequorum.report(run.path)
    return run


def name_all_categories(run):
    path = run.category_names_path
    path.write_text(re.sub(r"(?m)^(C\d+) =", r"\1 = 이름", path.read_text()))


def list_labels(trees):
    return {label for tree in trees for label in (*tree.tags, *(node[2] for node in tree.constituents))}


def test_an_unnamed_category_is_shown_with_its_typical_words(run):
    tag = next(iter_consensus(run)).tree.tags[0]
    typical_words = read_category_names(run).typical_words[tag]
    assert f"{tag} is like: {typical_words}" in invoke_cli("search", run.path, tag).stderr
    assert f"{tag} is like: {typical_words}" in invoke_cli("draw", run.path).stderr


def test_every_output_uses_the_names_and_the_stored_trees_do_not(run, tmp_path):
    stored_trees = run.consensus_path.read_text()
    name_all_categories(run)
    grammar = treequorum.load(run.path)
    sentence = [grammar.trees[0].tree.words]
    grammar.save_bundle(tmp_path / "exported")

    assert list_labels(parse.tree for parse in grammar.trees) == {"이름"}
    assert list_labels([grammar.parse(sentence)[0].tree]) == {"이름"}
    assert list_labels([treequorum.parse(tmp_path / "exported", sentence)[0].tree]) == {"이름"}
    assert list_labels(treequorum.aggregate([run.path])) == {"이름"}
    assert list_labels(match.tree for match in treequorum.search(run.path, "이름")) == {"이름"}
    assert "이름" in treequorum.draw(run.path)
    assert "<bdi>이름</bdi> → <bdi>이름</bdi>" in treequorum.report(run.path).read_text()
    assert run.consensus_path.read_text() == stored_trees


def test_an_exported_grammar_keeps_categories_with_one_name_apart(run):
    unnamed = nltk.PCFG.fromstring(treequorum.export(run.path))
    name_all_categories(run)
    named = nltk.PCFG.fromstring(treequorum.export(run.path))
    assert any(str(rule.lhs()).startswith("이름_N") for rule in named.productions())
    assert str(named).replace("이름_", "") == str(unnamed)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("C0 = noun phrase", ":1: expected CATEGORY = NAME"),
        ("C0 = A\nC0 = B", ":2: C0 is already named A"),
        ("# A comment.\nC999 = A", ":2: the run has no category C999"),
    ],
)
def test_an_invalid_line_is_refused(run, text, message):
    run.category_names_path.write_text(text)
    assert message in invoke_cli_expecting_error("search", run.path, "A")


def test_names_for_earlier_categories_are_refused_and_then_backed_up(run):
    name_all_categories(run)
    names_text = run.category_names_path.read_text()
    run.ensemble_metadata_path.write_text(run.ensemble_metadata_path.read_text().replace('"C1"', '"C9"'))
    assert "other categories" in invoke_cli_expecting_error("draw", run.path)

    treequorum.report(run.path)
    assert not read_category_names(run).names
    assert [path.read_text() for path in run.path.glob("category_names.*.txt")] == [names_text]
