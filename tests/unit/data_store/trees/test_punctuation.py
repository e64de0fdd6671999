"""Where `raise_punctuation` attaches marks, on examples and on every bracketing of short sentences."""

import pytest
from bracketings import enumerate_bracketings

from data_store.trees import Tree
from data_store.trees.punctuation import find_paired_marks, raise_punctuation
from evaluation.consensus.validation import check_tree


def parse_brackets(text):
    """Read a tree in which `<` and `>` delimit the phrases."""
    words = []
    starts = []
    spans = []
    for token in text.split():
        if token == "<":
            starts.append(len(words))
        elif token == ">":
            spans.append((starts.pop(), len(words), "P"))
        else:
            words.append(token)
    return Tree.from_spans(words, ["W"] * len(words), spans)


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("< a < b < c . > > >", "< a < b c > . >"),
        ("< < a < b , > > < c d > >", "< < a b > , < c d > >"),
        ("< < a ( > < b < c ) > > >", "< a < ( b c ) > >"),
        ("< < < a ( > b > < ) c > >", "< < a < ( b ) > > c >"),
        ("< < < `` a > < b , > > < '' < c d > > >", "< < `` a b , '' > < c d > >"),
        ("< « < a < b » > > >", "< « a b » >"),
        ("< < a < ( b > > < c ) > >", "< < a ( b > c ) >"),
        ("< a < 5 % > >", "< a < 5 % > >"),
        ("< ! < ? . > >", "< ! ? . >"),
    ],
    ids=["final", "medial", "pair", "one word", "quote", "root", "crossed", "word symbol", "no word"],
)
def test_marks_attach_high_and_pairs_become_sisters(tree, expected):
    assert raise_punctuation(parse_brackets(tree)) == parse_brackets(expected)


@pytest.mark.parametrize("sentence", ['a ( b " c " ) d', ", a ( ) b c .", "( a ) ( b c ) d"])
def test_the_spans_over_words_never_change(sentence):
    words = sentence.split()

    def extract_phrases(tree):
        phrases = ("".join(filter(str.isalpha, words[start:end])) for start, end, _ in tree.constituents)
        return {phrase for phrase in phrases if len(phrase) > 1}

    for spans in enumerate_bracketings(0, len(words)):
        tree = Tree.from_spans(words, words, [(*span, "P") for span in spans])
        raised_tree = raise_punctuation(tree)
        check_tree(raised_tree)
        assert extract_phrases(raised_tree) == extract_phrases(tree)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("( a [ b ] )", [(2, 5), (0, 6)]),
        ("( a [ b ) ]", [(0, 5)]),
        ('" a " b " c "', [(0, 3), (4, 7)]),
        ("„ a “ b “ c ”", [(0, 3), (4, 7)]),
        ("1 ) a", []),
    ],
)
def test_paired_marks_nest(sentence, expected):
    assert find_paired_marks(sentence.split()) == expected
