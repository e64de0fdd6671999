"""Workers on logical GPUs: Ray assigns them as it does real ones."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import placement_probe
import pytest
import torch
from command import run_cli, run_cli_expecting_error
from toy import generate_toy_corpus, write_text

from cluster.private_ray import create_private_environment
from cluster.processes import kill_session

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="simulates GPUs on a machine without any")


@pytest.fixture(scope="module")
def directory():
    with tempfile.TemporaryDirectory(prefix="tq-", dir="/tmp") as name:  # Ray's socket paths must be short.
        script = Path(placement_probe.__file__)
        environment = os.environ | create_private_environment(Path(name))
        with subprocess.Popen(
            [sys.executable, script, name], env=environment, start_new_session=True
        ) as probe:
            try:
                assert probe.wait(timeout=300) == 0
            finally:
                kill_session(probe.pid)
        yield Path(name)


def read_placements(directory):
    return [json.loads(path.read_text()) for path in directory.iterdir()]


def list_devices(placements):
    return sorted(placement["visible_devices"] for placement in placements)


def test_every_core_has_a_worker_and_the_gpus_have_equal_shares(directory):
    placements = read_placements(directory / "all_cores")
    assert list_devices(placements) == ["0", "0", "1", "1", "2", "2"]
    primaries = [placement for placement in placements if placement["assigned_devices"]]
    assert list_devices(primaries) == ["0", "1", "2"]
    for placement in primaries:
        assert placement["assigned_devices"] == [placement["visible_devices"]]


def test_later_tasks_reuse_the_workers_and_spread_over_the_gpus(directory):
    placements = read_placements(directory / "spread")
    assert list_devices(placements) == ["0", "1", "2"]
    earlier_placements = read_placements(directory / "all_cores")
    for placement in placements:
        assert placement in earlier_placements


def test_each_rank_has_a_gpu_of_its_own_and_none_is_a_failed_worker(directory):
    placements = read_placements(directory / "group")
    (failure,) = read_placements(directory / "failure")
    assert list_devices(placements) == ["0", "1", "2"]
    for placement in placements:
        assert placement["assigned_devices"] == [placement["visible_devices"]]
        assert placement["pid"] != failure["pid"]


def test_the_hub_token_reaches_workers_and_no_log(directory):
    assert {placement["token"] for placement in read_placements(directory / "all_cores")} == {"secret-token"}
    log_paths = [path for path in directory.glob("session_2*/logs/**/*") if path.is_file()]
    assert log_paths
    assert [path for path in log_paths if b"secret-token" in path.read_bytes()] == []


def test_a_gpu_that_torch_cannot_use_leaves_the_work_to_every_core(tmp_path, vectors):
    text = write_text(tmp_path / "text", generate_toy_corpus(200))
    arguments = [
        "induce",
        text,
        "--out",
        tmp_path / "run",
        "--encoder",
        vectors,
        "--seeds",
        2,
        "--steps",
        100,
    ]
    environment = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1, "CPU": 2}'}
    assert "use --device cpu" in run_cli_expecting_error(*arguments, "--device", "cuda", env=environment)
    assert "using the CPU cores" in run_cli(*arguments, env=environment).stderr
    assert (tmp_path / "run/driver.log").read_text().count("with GPU ''") == 2
