import math
import random

import numpy as np
import pytest
from sklearn.metrics import v_measure_score
from toy import generate_toy_corpus

from data_store.errors import TreequorumError
from data_store.formats.conllu import format_dependencies
from data_store.trees import Sentence, Tree
from evaluation.treebank.alignment import find_sentences
from treequorum import evaluate

GOLD = "(S (NP-SBJ (NP (DT The) (NN dog))) (VP (VBD paid) (NP ($ $) (CD 5)) (ADVP (RB today))) (. .))"
PARSE = "(A (B (B (T The) (T dog)) (C (T paid) (D (T $) (D (T 5) (T today))))) (T .))"


def generate_random_trees(corpus, seed):
    rng = random.Random(seed)

    def generate_spans(start, end):
        if end - start == 1:
            return []
        middle = rng.randrange(start + 1, end)
        span = (start, end, f"NT-{(end - start) % 3}")
        return [span, *generate_spans(start, middle), *generate_spans(middle, end)]

    return [
        Tree.from_spans(sentence.words, ["T"] * len(sentence.words), generate_spans(0, len(sentence.words)))
        for sentence in corpus
    ]


def get_label_by_span(tree):
    return {(start, end): label for start, end, label in tree.constituents}


def write_dependencies(path, words, tags, *head_lists):
    path.write_text(
        "\n".join(
            format_dependencies(words, tags, heads, "1", confidences=[1] * len(words)) for heads in head_lists
        )
    )
    return path


# Counted by hand. jin keeps `$`; kim drops it and the root; evalb counts NP twice, ADVP, and B under A.
@pytest.mark.parametrize(
    ("convention", "matched", "gold", "predicted"), [("jin", 3, 4, 5), ("kim", 2, 2, 3), ("evalb", 3, 6, 6)]
)
def test_each_convention_on_a_worked_example(convention, matched, gold, predicted):
    scores = evaluate([PARSE], [GOLD], convention=convention)
    assert scores["recall"] == pytest.approx(100 * matched / gold)
    assert scores["precision"] == pytest.approx(100 * matched / predicted)
    assert scores["f1"] == pytest.approx(200 * matched / (gold + predicted))
    assert scores["sentence_f1"] == pytest.approx(scores["f1"])


def test_all_metrics_match_counting_with_sets():
    corpus = generate_toy_corpus(150)
    parses = generate_random_trees(corpus, 0)
    scores = evaluate(parses, [sentence.tree for sentence in corpus])

    label_pairs = []
    rows = []  # (length, matched spans, gold spans, gold spans that start the sentence)
    for sentence, parse in zip(corpus, parses, strict=True):
        gold_labels = get_label_by_span(sentence.tree)
        predicted_labels = get_label_by_span(parse)
        matches = gold_labels.keys() & predicted_labels.keys()
        label_pairs += [(gold_labels[span], predicted_labels[span]) for span in matches]
        initial_count = sum(start == 0 for start, _ in gold_labels)
        rows.append((len(sentence.words), len(matches), len(gold_labels), initial_count))
    lengths, matched, gold, initial = np.array(rows).T
    v_measure = v_measure_score(*zip(*label_pairs, strict=True))
    short_recall = matched[lengths <= 10].sum() / gold[lengths <= 10].sum()

    assert scores["recall"] == pytest.approx(100 * matched.sum() / gold.sum())
    assert scores["sentence_f1"] == pytest.approx(100 * np.mean(matched / gold))  # Both sides are binary.
    assert scores["v_measure"] == pytest.approx(100 * v_measure)
    assert scores["rvm"] == pytest.approx(scores["recall"] * v_measure)
    assert scores["up_to_length"]["10"]["recall"] == pytest.approx(100 * short_recall)
    assert scores["baselines"]["left_branching"]["recall"] == pytest.approx(100 * initial.sum() / gold.sum())
    assert "labeled_f1" not in scores


