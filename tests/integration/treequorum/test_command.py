"""The installed command, with a real Ray."""

import json
import re
import shutil
import subprocess
import sys

import nltk
import pytest
from command import invoke_cli, run_cli
from toy import generate_toy_corpus, write_text, write_trees

GOLD_SENTENCES = generate_toy_corpus(100)
PLAIN_SENTENCES = generate_toy_corpus(40, seed=1)
STRACE = [
    "strace",
    "-f",
    "--seccomp-bpf",
    "-qq",
    "-e",
    "trace=connect,bind,sendto",
    "-e",
    "signal=none",
    "-o",
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A user's directory, with modules that have the same names as our packages."""
    directory = tmp_path_factory.mktemp("home")
    for name in ("evaluation", "trainer", "cluster", "data_store"):
        (directory / f"{name}.py").write_text("raise SystemExit('a user module was imported')")
    write_trees(directory / "gold.trees", GOLD_SENTENCES)
    write_text(directory / "plain.txt", PLAIN_SENTENCES)
    return directory


@pytest.fixture(scope="module")
def run(home, transformer):
    prefix = [*STRACE, str(home / "calls")] if shutil.which("strace") else []
    settings = ["--encoder", transformer, "--steps", 20, "--seeds", 3]
    result = run_cli("induce", "gold.trees", "plain.txt", "--out", "run", *settings, cwd=home, prefix=prefix)
    assert "right-branching" in result.stdout
    assert "ETA" in result.stderr
    return home / "run"


@pytest.mark.parametrize("name", ["consensus.trees", "pioc.trees", "seed-02/parses.trees"])
def test_every_tree_file_has_each_sentence_in_order(run, name):
    trees = map(nltk.Tree.fromstring, (run / name).read_text().splitlines())
    expected = [sentence.words for sentence in GOLD_SENTENCES + PLAIN_SENTENCES]
    assert [tuple(tree.leaves()) for tree in trees] == expected


def test_the_runs_metrics_are_what_evaluate_gives_on_the_sentences_with_trees(run, home):
    scores = json.loads(invoke_cli("evaluate", run, "--gold", home / "gold.trees", "--json").stdout)
    metrics = json.loads((run / "metrics.json").read_text())
    assert scores.pop("left_out")["without_tree"] == 0
    assert metrics["left_out"]["without_tree"] == len(PLAIN_SENTENCES)
    assert scores == {key: metrics[key] for key in scores}
    assert scores["sentences"] == 100
    assert scores["seeds"]["count"] == 3
    assert 0 < scores["rvm"] < scores["recall"]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_run_listens_on_and_connects_to_loopback_only(run, home):
    addresses = set(re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', (home / "calls").read_text()))
    assert "127.0.0.1" in {address.removeprefix("::ffff:") for address in addresses}
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def strip_labels(trees):
    return re.sub(r"\(\S+", "(", trees)


def test_aggregate_on_the_seeds_files_gives_the_runs_pioc(run):
    merged = invoke_cli("aggregate", *run.glob("seed-*/parses.trees"), "--method", "pioc").stdout
    assert strip_labels(merged) == strip_labels((run / "pioc.trees").read_text())
    assert invoke_cli("aggregate", run).stdout == (run / "consensus.trees").read_text()


def test_parse_gives_the_runs_consensus_from_a_copy_without_its_store(run, tmp_path):
    shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("store"))
    text = write_text(tmp_path / "text", GOLD_SENTENCES + PLAIN_SENTENCES).read_text()
    assert (
        run_cli("parse", tmp_path / "copy", "-", input=text).stdout == (run / "consensus.trees").read_text()
    )


def test_a_script_beside_a_clashing_module_gets_an_import_error(home):
    (home / "script.py").write_text("import treequorum")
    result = subprocess.run([sys.executable, home / "script.py"], capture_output=True, text=True)
    assert re.search(rf"ImportError: {re.escape(str(home))}/\w+\.py shadows", result.stderr)


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["evaluate", "run", "--gold", "gold.trees"], ["aggregate", "gold.trees"], ["status", "run"]],
)
def test_light_commands_import_neither_torch_nor_ray(run, home, arguments):
    imports = run_cli(*arguments, cwd=home, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in imports
    assert not re.search(r"(?m)\| +(torch|ray)$", imports)
