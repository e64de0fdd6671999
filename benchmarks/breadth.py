"""Time and peak memory of every command and its Python call, on synthetic corpora of many shapes.

    python benchmarks/breadth.py [--cases 100,15000,...] [--interfaces command,python] [--tasks draw,...]

Each runs in a fresh process, so its time includes imports. Runs have two seeds of 100 steps.
A task needs the outputs of the earlier tasks that it reads, such as `embed` and `train`.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from measure import describe_hardware, print_table, run_command
from synthetic import write_corpus, write_random_trees


class Case(NamedTuple):
    sentence_count: int
    lengths: range
    category_count: int


class Task(NamedTuple):
    arguments: list[object]
    python_call: str | None
    """An expression to evaluate after `treequorum.`, or None if there is no such call."""


CASES = {
    "100": Case(100, range(5, 21), 30),
    "15000": Case(15_000, range(5, 21), 30),
    "150000": Case(150_000, range(5, 21), 30),
    "5 words": Case(100, range(5, 6), 15),
    "200 words": Case(100, range(200, 201), 15),
    "256 categories": Case(100, range(5, 11), 256),
}
SEED_COUNT = 2
STEP_COUNT = 100
MAX_LENGTH = 200
CORRECTED_SENTENCE_COUNT = 20
PATTERN = "__ < (__ < w1)"


def build_tasks(directory: Path, case: Case) -> dict[str, Task]:
    """Write the case's corpus to `directory`, and return the tasks in the order in which they must run."""
    text, gold, vectors = map(str, write_corpus(directory, case.sentence_count, case.lengths))
    run = str(directory / "run")
    word_run = str(directory / "words")
    out = str(directory / "out")
    refined_run, distilled_run, sweep = (str(directory / name) for name in ("refined", "distilled", "sweep"))
    figure = str(directory / "figure.svg")
    corrections = str(directory / "corrections.trees")
    Path(corrections).write_text("".join(Path(gold).read_text().splitlines(True)[:CORRECTED_SENTENCE_COUNT]))
    unseen_gold = _write_unseen_treebank(directory, Path(text))
    settings = {"steps": STEP_COUNT, "max_length": MAX_LENGTH, "categories": case.category_count}
    flags = ["--seeds", SEED_COUNT, *(f"--set={key}={value}" for key, value in settings.items())]
    keywords = f"seeds={SEED_COUNT}, **{settings}"
    tree_files = [f"{run}/seed-{index % SEED_COUNT:02}/parses.trees" for index in range(10)]
    return {
        "embed": Task(
            ["embed", text, "--out", run, "--encoder", vectors, "--max-length", MAX_LENGTH],
            f"embed({text!r}, {run!r}, encoder={vectors!r}, max_length={MAX_LENGTH})",
        ),
        "train": Task(["train", run, *flags], f"train({run!r}, {keywords})"),
        "induce multinomial": Task(
            ["induce", text, "--out", word_run, "--model", "multinomial", *flags],
            f"induce({text!r}, {word_run!r}, model='multinomial', {keywords})",
        ),
        "status": Task(["status", run], f"status({run!r})"),
        "parse": Task(["parse", run, text], f"parse({run!r}, {text!r})"),
        "score": Task(["score", run, text], f"score({run!r}, {text!r})"),
        "sample": Task(["sample", word_run, "--count", 100], f"sample({word_run!r}, count=100)"),
        "export": Task(["export", run, "--smallest", 1e-4], f"export({run!r}, smallest=1e-4)"),
        "aggregate ten": Task(["aggregate", *tree_files, "--out", out], f"aggregate({tree_files})"),
        "evaluate": Task(
            ["evaluate", tree_files[0], "--gold", gold], f"evaluate({tree_files[0]!r}, {gold!r})"
        ),
        "convert": Task(["convert", gold, "--out", out], f"convert({gold!r}, {out!r})"),
        "report": Task(["report", run, "--gold", gold], f"report({run!r}, {gold!r})"),
        "evaluate a run": Task(
            ["evaluate", run, "--gold", unseen_gold], f"evaluate({run!r}, {unseen_gold!r})"
        ),
        "search": Task(["search", run, PATTERN, "--count"], f"search({run!r}, {PATTERN!r}, count=True)"),
        "draw": Task(
            ["draw", run, "--sentence", case.sentence_count, "--out", figure],
            f"draw({run!r}, {figure!r}, sentence={case.sentence_count})",
        ),
        "refine": Task(
            ["refine", run, corrections, "--out", refined_run],
            f"refine({run!r}, {corrections!r}, {refined_run!r})",
        ),
        "distill": Task(
            ["distill", run, "--out", distilled_run, "--steps", STEP_COUNT],
            f"distill({run!r}, out={distilled_run!r}, steps={STEP_COUNT})",
        ),
        "parse distilled": Task(["parse", distilled_run, text], f"parse({distilled_run!r}, {text!r})"),
        "sweep": Task(
            [
                "sweep",
                text,
                "--out",
                sweep,
                "--vary",
                "batch_words=100,200",
                "--gold",
                gold,
                "--encoder",
                vectors,
                *flags,
            ],
            f"sweep({text!r}, {sweep!r}, dict(batch_words=[100, 200]), gold={gold!r}, "
            f"encoder={vectors!r}, {keywords})",
        ),
        "--help": Task(["--help"], None),
    }


def _write_unseen_treebank(directory: Path, text_path: Path) -> str:
    """Write trees for the reversed sentences, which a run has to parse before they can be scored."""
    reversed_path = directory / "reversed.txt"
    lines = text_path.read_text().splitlines()
    reversed_path.write_text("".join(" ".join(reversed(line.split())) + "\n" for line in lines))
    write_random_trees(reversed_path, directory / "unseen.trees", seed=0)
    return str(directory / "unseen.trees")


def measure_case(case_name: str, interface: str, task_names: list[str] | None) -> dict[str, str]:
    """Return each task's table cell. `interface` is `command` or `python`."""
    cells = {}
    with tempfile.TemporaryDirectory() as directory:
        for name, task in build_tasks(Path(directory), CASES[case_name]).items():
            if task_names is not None and name not in task_names:
                continue
            if interface == "command":
                cost = run_command(*task.arguments)
            elif task.python_call is not None:
                script = f"import treequorum; treequorum.{task.python_call}"
                cost = run_command("-c", script, program=sys.executable)
            else:
                continue
            cells[name] = f"{cost.seconds:.1f} s, {cost.gibibytes:.1f} GiB"
            print(case_name, interface, name, cells[name], file=sys.stderr)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--interfaces", default="command,python")
    parser.add_argument("--tasks", type=lambda names: names.split(","), help="default: all")
    options = parser.parse_args()
    print(describe_hardware(), end="\n\n")
    for interface in options.interfaces.split(","):
        columns = {
            case_name: measure_case(case_name, interface, options.tasks)
            for case_name in options.cases.split(",")
        }
        task_names = next(iter(columns.values()))
        rows = [[name, *(cells[name] for cells in columns.values())] for name in task_names]
        print_table([interface, *columns], rows)


if __name__ == "__main__":
    main()
