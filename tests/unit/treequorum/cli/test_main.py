"""What all commands share: logging, `--verbose` and the reporting of errors."""

import contextlib
import io
import logging
import re
import shlex
from typing import get_type_hints

import pytest
import torch
import typer
from command import invoke_cli, invoke_cli_expecting_error

import treequorum
from trainer.config.model_registry import FAMILIES
from trainer.config.presets import PRESETS
from treequorum.api import exporting
from treequorum.clashes import PACKAGES
from treequorum.cli import app, build_command_group
from treequorum.cli.console_logging import log_to_standard_error


def log_at_each_level(*arguments, **options):
    for package in (*PACKAGES, "another_library"):
        logger = logging.getLogger(f"{package}.module")
        logger.debug("debug of %s", package)
        logger.info("info of %s", package)
    logging.getLogger("trainer").warning("notice")


def test_prints_info_and_warnings_of_each_package_once(monkeypatch):
    monkeypatch.setattr(exporting, "export", log_at_each_level)
    invoke_cli("--verbose", "export", "run")
    result = invoke_cli("export", "run")
    assert result.stderr.splitlines() == [*(f"info of {package}" for package in PACKAGES), "warning: notice"]
    assert not result.stdout


@pytest.mark.parametrize("command_line", ["--verbose export run", "export run --verbose"])
def test_verbose_adds_debug_messages(monkeypatch, command_line):
    monkeypatch.setattr(exporting, "export", log_at_each_level)
    stderr = invoke_cli(*command_line.split()).stderr
    assert "debug of cluster" in stderr
    assert "another_library" not in stderr


def test_only_verbose_prints_a_traceback(tmp_path):
    error_line = f"error: {tmp_path}: is not a run (it has no run.json)\n"
    assert invoke_cli("status", tmp_path, check=False).stderr == error_line
    stderr = invoke_cli("status", tmp_path, "--verbose", check=False).stderr
    assert "Traceback" in stderr
    assert stderr.endswith(error_line)


def test_the_handler_follows_a_redirected_standard_error():
    with log_to_standard_error(), contextlib.redirect_stderr(io.StringIO()) as stream:
        logging.getLogger("cluster").info("message")
    assert stream.getvalue() == "message\n"


@pytest.mark.parametrize("error", [MemoryError(), torch.OutOfMemoryError("CUDA out of memory.\nDetails")])
def test_running_out_of_memory_gives_one_line(monkeypatch, error):
    def raise_error(*arguments, **options):
        raise error

    monkeypatch.setattr(exporting, "load", raise_error)
    assert invoke_cli_expecting_error("export", "run").startswith("error: out of memory")


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_command_has_a_python_function(name):
    assert name in treequorum.__all__
    assert getattr(treequorum, name).__doc__


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_command_has_a_whole_summary_and_valid_examples(name):
    command = build_command_group(set_verbose=lambda verbose: None).commands[name]
    assert command.short_help.endswith(".")
    assert command.short_help in " ".join(invoke_cli("--help").stdout.split())

    examples = invoke_cli(name, "--help").stdout.partition("Examples:")[2].strip().splitlines()
    assert examples
    for example in examples:
        program, example_name, *arguments = shlex.split(example)
        assert (program, example_name) == ("treequorum", name)
        command.make_context(name, arguments)


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_parameter_has_help_and_a_plain_metavariable(name):
    command = typer.main.get_command(app).commands[name]
    annotations = get_type_hints(command.callback)
    for parameter in command.params:
        assert parameter.help, parameter.name
        if not re.search(r"\b(int|float|bool)\b", str(annotations[parameter.name])):
            assert re.fullmatch(r"[\w|:=,-]+", parameter.metavar or ""), parameter.name


def test_help_lists_every_model_and_configuration():
    help_words = re.findall(r"[\w-]+", re.sub(r"-\n +", "-", invoke_cli("induce", "--help").stdout))
    assert {*FAMILIES, *PRESETS} <= set(help_words)
