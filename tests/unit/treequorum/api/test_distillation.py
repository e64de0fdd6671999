"""`distill`, from a run to a one-file parser."""

import zipfile

import pytest
from command import invoke_cli
from local import create_finished_run
from released import copy_released_runs

import treequorum
from data_store.errors import TreequorumError
from data_store.trees import Sentence
from trainer.runs.run import Run

NOUNS = ("owl", "bat", "moth", "frog", "newt")
TEXT = [f"the {subject} sees a {target} ." for subject in NOUNS for target in NOUNS]
TEXT += [f"a {subject} sleeps ." for subject in NOUNS]
CORRECTION = """\
1 a _ DET _ _ 2 det _ _
2 owl _ NOUN _ _ 3 nsubj _ _
3 sleeps _ VERB _ _ 0 root _ _
4 . _ PUNCT _ _ 3 punct _ _
"""


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    corpus = [Sentence(tuple(text.split()), "test", 1) for text in TEXT]
    return create_finished_run(tmp_path_factory.mktemp("teacher"), corpus, encoder="characters", steps=2)


@pytest.fixture(scope="module")
def student(teacher, tmp_path_factory):
    return treequorum.distill(teacher.path, out=tmp_path_factory.mktemp("student"), steps=60)


def test_the_student_reproduces_its_teacher(teacher, student):
    pairs = zip(student.parse(TEXT), treequorum.load(teacher.path).trees, strict=True)
    match_count = sum((parse.tree, parse.heads) == (target.tree, target.heads) for parse, target in pairs)
    assert match_count >= 0.9 * len(TEXT)


def test_the_new_run_holds_the_parses_of_the_student(student):
    assert [parse.tree for parse in student.trees] == [parse.tree for parse in student.parse(TEXT)]


def test_the_bundle_has_only_the_weights_of_the_student(student, tmp_path):
    treequorum.export(student.path, tmp_path / "small.zip")
    names = zipfile.ZipFile(tmp_path / "small.zip").namelist()
    assert [name for name in names if name.endswith((".safetensors", ".h5"))] == ["student.safetensors"]
    assert treequorum.parse(tmp_path / "small.zip", TEXT) == student.parse(TEXT)


def test_the_command_learns_from_further_text(teacher, tmp_path):
    (tmp_path / "more.txt").write_text("The heron waits. A frog leaps.\n")
    invoke_cli(
        "distill", teacher.path, tmp_path / "more.txt", "--raw", "--steps", 1, "--out", tmp_path / "out"
    )
    (derivation,) = Run(tmp_path / "out").manifest.derivations
    assert derivation.sentences == len(TEXT) + 2


def test_the_student_of_a_refined_run_has_the_tags_and_relations(teacher, tmp_path):
    (tmp_path / "corrected.conllu").write_text(CORRECTION.replace(" ", "\t"))
    refined = treequorum.refine(teacher.path, tmp_path / "corrected.conllu", tmp_path / "refined")
    (parse,) = treequorum.distill(refined.path, out=tmp_path / "out", steps=40).parse(["a owl sleeps ."])
    assert parse.relations == ("det", "nsubj", "root", "punct")
    assert str(parse) == "(root (nsubj (DET a) (NOUN owl)) (VERB sleeps) (PUNCT .))"


def test_the_student_of_a_released_run_learns_heads(tmp_path):
    released_run = copy_released_runs(tmp_path / "released") / "vectors_run"
    parses = treequorum.distill(released_run, out=tmp_path / "out", steps=1).trees
    assert all(parse.head_confidence for parse in parses)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "at least 1"),
        ({"raw": True}, "no effect without TEXT"),
        ({"sentences": TEXT}, "at most 5"),
    ],
)
def test_invalid_arguments_are_refused_before_any_output(teacher, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr("treequorum.api.distillation.MAX_SENTENCES", 5)
    with pytest.raises(TreequorumError, match=message):
        treequorum.distill(teacher.path, out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
