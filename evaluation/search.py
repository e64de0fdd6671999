"""Find the nodes of trees that match a Tgrep pattern, with NLTK's engine."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nltk.tgrep import TgrepException, tgrep_compile
from nltk.tree import ParentedTree
from pyparsing import ParseBaseException

from data_store.errors import TreequorumError
from data_store.io.lines import compose_characters
from data_store.trees import Tree
from data_store.trees.nodes import NodeKind, TreeNode, list_nodes
from evaluation.consensus.parse import Parse


@dataclass(frozen=True)
class Match:
    """A node that matches a pattern. `str(match)` is its bracketed subtree.

    Attributes:
        sentence: The sentence's number in the run or file, counted from 1.
        parse: The whole sentence's parse.
        start: The position of the node's first word, counted from 0.
        end: The position after its last word.
        tree: The subtree. For a word, it is the word under its tag.
        support: The support of the phrase, or of the smallest phrase around a word or tag.
            None if the input has no support.
    """

    sentence: int
    parse: Parse
    start: int
    end: int
    tree: Tree
    support: float | None

    @property
    def label(self) -> str:
        """The category of the phrase or word."""
        return self.tree.constituents[0][2] if self.tree.constituents else self.tree.tags[0]

    def __str__(self) -> str:
        return str(self.tree)

    def to_json(self) -> str:
        record = {
            "sentence": self.sentence,
            "id": self.parse.identifier,
            "start": self.start,
            "end": self.end,
            "label": self.label,
            "support": self.support,
            "text": " ".join(self.tree.words),
            "tree": str(self.tree),
            "words": self.parse.tree.words,
        }
        return json.dumps(record, ensure_ascii=False)


def iter_matches(parses: Iterable[Parse], pattern: str, min_support: float = 0.0) -> Iterator[Match]:
    """Yield each node that matches `pattern` and has at least `min_support`, in the order of the text."""
    try:
        predicate = tgrep_compile(compose_characters(pattern))
    except ParseBaseException as error:
        raise _build_pattern_error(pattern, f"unexpected text at character {error.column}") from error
    except (TgrepException, ValueError) as error:
        raise _build_pattern_error(pattern, error) from error

    for number, parse in enumerate(parses, start=1):
        if min_support and parse.tree.words and not parse.support:
            raise TreequorumError(
                f"--min-support needs a run, or the JSON lines of `parse`; sentence {number} has no support"
            )
        nodes = list_nodes(parse.tree)
        try:
            indices = [index for index, node in enumerate(_build_nltk_nodes(nodes)) if predicate(node)]
        except TgrepException as error:  # NLTK reports an undefined macro or node name only here.
            raise _build_pattern_error(pattern, error) from error
        except RecursionError as error:
            raise TreequorumError(f"sentence {number}: its tree is too deep for NLTK's Tgrep") from error
        supports = _list_supports(nodes, parse.support)
        for index in indices:
            support = supports[index]
            if support is None or support >= min_support:
                node = nodes[index]
                subtree = _extract_subtree(parse.tree, nodes, index)
                yield Match(number, parse, node.start, node.end, subtree, support)


def _build_pattern_error(pattern: str, reason: object) -> TreequorumError:
    return TreequorumError(
        f"{pattern!r} is not a valid Tgrep pattern ({reason}); put a word with punctuation in double quotes"
    )


def _build_nltk_nodes(nodes: Sequence[TreeNode]) -> list[ParentedTree]:
    """Return each node in NLTK's form. A word is a node too: as a string, it has no parent or neighbour."""
    nltk_nodes = [ParentedTree(node.label, []) for node in nodes]
    for node, nltk_node in zip(nodes, nltk_nodes, strict=True):
        if node.parent is not None:
            nltk_nodes[node.parent].append(nltk_node)
    return nltk_nodes


def _list_supports(nodes: Sequence[TreeNode], phrase_supports: Sequence[float]) -> list[float | None]:
    remaining_supports = iter(phrase_supports)
    supports: list[float | None] = []
    for node in nodes:
        if node.kind is NodeKind.PHRASE or node.parent is None:
            supports.append(next(remaining_supports, None))
        else:
            supports.append(supports[node.parent])
    return supports


def _extract_subtree(tree: Tree, nodes: Sequence[TreeNode], index: int) -> Tree:
    start = nodes[index].start
    end = nodes[index].end
    constituents = tuple(
        (node.start - start, node.end - start, node.label)
        for node in nodes[index:]
        if node.kind is NodeKind.PHRASE and node.start < end
    )
    return Tree(tree.words[start:end], tree.tags[start:end], constituents)
