"""The commands that use a run: their inputs, outputs and options."""

import csv
import gzip
import json
import shutil
from pathlib import Path

import conllu
import nltk
import pytest
import torch
from command import invoke_cli, invoke_cli_expecting_error
from local import create_finished_run
from released import copy_released_runs
from toy import generate_toy_corpus

import treequorum

SENTENCE = "the dog will run"


@pytest.fixture(scope="module")
def released_runs(tmp_path_factory):
    return copy_released_runs(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def word_run(tmp_path_factory):
    corpus = generate_toy_corpus(30, max_length=6)
    return create_finished_run(
        tmp_path_factory.mktemp("words"), corpus, 2, model="multinomial,dmv", steps=2, categories=4
    )


@pytest.fixture(autouse=True)
def working_directory(released_runs, word_run, tmp_path, monkeypatch):
    """Has a word-emitting run `words`, a vector-emitting run `vectors`, and `texts/new.txt`."""
    shutil.copytree(word_run.path, tmp_path / "words")
    shutil.copytree(released_runs / "vectors_run", tmp_path / "vectors")
    shutil.copy(released_runs / "toy.vec", tmp_path / "moved.txt")
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/new.txt").write_text(SENTENCE + "\n")
    monkeypatch.chdir(tmp_path)


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("parse words texts/new.txt --out texts/new.txt", "is also an input"),
        ("score words texts --out texts/new.txt", "is also an input"),
        ("sample words texts/new.txt --out texts/../texts/new.txt", "is also an input"),
        ("parse words --out texts/new.txt", "standard input"),
        ("parse vectors --encoder moved.txt --out moved.txt", "is also an input"),
        ("parse words --out words/consensus.trees", "is part of the run"),
        ("parse vectors --out vectors/consensus.conllu", "is part of the run"),
        ("sample words --out words/seed-00/parses.trees", "is part of the run"),
        ("export words --out words/store/bundle", "is part of the run"),
        ("aggregate words --out words/pioc.trees", "is part of the run"),
        ("convert words/consensus.trees --out words/consensus.trees", "is also an input"),
        ("export words --out texts/new.txt", "already exists"),
        ("export words --out texts", "already exists"),
        ("export words --out words", "already exists"),
        ("parse words --out figure.svg", "cannot write .svg"),
        ("score words --out scores.conllu", "cannot write .conllu"),
        ("sample words --out draft.conllu", "cannot write .conllu"),
        ("export words --out bundle.tar", "cannot write .tar"),
        ("parse words --json --out a.trees", "conflicting output formats"),
        ("parse words --json --conllu", "conflicting output formats"),
        ("score words --json --out a.csv", "conflicting output formats"),
        ("sample words --trees --out a.txt", "conflicting output formats"),
        ("export words --format bundle --out a.pcfg", "conflicting output formats"),
        ("export words --format bundle", "needs --out"),
        ("export words --format pickle", "must be nltk or bundle"),
        ("score words --best 2 --surprisal", "add --json"),
        ("parse words --address auto", "--address needs --out"),
        ("parse words --worker-timeout 5", "--worker-timeout has no effect"),
        ("sample words --tokenize", "--tokenize has no effect"),
        ("sample words --encoder moved.txt", "--encoder has no effect"),
        ("export words --out bundle --seed 0", "--seed has no effect"),
        ("export words --out bundle --smallest 0.1", "--smallest has no effect"),
        ("report words --encoding latin-1", "--encoding has no effect"),
        ("parse words --seed 99", "has no seed 99"),
        ("parse words --device tpu", "tpu"),
    ],
)
def test_an_invalid_command_line_changes_no_file(command_line, expected):
    files = read_all_files()
    assert expected in invoke_cli_expecting_error(*command_line.split(), stdin="texts/new.txt")
    assert read_all_files() == files