@pytest.mark.parametrize(("convention", "sentence_count"), [("evalb", 1), ("jin", 2)])
def test_only_evalb_counts_punctuation_towards_the_length_cutoff(convention, sentence_count):
    ten_words = f"(S {'(NN a) ' * 10} (-NONE- *))"
    ten_words_and_a_period = f"(S {'(NN a) ' * 10} (. .))"
    trees = [ten_words, ten_words_and_a_period, f"(S {'(NN a) ' * 12})"]
    assert evaluate(trees, trees, convention=convention, max_length=10)["sentences"] == sentence_count
    assert evaluate(trees, trees, convention=convention)["up_to_length"]["10"]["sentences"] == sentence_count


def test_only_evalb_scores_one_word_sentences_and_it_never_counts_top():
    gold = [GOLD, "(TOP (S (VP (VB Go)) (. .)))", "(TOP (UH Yes))", "(X (. ?))"]
    parses = [PARSE, "(S (T Go) (T .))", "(TOP (T Yes))", "(X (T ?))"]
    scores = evaluate(parses, gold, convention="evalb")
    assert scores["sentences"] == 3
    assert scores["recall"] == pytest.approx(100 * (3 + 1) / (6 + 2))
    assert scores["precision"] == pytest.approx(100 * (3 + 1) / (6 + 1))
    assert evaluate(parses, gold)["left_out"]["too_short_or_long"] == 3


# jin: S and the first NP of 4 + 4 spans. evalb: those and PRT for ADVP, of 6 + 5.
@pytest.mark.parametrize(("convention", "expected"), [("jin", 200 * 2 / 8), ("evalb", 200 * 3 / 11)])
def test_labeled_f1_requires_equal_labels(convention, expected):
    parse = "(S (NP-1 (T The) (T dog)) (NP (T paid) (QP (T $) (T 5)) (PRT (T today))) (T .))"
    scores = evaluate([parse], [GOLD], convention=convention)
    assert scores["precision"] == 100
    assert scores["labeled_f1"] == pytest.approx(expected)


def test_recall_by_label_lists_the_most_frequent_label_first():
    assert list(evaluate([PARSE], [GOLD])["recall_by_label"].items()) == [("NP", 50), ("S", 100), ("VP", 100)]


def test_recall_by_label_uses_the_head_tag_for_dependencies(tmp_path):
    gold = write_dependencies(tmp_path / "gold.conllu", ["an", "owl", "hoots"], ["D", "N", "V"], [1, 2, -1])
    assert evaluate(["(X an (X owl hoots))"], gold)["recall_by_label"] == {"N": 0, "V": 100}


def test_a_lower_cased_parse_without_punctuation_or_tags_scores_the_same():
    scores = evaluate(["(X (X the dog) (X paid (X $ (X 5 today))))"], [GOLD])
    assert scores["recall"] == 75
    assert scores["precision"] == 60
    assert "rvm" not in scores


@pytest.mark.parametrize("leaf", ["-LRB-", "-U002D-LRB-", "-lrb-"])
def test_every_spelling_of_a_parenthesis_aligns(leaf):
    gold = "(S (NP (DT an) (NN owl)) (-LRB- -LRB-) (VB hoots))"
    assert evaluate([f"(X (T an) (X (T owl) (T {leaf}) (T hoots)))"], [gold])["recall"] == 50


def test_other_tag_sets_use_their_own_punctuation_and_say_so():
    gold = "(X (X (DET a) (NOUN b)) (PUNCT +) (VERB c) (SYM %))"
    scores = evaluate(["(X (X (X (T a) (T b)) (T +)) (X (T c) (T %)))"], [gold], convention="kim")
    assert scores["recall"] == 100
    assert scores["precision"] == 50
    assert "not Penn's" in scores["punctuation"]


def test_an_empty_parse_is_a_sentence_with_no_spans():
    scores = evaluate([PARSE, "(())"], [GOLD, GOLD])
    assert scores["sentences"] == 2
    assert scores["recall"] == 100 * 3 / 8
    assert scores["precision"] == 60


def test_gold_sentences_are_found_among_more_parses():
    assert evaluate(["(X (T other) (T text))", PARSE], [GOLD])["recall"] == 75


def test_find_sentences_pairs_repeats_in_order_and_prefers_exact_words():
    texts = ["A b", "a b", "x", "a b", "a b", "C d"]
    candidates = (Sentence(tuple(text.split()), "parses", line) for line, text in enumerate(texts, start=1))
    expected = [Sentence(tuple(text.split()), "gold", 1) for text in ["a b", "c d .", "a b", "x", "x"]]
    assert [sentence.line for sentence in find_sentences(expected, candidates)] == [2, 6, 4, 3, 3]


