"""Run the paper's experiments and those for the default settings, and print Markdown tables.

    python benchmarks/accuracy.py DATA WORK [--experiments default,paper,...] [--treebanks Korean,...]
    python benchmarks/accuracy.py DATA WORK --add WSJ=/corpora/wsj --treebanks WSJ

Training sees only words. Runs are kept in WORK and reused, so an interrupted command can be repeated.
"""

import argparse
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import accuracy_tables as tables
from family_tables import print_family_table
from measure import ResourceUsage, describe_hardware, run_command
from treebanks import TREEBANKS, Treebank

from data_store.formats.text import format_text
from trainer.runs.ensemble_metadata import is_finished
from trainer.runs.run import Run


class Ablation(NamedTuple):
    """A row of the paper's ablation, with its RVM on NEGRA20 as "mean (standard deviation) maximum"."""

    arguments: list[str]
    published_rvm: str


PAPER = ["--config", "paper"]
PAPER_MULTINOMIAL = [*PAPER, "--model", "multinomial"]
NO_DISTANCE_PENALTY = ["--set", "mean_distance_penalty=0"]
STATIC_VECTORS = "{static}"  # Replaced with the value of --static.
ABLATIONS = {
    "multinomial": Ablation(PAPER_MULTINOMIAL, "18.9 (1.6) 21.0"),
    "Gaussian, static vectors": Ablation(
        [*PAPER, "--model", "gaussian", "--encoder", STATIC_VECTORS], "17.5 (1.5) 19.4"
    ),
    "Gaussian": Ablation([*PAPER, "--model", "gaussian"], "23.4 (2.0) 26.7"),
    "NICE": Ablation([*PAPER, *NO_DISTANCE_PENALTY, "--set", "similarity_penalty=0"], "13.9 (4.6) 22.3"),
    "NICE + similarity": Ablation([*PAPER, *NO_DISTANCE_PENALTY], "25.7 (2.2) 28.7"),
    "NICE + similarity + mean distance": Ablation(PAPER, "26.2 (2.8) 30.3"),
    "Real NVP + both": Ablation([*PAPER, "--model", "realnvp"], "24.1 (3.2) 27.9"),
}
ABLATION_MAX_LENGTH = 20
VARIANTS = {
    "gaussian": [],
    "flow": ["--model", "flow"],
    "no calibration": ["--set", "calibrate=false"],
    "no cohesion": ["--set", "cohesion_weight=0"],
    "no encoder": ["--encoder", "characters"],
    "student": ["--set", "student=vectors", "--set", "student_steps=300"],
    "XLM-R large": ["--encoder", "FacebookAI/xlm-roberta-large"],
    "mBERT": ["--encoder", "google-bert/bert-base-multilingual-cased"],
    "ModernBERT": ["--encoder", "answerdotai/ModernBERT-base"],
    "accurate": ["--config", "accurate"],
}
WORD_MODELS = (
    "multinomial",
    "neural",
    "compound",
    "lexicalized",
    "bilexicalized",
    "low-rank",
    "simple",
    "dmv",
    "on-lstm",
)
DROP_PUNCTUATION = "--drop-punctuation"  # As in the papers of the word-emitting models.
VECTOR_EMISSIONS = ["--set", "kind=nice", "--set", "cohesion_weight=2"]
FAMILIES = {
    "flow": [],
    "dimi": ["--config", "dimi"],
    **{name: ["--model", name, DROP_PUNCTUATION] for name in WORD_MODELS},
    "compound-punctuated": ["--model", "compound"],
    "on-lstm-unbiased": ["--model", "on-lstm", "--set", "decoder=unbiased", DROP_PUNCTUATION],
    "mixed": ["--model", "flow,compound,simple", "--seeds", "3"],
    "mixed-on-vectors": ["--model", "flow,neural,simple", "--seeds", "3", *VECTOR_EMISSIONS],
}


