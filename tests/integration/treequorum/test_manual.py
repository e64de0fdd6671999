"""The manual's examples are run or, if they need a cluster, checked against the command's options."""

import contextlib
import re
import runpy
import shlex
import shutil
import sys
import textwrap
from functools import partial
from pathlib import Path

import pytest
from command import invoke_cli
from toy import generate_toy_corpus, write_text, write_trees

import treequorum
from data_store.formats.conllu import format_dependencies
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.registry import run_pipeline
from treequorum.api import induction, sweeping
from treequorum.cli import build_command_group

PROJECT = Path(__file__).parents[3]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
# Tests of their own run the commands of reading-times.md, and the code of spacy.md.
TASK_PAGES = ["search", "categories", "dependencies", "refine", "distill", "experiments"]
STEP_COUNT = 40  # Replaces the default for the run of ten seeds.


def extract_code(page, language):
    """Return the concatenated code blocks of `page` that are in `language`."""
    return "".join(map(textwrap.dedent, re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```", page.read_text())))


def extract_command_lines(text):
    lines = re.findall(r"(?m)(?:^|-- |entrypoint: )treequorum (\w.*)", text.replace("\\\n", ""))
    return [shlex.split(line, comments=True) for line in lines]


def run_page_commands(name, directory):
    """Run the commands of a page in order, with fewer training steps. Each must write or print something."""
    command_lines = extract_command_lines(extract_code(PROJECT / f"docs/{name}.md", "sh"))
    assert command_lines
    for arguments in command_lines:
        if arguments[0] in ("induce", "distill"):
            arguments += ["--steps", STEP_COUNT]
        elif arguments[0] == "sweep":
            arguments += ["--set", f"steps={STEP_COUNT}"]
        result = invoke_cli(*arguments, cwd=directory)
        if "--out" in arguments:
            assert (directory / arguments[arguments.index("--out") + 1]).exists(), arguments
        else:
            assert result.stdout, arguments


def write_conllu(path, sentences):
    blocks = [
        format_dependencies(sentence.words, sentence.tree.tags, sentence.heads, str(sentence.line))
        for sentence in sentences
    ]
    path.write_text("\n".join(blocks) + "\n")


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory, transformer):
    """Has the manual's input files, and a small model under the default encoder's name."""
    directory = tmp_path_factory.mktemp("manual")
    (directory / "xlm-roberta-base").symlink_to(transformer)
    corpus = generate_toy_corpus(100, max_length=9)
    write_text(directory / "corpus.txt", corpus)
    write_trees(directory / "gold.trees", corpus)
    write_text(directory / "new.txt", generate_toy_corpus(3, seed=1))
    write_conllu(directory / "gold.conllu", corpus)
    write_trees(directory / "train.trees", corpus)
    write_trees(directory / "test.trees", generate_toy_corpus(10, seed=2, max_length=9))
    write_trees(directory / "corrected.trees", corpus[:4])
    write_conllu(directory / "corrected.conllu", corpus[:4])
    return directory


@pytest.fixture(scope="module")
def commands_directory(working_directory):
    """The working directory after the commands of commands.md, which train on a real Ray cluster."""
    run_page_commands("commands", working_directory)
    return working_directory


@pytest.fixture(autouse=True)
def private_ray(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


def test_every_command_is_shown_with_valid_options():
    group = build_command_group(set_verbose=lambda verbose: None)
    texts = [extract_code(page, "sh") for page in PAGES]
    texts += map(Path.read_text, PROJECT.glob("examples/cluster/*"))
    command_lines = extract_command_lines("\n".join(texts))
    assert {name for name, *_ in command_lines} == set(group.commands)
    for name, *arguments in command_lines:
        group.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            assert anchor in list_anchors(target), path


@pytest.mark.parametrize("name", TASK_PAGES)
def test_a_task_page_runs(commands_directory, name, tmp_path, monkeypatch):
    """The stages run in this process, which saves Ray's start-up."""
    directory = shutil.copytree(commands_directory, tmp_path / "copy", symlinks=True)
    for module in (induction, sweeping):
        monkeypatch.setattr(module, "launch_job", lambda job, *_: run_pipeline(job.stages, LocalExecutor()))
    run_page_commands(name, directory)


def test_the_tutorial_script_runs(commands_directory, monkeypatch, capsys):
    monkeypatch.setattr(treequorum, "induce", partial(treequorum.induce, steps=STEP_COUNT))
    monkeypatch.setattr(sys, "argv", ["tutorial.py", "corpus.txt", "runs/mine"])
    with contextlib.chdir(commands_directory):
        # An exception or a call of sys.exit in the script fails the test.
        runpy.run_path(str(PROJECT / "examples/tutorial.py"), run_name="__main__")
    percentages = re.findall(r"(\d+)% of", capsys.readouterr().out)
    assert sum(map(int, percentages)) == pytest.approx(100, abs=1)


def test_the_python_page_runs(working_directory, capsys):
    with contextlib.chdir(working_directory):
        exec(extract_code(PROJECT / "docs/python.md", "python"), {})
    assert "('the', 'old', 'dog', 'sees', 'a', 'cat') 1.0" in capsys.readouterr().out
    assert (working_directory / "new.jsonl").read_text().count("\n") == 3
