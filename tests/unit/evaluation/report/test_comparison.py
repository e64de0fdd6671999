from data_store.formats.brackets import read_brackets
from evaluation.report.comparison import compare_with_treebank

GOLD = "(S (NP (D a) (N b)) (VP (V c) (NP (D d) (N e))) (. .))"
PREDICTED = "(C1 (C2 (C2 (C3 a) (C4 b)) (C4 c)) (C2 (C3 d) (C4 e)) (C6 .))"


def test_the_comparison_counts_phrases_by_label_and_width_and_words_by_tag():
    treebank = list(read_brackets([GOLD], "gold.trees"))
    consensus = list(read_brackets([PREDICTED], "consensus.trees"))
    comparison = compare_with_treebank(treebank, consensus)
    assert comparison.phrases.columns == ["C2", "C1", "NotInPred"]
    assert comparison.phrases.rows == [("NP", 2, [100, 0, 0]), ("S", 1, [0, 100, 0]), ("VP", 1, [0, 0, 100])]
    assert comparison.recall_by_label == [("NP", 2, 100), ("S", 1, 100), ("VP", 1, 0)]
    assert comparison.recall_by_width == [("2", 2, 100), ("3", 1, 0), ("5-6", 1, 100)]
    assert comparison.many_to_one == 80
