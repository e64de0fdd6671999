"""metrics.json, treebank.json, the report and the TensorBoard summary of a finished run."""

import json
import shutil
from dataclasses import replace

import pytest
from command import invoke_cli, invoke_cli_expecting_error
from local import create_finished_run
from released import copy_released_runs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy import generate_toy_corpus, write_trees

import treequorum
from data_store.errors import CorruptFileError
from data_store.trees import Tree
from evaluation.report import corpus_summary
from trainer.runs.ensemble_metadata import read_ensemble_metadata, write_ensemble_metadata
from trainer.runs.run import Derivation, Run
from trainer.student.annotation import Annotation
from trainer.student.corrections import Correction, write_corrections
from treequorum.api.results import write_results

CORPUS = generate_toy_corpus(60, max_length=8)
SEEDS = [0, 1]


@pytest.fixture(scope="module")
def original_run(tmp_path_factory):
    corpus = [replace(sentence, tree=None, heads=None) for sentence in CORPUS]
    directory = tmp_path_factory.mktemp("run")
    return create_finished_run(directory, corpus, len(SEEDS), model="multinomial", steps=5, categories=4)


@pytest.fixture
def run(original_run, tmp_path):
    """A finished run without a treebank."""
    return Run(shutil.copytree(original_run.path, tmp_path / "run"))


def read_metrics(run):
    return json.loads(run.metrics_path.read_text())


def flatten_metrics(metrics, prefix=""):
    """Return nested dictionaries and lists as one dictionary with dotted keys and rounded floats."""
    if isinstance(metrics, float):
        return {prefix: round(metrics, 9)}
    if not isinstance(metrics, dict | list):
        return {prefix: metrics}
    flat_metrics = {}
    for key, value in metrics.items() if isinstance(metrics, dict) else enumerate(metrics):
        flat_metrics |= flatten_metrics(value, f"{prefix}.{key}")
    return flat_metrics


def replace_tree_files(run, transform_text):
    """Replace the corpus of `run` by applying `transform_text` to each of its tree files."""
    for path in [run.spans_path, run.consensus_path, run.pioc_path, *map(run.get_parses_path, SEEDS)]:
        path.write_text(transform_text(path))
    sentence_count = len(run.consensus_path.read_text().splitlines())
    write_ensemble_metadata(run, replace(read_ensemble_metadata(run), sentence_count=sentence_count))


@pytest.mark.parametrize("run_name", ["transformer_run", "words_run"])
def test_a_released_run_keeps_its_metrics(tmp_path, run_name):
    run = Run(copy_released_runs(tmp_path) / run_name)
    expected = flatten_metrics(read_metrics(run))
    run.metrics_path.unlink()
    write_results(run)
    actual = flatten_metrics(read_metrics(run))
    assert {key: actual[key] for key in expected} == expected


def test_report_takes_a_treebank_and_keeps_it(run, tmp_path):
    assert "Against the treebank" not in run.report_path.read_text()
    invoke_cli("report", run.path, "--gold", write_trees(tmp_path / "gold.trees", CORPUS[10:30]))
    scored_report = run.report_path.read_text()
    assert "20 sentences under" in scored_report
    invoke_cli("report", run.path)
    assert run.report_path.read_text() == scored_report


@pytest.mark.parametrize(("has_indices", "without_tree_count"), [(True, 45), (False, 0)])
def test_a_partial_treebank_is_scored_as_evaluate_scores_it(run, has_indices, without_tree_count):
    indices = list(range(58, 0, -4))
    treebank = [CORPUS[index] for index in indices]
    write_results(run, treebank, indices if has_indices else None)
    metrics = read_metrics(run)
    gold = [sentence.tree for sentence in treebank]
    expected = treequorum.evaluate(run.path, gold)
    assert metrics["recall"] == expected["recall"]
    assert metrics["seeds"] == expected["seeds"]
    assert metrics["pioc"]["recall"] == treequorum.evaluate(run.pioc_path, gold)["recall"]
    assert metrics["left_out"]["without_tree"] == without_tree_count

    write_results(run)
    assert read_metrics(run) == metrics


def test_a_stored_treebank_may_have_a_sentence_with_cyclic_heads(run):
    cyclic = replace(CORPUS[0], tree=None, from_dependencies=True, heads=(0,) * len(CORPUS[0].words))
    write_results(run, [cyclic, *CORPUS[1:]])
    write_results(run)
    assert read_metrics(run)["left_out"]["without_tree"] == 1


@pytest.mark.parametrize("corpus_indices", [None, range(1_140, 1_150)])
def test_the_number_of_trees_in_memory_does_not_grow_with_the_corpus(run, monkeypatch, corpus_indices):
    replace_tree_files(run, lambda path: path.read_text() * 20)
    monkeypatch.setattr(corpus_summary, "MAX_BROWSER_WORDS", 100)
    monkeypatch.setattr(corpus_summary, "MAX_SAMPLE_WORDS", 100)
    live_tree_ids = set()
    live_tree_counts = []
    original_init = Tree.__init__

    def init_tracked_tree(tree, *arguments, **keywords):
        original_init(tree, *arguments, **keywords)
        live_tree_ids.add(id(tree))
        live_tree_counts.append(len(live_tree_ids))

    monkeypatch.setattr(Tree, "__init__", init_tracked_tree)
    monkeypatch.setattr(Tree, "__del__", lambda tree: live_tree_ids.discard(id(tree)), raising=False)
    write_results(run, CORPUS[:10], corpus_indices)
    assert len(live_tree_counts) > 1_200
    assert max(live_tree_counts) < 120


