"""The export format of the NEGRA and TIGER treebanks, versions 3 and 4."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from data_store.errors import TreequorumError
from data_store.trees import Sentence, Tree, escape, is_punctuation

_HEADER = re.compile(r"\s*#(?:BOS\s+\d|FORMAT\s+\d|BOT\s+[A-Z]+\s*$)")
_PHRASE_ID = re.compile(r"#[5-9]\d\d|#\d{4}")
_ROOT_ID = "#0"


class _Node(NamedTuple):
    """One row of a sentence. `name` is a word, or a phrase's ID such as `#500`."""

    line_number: int
    name: str
    label: str
    parent_id: str


def detect_negra(head_lines: list[str]) -> bool:
    """Return whether a file's first lines are in the export format."""
    return any(map(_HEADER.match, head_lines))


def read_negra(lines: Iterable[str], path: str) -> Iterator[Sentence]:
    """Read the sentences between `#BOS` and `#EOS`. A discontinuous phrase is not a constituent."""
    nodes: list[_Node] | None = None  # None between sentences.
    first_line = 0
    identifier = ""
    for line_number, line in enumerate(lines, start=1):
        fields = line.split()
        if not fields or fields[0] == "%%":
            continue
        if fields[0] == "#BOS":
            if nodes is not None:
                break
            nodes = []
            first_line = line_number
            identifier = "".join(fields[1:2])
        elif fields[0] == "#EOS":
            if nodes is None:
                raise TreequorumError(f"{path}:{line_number}: the sentence that ends here has no #BOS")
            tree = _build_tree(nodes, path)
            if tree.words:
                yield Sentence(tree.words, path, first_line, tree, identifier=identifier)
            nodes = None
        elif nodes is not None:
            nodes.append(_parse_node(fields, line_number, path))
    if nodes is not None:
        raise TreequorumError(f"{path}:{first_line}: the sentence that starts here has no #EOS")


def _parse_node(fields: list[str], line_number: int, path: str) -> _Node:
    for label_column in (1, 2):  # Version 4 has a lemma column before the label.
        parent_column = label_column + 3
        if len(fields) > parent_column and fields[parent_column].isdecimal():
            return _Node(line_number, fields[0], escape(fields[label_column]), f"#{fields[parent_column]}")
    raise TreequorumError(f"{path}:{line_number}: expected word, tag, morphology, edge and parent")


def _build_tree(nodes: list[_Node], path: str) -> Tree:
    phrases = {node.name: node for node in nodes if _PHRASE_ID.fullmatch(node.name)}
    leaves = [node for node in nodes if node.name not in phrases]
    # Punctuation attached to the root does not make the phrase around it discontinuous.
    is_unattached = [leaf.parent_id == _ROOT_ID and is_punctuation(leaf.name) for leaf in leaves]
    spans = []
    # Reversed, a parent precedes its only child, which is the order of a unary chain.
    for phrase_id, positions in reversed(_find_phrase_positions(leaves, phrases, path).items()):
        start = positions[0]
        end = positions[-1] + 1
        if end - start == len(positions) + sum(is_unattached[start:end]):
            spans.append((start, end, phrases[phrase_id].label))
    return Tree.from_spans([leaf.name for leaf in leaves], [leaf.label for leaf in leaves], spans)


def _find_phrase_positions(leaves: list[_Node], phrases: dict[str, _Node], path: str) -> dict[str, list[int]]:
    """Return the positions of the words under each phrase, by phrase ID."""
    positions_by_phrase: dict[str, list[int]] = {}
    for position, leaf in enumerate(leaves):
        ancestor_id = leaf.parent_id
        while ancestor_id != _ROOT_ID:
            if ancestor_id not in phrases:
                raise TreequorumError(f"{path}:{leaf.line_number}: the ancestor {ancestor_id} is not defined")
            positions = positions_by_phrase.setdefault(ancestor_id, [])
            if positions and positions[-1] == position:
                raise TreequorumError(f"{path}:{leaf.line_number}: the ancestor {ancestor_id} is in a cycle")
            positions.append(position)
            ancestor_id = phrases[ancestor_id].parent_id
    return positions_by_phrase
