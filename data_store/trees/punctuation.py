"""Detect punctuation, and choose where it attaches in a tree."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from data_store.trees.tree import NO_LABEL, Span, Tree

PUNCTUATION_TAG = "PUNCT"

# Unicode punctuation that treebanks often tag as a word: "percent", "and", "number", a possessive.
_WORD_SYMBOLS = frozenset("%‰٪％&＆#@§*/\\_†′″'’")
_BRACKETS = "() [] {} （） ［］ ｛｝ 【】 〔〕 〈〉 《》 「」 『』 ⟨⟩ ¿? ¡!"
_CLOSING_MARKS: dict[str, tuple[str, ...]] = {
    **{pair[0]: (pair[1],) for pair in _BRACKETS.split()},
    **{quote: (quote,) for quote in ('"', "''", "”")},
    "``": ("''",),
    "`": ("'",),
    "‘": ("’",),
    "“": ("”",),
    "„": ("“", "”"),
    "«": ("»",),
    "»": ("«", "»"),
    "‹": ("›",),
}


@lru_cache(maxsize=1 << 16)
def is_punctuation(word: str) -> bool:
    # Unicode classifies the backtick as a symbol, but corpora use it as an opening quote.
    return all(unicodedata.category(character)[0] == "P" or character == "`" for character in word)


def find_paired_marks(words: Sequence[str]) -> list[Span]:
    """Return the span from each opening bracket or quote through its closing mark, inner pairs first."""
    pairs = []
    open_positions: list[int] = []
    for position, word in enumerate(words):
        matches = open_positions and [
            start for start in open_positions if word in _CLOSING_MARKS[words[start]]
        ]
        if matches:
            pairs.append((matches[-1], position + 1))
            del open_positions[open_positions.index(matches[-1]) :]
        elif word in _CLOSING_MARKS:
            # With an odd count of one symmetric quote, it is unknown which occurrence opens.
            is_ambiguous = _CLOSING_MARKS[word] == (word,) and words[position:].count(word) % 2 == 1
            if not is_ambiguous:
                open_positions.append(position)
    return pairs


def find_marks(words: Sequence[str]) -> list[bool]:
    """Return whether each word is a mark: punctuation that is not read as a word, as `%` and `&` are."""
    is_mark = [is_punctuation(word) and word not in _WORD_SYMBOLS for word in words]
    for _, end in find_paired_marks(words):
        is_mark[end - 1] = True
    return is_mark


def count_preceding_words(words: Sequence[str]) -> list[int]:
    """Return the count of words, without marks, before each of the `len(words) + 1` boundaries."""
    return list(accumulate((not is_mark for is_mark in find_marks(words)), initial=0))


def raise_punctuation(tree: Tree) -> Tree:
    """Attach each mark to the lowest node that has words on both sides of it, or else to the root.

    Paired marks instead become the first and last children of the phrase that they enclose, unless a
    phrase of `tree` crosses it. The spans over the other words, which are what is scored, do not change.
    """
    word_counts = count_preceding_words(tree.words)
    if word_counts[-1] == len(tree.words):
        return tree
    positions = [index for index in range(len(tree.words)) if word_counts[index] < word_counts[index + 1]]
    # Both dictionaries are keyed by spans that count words only. A parent's label precedes its child's.
    root = (0, len(positions))
    labels: dict[Span, str] = {}
    for start, end, label in tree.constituents:
        labels.setdefault((word_counts[start], word_counts[end]), label)
    extents = {
        (first, last): (positions[first], positions[last - 1] + 1)
        for first, last in labels
        if last - first > 1
    }
    extents[root] = (0, len(tree.words))

    for pair_start, pair_end in find_paired_marks(tree.words):
        first = word_counts[pair_start]
        last = word_counts[pair_end]
        is_crossed = any(start < first < end < last or first < start < last < end for start, end in extents)
        if first == last or is_crossed:
            continue
        extents.setdefault((first, last), (pair_start, pair_end))
        for (start, end), (token_start, token_end) in reversed(extents.items()):
            if start <= first and last <= end:
                extents[start, end] = (min(token_start, pair_start), max(token_end, pair_end))
                if (start, end) in labels:  # A new phrase takes the label of its parent.
                    labels.setdefault((first, last), labels[start, end])
    constituents = [(*extent, labels[span]) for span, extent in extents.items()]
    return Tree.from_spans(tree.words, tree.tags, constituents)


def restore_words(tree: Tree, words: Sequence[str], kept_positions: Sequence[int]) -> Tree:
    """Extend a tree over some of a sentence's words to the whole sentence.

    Args:
        tree: The tree over the words at `kept_positions`.
        words: All words of the sentence.
        kept_positions: The positions in `words` of the tree's words, in increasing order.

    Returns:
        A tree over `words`, flat if no word was kept. A restored word is attached as high as possible.
        Its tag is `PUNCTUATION_TAG` if it is punctuation and `NO_LABEL` otherwise.
    """
    if len(kept_positions) == len(words):
        return tree
    tags = [PUNCTUATION_TAG if is_punctuation(word) else NO_LABEL for word in words]
    for position, tag in zip(kept_positions, tree.tags, strict=True):
        tags[position] = tag
    spans = []
    for start, end, label in tree.constituents:
        if end - start == len(kept_positions):
            spans.append((0, len(words), label))
        else:
            spans.append((kept_positions[start], kept_positions[end - 1] + 1, label))
    return Tree.from_spans(words, tags, spans)
