"""The consensus methods and the shared categories, through `treequorum.aggregate`."""

import random

import pytest
from bracketings import enumerate_bracketings, get_spans
from toy import generate_toy_corpus

import treequorum
from data_store.formats.corpus import read_trees
from data_store.trees import EMPTY_TREE, MAX_SENTENCE_WORDS, Sentence, Tree, format_tree
from data_store.trees.escapes import unescape
from evaluation.consensus.tree_files import merge_parses, merge_scanned_files

WORD_COUNT = 7
BRACKETINGS = enumerate_bracketings(0, WORD_COUNT)


def merge_bracketings(members, word_count=WORD_COUNT, **options):
    """Return the spans of the consensus of `members`, each of which is a set of spans."""
    words = "abcdefg"[:word_count]
    trees = [Tree.from_spans(words, "T" * word_count, [(*span, "X") for span in spans]) for spans in members]
    (consensus,) = treequorum.aggregate([[format_tree(tree)] for tree in trees], **options)
    return get_spans(consensus)


def sample_members(seed):
    return random.Random(seed).choices(BRACKETINGS, k=4)


def has_split(spans, start, split, end):
    children = [(start, split), (split, end)]
    return all(child in spans or child[1] - child[0] == 1 for child in children)


@pytest.mark.parametrize("seed", range(40))
def test_pioc_splits_each_span_where_the_most_members_do(seed):
    members = sample_members(seed)
    consensus = merge_bracketings(members, method="pioc")
    assert consensus in BRACKETINGS
    for start, end in consensus:
        splits = range(start + 1, end)
        votes = {split: sum(has_split(member, start, split, end) for member in members) for split in splits}
        (chosen_split,) = (split for split in splits if has_split(consensus, start, split, end))
        assert votes[chosen_split] == max(votes.values())


@pytest.mark.parametrize("seed", range(40))
def test_tree_average_maximizes_the_span_votes(seed):
    members = sample_members(seed)

    def count_votes(spans):
        return sum(len(spans & member) for member in members)

    consensus = merge_bracketings(members, method="tree-average")
    assert consensus in BRACKETINGS
    assert count_votes(consensus) == max(map(count_votes, BRACKETINGS))


@pytest.mark.parametrize("method", ["pioc", "tree-average"])
def test_the_bracketing_does_not_depend_on_the_order_of_members(method):
    for seed in range(40):
        members = sample_members(seed)
        shuffled_members = random.Random(seed).sample(members, len(members))
        assert merge_bracketings(shuffled_members, method=method) == merge_bracketings(members, method=method)


def test_pioc_crosses_no_member_span_when_no_split_has_votes():
    members = [{(0, 5), (0, 2), (3, 5)}] * 2
    assert {(0, 2), (3, 5)} < merge_bracketings(members, word_count=5)


@pytest.mark.parametrize(("left_count", "expected"), [(13, {(0, 3)}), (14, {(0, 3), (0, 2)})])
def test_flatten_keeps_short_spans_flat_up_to_a_margin_of_three_tenths(left_count, expected):
    members = [{(0, 3), (0, 2)}] * left_count + [{(0, 3), (1, 3)}] * (20 - left_count)
    assert merge_bracketings(members, word_count=3, flatten=True) == expected


def corrupt_labels(trees, rng):
    """Rename the labels of `trees` by a random permutation, and replace a fifth of them at random."""
    labels = {tag for tree in trees for tag in tree.tags}
    labels |= {label for tree in trees for _, _, label in tree.constituents}
    new_names = rng.sample([f"C{index}" for index in range(len(labels))], len(labels))
    renaming = dict(zip(sorted(labels), new_names, strict=True))

    def rename(label):
        return rng.choice(new_names) if rng.random() < 0.2 else renaming[label]

    lines = []
    for tree in trees:
        constituents = tuple((start, end, rename(label)) for start, end, label in tree.constituents)
        lines.append(format_tree(Tree(tree.words, tuple(map(rename, tree.tags)), constituents)))
    return lines


def test_categories_are_aligned_across_noisy_members_in_any_order():
    rng = random.Random(0)
    gold = [sentence.tree for sentence in generate_toy_corpus(200)]
    members = [corrupt_labels(gold, rng) for _ in range(5)]
    consensus = treequorum.aggregate(members)
    assert treequorum.evaluate(members[0], gold)["v_measure"] < 70
    assert treequorum.evaluate(consensus, gold)["v_measure"] > 90
    for _ in range(3):
        assert treequorum.aggregate(rng.sample(members, len(members))) == consensus


