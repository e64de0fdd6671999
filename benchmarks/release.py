"""Time this checkout side by side with another, on the same cores, and print the ratios.

    git worktree add ../released b04b87b
    python benchmarks/release.py DATA WORK ../released [--rows induce,parse,...] [--distilled RUN]

Each time is the wall time of a fresh process with default settings, after a warm-up that compiles the
kernels. Each version parses with the run that it induced. Finished measurements and runs are kept in
WORK, so an interrupted command can be repeated.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, cycle, islice
from pathlib import Path
from typing import NamedTuple

from measure import describe_hardware, print_table
from synthetic import write_corpus, write_random_trees
from treebanks import TREEBANKS

from data_store.formats.corpus import stream_corpus
from data_store.output import write_lines
from data_store.trees import MAX_SENTENCE_WORDS, Sentence

NEW_TEXT = "noncommercial/en_wsj_conll2000.txt.gz"
SYNTHETIC_LENGTHS = range(5, 21)
AGGREGATED_FILE_COUNT = 10
DISTILLATION_STEPS = 50  # The parser's speed does not depend on its training.
COMMAND_SCRIPT = "from treequorum.cli import main; main()"
CHART_SCRIPT = """
import statistics, timeit, torch
from treequorum import TreeDistribution

def compute_gradients():
    torch.autograd.grad(TreeDistribution(*weights).log_partition.sum(), weights)

torch.set_num_threads(1)
torch.manual_seed(0)
seconds = []
for shape in [(32, 10), (16, 20), (4, 40)]:
    weights = [torch.randn(size, requires_grad=True) for size in [(30,), (30, 30, 30), (*shape, 30)]]
    seconds.append(min(timeit.repeat(compute_gradients, number=1, repeat=50)))
