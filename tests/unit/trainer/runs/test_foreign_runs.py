"""A run from someone else: its links, special files and invalid records must give one-line errors."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from command import invoke_cli, invoke_cli_expecting_error
from released import copy_released_runs

import treequorum
from data_store.errors import CorruptFileError, TreequorumError
from trainer.runs.ensemble_metadata import read_ensemble_metadata, write_ensemble_metadata
from trainer.runs.run import Run
from trainer.runs.tree_files import check_tree_file

READ_ENTRIES = ["outcome.json", "consensus.jsonl", ".lock", "seed-00", "seed-01/model.safetensors"]
WRITTEN_ENTRIES = ["tensorboard", "tensorboard/consensus", "driver.log", ".parts", "store", "report.html"]
MISSING = object()


@pytest.fixture(scope="module")
def released_runs(tmp_path_factory):
    return copy_released_runs(tmp_path_factory.mktemp("released"))


@pytest.fixture
def run(released_runs, tmp_path):
    return Run(shutil.copytree(released_runs / "vectors_run", tmp_path / "run"))


def prepare_entry(run, name, tmp_path):
    """Return the path of the run's entry `name`, after moving any existing entry out of the run."""
    path = run.path / name
    path.parent.mkdir(exist_ok=True)
    if path.exists():
        path.rename(tmp_path / "moved")
    return path


def truncate_lines(path, line_count):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:line_count]))


@pytest.mark.parametrize("name", READ_ENTRIES + WRITTEN_ENTRIES)
@pytest.mark.parametrize("target_name", ["outside", "outside/consensus/notes.txt"])
def test_writing_commands_refuse_a_symbolic_link(run, tmp_path, name, target_name):
    notes_path = tmp_path / "outside/consensus/notes.txt"
    notes_path.parent.mkdir(parents=True)
    notes_path.write_text("notes")
    link = prepare_entry(run, name, tmp_path)
    link.symlink_to(tmp_path / target_name)
    for command in ("report", "train"):
        assert f"{link}: is a symbolic link" in invoke_cli_expecting_error(command, run.path)
    assert sorted((tmp_path / "outside").rglob("*")) == [notes_path.parent, notes_path]
    assert notes_path.read_text() == "notes"


@pytest.mark.parametrize("name", [*READ_ENTRIES, "driver.log", "seed-00/progress.json"])
def test_commands_do_not_block_on_a_fifo(run, tmp_path, name):
    fifo = prepare_entry(run, name, tmp_path)
    os.mkfifo(fifo)
    commands = ["report"] if name == "driver.log" else ["report", "status", "parse", "aggregate"]
    for command in commands:
        assert f"{fifo}: is a FIFO" in invoke_cli_expecting_error(command, run.path)