def test_members_may_omit_punctuation_and_change_case():
    punctuated = "(S (A (T The) (T dog)) (T ,) (B (T ran) (T off)) (T .))"
    unpunctuated = "(X (X the dog) (X ran off))"
    (tree,) = treequorum.aggregate([[unpunctuated], [punctuated], [unpunctuated]])
    assert tree.words == ("The", "dog", ",", "ran", "off", ".")
    assert get_spans(tree) == {(0, 6), (0, 2), (3, 5)}


def test_an_empty_parse_casts_no_vote():
    tree = Tree(("a", "b", "c"), ("A", "B", "C"), ((0, 3, "S"), (0, 2, "P")))
    parse = Sentence(tree.words, "parsed.trees", 1, tree)
    empty_parse = Sentence((), "empty.trees", 1)
    members = [[empty_parse, empty_parse], [parse, empty_parse], [empty_parse, empty_parse]]
    assert merge_parses(members, "pioc") == [tree, EMPTY_TREE]


def test_the_flat_tree_of_an_overlong_sentence_stays_flat():
    words = ["word"] * (MAX_SENTENCE_WORDS + 1)
    flat_tree = Tree.from_spans(words, ["X"] * len(words), [])
    assert treequorum.aggregate([[flat_tree], [flat_tree]]) == [flat_tree]


@pytest.mark.parametrize(
    ("other_member", "message"), [(["(X a b)"] * 2, "has 2 trees"), (["(X a c)"], "'c' where")]
)
def test_members_with_different_sentences_are_rejected(other_member, message):
    with pytest.raises(treequorum.TreequorumError, match=message):
        treequorum.aggregate([["(X a b)"], other_member])


def write_members(directory, texts):
    paths = [directory / f"{index}.trees" for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return paths


def generate_member_text(rng):
    """Return random trees with unary chains, flat phrases, escapes and a one-word sentence."""
    lines = ["(S (T0 yes))"]
    for words in (["-LRB-", "é", "*", "0", "犬", ".", "-RRB-"], "abcdefg", "aaaaaaa"):
        spans = [span for span in [*rng.choice(BRACKETINGS), (2, 3)] for _ in range(rng.randrange(3))]
        labeled_spans = [(*span, rng.choice(["NP", "NP-SBJ-1", "vp", "N"])) for span in spans]
        tags = rng.choices([",", "T0", "T10", "N"], k=WORD_COUNT)
        lines.append(format_tree(Tree.from_spans(list(map(unescape, words)), tags, labeled_spans)))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("method", ["pioc", "tree-average"])
@pytest.mark.parametrize("seed", range(10))
def test_scanned_files_merge_to_the_trees_of_the_general_reader(tmp_path, seed, method):
    rng = random.Random(seed)
    paths = write_members(tmp_path, [generate_member_text(rng) for _ in range(3)])
    expected = merge_parses([read_trees([path]) for path in paths], method)
    assert merge_scanned_files(paths, method) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "(())\n",
        "(S (A a) (B b)\n",
        "(S (A a) (B b)))\n",
        "(S (A a)\n  (B b))\n",
        "(S (A a) b)\n",
        "(S (A a) (B b c))\n",
        "((A a) (B b))\n",
        "(A a)\n",
        "(a (b c))\n",
        "(ROOT (S (A a) (B b)))\n",
        "(S (A a) (-NONE- b))\n",
        "(S (A a) (LONG-LABEL b))\n",
        "(S (A a) (Ä b))\n",
        "(S (A a) (B e\N{COMBINING ACUTE ACCENT}))\n",
        "(S (A a) (B b\N{NO-BREAK SPACE}c))\n",
        "(S " * 1_001 + "(A a) (B b)" + ")" * 1_001 + "\n",
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_other_layouts_are_left_to_the_general_reader(tmp_path, text):
    assert merge_scanned_files(write_members(tmp_path, [text, text]), "pioc") is None


@pytest.mark.parametrize(
    "second_text",
    ["(S (A a) (B b))\n(S (A c) (B d) (C x))\n", "(S (A a) (B b) (C c))\n(S (A d) (B e))\n"],
    ids=["other word", "other boundary"],
)
def test_files_with_different_sentences_are_left_to_the_general_reader(tmp_path, second_text):
    paths = write_members(tmp_path, ["(S (A a) (B b))\n(S (A c) (B d) (C e))\n", second_text])
    assert merge_scanned_files(paths, "pioc") is None