@pytest.mark.parametrize(
    ("parses", "message"),
    [
        ([PARSE.replace("dog", "cat")], "trees:1: has 'cat' where trees:1 has 'dog'"),
        ([PARSE.replace("(T paid) ", "")], r"has '\$' where trees:1 has 'paid'"),
        (["(X (T a) (T b))"] * 2, "trees:1: none of the 2 trees"),
    ],
)
def test_different_words_are_refused_with_their_location(parses, message):
    with pytest.raises(TreequorumError, match=message):
        evaluate(parses, [GOLD])


@pytest.mark.parametrize(
    ("heads", "directed", "undirected"),
    [([2, -1, 1, 0], 50, 50), ([-1, 0, 1, 1], 50, 75), ([1, 0, 1, 1], 75, 75)],
    ids=["non-projective", "reversed arc", "cyclic"],
)
def test_attachment_scores_accept_any_predicted_heads(tmp_path, heads, directed, undirected):
    gold = write_dependencies(tmp_path / "gold.conllu", "abcd", "NVNN", [1, -1, 1, 1])
    predicted = write_dependencies(tmp_path / "predicted.conllu", "abcd", "XXXX", heads)
    attachment = evaluate(predicted, gold)["attachment"]
    assert attachment["directed"] == directed
    assert attachment["undirected"] == undirected
    assert attachment["baselines"]["head_is_previous_word"]["directed"] == 25


def test_attachment_skips_punctuation_even_in_a_cycle(tmp_path):
    words = ["a", ",", "b", "c", "."]
    tags = ["N", "PUNCT", "V", "N", "PUNCT"]
    gold = write_dependencies(tmp_path / "gold.conllu", words, tags, [2, 2, -1, 2, 2])
    predicted = write_dependencies(tmp_path / "predicted.conllu", words, tags, [1, 2, -1, 4, 4])
    attachment = evaluate(predicted, gold)["attachment"]
    assert attachment["words"] == 3
    assert attachment["directed"] == pytest.approx(100 * 2 / 3)


def test_attachment_counts_a_scored_symbol_that_the_parse_lacks_as_an_error(tmp_path):
    tags = ["N", "SYM", "V", "PUNCT"]
    gold = write_dependencies(tmp_path / "gold.conllu", ["a", "%", "b", "."], tags, [2, 0, -1, 2])
    predicted = write_dependencies(tmp_path / "predicted.conllu", "ab", "XX", [1, -1])
    attachment = evaluate(predicted, gold)["attachment"]
    assert attachment["words"] == 3
    assert attachment["directed"] == pytest.approx(100 * 2 / 3)
    assert attachment["undirected"] == pytest.approx(100 * 2 / 3)


def test_a_cyclic_gold_sentence_is_left_out_and_counted(tmp_path):
    gold = write_dependencies(tmp_path / "gold.conllu", "abc", "DNV", [1, 1, -1], [1, 2, -1])
    scores = evaluate(["(X (X a b) c)", "(X a (X b c))"], gold)
    assert scores["left_out"]["without_tree"] == 1
    assert scores["recall"] == 50


def test_the_bootstrap_matches_the_normal_interval_and_separates_parsers():
    corpus = generate_toy_corpus(400)
    gold = [sentence.tree for sentence in corpus]
    first = generate_random_trees(corpus, 0)
    second = generate_random_trees(corpus, 1)
    sentence_f1 = [
        100 * len(get_label_by_span(tree).keys() & get_label_by_span(parse).keys()) / len(tree.constituents)
        for tree, parse in zip(gold, first, strict=True)
    ]
    scores = evaluate(first, gold, against=second)
    low, high = scores["intervals"]["sentence_f1"]
    assert (high - low) / 2 == pytest.approx(1.96 * np.std(sentence_f1) / math.sqrt(400), rel=0.1)
    assert scores["comparison"]["f1"]["p_value"] > 0.05

    improved = gold[:99] + first[99:]
    assert evaluate(improved, gold, against=first)["comparison"]["f1"]["p_value"] < 0.01
