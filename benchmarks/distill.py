"""Compare a distilled parser's sentence F1 with its teacher's. benchmarks/release.py has its speed.

    python benchmarks/distill.py DATA WORK [--treebank WSJ-15k] [--teacher RUN] [--gold TREES]

The teacher is by default the run that `benchmarks/accuracy.py DATA WORK --experiments default` leaves
in WORK. Its corpus must start with the treebank's sentences, unless `--gold` names held-out trees.
"""

import argparse
from pathlib import Path

from measure import describe_hardware, print_table, run_command
from treebanks import TREEBANKS

import treequorum
from data_store.formats.corpus import read_trees
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from evaluation.treebank.gold import GoldTreebank


def score_trees(gold: list[Sentence], parses: list[Parse]) -> float:
    predicted = [Sentence(parse.tree.words, "", 0, parse.tree) for parse in parses[: len(gold)]]
    return GoldTreebank(gold, "kim", max_length=40).score(predicted).compute_metrics()["sentence_f1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of evaluation corpora")
    parser.add_argument("work", type=Path, help="the directory for runs")
    parser.add_argument("--treebank", default="WSJ-15k", choices=TREEBANKS)
    parser.add_argument("--teacher", type=Path, help="the run to distill")
    parser.add_argument("--gold", type=Path, help="held-out trees, which both parsers then parse")
    options = parser.parse_args()

    teacher_path = options.teacher or options.work / options.treebank / "default"
    student_path = teacher_path.with_name(f"{teacher_path.name}-distilled")
    bundle_path = student_path.with_suffix(".zip")
    print(describe_hardware(), end="\n\n")
    if not student_path.exists():
        print(f"distill took {run_command('distill', teacher_path, '--out', student_path).seconds:.0f} s\n")
    treequorum.export(student_path, bundle_path)

    gold = read_trees([options.gold]) if options.gold else TREEBANKS[options.treebank].read_gold(options.data)
    rows = []
    for name, path in (("Teacher", teacher_path), ("Distilled", student_path)):
        grammar = treequorum.load(path)
        parses = grammar.parse(sentence.words for sentence in gold) if options.gold else grammar.trees
        rows.append([name, score_trees(gold, parses)])
    print_table(["Parser", "Sentence F1"], rows)

    print(f"The bundle has {bundle_path.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
