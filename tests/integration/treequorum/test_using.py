"""Behaviour of the commands that only a real process shows."""

import os
import subprocess

import pytest
from command import COMMAND, build_environment
from toy import generate_toy_corpus, write_trees


@pytest.mark.parametrize(
    "command_line",
    [
        "convert gold.trees",
        "evaluate gold.trees --gold gold.trees",
        "evaluate gold.trees --gold gold.trees --json",
    ],
)
def test_a_closed_pipe_gives_no_error_message(tmp_path, command_line):
    write_trees(tmp_path / "gold.trees", generate_toy_corpus(5))
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as pipe:
        result = subprocess.run(
            [COMMAND, *command_line.split()],
            cwd=tmp_path,
            env=build_environment(),
            stdout=pipe,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert result.returncode == 1
    assert "error" not in result.stderr.lower()
