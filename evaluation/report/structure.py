"""Statistics of trees that need no treebank: category usage, branching direction and embedding depth."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from data_store.trees import ROOT_HEAD, Constituent, Span, Tree, is_punctuation
from evaluation.metrics.word_structure import compute_word_structure

_MAX_PHRASE_WORDS = 5
_TYPICAL_WORD_COUNT = 4
_TYPICAL_PHRASE_COUNT = 2

_Production = tuple[Constituent, list[Constituent]]
"""A node and its children. A word is the child `(position, position + 1, tag)`."""


@dataclass
class CategoryUsage:
    """How often a category is the tag of each word, and the label of each phrase and of each rule.

    A rule's key is the categories of its children. A long phrase is counted by its first and last words.
    """

    words: Counter[str] = field(default_factory=Counter)
    phrases: Counter[str] = field(default_factory=Counter)
    rules: Counter[tuple[str, ...]] = field(default_factory=Counter)

    @property
    def node_count(self) -> int:
        return self.words.total() + self.phrases.total()

    def list_common_phrases(self, limit: int) -> list[tuple[str, int]]:
        """Return the most frequent phrases with their counts; of equally frequent ones, the shortest."""
        return heapq.nsmallest(limit, self.phrases.items(), key=lambda item: (-item[1], len(item[0])))

    def list_typical_words(self) -> list[str]:
        """Return a few frequent words, or phrases if the category labels more phrases than words."""
        if self.words.total() >= self.phrases.total():
            return [word for word, _ in self.words.most_common(_TYPICAL_WORD_COUNT)]
        return [phrase for phrase, _ in self.list_common_phrases(_TYPICAL_PHRASE_COUNT)]


def count_categories(trees: Iterable[Tree]) -> dict[str, CategoryUsage]:
    """Return the usage of each category in `trees`, the most frequent category first."""
    usages: dict[str, CategoryUsage] = defaultdict(CategoryUsage)
    for tree in trees:
        for tag, word in zip(tree.tags, tree.words, strict=True):
            usages[tag].words[word] += 1
        for (start, end, label), children in _list_productions(tree):
            usage = usages[label]
            usage.rules[tuple(child_label for _, _, child_label in children)] += 1
            usage.phrases[_abbreviate_phrase(tree.words[start:end])] += 1
    return dict(sorted(usages.items(), key=lambda item: -item[1].node_count))


def find_branching_directions(tree: Tree, word_positions: Sequence[int] | None = None) -> dict[Span, str]:
    """Return the direction of each phrase that has two children and three or more words.

    It is "left" if the first child has more words, "right" if the second has, and otherwise "neither".
    A phrase with more children has no direction.

    Args:
        tree: The tree.
        word_positions: The positions of the tokens that count as words; by default, all but punctuation.
            The returned spans count only these.
    """
    if word_positions is None:
        word_positions = [position for position, word in enumerate(tree.words) if not is_punctuation(word)]
    directions = {}
    for (start, _, _), children in _list_productions(tree):
        tokens = (start, *(end for _, end, _ in children))
        boundaries = sorted({bisect_left(word_positions, token) for token in tokens})
        if len(boundaries) != 3 or boundaries[-1] - boundaries[0] < 3:
            continue
        first, split, last = boundaries
        difference = (split - first) - (last - split)
        directions[first, last] = "neither" if difference == 0 else "left" if difference > 0 else "right"
    return directions


def count_head_directions(tree: Tree, heads: Sequence[int] | None) -> Counter[str]:
    """Count the words, without punctuation, whose head is before them and after them."""
    return Counter(
        "head first" if head < position else "head last"
        for position, head in enumerate(heads or ())
        if head != ROOT_HEAD and not is_punctuation(tree.words[position])
    )


def compute_embedding_depth(tree: Tree) -> int:
    """Return the greatest depth of centre-embedding of any word in `tree`."""
    spans = [(start, end) for start, end, _ in tree.constituents]
    return max(compute_word_structure(len(tree.words), spans).depth, default=1)


def _abbreviate_phrase(words: Sequence[str]) -> str:
    return " ".join(words if len(words) <= _MAX_PHRASE_WORDS else [*words[:2], "…", *words[-2:]])


def _list_productions(tree: Tree) -> list[_Production]:
    """Return each node that has two or more children, with those children, in pre-order."""
    # For each word position: the widest node visited so far that starts there.
    widest_nodes = [(position, position + 1, tag) for position, tag in enumerate(tree.tags)]
    productions = []
    for node in reversed(tree.constituents):
        start, end, _ = node
        children = []
        position = start
        while position < end:
            child = widest_nodes[position]
            children.append(child)
            position = child[1]
        widest_nodes[start] = node
        if len(children) > 1:
            productions.append((node, children))
    return productions[::-1]
