"""A wheel and a git URL, each installed outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from toy import generate_toy_corpus, write_text

PROJECT = Path(__file__).parents[3]
NEEDS_GIT = pytest.mark.skipif(
    not (PROJECT / ".git").exists() or not shutil.which("git"), reason="needs a git checkout"
)


def run_program(*arguments, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    result = subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, cwd=cwd, env=environment
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def install_package(source, directory):
    """Install into a new environment that uses this one's dependencies, so that no network is needed."""
    run_program(sys.executable, "-m", "venv", "--without-pip", "env", cwd=directory)
    (packages,) = directory.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    python = directory / "env/bin/python"
    offline_options = ["--no-index", "--no-build-isolation", "--no-deps"]
    package = f"git+{PROJECT.as_uri()}"
    if source == "wheel":
        run_program(python, "-m", "pip", "wheel", *offline_options, PROJECT, cwd=directory)
        (package,) = directory.glob("*.whl")
    run_program(
        python, "-m", "pip", "install", *offline_options, "--ignore-installed", package, cwd=directory
    )
    assert str(packages) in run_program(python, "-c", "import trainer.runs.run as m; print(m)", cwd=directory)
    assert (packages / "treequorum/py.typed").exists()
    return directory / "env/bin/treequorum"


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=NEEDS_GIT)])
def test_an_installed_package_runs(tmp_path, vectors, source):
    command = install_package(source, tmp_path)
    assert run_program(command, "--version", cwd=tmp_path).startswith("treequorum 0.")
    completion = {"_TREEQUORUM_COMPLETE": "complete_bash", "COMP_WORDS": "treequorum ind", "COMP_CWORD": "1"}
    assert run_program(command, cwd=tmp_path, **completion).split() == ["induce"]
    text = write_text(tmp_path / "text", generate_toy_corpus(30))
    settings = ["--encoder", vectors, "--seeds", 1, "--steps", 10]
    run_program(command, "induce", text, "--out", "run", *settings, cwd=tmp_path)
    assert len((tmp_path / "run/consensus.trees").read_text().splitlines()) == 30
    assert "DecompressionStream" in (tmp_path / "run/report.html").read_text()
