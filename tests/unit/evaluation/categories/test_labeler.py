"""`TreeLabeler` against the categories of the grammar that generated the corpus."""

import numpy as np
import pytest
from sklearn.metrics import homogeneity_score
from toy import WORDS, generate_toy_corpus

from data_store.embeddings.chunks import hash_word
from data_store.trees import Tree
from evaluation.categories.labeler import SENTENCE_LABEL, TreeLabeler
from evaluation.categories.words import WordSequence

GOLD_TREES = [sentence.tree for sentence in generate_toy_corpus(600)]
TRAINING_TREES = GOLD_TREES[:450]
TEST_TREES = GOLD_TREES[450:]


def embed_trees(trees, noise=0.6):
    """Each word's vector is its tag's mean plus noise. Punctuation has a mean of its own."""
    rng = np.random.default_rng(0)
    means = dict(zip([*WORDS, "."], rng.normal(size=(len(WORDS) + 1, 16)), strict=True))
    vectors = np.array([means[tag] for tree in trees for tag in tree.tags])
    return WordSequence(
        (vectors + rng.normal(0, noise, vectors.shape)).astype(np.float16),
        np.array([hash_word(word) for tree in trees for word in tree.words]),
        np.array([len(tree.words) for tree in trees]),
    )


def fit_labeler(trees, noise=0.6):
    return TreeLabeler.fit(embed_trees(trees, noise), trees, max_tag_count=45, max_label_count=8)


def list_tags(trees):
    return [tag for tree in trees for tag in tree.tags]


def list_inner_labels(trees):
    return [label for tree in trees for _, _, label in tree.constituents[1:]]


@pytest.fixture(scope="module")
def labeler():
    return fit_labeler(TRAINING_TREES)


@pytest.fixture(scope="module")
def labeled_trees(labeler):
    return labeler.label_trees(embed_trees(TEST_TREES), TEST_TREES)


def test_each_tag_holds_one_word_class_in_new_sentences(labeled_trees):
    assert homogeneity_score(list_tags(TEST_TREES), list_tags(labeled_trees)) > 0.95


def test_each_label_holds_mostly_one_phrase_category_in_new_sentences(labeled_trees):
    assert homogeneity_score(list_inner_labels(TEST_TREES), list_inner_labels(labeled_trees)) > 0.6


def test_only_whole_sentences_have_the_sentence_label(labeled_trees):
    assert {tree.constituents[0][2] for tree in labeled_trees} == {SENTENCE_LABEL}
    assert SENTENCE_LABEL not in list_inner_labels(labeled_trees)


def test_the_labels_of_a_sentence_do_not_depend_on_the_other_sentences(labeler, labeled_trees):
    words = embed_trees(TEST_TREES)
    offset = words.lengths[0]
    rest = WordSequence(words.vectors[offset:], words.hashes[offset:], words.lengths[1:])
    assert labeler.label_trees(rest, TEST_TREES[1:]) == labeled_trees[1:]


def test_punctuation_at_the_edge_of_a_span_does_not_change_its_label(labeler):
    spans = [(0, 5, "X"), (0, 4, "X"), (0, 3, "X"), (0, 2, "X")]
    tree = Tree.from_spans(["the", "dog", ",", "sing", "."], ["Det", "Noun", ".", "Intr", "."], spans)
    (labeled_tree,) = labeler.label_trees(embed_trees([tree]), [tree])
    labels = [label for _, _, label in labeled_tree.constituents]
    assert labels[:2] == [SENTENCE_LABEL] * 2
    assert labels[2] == labels[3]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("words", [["a"], ["a", "b"], ["a", "a", "a"], ["!", "?"]])
def test_a_corpus_of_one_sentence_with_equal_vectors_is_labelled(words):
    trees = [Tree.from_spans(words, ["Det"] * len(words), [])]
    (tree,) = fit_labeler(trees, noise=0).label_trees(embed_trees(trees, noise=0), trees)
    assert tree.tags == ("W0",) * len(words)