@pytest.mark.parametrize("name", ["config.yaml", "metrics.json", "seed-00", "seed-01/model.safetensors"])
def test_export_copies_no_target_of_a_symbolic_link(run, tmp_path, name):
    prepare_entry(run, name, tmp_path).symlink_to(tmp_path / "moved")
    assert "symbolic link" in invoke_cli_expecting_error("export", run.path, "--out", tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_a_run_may_be_reached_through_a_symbolic_link(run, tmp_path):
    (tmp_path / "latest").symlink_to(run.path)
    invoke_cli("report", tmp_path / "latest")
    assert run.report_path.is_file()


def test_parsing_ignores_a_linked_store(run, tmp_path):
    prepare_entry(run, "store", tmp_path).symlink_to(tmp_path / "moved")
    assert "dog" in invoke_cli("parse", run.path, input="the dog will run\n").stdout


@pytest.mark.parametrize("blob_directory", ["cache/models--a--b/blobs", "cache/blobs/00", "elsewhere/blobs"])
def test_a_bundle_in_a_hub_cache_may_link_only_to_its_blobs(run, tmp_path, blob_directory):
    snapshot = tmp_path / "cache/models--a--b/snapshots/0123"
    treequorum.export(run.path, snapshot)
    (tmp_path / blob_directory).mkdir(parents=True)
    for index, path in enumerate([path for path in snapshot.rglob("*") if path.is_file()]):
        blob = path.rename(tmp_path / blob_directory / str(index))
        path.symlink_to(os.path.relpath(blob, path.parent))
    if blob_directory.startswith("cache"):
        assert treequorum.parse(snapshot, ["the dog will run"]) == treequorum.parse(
            run.path, ["the dog will run"]
        )
    else:
        with pytest.raises(TreequorumError, match="symbolic link"):
            treequorum.load(snapshot)


@pytest.mark.parametrize(
    ("name", "key", "value", "command"),
    [
        ("outcome.json", "seeds", ["0/../../x", 1], "export"),
        ("outcome.json", "seeds", [0, -1], "export"),
        ("outcome.json", "seeds", [0, 2], "export"),
        ("outcome.json", "seeds", [0, 0], "export"),
        ("outcome.json", "seeds", [0, True], "export"),
        ("outcome.json", "seeds", [], "export"),
        ("outcome.json", "seeds", MISSING, "parse"),
        ("outcome.json", "categories", MISSING, "parse"),
        ("outcome.json", "categories", {"names": ["C0"], "sizes": [4], "weights": []}, "parse"),
        ("outcome.json", "categories", {"names": ["C0"], "sizes": [4, 4], "weights": [[9, 0, 1]]}, "parse"),
        ("run.json", "seeds", "2", "status"),
        ("run.json", "seeds", 10**9, "status"),
        ("run.json", "encoder", MISSING, "parse"),
        ("run.json", "store", 5, "parse"),
        ("run.json", "settings", {"training": {"steps": "many"}}, "parse"),
        ("corpus.json", "vocabulary", MISSING, "parse"),
        ("corpus.json", "means", {"mean": [0.0]}, "parse"),
        ("seed-00/progress.json", "checks", [1, 2], "status"),
        ("seed-00/progress.json", "state", "paused", "report"),
    ],
)
def test_an_invalid_record_is_named(run, name, key, value, command):
    path = run.path / name
    record = json.loads(path.read_text()) | {key: value}
    if value is MISSING:
        del record[key]
    path.write_text(json.dumps(record))
    message = invoke_cli_expecting_error(command, run.path, input="the dog\n")
    assert f"{path}: is damaged" in message
    assert key in message


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 1}', '{"format_version": 1, "se'])
def test_invalid_metrics_name_the_command_that_writes_them(run, content):
    run.metrics_path.write_text(content)
    with pytest.raises(CorruptFileError, match=r"metrics\.json: is damaged .*`treequorum report"):
        _ = treequorum.load(run.path).metrics


def test_an_unfinished_run_and_a_newer_format_are_named(run, tmp_path):
    assert "is not a run" in invoke_cli_expecting_error("parse", tmp_path, input="dog")
    run.ensemble_metadata_path.unlink()
    assert "unfinished (2 of 2 seeds trained)" in invoke_cli_expecting_error("report", run.path)
    run.manifest_path.write_text('{"format_version": 99}')
    assert "upgrade treequorum" in invoke_cli_expecting_error("export", run.path)


def test_report_refuses_a_truncated_consensus(run):
    run.spans_path.write_bytes(run.spans_path.read_bytes()[:-20])
    message = invoke_cli_expecting_error("report", run.path)
    assert f"{run.spans_path}: is damaged" in message
    assert "treequorum train" in message


def test_an_invalid_consensus_line_is_named(run):
    lines = run.spans_path.read_text().splitlines(keepends=True)
    lines[2] = '{"id": "3", "words": ["dog"]}\n'
    run.spans_path.write_text("".join(lines))
    with pytest.raises(CorruptFileError, match=r"consensus\.jsonl:3: is damaged"):
        _ = treequorum.load(run.path).trees


@pytest.mark.parametrize(
    "name", ["consensus.trees", "consensus.jsonl", "consensus.conllu", "seed-03/parses.trees"]
)
def test_a_tree_file_cut_at_a_line_end_is_incomplete(released_runs, tmp_path, name):
    run = Run(shutil.copytree(released_runs / "words_run", tmp_path / "run"))
    check_tree_file(run, run.path / name)
    truncate_lines(run.path / name, -1)
    with pytest.raises(CorruptFileError, match="complete sentences"):
        check_tree_file(run, run.path / name)


def test_the_stored_sentence_count_detects_that_all_tree_files_are_cut(run):
    sentence_count = len(treequorum.load(run.path).trees)
    write_ensemble_metadata(run, replace(read_ensemble_metadata(run), sentence_count=sentence_count))
    for path in [run.spans_path, *run.path.rglob("*.trees")]:
        truncate_lines(path, 3)
    assert "has 3 complete sentences" in invoke_cli_expecting_error("aggregate", run.path)
