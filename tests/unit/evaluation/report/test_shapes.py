from data_store.formats.brackets import read_brackets
from evaluation.report.comparison import TreebankEvaluation, compare_with_treebank
from evaluation.report.shapes import compare_branching
from evaluation.treebank.gold import GoldTreebank


def test_a_binarized_treebank_branches_as_the_flat_treebank_does():
    gold = list(read_brackets(["(S (P (A a) (A b) (A c) (A d)) (A e))"], "gold.trees"))
    learned = list(read_brackets(["(S (P (A a) (P (A b) (P (A c) (A d)))) (A e))"], "learned.trees"))
    evaluation = TreebankEvaluation(GoldTreebank(gold), learned, compare_with_treebank(gold, learned))
    assert compare_branching(evaluation) == {"learned branching": {"left": 1}, "gold branching": {"left": 1}}
