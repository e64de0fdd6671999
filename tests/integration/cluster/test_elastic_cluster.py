import re
from pathlib import Path

import pytest
from namespaces import require_programs, run_in_namespaces

from trainer.runs.run import Run

pytestmark = require_programs()


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def results(directory):
    return run_in_namespaces(Path(__file__).with_name("elastic_cluster.py"), directory)


def test_waiting_for_workers_ends_at_the_timeout(results):
    assert "0 were free after 2 s" in results["timeout_error"]


def test_a_node_that_cannot_read_the_encoder_is_named(results):
    assert "toy.vec: node 10.77.0.2 cannot read it" in results["encoder_error"]


def test_a_run_finishes_on_late_nodes_and_survives_a_minute_without_workers(results, directory):
    assert results["was_waiting"]
    assert results["exit_status"] == 0, results["messages"]
    assert "was interrupted" in results["messages"]
    assert "waiting for workers" in results["messages"].partition("was interrupted")[2]
    expected = Run(directory / "local_run").consensus_path.read_text()
    assert Run(directory / "run").consensus_path.read_text() == expected


def test_parsing_on_the_cluster_resumes_and_keeps_the_order(results, directory):
    run = Run(directory / "run")
    assert results["was_parse_unfinished"]
    (task_count,) = re.findall(r"parsing has (\d+) tasks", results["resumed_parse_messages"])
    assert int(task_count) < len(run.store.shards)
    assert (directory / "new.jsonl").read_text() == run.spans_path.read_text()
    assert not (directory / ".new.jsonl.parts").exists()
