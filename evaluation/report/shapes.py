"""The report's histograms of tree shape.

A learned tree is binary and a treebank's is flat, so only measures that this does not affect are compared.
"""

from collections import Counter
from collections.abc import Iterable

from evaluation.consensus.parse import Parse
from evaluation.report.comparison import TreebankEvaluation
from evaluation.report.structure import (
    compute_embedding_depth,
    count_head_directions,
    find_branching_directions,
)

Histograms = dict[str, Counter[str] | Counter[int]]
"""Each histogram under its title."""


def count_shapes(parses: Iterable[Parse]) -> Histograms:
    branching: Counter[str] = Counter()
    heads: Counter[str] = Counter()
    depths: Counter[int] = Counter()
    for parse in parses:
        branching.update(find_branching_directions(parse.tree).values())
        heads.update(count_head_directions(parse.tree, parse.heads))
        depths[compute_embedding_depth(parse.tree)] += 1
    return {"branching": branching, "head direction": heads, "depth": depths}


def compare_branching(evaluation: TreebankEvaluation) -> Histograms:
    """Count the directions of the phrases that have two children in both the learned and the gold tree."""
    learned_counts: Counter[str] = Counter()
    gold_counts: Counter[str] = Counter()
    for parse, gold_sentence, positions in evaluation.iter_pairs():
        learned = find_branching_directions(parse.require_tree(), positions)
        gold = find_branching_directions(gold_sentence.require_tree(), positions)
        for span in learned.keys() & gold.keys():
            learned_counts[learned[span]] += 1
            gold_counts[gold[span]] += 1
    return {"learned branching": learned_counts, "gold branching": gold_counts}


def compare_head_directions(evaluation: TreebankEvaluation) -> Histograms:
    """Count the head directions in the sentences that have both learned and gold heads."""
    learned_counts: Counter[str] = Counter()
    gold_counts: Counter[str] = Counter()
    for parse, gold_sentence, _ in evaluation.iter_pairs():
        if parse.heads and gold_sentence.heads:
            learned_counts.update(count_head_directions(parse.require_tree(), parse.heads))
            gold_counts.update(count_head_directions(parse.require_tree(), gold_sentence.heads))
    return {"learned head direction": learned_counts, "gold head direction": gold_counts}
