"""Running the `treequorum` command: in this process (`invoke_cli`) or as a subprocess (`run_cli`)."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil

from treequorum.cli import run_command

COMMAND = str(Path(sys.executable).with_name("treequorum"))


def build_environment(**extra):
    return {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"} | extra


def invoke_cli(*arguments, check=True, input="", stdin=None, cwd="."):
    """Run the command in this process. An exception that would print a traceback propagates.

    Args:
        arguments: The command line after `treequorum`.
        check: Whether to assert that the exit status is 0.
        input: The content of standard input, as text or bytes.
        stdin: A path from which to redirect standard input instead.
        cwd: The working directory.

    Returns:
        A `subprocess.CompletedProcess` with `returncode`, `stdout` and `stderr`.
    """
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as directory:
        paths = {name: Path(directory, name) for name in ("stdin", "stdout", "stderr")}
        paths["stdin"].write_bytes(input.encode() if isinstance(input, str) else input)
        with (
            Path(stdin or paths["stdin"]).open(encoding="utf-8") as input_file,
            paths["stdout"].open("w", encoding="utf-8") as output_file,
            paths["stderr"].open("w", encoding="utf-8") as error_file,
            mock.patch.multiple(sys, stdin=input_file, stdout=output_file, stderr=error_file),
            mock.patch.dict(os.environ, RAY_ADDRESS=""),
            contextlib.chdir(cwd),
        ):
            del os.environ["RAY_ADDRESS"]
            exit_status = run_command(arguments)
        stdout = paths["stdout"].read_text(encoding="utf-8")
        stderr = paths["stderr"].read_text(encoding="utf-8")
    if check:
        assert exit_status == 0, stderr
    return subprocess.CompletedProcess(arguments, exit_status, stdout, stderr)


def invoke_cli_expecting_error(*arguments, **options):
    """Run the command in this process, and return the one line with which it fails."""
    return _get_error_line(invoke_cli(*arguments, check=False, **options))


def run_cli(*arguments, check=True, prefix=(), env=None, **options):
    """Run the installed command as a subprocess, after the command line `prefix`."""
    result = subprocess.run(
        [*prefix, COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=900,
        env=build_environment(**env or {}),
        **options,
    )
    assert "Traceback" not in result.stderr, result.stderr
    if check:
        assert result.returncode == 0, result.stderr
    return result


def run_cli_expecting_error(*arguments, **options):
    """Run the command as a subprocess, and return the one line with which it fails."""
    return _get_error_line(run_cli(*arguments, check=False, **options))


def _get_error_line(result):
    assert result.returncode != 0, result.stderr
    assert not result.stdout
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("error: "), result.stderr
    return last_line


def start_cli(*arguments, mark):
    """Start the command, with `mark` in the environment of every process that it starts."""
    return subprocess.Popen(
        [COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=build_environment(TEST_MARK=str(mark), SPT_NOENV="1"),
        # If the tests run as a shell's background job, they inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def list_marked_processes(mark):
    """Return the live processes that descend from `start_cli(..., mark=mark)`."""
    processes = []
    for process in psutil.process_iter(["environ", "status"]):
        environment = process.info["environ"] or {}
        if environment.get("TEST_MARK") == str(mark) and process.info["status"] != psutil.STATUS_ZOMBIE:
            processes.append(process)
    return processes


def wait_until(condition, seconds=180):
    """Poll `condition` for at most `seconds`, and return its first true result."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