def test_the_report_says_which_sections_cover_a_sample(run, monkeypatch):
    assert "random sample" not in run.report_path.read_text()
    assert "These are the first" not in run.report_path.read_text()
    agreement = read_metrics(run)["agreement"]
    monkeypatch.setattr(
        corpus_summary, "MAX_BROWSER_WORDS", sum(len(sentence.words) for sentence in CORPUS[:5])
    )
    monkeypatch.setattr(corpus_summary, "MAX_SAMPLE_WORDS", 100)
    write_results(run, CORPUS)
    assert run.report_path.read_text().count("cover a random sample of") == 2
    assert "These are the first 5 sentences" in run.report_path.read_text()
    assert read_metrics(run)["agreement"] == agreement
    assert read_metrics(run)["sentences"] == len(CORPUS)


def test_one_word_sentences_have_no_agreement(run):
    span = {"start": 0, "end": 1, "label": "C0", "support": 1.0}
    record = json.dumps({"id": "1", "words": ["dog"], "tags": ["C0"], "spans": [span]})
    replace_tree_files(run, lambda path: (record if path == run.spans_path else "(C0 (C0 dog))") + "\n")
    write_results(run)
    assert read_metrics(run)["agreement"] == {"mean_support": None, "unanimous": None}
    assert "Agreement is undefined" in run.report_path.read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sentences": []}, "sentences is empty"),
        ({"sentences": [[["a"]]]}, "sentences.0"),
        ({"sentences": [[["a"], [["A"], [[0, 2, "S"]]], False, None]]}, "whole sentence"),
        ({"sentences": [[["a"], [["A"], [[0, 1, "S"]]], True, [0]]]}, "does not lead to a root"),
        ({"corpus_indices": [0, 1]}, "2 corpus_indices for 1 sentences"),
        ({"corpus_indices": [60]}, "corpus index 60"),
    ],
)
def test_a_damaged_treebank_file_is_rejected(run, changes, message):
    write_results(run, CORPUS[:1], [0])
    run.treebank_path.write_text(json.dumps(json.loads(run.treebank_path.read_text()) | changes))
    with pytest.raises(CorruptFileError, match=rf"treebank\.json: is damaged \(.*{message}"):
        write_results(run)


def test_a_seed_file_that_is_cut_after_the_scored_trees_is_rejected(run):
    path = run.get_parses_path(1)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(CorruptFileError, match=r"parses\.trees: is damaged"):
        write_results(run, CORPUS[:10], range(10))


def test_tensorboard_gets_one_summary_with_trees_and_the_confusion_matrix(run):
    write_results(run, CORPUS)
    events = EventAccumulator(str(run.get_tensorboard_directory())).Reload()

    def read_text(tag):
        (event,) = events.Tensors(tag)
        return event.tensor_proto.string_val[0].decode()

    assert run.consensus_path.read_text().splitlines()[0] in read_text("trees")
    assert "NotInPred" in read_text("confusion matrix")


@pytest.mark.parametrize("link_name", ["tensorboard", "tensorboard/consensus"])
def test_report_does_not_follow_a_symlinked_tensorboard_directory(run, tmp_path, link_name):
    link = run.path / link_name
    target = link.rename(tmp_path / "outside")
    link.symlink_to(target)
    expected_paths = sorted(target.rglob("*"))
    assert "symbolic link" in invoke_cli_expecting_error("report", run.path)
    assert sorted(target.rglob("*")) == expected_paths


def test_report_covers_new_text_and_leaves_the_run_unchanged(run, tmp_path):
    run_report = run.report_path.read_text()
    path = write_trees(tmp_path / "new.trees", generate_toy_corpus(7, seed=1))
    result = invoke_cli("report", run.path, path, "--gold", path)
    assert result.stdout == f"{tmp_path / 'new.report.html'}\n"
    recall = treequorum.evaluate(treequorum.parse(run.path, path), path)["recall"]
    assert f"<td>{recall:.1f}</td>" in (tmp_path / "new.report.html").read_text()
    assert run.report_path.read_text() == run_report


@pytest.mark.parametrize("name", ["parsed.jsonl", "parsed.trees"])
def test_report_covers_a_file_that_parse_wrote(run, tmp_path, name):
    treequorum.parse(run.path, [sentence.words for sentence in CORPUS[:7]], tmp_path / name)
    assert "7 sentences." in treequorum.report(tmp_path / name, out=tmp_path / "page.html").read_text()


def test_a_refined_run_is_not_scored_on_its_corrections(run):
    derivation = Derivation("refine", "source", ("corrected.trees",), 1, len(CORPUS[0].words))
    run = run.write_manifest(replace(run.manifest, derivations=(derivation,)))
    write_corrections(run, [Correction(CORPUS[0].words, Annotation(), "corrected.trees:1")])
    write_results(run, CORPUS, range(len(CORPUS)))
    expected_count = sum(sentence.words != CORPUS[0].words for sentence in CORPUS)
    assert read_metrics(run)["sentences"] == expected_count
    assert "refined on 1 sentences" in run.report_path.read_text()
