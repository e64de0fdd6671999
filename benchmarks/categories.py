"""Measure the default runs' categories, punctuation and flat trees, and print a Markdown table.

    python benchmarks/categories.py DATA WORK [--treebanks Penn,Korean,...]

The runs are those of `accuracy.py --experiments default`, which is called for any that WORK lacks.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from measure import print_table, run_command
from treebanks import TREEBANKS

from data_store.trees import Sentence, Tree
from data_store.trees.punctuation import find_marks, find_paired_marks
from evaluation.consensus.flattening import flatten_parse
from evaluation.consensus.parse import Parse
from evaluation.report.comparison import compare_with_treebank
from evaluation.treebank.gold import GoldTreebank
from trainer.runs.ensemble_metadata import is_finished
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus

DEFAULT_TREEBANKS = "Penn,Uyghur,Korean,Finnish,Czech,Russian"
HEADER = (
    *("Treebank", "Sentences", "Tags", "Many-to-one", "Labels", "RVM", "F1", "Flat F1"),
    *("Final marks at the root, %", "Pairs as sisters, %"),
)


def find_parent(tree: Tree, position: int) -> tuple[int, int]:
    return next((start, end) for start, end, _ in reversed(tree.constituents) if start <= position < end)


def compute_percentage(conditions: Sequence[bool]) -> float | str:
    return 100 * sum(conditions) / len(conditions) if conditions else ""


def convert_parses(parses: Sequence[Parse]) -> list[Sentence]:
    return [Sentence(parse.tree.words, "consensus", 0, parse.tree) for parse in parses]


def measure_parses(gold: Sequence[Sentence], parses: Sequence[Parse]) -> list[object]:
    """Return the cells of `HEADER` from "Tags" on."""
    trees = [parse.tree for parse in parses]
    treebank = GoldTreebank(gold)
    scores = treebank.score(convert_parses(parses)).compute_metrics()
    flat_scores = treebank.score(convert_parses(list(map(flatten_parse, parses)))).compute_metrics()
    final_marks = [
        find_parent(tree, len(tree.words) - 1) == (0, len(tree.words))
        for tree in trees
        if find_marks(tree.words)[-1]
    ]
    pairs = [
        find_parent(tree, start) == find_parent(tree, end - 1)
        for tree in trees
        for start, end in find_paired_marks(tree.words)
    ]
    return [
        len({tag for tree in trees for tag in tree.tags}),
        compare_with_treebank(gold, convert_parses(parses)).many_to_one,
        len({label for tree in trees for _, _, label in tree.constituents}),
        scores.get("rvm", ""),
        scores["f1"],
        flat_scores["f1"],
        compute_percentage(final_marks),
        compute_percentage(pairs),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of evaluation corpora")
    parser.add_argument("work", type=Path, help="the directory for runs")
    parser.add_argument("--treebanks", default=DEFAULT_TREEBANKS)
    options = parser.parse_args()
    rows = []
    for name in options.treebanks.split(","):
        run = Run(options.work / name / "default")
        if not is_finished(run):
            arguments = (options.data, options.work, "--experiments", "default", "--treebanks", name)
            run_command(Path(__file__).with_name("accuracy.py"), *arguments, program=sys.executable)
        treebank = TREEBANKS[name]
        gold = treebank.read_gold(options.data)
        pairs = list(zip(gold, iter_consensus(run), strict=True))
        held_out_pairs = [
            pair for index, pair in enumerate(pairs) if not treebank.is_tuning_sentence(index, pair[0])
        ]
        for part, part_pairs in (("all", pairs), ("not tuned on", held_out_pairs)):
            if part_pairs:
                rows.append([name, part, *measure_parses(*zip(*part_pairs, strict=True))])
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