def test_the_encoder_that_the_run_names_is_an_input(released_runs):
    Path("link.txt").symlink_to(released_runs / "toy.vec")
    assert "is also an input" in invoke_cli_expecting_error("parse", "vectors", "texts", "--out", "link.txt")


def test_a_path_in_a_python_iterable_is_an_input():
    with pytest.raises(treequorum.TreequorumError, match="is also an input"):
        treequorum.parse("words", Path("texts").glob("*.txt"), "texts/new.txt")
    assert Path("texts/new.txt").read_text() == SENTENCE + "\n"


def test_a_user_file_in_the_run_directory_can_be_written_again():
    for text in ("the cat", SENTENCE):
        invoke_cli("parse", "words", "--out", "words/new.trees", input=text)
    assert nltk.Tree.fromstring(Path("words/new.trees").read_text()).leaves() == SENTENCE.split()


def test_the_suffix_selects_the_format_of_parses():
    for name in ("a.jsonl.gz", "a.conllu", "a.txt"):
        invoke_cli("parse", "words", "texts", "--device", "cpu", "--out", name)
    words = SENTENCE.split()
    assert json.loads(gzip.decompress(Path("a.jsonl.gz").read_bytes()))["words"] == words
    assert [token["form"] for token in conllu.parse(Path("a.conllu").read_text())[0]] == words
    assert nltk.Tree.fromstring(Path("a.txt").read_text()).leaves() == words


@pytest.mark.parametrize(("name", "dialect"), [("a.csv", "excel"), ("a.tsv", "excel-tab")])
def test_the_suffix_selects_the_format_of_scores(name, dialect):
    invoke_cli("score", "words", "texts", "--out", name)
    (row,) = csv.DictReader(Path(name).read_text().splitlines(), dialect=dialect)
    (score,) = treequorum.score("words", [SENTENCE])
    assert row["sentence"] == SENTENCE
    assert float(row["log_probability"]) == pytest.approx(score.log_probability, abs=1e-6)


def test_the_suffix_selects_the_format_of_samples():
    for name in ("a.txt", "a.trees"):
        invoke_cli("sample", "words", "--count", 3, "--random-seed", 1, "--out", name)
    trees = treequorum.sample("words", count=3, random_seed=1)
    assert Path("a.trees").read_text().splitlines() == list(map(str, trees))
    assert Path("a.txt").read_text().splitlines() == [" ".join(tree.words) for tree in trees]


@pytest.mark.parametrize("command", ["parse", "score", "sample"])
def test_reading_options_reach_the_reader(command):
    Path("table.dat").write_text('id,line\n1,"the dog, too."\n')
    options = ["--random-seed", 0] if command == "sample" else []
    read_options = ["--format", "csv", "--text-column", "line", "--tokenize"]
    result = invoke_cli(command, "words", "table.dat", *read_options, *options)
    expected = invoke_cli(command, "words", "-", *options, input="the dog , too .\n")
    assert result.stdout == expected.stdout


def test_repeating_an_export_succeeds_and_an_edited_export_is_kept():
    for name in ("grammar.pcfg", "bundle", "grammar.pcfg", "bundle"):
        invoke_cli("export", "words", "--out", name)
    assert Path("grammar.pcfg").read_text() == treequorum.export("words") + "\n"
    Path("grammar.pcfg").write_text("# edited\n" + Path("grammar.pcfg").read_text())
    assert "already exists" in invoke_cli_expecting_error("export", "words", "--out", "grammar.pcfg")
    assert "already exists" in invoke_cli_expecting_error("export", "vectors", "--out", "bundle")


def test_report_scores_the_run_against_a_given_treebank():
    assert treequorum.load("vectors").metrics["recall"] < 100
    assert treequorum.report("vectors", shutil.copy("vectors/consensus.trees", "gold.trees")).is_file()
    assert treequorum.load("vectors").metrics["recall"] == 100


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_load_refuses_an_unusable_device():
    with pytest.raises(treequorum.TreequorumError, match="cuda"):
        treequorum.load("words", device="cuda")
