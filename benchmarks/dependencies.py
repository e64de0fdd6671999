"""Score the default model's heads on the UD treebanks, and print the tables of docs/dependencies.md.

    python benchmarks/dependencies.py DATA WORK [--treebanks Korean,...]

It reads the runs that `benchmarks/accuracy.py DATA WORK --experiments default` leaves in WORK.
"""

import argparse
import io
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from measure import print_table
from treebanks import TREEBANKS
from udtools import Validator, udeval

from data_store.formats.conllu import format_dependencies
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from evaluation.treebank.attachment import compute_attachment_scores
from evaluation.treebank.gold import GoldTreebank
from trainer.runs.ensemble_metadata import is_finished
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus

UD_TREEBANKS = [
    name
    for name, treebank in TREEBANKS.items()
    if treebank.patterns[0].startswith("ud/") and not treebank.text_patterns
]
CONFIDENCE_EDGES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)


def score_attachment(pairs: Sequence[tuple[Sentence, Parse]]) -> tuple[float, float]:
    """Return the UAS without punctuation, and that of the better adjacent-word baseline."""
    gold = GoldTreebank([sentence for sentence, _ in pairs])
    predicted = [Sentence(parse.tree.words, "", 0, parse.tree, heads=parse.heads) for _, parse in pairs]
    scores = compute_attachment_scores(gold, predicted)["attachment"]
    return scores["directed"], max(baseline["directed"] for baseline in scores["baselines"].values())


def score_with_ud_tools(pairs: Sequence[tuple[Sentence, Parse]], path: Path) -> tuple[float, bool]:
    """Write the parses to `path`, and return the UAS of UD's scorer and the verdict of its validator."""
    blocks = [
        format_dependencies(
            sentence.words,
            parse.tree.tags,
            parse.heads,
            parse.identifier,
            confidences=parse.head_confidence,
            source=sentence.conllu,
        )
        for sentence, parse in pairs
    ]
    path.write_text("\n".join(blocks) + "\n", encoding="utf-8")
    gold_text = "".join(f"{sentence.conllu}\n\n" for sentence, _ in pairs)
    scores = udeval.evaluate(
        udeval.load_conllu(io.StringIO(gold_text), "gold", {}), udeval.load_conllu_file(path)
    )
    return 100 * scores["UAS"].f1, Validator(lang="ud", level=2).validate_files([str(path)]).passed()


def print_confidence_table(pairs: Sequence[tuple[Sentence, Parse]]) -> None:
    confidences = np.concatenate([parse.head_confidence for _, parse in pairs])
    is_correct = np.concatenate([np.equal(sentence.heads, parse.heads) for sentence, parse in pairs])
    bins = np.digitize(confidences, CONFIDENCE_EDGES[1:-1])
    rows = [
        [
            f"{CONFIDENCE_EDGES[index]} to {CONFIDENCE_EDGES[index + 1]}",
            100 * np.mean(bins == index),
            100 * is_correct[bins == index].mean(),
        ]
        for index in np.unique(bins)
    ]
    print_table(["Confidence", "% of the arcs", "% correct"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of evaluation corpora")
    parser.add_argument("work", type=Path, help="the directory of the accuracy benchmark's runs")
    parser.add_argument("--treebanks", default=",".join(UD_TREEBANKS))
    options = parser.parse_args()

    rows = []
    all_pairs = []
    for name in options.treebanks.split(","):
        run = Run(options.work / name / "default")
        if not is_finished(run):
            raise SystemExit(f"{run.path}: is not a finished run; benchmarks/accuracy.py trains it")
        treebank = TREEBANKS[name]
        pairs = list(zip(treebank.read_gold(options.data), iter_consensus(run), strict=True))
        untuned = [
            pair for index, pair in enumerate(pairs) if not treebank.is_tuning_sentence(index, pair[0])
        ]
        uas, baseline = score_attachment(pairs)
        untuned_uas = score_attachment(untuned)[0] if untuned else ""
        ud_uas, is_valid = score_with_ud_tools(pairs, options.work / name / "default.conllu")
        rows.append([name, baseline, uas, untuned_uas, ud_uas, "yes" if is_valid else "no"])
        all_pairs += pairs
    rows.append(["Mean", fmean(row[1] for row in rows), fmean(row[2] for row in rows), "", "", ""])
    print_table(["Treebank", "Adjacent word", "UAS", "Untuned part", "UD's scorer", "Valid"], rows)
    print_confidence_table(all_pairs)


if __name__ == "__main__":
    main()