class AccuracyBenchmark:
    """Runs the experiments that the command-line `options` select."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._treebank_names = options.treebanks.split(",")
        self._treebanks = dict(TREEBANKS)
        for assignment in options.add:
            name, path = assignment.split("=", 1)
            self._treebanks[name] = Treebank([str(Path(path).absolute())], lambda *_: False)

    def run_default(self) -> None:
        results = self._train_all("default", [])
        tables.print_recall_table(results)
        tables.print_labelled_table(results)
        tables.print_consensus_table(results)
        tables.print_calibration_table(results)

    def run_paper(self, drop_punctuation: bool = False) -> None:
        if drop_punctuation:
            results = self._train_all("no-punctuation", [*PAPER, DROP_PUNCTUATION])
        else:
            results = self._train_all("paper", PAPER)
        tables.print_recall_table(results)
        tables.print_labelled_table(results)

    def run_distances(self) -> None:
        flow_results = self._train_all("paper", PAPER)
        multinomial_results = self._train_all("paper multinomial", PAPER_MULTINOMIAL)
        tables.print_distance_table(flow_results, multinomial_results, self._options.work / "distances.png")

    def run_ablation(self) -> None:
        published_rvms = {label: ablation.published_rvm for label, ablation in ABLATIONS.items()}
        for treebank_name in self._treebank_names:
            results = {}
            for label, ablation in ABLATIONS.items():
                # A label identifies a run: the paper and distances experiments share two of these runs.
                run_label = "paper" if ablation.arguments == PAPER else f"paper {label}"
                if STATIC_VECTORS in ablation.arguments:
                    run_label += f" {Path(self._options.static).name}"
                results[label] = self._train(treebank_name, run_label, ablation.arguments)
            tables.print_comparison_table(results, published_rvms, ABLATION_MAX_LENGTH)

    def run_variants(self) -> None:
        for treebank_name in self._treebank_names:
            results = self._train_rows(treebank_name, VARIANTS)
            if results:
                tables.print_comparison_table(results, published_rvms={})

    def run_families(self) -> None:
        for treebank_name in self._treebank_names:
            results = self._train_rows(treebank_name, FAMILIES)
            if results:
                print_family_table(results)

    def _train_all(self, label: str, arguments: Sequence[str]) -> list[tables.RunResult]:
        """Train one configuration on every selected treebank."""
        return [self._train(name, label, arguments) for name in self._treebank_names]

    def _train_rows(self, treebank_name: str, rows: dict[str, list[str]]) -> dict[str, tables.RunResult]:
        """Train on one treebank with the arguments of each row that `--only` selects."""
        return {
            label: self._train(treebank_name, label, arguments)
            for label, arguments in rows.items()
            if not self._options.only or label in self._options.only
        }

    def _train(self, treebank_name: str, label: str, arguments: Sequence[str]) -> tables.RunResult:
        """Run `treequorum induce` with `arguments`, unless the run for `label` is already finished."""
        options = self._options
        treebank = self._treebanks[treebank_name]
        induce_arguments = [argument.format(static=options.static) for argument in arguments]
        if label != "default":
            if "--seeds" not in arguments:
                induce_arguments += ["--seeds", str(options.seeds)]
            if options.steps:
                induce_arguments += ["--steps", str(options.steps)]
            label = f"{label} {options.seeds} {options.steps}"
        directory = options.work / treebank_name
        run = Run(directory / "-".join(label.replace("+", "").replace(",", "").split()))
        usage_path = directory / f"{run.path.name}.cost.json"
        if not is_finished(run):
            directory.mkdir(parents=True, exist_ok=True)
            text_path = directory / "words.txt"
            lines = [
                format_text(sentence.words) + "\n" for sentence in treebank.read_training_text(options.data)
            ]
            text_path.write_text("".join(lines), encoding="utf-8")
            induce_arguments += ["--out", str(run.path), "--store", str(directory / "store")]
            usage_path.write_text(json.dumps(run_command("induce", text_path, *induce_arguments)))
        usage = ResourceUsage(*json.loads(usage_path.read_text())) if usage_path.exists() else None
        return tables.RunResult(treebank_name, treebank, treebank.read_gold(options.data), run, usage)


EXPERIMENTS = {
    "default": AccuracyBenchmark.run_default,
    "paper": AccuracyBenchmark.run_paper,
    "no-punctuation": partial(AccuracyBenchmark.run_paper, drop_punctuation=True),
    "ablation": AccuracyBenchmark.run_ablation,
    "distances": AccuracyBenchmark.run_distances,
    "variants": AccuracyBenchmark.run_variants,
    "families": AccuracyBenchmark.run_families,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of evaluation corpora")
    parser.add_argument("work", type=Path, help="the directory for runs")
    parser.add_argument("--experiments", default=",".join(EXPERIMENTS))
    parser.add_argument(
        "--only",
        nargs="+",
        choices=list(VARIANTS | FAMILIES),
        metavar="ROW",
        help="some rows of the variants or families experiment",
    )
    parser.add_argument("--treebanks", default=",".join(TREEBANKS))
    parser.add_argument("--add", action="append", default=[], metavar="NAME=PATH", help="another treebank")
    parser.add_argument("--seeds", type=int, default=10, help="for all but the default experiment")
    parser.add_argument("--steps", type=int, help="fewer training steps, for all but the default experiment")
    parser.add_argument(
        "--static", default="characters", help="the ablation's static vectors, such as a .vec file"
    )
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    benchmark = AccuracyBenchmark(options)
    print(describe_hardware(), end="\n\n")
    for name in options.experiments.split(","):
        print(f"## {name}\n")
        EXPERIMENTS[name](benchmark)


if __name__ == "__main__":
    main()