print(statistics.geometric_mean(seconds))
"""


class Timing(NamedTuple):
    seconds: float
    first_line_seconds: float
    first_line: str


class Version:
    """A checkout, with a directory for its runs and its measurements."""

    def __init__(self, checkout: Path, directory: Path) -> None:
        self.checkout = checkout
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)

    def time_command(self, name: str, *arguments: object) -> Timing:
        return self.time_python(name, "-c", COMMAND_SCRIPT, *arguments)

    def time_python(self, name: str, *arguments: object) -> Timing:
        """Return the stored measurement `name`, or make it. The process may write `directory / name`."""
        timing_path = self.directory / f"{name}.json"
        if timing_path.exists():
            return Timing(*json.loads(timing_path.read_text()))
        shutil.rmtree(self.directory / name, ignore_errors=True)  # A resumed run would take less time.
        command = [sys.executable, "-P", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(self.checkout)}
        start_time = time.perf_counter()
        with subprocess.Popen(
            command, cwd=self.directory, env=environment, stdout=subprocess.PIPE
        ) as process:
            first_line = process.stdout.readline().decode()
            first_line_seconds = time.perf_counter() - start_time
            process.stdout.read()
        if process.returncode:
            raise SystemExit(f"exit code {process.returncode}: {name} in {self.checkout}")
        timing = Timing(time.perf_counter() - start_time, first_line_seconds, first_line)
        timing_path.write_text(json.dumps(timing))
        return timing


class ReleaseBenchmark:
    """Each `measure_*` method yields table rows: a name, the two versions' values, and their ratio."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        work = options.work.absolute() / "release"
        self._released = Version(options.released.absolute(), work / "released")
        self._current = Version(Path(__file__).absolute().parents[1], work / "current")
        self._inputs = work / "inputs"
        self._inputs.mkdir(exist_ok=True)

    def warm_up(self) -> None:
        """Run each command on a small input. `static` is also the run of the row for static vectors."""
        directory = self._inputs / "small"
        directory.mkdir(exist_ok=True)
        text, trees, vectors = write_corpus(directory, 20, SYNTHETIC_LENGTHS)
        flags = ["--seeds", 1, "--set", "steps=2"]
        self._current.time_command("warm-up", "induce", text, "--out", "warm-up", *flags)
        for version in (self._released, self._current):
            version.time_command("static", "induce", text, "--out", "static", "--encoder", vectors, *flags)
            version.time_command("warm-up-score", "score", "static", text)
            version.time_command("warm-up-aggregate", "aggregate", trees, trees)

    def measure_induce(self) -> Iterator[list[object]]:
        timings = [self._induce(version)[1] for version in (self._released, self._current)]
        yield _format_row(
            f"`induce`, {self._options.induce_words:,} words", *(item.seconds for item in timings)
        )

    def measure_demo(self) -> Iterator[list[object]]:
        yield self._compare(
            "`make demo`",
            lambda version: version.time_python("demo", version.checkout / "examples/demo.py", "demo"),
        )

    def measure_parse(self) -> Iterator[list[object]]:
        released = self._parse_new_text(self._released)
        current = self._parse_new_text(self._current)
        yield _format_row(f"`parse`, {self._options.parse_words:,} words", released.seconds, current.seconds)
        yield _format_row("`parse`, the first tree", released.first_line_seconds, current.first_line_seconds)

    def measure_long_sentence(self) -> Iterator[list[object]]:
        text = self._inputs / "long.txt"
        words = chain.from_iterable(sentence.words for sentence in self._iter_new_sentences())
        write_lines([" ".join(islice(words, MAX_SENTENCE_WORDS))], text)
        yield self._compare(
            f"`parse`, one sentence of {MAX_SENTENCE_WORDS} words",
            lambda version: self._time_with_run(version, "parse", text),
        )

    def measure_score(self) -> Iterator[list[object]]:
        word_count = self._options.score_words
        text = self._write_text("new", self._iter_new_sentences(), word_count)
        yield self._compare(
            f"`score`, {word_count:,} words", lambda version: self._time_with_run(version, "score", text)
        )
        count = self._options.sentences
        synthetic_text = write_corpus(self._inputs, count, SYNTHETIC_LENGTHS).text
        yield self._compare(
            f"`score`, {count:,} sentences with static vectors",
            lambda version: version.time_command(f"score-static-{count}", "score", "static", synthetic_text),
        )

    def measure_aggregate(self) -> Iterator[list[object]]:
        count = self._options.sentences
        text = write_corpus(self._inputs, count, SYNTHETIC_LENGTHS).text
        paths = [self._inputs / f"member-{seed}.trees" for seed in range(AGGREGATED_FILE_COUNT)]
        for seed, path in enumerate(paths):
            write_random_trees(text, path, seed)
        yield self._compare(
            f"`aggregate`, {AGGREGATED_FILE_COUNT} files of {count:,} trees",
            lambda version: version.time_command(
                f"aggregate-{count}", "aggregate", *paths, "--out", "merged.trees"
            ),
        )

    def measure_chart(self) -> Iterator[list[object]]:
        timings = [
            version.time_python("chart", "-c", CHART_SCRIPT) for version in (self._released, self._current)
        ]
        yield _format_row(
            "The chart, forward and backward, ms", *(1e3 * float(item.first_line) for item in timings)
        )

    def measure_distilled(self) -> Iterator[list[object]]:
        """The released time is extrapolated from the row `parse`, and leaves out that version's start-up."""
        if self._options.distilled:
            run = self._options.distilled.absolute()
        else:
            teacher, _ = self._induce(self._current)
            run = self._current.directory / f"distilled-{teacher.name}"
            self._current.time_command(
                run.name, "distill", teacher, "--out", run, "--steps", DISTILLATION_STEPS
            )
        word_count = self._options.distilled_words
        text = self._write_text("new", self._iter_new_sentences(), word_count)
        self._current.time_command(f"warm-up-{run.name}", "parse", run, self._inputs / "small/text.txt")
        current = self._current.time_command(f"parse-{run.name}-{word_count}", "parse", run, text)
        released = self._parse_new_text(self._released)
        seconds_per_word = (released.seconds - released.first_line_seconds) / self._options.parse_words
        yield _format_row(
            f"A distilled parser, {word_count:,} words", seconds_per_word * word_count, current.seconds
        )
        yield _format_row(
            "A distilled parser, the first tree", released.first_line_seconds, current.first_line_seconds
        )

    def _compare(self, title: str, measure: Callable[[Version], Timing]) -> list[object]:
        return _format_row(title, measure(self._released).seconds, measure(self._current).seconds)

    def _induce(self, version: Version) -> tuple[Path, Timing]:
        sentences = TREEBANKS["Penn"].read_gold(self._options.data)
        text = self._write_text("penn", sentences, self._options.induce_words)
        run = version.directory / text.stem
        return run, version.time_command(run.name, "induce", text, "--out", run)

    def _parse_new_text(self, version: Version) -> Timing:
        text = self._write_text("new", self._iter_new_sentences(), self._options.parse_words)
        return self._time_with_run(version, "parse", text)

    def _time_with_run(self, version: Version, command: str, text: Path) -> Timing:
        run, _ = self._induce(version)
        return version.time_command(f"{command}-{run.name}-{text.stem}", command, run, text)

    def _iter_new_sentences(self) -> Iterator[Sentence]:
        return cycle(stream_corpus([self._options.data / NEW_TEXT]))

    def _write_text(self, name: str, sentences: Iterable[Sentence], word_count: int) -> Path:
        """Write the first sentences that have `word_count` words in all."""
        path = self._inputs / f"{name}-{word_count}.txt"
        lines = []
        for sentence in sentences:
            if word_count <= 0:
                break
            lines.append(" ".join(sentence.words))
            word_count -= len(sentence.words)
        write_lines(lines, path)
        return path


ROWS = {
    "induce": ReleaseBenchmark.measure_induce,
    "parse": ReleaseBenchmark.measure_parse,
    "long-sentence": ReleaseBenchmark.measure_long_sentence,
    "score": ReleaseBenchmark.measure_score,
    "aggregate": ReleaseBenchmark.measure_aggregate,
    "chart": ReleaseBenchmark.measure_chart,
    "distilled": ReleaseBenchmark.measure_distilled,
    "demo": ReleaseBenchmark.measure_demo,
}


def _format_row(title: str, released_value: float, current_value: float) -> list[object]:
    row = [title, released_value, current_value, f"{released_value / current_value:.2f}"]
    print(*row, file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("released", type=Path, help="a checkout of the version to compare with")
    parser.add_argument("--rows", default=",".join(ROWS), help="default: %(default)s")
    parser.add_argument("--distilled", type=Path, help="a distilled run to use instead of making one")
    parser.add_argument("--induce-words", type=int, default=15_000)
    parser.add_argument("--parse-words", type=int, default=8_000)
    parser.add_argument("--score-words", type=int, default=4_000)
    parser.add_argument("--distilled-words", type=int, default=300_000)
    parser.add_argument("--sentences", type=int, default=15_000, help="in the synthetic corpus")
    options = parser.parse_args()
    measurements = [ROWS[name] for name in options.rows.split(",")]
    benchmark = ReleaseBenchmark(options)
    benchmark.warm_up()
    rows = [row for measure in measurements for row in measure(benchmark)]
    print(describe_hardware(), end="\n\n")
    print_table(["Seconds", "Released", "Current", "Times as fast"], rows)


if __name__ == "__main__":
    main()
