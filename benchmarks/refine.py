"""Score `refine` with and without induction, and its suggestions, and print the tables of docs/refine.md.

    python benchmarks/refine.py DATA WORK [--treebanks Penn,...] [--experiments sizes,suggestions,time]

It reads the runs that `benchmarks/accuracy.py DATA WORK --experiments default` leaves in WORK. The
treebank stands in for the annotator: corrections are drawn from its tuning sentences, and its other
sentences are scored. Each result is kept in WORK and reused, so an interrupted command can be repeated.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from statistics import fmean

import numpy as np
from measure import describe_hardware, print_table, run_command
from treebanks import TREEBANKS

from data_store.devices import get_default_device
from data_store.io.atomic import write_text
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from evaluation.treebank.gold import GoldTreebank
from trainer.runs.run import Run
from trainer.student.corpus import RunCorpus
from trainer.student.cross_validation import score_parses
from trainer.student.decoding import parse_examples
from trainer.student.examples import Example
from trainer.student.network import StudentNetwork
from trainer.student.reading import read_treebank
from trainer.student.refinement import SELF_TRAINING_WORDS, Refiner
from trainer.student.suggestions import SUGGESTED_WORD_COUNT, Candidate, select_sentences

SIZES = (20, 100)
Scores = dict[str, float]


class Annotator:
    """Simulates corrections to the default run on one treebank."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        treebank = TREEBANKS[name]
        self.directory = options.work / name
        self.run = Run(self.directory / options.run)
        self.gold = treebank.read_gold(options.data)
        self.has_heads = self.gold[0].from_dependencies
        is_tuning = [treebank.is_tuning_sentence(*item) for item in enumerate(self.gold)]
        self._pool = np.flatnonzero(is_tuning).tolist()
        self._scored = np.flatnonzero(np.logical_not(is_tuning)).tolist()
        self._corpus = RunCorpus(self.run, get_default_device())
        self._train = cache(self._train_network)

    def draw_sentences(self, random_seed: int) -> list[int]:
        """Return the indices of the tuning sentences in a random order."""
        return np.random.default_rng(random_seed).permutation(self._pool).tolist()

    def score_induced(self) -> Scores:
        return self._score_parses([self._examples[index].induced for index in self._scored], ())

    def score_draw(self, size: int, draw: int, has_induction: bool) -> Scores:
        return self._score_corrections(self.draw_sentences(draw)[:size], has_induction)

    def score_next_round(self, size: int, draw: int, is_suggested: bool) -> Scores:
        """Correct `size` random sentences, and then SUGGESTED_WORD_COUNT suggested or random words."""
        order = self.draw_sentences(draw)
        corrected = order[:size]
        if not is_suggested:
            word_counts = np.cumsum([len(self.gold[index].words) for index in order[size:]])
            # The last random sentence may exceed the count, which favours random sentences.
            return self._score_corrections(order[: size + word_counts.searchsorted(SUGGESTED_WORD_COUNT) + 1])
        examples = [self._examples[index] for index in self._pool]
        parses = [example.induced for example in examples]
        if corrected:
            parses = parse_examples(self._train(tuple(corrected), True), examples)
        candidates = list(map(Candidate, parses, (example.induced.tree.tags for example in examples)))
        corrected_words = {self._examples[index].words for index in corrected}
        selected = select_sentences(candidates, corrected_words, SUGGESTED_WORD_COUNT, self.has_heads)
        return self._score_corrections([*corrected, *(self._pool[index] for index in selected)])

    def time_command(self) -> Scores:
        """Return the wall seconds of the `refine` command on the larger size, and of the run's `induce`."""
        sentences = [self.gold[index] for index in self.draw_sentences(0)[: max(SIZES)]]
        with tempfile.TemporaryDirectory(dir=self.directory) as directory:
            path = Path(directory, "corrected")
            blocks = [f"{sentence.conllu}\n" if self.has_heads else sentence.tree for sentence in sentences]
            path.write_text("".join(f"{block}\n" for block in blocks), encoding="utf-8")
            usage = run_command("refine", self.run.path, path, "--out", Path(directory, "run"))
        induce_seconds, _ = json.loads((self.directory / f"{self.run.path.name}.cost.json").read_text())
        return {"induce": induce_seconds, "refine": usage.seconds}

    def average_results(self, key: str, computations: Sequence[Callable[[], Scores]]) -> Scores:
        """Return the mean of the computations' scores. Each is read from WORK if it was stored."""
        results = []
        for index, compute_scores in enumerate(computations):
            path = self.directory / f"{self.run.path.name}.refine" / f"{key}-{index}.json"
            if not path.exists():
                write_text(path, json.dumps(compute_scores()))
            results.append(json.loads(path.read_text()))
        return {name: fmean(result[name] for result in results) for name in results[0]}

    @cached_property
    def _examples(self) -> list[Example]:
        return [example for examples in self._corpus.iter_chunks() for example in examples]

    def _train_network(self, indices: Sequence[int], has_induction: bool) -> StudentNetwork:
        """Train as `refine` does. Without induction, the network reads only the encoder's vectors."""
        corrections = read_treebank([self.gold[index] for index in indices], [], is_partial=False)
        examples = [
            replace(self._examples[index], annotation=correction.annotation)
            for index, correction in zip(indices, corrections, strict=True)
        ]
        unannotated = self._corpus.sample_examples(SELF_TRAINING_WORDS)
        if not has_induction:
            examples = [replace(example, induced=None) for example in examples]
            unannotated = [replace(example, induced=None) for example in unannotated]
        refiner = Refiner(self.run, unannotated, get_default_device())
        if not has_induction:
            refiner.base_config = replace(refiner.base_config, reads_attention=False)
        return refiner.self_train(refiner.train_on_corrections(examples), examples)

    def _score_corrections(self, indices: Sequence[int], has_induction: bool = True) -> Scores:
        network = self._train(tuple(indices), has_induction)
        parses = parse_examples(network, [replace(self._examples[index]) for index in self._scored])
        return self._score_parses(parses, indices)

    def _score_parses(self, parses: Sequence[Parse], corrected_indices: Sequence[int]) -> Scores:
        """Score the parses of the scored sentences, except any that repeats a corrected sentence."""
        corrected = {self.gold[index].words for index in corrected_indices}
        pairs = zip((self.gold[index] for index in self._scored), parses, strict=True)
        gold, parses = zip(*(pair for pair in pairs if pair[0].words not in corrected), strict=True)
        if self.has_heads:
            corrections = [read_treebank([sentence], [], is_partial=False)[0] for sentence in gold]
            return score_parses([correction.annotation for correction in corrections], parses)
        predicted = [Sentence(parse.tree.words, "", 0, parse.tree) for parse in parses]
        metrics = GoldTreebank(gold, "kim").score(predicted).compute_metrics()
        return {name: metrics[name] for name in ("sentence_f1", "labeled_f1") if name in metrics}


