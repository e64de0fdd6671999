"""`evaluate` on held-out text and on several systems, and `sweep`."""

import csv
import json
import pickle
import statistics
from pathlib import Path

import pytest
from command import invoke_cli, invoke_cli_expecting_error
from local import create_finished_run
from toy import generate_toy_corpus, write_text, write_trees

import treequorum
from data_store.embeddings.store import EmbeddingStore
from evaluation.consensus.flattening import flatten_parse
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.registry import run_pipeline
from trainer.runs.run import Run
from treequorum.api import sweeping

CORPUS = generate_toy_corpus(30, max_length=7)
HELD_OUT = generate_toy_corpus(30, seed=1, max_length=7)
QUICK_SETTINGS = {"model": "gaussian", "steps": 2, "categories": 4}


@pytest.fixture(scope="module")
def run(tmp_path_factory, vectors):
    return create_finished_run(
        tmp_path_factory.mktemp("run"), CORPUS, 2, encoder=vectors, **QUICK_SETTINGS
    ).path


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_text(Path("corpus.txt"), CORPUS)
    write_text(Path("test.txt"), HELD_OUT)
    write_trees(Path("test.trees"), HELD_OUT)
    Path("gold.trees").write_text("(S (NP (D a) (N b)) (VP (V c) (N d)))\n")
    Path("left.trees").write_text("(X (X (X a b) c) d)\n")


def test_a_run_parses_a_held_out_treebank_of_as_many_sentences_as_its_corpus(run):
    def score_parses(seed):
        return treequorum.evaluate(treequorum.parse(run, "test.txt", seed=seed), "test.trees")

    scores = treequorum.evaluate(run, "test.trees")
    seed_recalls = [score_parses(seed)["recall"] for seed in range(2)]
    assert scores["recall_by_label"] == score_parses(None)["recall_by_label"]
    assert scores["seeds"]["mean"]["recall"] == pytest.approx(statistics.mean(seed_recalls))
    assert scores["seeds"]["deviation"]["recall"] == pytest.approx(statistics.stdev(seed_recalls))


def test_a_bundle_scores_as_its_run_does(run):
    treequorum.load(run).save_bundle("bundle.zip")
    assert treequorum.evaluate("bundle.zip", "test.trees") == treequorum.evaluate(run, "test.trees")


def test_a_run_whose_corpus_has_the_treebank_does_not_parse(run, monkeypatch):
    monkeypatch.delattr(treequorum.Grammar, "parse_with_seeds")
    assert treequorum.evaluate(run, [sentence.tree for sentence in CORPUS[:9]])["seeds"]["count"] == 2


def test_parse_flattens_its_trees_on_request(run):
    expected = [str(flatten_parse(parse)) for parse in treequorum.parse(run, "test.txt")]
    assert invoke_cli("parse", run, "test.txt", "--flatten").stdout.splitlines() == expected


def tabulate_two_systems(*options):
    names = ["--name", "=a|b_1", "--name", "50% & more"]
    return invoke_cli("evaluate", "left.trees", "gold.trees", *names, "--gold", "gold.trees", *options).stdout


def test_the_markdown_table_has_a_row_for_each_system_and_baseline():
    rows = [[cell.strip() for cell in line.split(" | ")[:2]] for line in tabulate_two_systems().splitlines()]
    assert rows[2:6] == [
        [r"| =a\|b\_1", "66.7"],
        [r"| 50% \& more", "100.0"],
        ["| left-branching", "66.7"],
        ["| right-branching", "66.7"],
    ]


def test_the_latex_table_escapes_names():
    tabulate_two_systems("--out", "table.tex")
    assert r"50\% \symbol{38} more & 100.0 &" in Path("table.tex").read_text()


def test_the_csv_table_has_recall_by_label():
    rows = list(csv.DictReader(tabulate_two_systems("--table", "csv", "--by-label").splitlines()))
    assert rows[0] == {"system": "'=a|b_1", "NP": "100.000000", "S": "100.000000", "VP": "0.000000"}


def test_json_has_each_system_under_its_name():
    assert json.loads(tabulate_two_systems("--json"))["50% & more"]["labeled_f1"] == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["gold.trees", "--name", "a"], "give one for each"),
        (["left.trees"], "same name"),
        (["--out", "table.xlsx"], "cannot write .xlsx"),
        (["--out", "table.tex", "--table", "csv"], "conflicting"),
        (["--json", "--by-label"], "--json cannot be combined"),
    ],
)
def test_contradictory_table_options_are_refused(options, message):
    assert message in invoke_cli_expecting_error("evaluate", "left.trees", *options, "--gold", "gold.trees")


@pytest.fixture
def jobs(monkeypatch):
    """The jobs of `sweep`, which run in this process on a copy, as they do in the Ray driver."""
    launched_jobs = []

    def launch_job(job, lock_file, report_progress):
        launched_jobs.append(job)
        run_pipeline(pickle.loads(pickle.dumps(job)).stages, LocalExecutor(), report_progress)

    monkeypatch.setattr(sweeping, "launch_job", launch_job)
    return launched_jobs


def test_a_sweep_embeds_once_and_scores_each_run_as_induce_would(run, vectors, jobs, monkeypatch):
    embedded_shards = []
    embed_text = EmbeddingStore.embed_text

    def record_shard(store, shard, *arguments):
        embedded_shards.append(shard.path)
        return embed_text(store, shard, *arguments)

    monkeypatch.setattr(EmbeddingStore, "embed_text", record_shard)
    options = ["--set", "model=gaussian", "--set", "steps=2", "--encoder", vectors, "--seeds", "2"]
    arguments = ["sweep", "corpus.txt", "--vary", "categories=3,4", "--gold", "test.trees", "--out", "sweep"]
    table = invoke_cli(*arguments, *options).stdout

    results = json.loads(Path("sweep/results.json").read_text())
    assert len(jobs) == 1
    assert sorted(embedded_shards) == [shard.path for shard in Run(Path("sweep/categories=3")).store.shards]
    assert results["categories=4"] == treequorum.evaluate(run, "test.trees")
    assert results["categories=3"] != results["categories=4"]
    assert "| categories=3, mean of 2 seeds " in table
    assert invoke_cli(*arguments, *options).stdout == table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--vary", "categories=4,1", "--gold", "test.trees"], "grammar.categories"),
        (["--vary", "steps=1,2", "--set", "steps=3", "--gold", "test.trees"], "is given twice"),
        (["--vary", "steps=", "--gold", "test.trees"], "expected a list"),
        (["--vary", "steps=1,2"], "name a treebank with --gold"),
    ],
)
def test_an_invalid_sweep_is_refused_before_any_file_is_written(jobs, options, message):
    assert message in invoke_cli_expecting_error("sweep", "corpus.txt", "--out", "sweep", *options)
    assert not Path("sweep").exists()
