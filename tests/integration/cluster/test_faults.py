"""Kills and a full disk, through the command and a real Ray."""

import os
import shlex
import signal
import subprocess

import psutil
import pytest
from command import COMMAND, list_marked_processes, run_cli, run_cli_expecting_error, start_cli, wait_until
from faults import build_induce_arguments, count_saved_steps, kill_at_each_point, kill_processes

from trainer.runs.run import Run


@pytest.fixture(scope="module")
def arguments(tmp_path_factory, vectors):
    return build_induce_arguments(tmp_path_factory.mktemp("text"), vectors, sentence_count=4_000, steps=300)


@pytest.fixture(scope="module")
def expected_trees(arguments, tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("reference"))
    run_cli(*arguments, run.path)
    return run.consensus_path.read_text()


def test_a_kill_in_each_stage_changes_no_tree(arguments, expected_trees, tmp_path):
    run = Run(tmp_path / "run")
    kill_points = [("starting", 1), ("embedding", 1), ("training", 200), ("parsing", 2), ("joining", 1)]
    kill_at_each_point(arguments, run.path, kill_points)
    run_cli(*arguments, run.path)
    assert run.consensus_path.read_text() == expected_trees
    assert not list(run.path.rglob("*.partial"))
    assert run.log_path.read_text().count("starting a job") >= 5


def test_a_run_survives_a_killed_worker_an_interrupt_a_killed_driver_and_corruption(
    arguments, expected_trees, tmp_path
):
    run = Run(tmp_path / "run")

    def find_processes(name):
        return [process for process in list_marked_processes(tmp_path) if name in " ".join(process.cmdline())]

    command = start_cli(*arguments, run.path, mark=tmp_path)
    wait_until(lambda: count_saved_steps(run.path) >= 20)
    kill_processes(find_processes("Worker.run_task")[:1])
    wait_until(lambda: "was interrupted" in run.log_path.read_text())
    command.send_signal(signal.SIGINT)
    _, messages = command.communicate()
    assert command.returncode != 0
    assert "Traceback" not in messages
    assert not list_marked_processes(tmp_path)
    assert "stopped" in run_cli("status", run.path).stdout

    saved_steps = count_saved_steps(run.path)
    command = start_cli(*arguments, run.path, mark=tmp_path)
    wait_until(lambda: count_saved_steps(run.path) > saved_steps)
    kill_processes(find_processes("cluster.driver"))
    assert "driver stopped" in command.communicate()[1]
    assert not list_marked_processes(tmp_path)

    corrupt_paths = [next(run.path.glob("store/*/shard-00002.h5")), max(run.path.glob("seed-*/checkpoint-*"))]
    for path in corrupt_paths:
        path.write_bytes(path.read_bytes()[:-5])
    messages = run_cli(*arguments, run.path).stderr
    for path in corrupt_paths:
        assert f"{path}: is damaged" in messages
    assert run.consensus_path.read_text() == expected_trees


def test_a_terminated_driver_ends_the_command(arguments, tmp_path):
    run = Run(tmp_path / "run")
    command = start_cli(*arguments, run.path, mark=tmp_path)
    wait_until(run.statistics_path.exists)
    (driver,) = psutil.Process(command.pid).children()
    driver.terminate()
    assert command.communicate(timeout=60)[1].splitlines()[-1].startswith("error: ")
    assert not list_marked_processes(tmp_path)


def test_a_second_command_on_a_locked_run_is_refused(arguments, tmp_path):
    assert "a task needs 999" in run_cli_expecting_error(*arguments, tmp_path, "--workers-per-seed", 999)
    assert not list(tmp_path.rglob("*.h5"))
    with Run(tmp_path).lock():
        assert "running" in run_cli("status", tmp_path).stdout
        assert "another command" in run_cli_expecting_error(*arguments, tmp_path)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small disk")
def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_space(arguments, expected_trees, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    command = shlex.join(map(str, [COMMAND, *arguments, disk / "run", "--store", tmp_path / "store"]))
    script = f"""mount -t tmpfs -o size=1500k none {disk}; ! {command} 2> {tmp_path}/messages
        mount -o remount,size=200m {disk}; {command} && cp {disk}/run/consensus.trees {tmp_path}"""
    subprocess.run(["unshare", "--mount", "bash", "-c", script], check=True, capture_output=True)
    messages = (tmp_path / "messages").read_text()
    assert "No space left on device" in messages.splitlines()[-1]
    assert "Traceback" not in messages
    assert (tmp_path / "consensus.trees").read_text() == expected_trees