def format_scores(scores: Scores) -> str:
    return " / ".join(f"{value:.1f}" for value in scores.values())


def compare_sizes(annotator: Annotator, draws: range) -> list[str]:
    unlabeled_score = next(iter(annotator.average_results("induced", [annotator.score_induced]).values()))
    cells = [f"{unlabeled_score:.1f}"]
    for size in SIZES:
        for label, has_induction in (("with", True), ("without", False)):
            computations = [partial(annotator.score_draw, size, draw, has_induction) for draw in draws]
            cells.append(format_scores(annotator.average_results(f"{size}-{label}", computations)))
    return cells


def compare_suggestions(annotator: Annotator, draws: range) -> list[str]:
    cells = []
    for size in (0, min(SIZES)):
        for label, is_suggested in (("suggested", True), ("random", False)):
            computations = [partial(annotator.score_next_round, size, draw, is_suggested) for draw in draws]
            cells.append(format_scores(annotator.average_results(f"{size}-{label}", computations)))
    return cells


def compare_times(annotator: Annotator, draws: range) -> list[str]:
    return [
        f"{seconds:.0f}" for seconds in annotator.average_results("time", [annotator.time_command]).values()
    ]


EXPERIMENTS = {
    "sizes": (
        compare_sizes,
        [
            "No correction",
            *(f"{size} sentences{end}" for size in SIZES for end in ("", ", without induction")),
        ],
    ),
    "suggestions": (
        compare_suggestions,
        [
            f"{start}, {kind}"
            for start in ("First round", f"After {min(SIZES)}")
            for kind in ("suggested", "random")
        ],
    ),
    "time": (compare_times, ["induce (s)", f"refine on {max(SIZES)} sentences (s)"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of evaluation corpora")
    parser.add_argument("work", type=Path, help="the directory for runs")
    parser.add_argument("--treebanks", default="Penn,Korean,Finnish,English-web")
    parser.add_argument("--experiments", default=",".join(EXPERIMENTS))
    parser.add_argument("--draws", type=int, default=3, help="the number of random draws to average")
    parser.add_argument("--run", default="default", help="the name of each treebank's run in WORK")
    options = parser.parse_args()
    print(describe_hardware())
    print("Trees: sentence F1 / labelled F1 under `kim`. Dependencies: UAS / LAS / UPOS on all words.\n")
    for experiment in options.experiments.split(","):
        compare, header = EXPERIMENTS[experiment]
        rows = [
            [name, *compare(Annotator(name, options), range(options.draws))]
            for name in options.treebanks.split(",")
        ]
        print_table(["Treebank", *header], rows)


if __name__ == "__main__":
    main()
