"""The tokens of many trees as arrays. Array operations are several times faster than a loop over brackets."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from data_store.errors import TreequorumError
from data_store.formats.tokenization import escape_number_spaces

if TYPE_CHECKING:
    from jaxtyping import Bool, Int, Shaped

MAX_NESTING = 2_000

OPEN = 1
ATOM = 0
CLOSE = -1


@dataclass(frozen=True)
class TokenTable:
    """The brackets and atoms (labels and words) of a sequence of whole trees.

    Attributes:
        text: The text of each token.
        initial: The first code point of each token, which is much faster to compare than `text`.
        kind: `OPEN`, `ATOM` or `CLOSE`, which is also the token's change to the nesting depth.
        depth: The nesting depth after each token.
        roots: The index of each tree's first token.
        tree_lines: The line number on which each tree starts.
    """

    text: Shaped[np.ndarray, " tokens"]
    initial: Int[np.ndarray, " tokens"]
    kind: Int[np.ndarray, " tokens"]
    depth: Int[np.ndarray, " tokens"]
    roots: Int[np.ndarray, " trees"]
    tree_lines: Int[np.ndarray, " trees"]

    @classmethod
    def from_lines(cls, lines: list[str], first_line: int) -> TokenTable:
        """Tokenize `lines`, the first of which has line number `first_line`."""
        lines = list(map(escape_number_spaces, lines))
        source = "\n".join(lines)
        code_points = np.frombuffer(source.encode("utf-32-le", "surrogatepass"), "<u4")
        offsets = _find_token_offsets(code_points)
        initial = code_points[offsets]
        kind = (initial == ord("(")).astype(np.int8) - (initial == ord(")"))

        atoms = source.replace("(", " ").replace(")", " ").split()
        text = np.array([None, "(", ")"])[kind]  # Indexed by ATOM (0), OPEN (1) and CLOSE (-1).
        text[kind == ATOM] = np.fromiter(map(sys.intern, atoms), object, len(atoms))

        depth = kind.cumsum()
        # The tokens preceded by depth 0: each starts a tree, or is outside any tree.
        top_level = np.flatnonzero(depth == kind)
        line_ends = (np.fromiter(map(len, lines), np.int64, len(lines)) + 1).cumsum()
        line_numbers = first_line + line_ends.searchsorted(offsets[top_level], "right")
        return cls(text, initial, kind, depth, top_level, line_numbers)

    @property
    def is_well_formed(self) -> bool:
        """Whether the brackets balance, nothing is outside a tree, and no node is `()` or `(atom)`."""
        is_balanced = self.kind.sum() == 0 and (self.kind[self.roots] == OPEN).all()
        has_empty_node = (((self.kind == OPEN) | self.is_first_atom) & (self.next_kind == CLOSE)).any()
        return bool(is_balanced and not has_empty_node)

    @cached_property
    def tree_index(self) -> Int[np.ndarray, " tokens"]:
        """The tree that each token belongs to."""
        return np.repeat(np.arange(len(self.roots)), np.diff(self.roots, append=len(self.kind)))

    @cached_property
    def next_kind(self) -> Int[np.ndarray, " tokens"]:
        return np.concatenate((self.kind, [CLOSE]), dtype=np.int8)[1:]

    @cached_property
    def is_first_atom(self) -> Bool[np.ndarray, " tokens"]:
        """The atoms that directly follow an opening bracket: the labels, if the tree has labels."""
        return (self.kind == ATOM) & _shift_right(self.kind == OPEN)

    @cached_property
    def is_second_of_pair(self) -> Bool[np.ndarray, " tokens"]:
        """The second atoms of nodes with exactly two: the tagged words, if the tree has labels."""
        return (self.kind == ATOM) & _shift_right(self.is_first_atom) & (self.next_kind == CLOSE)

    @cached_property
    def is_metadata(self) -> Bool[np.ndarray, " tokens"]:
        """The leaves of CorpusSearch's `(ID name)` and `(CODE comment)` nodes."""
        has_tag_initial = _shift_right((self.initial == ord("I")) | (self.initial == ord("C")))
        is_metadata = self.is_second_of_pair & has_tag_initial
        tags = self.text[np.flatnonzero(is_metadata) - 1]
        is_metadata[is_metadata] = (tags == "ID") | (tags == "CODE")
        return is_metadata

    def count_per_tree(self, mask: Bool[np.ndarray, " tokens"]) -> Int[np.ndarray, " trees"]:
        return np.add.reduceat(mask, self.roots, dtype=np.int32)

    def check_balance(self, path: str) -> None:
        """Raise an error that names the line of a stray token, or of a tree that is unclosed or too deep."""
        stray = np.flatnonzero(self.kind[self.roots] != OPEN)
        if len(stray):
            token = self.text[self.roots[stray[0]]]
            raise TreequorumError(
                f"{path}:{self.tree_lines[stray[0]]}: {token!r} is outside any tree; "
                "check the brackets, or pass --format text if the file is plain text"
            )
        too_deep = np.flatnonzero(self.depth > MAX_NESTING)
        if len(too_deep):
            raise TreequorumError(
                f"{path}:{self.tree_lines[self.tree_index[too_deep[0]]]}: the tree nests deeper than "
                f"{MAX_NESTING:,} levels; look for missing closing brackets"
            )
        if self.kind.sum():
            raise TreequorumError(f"{path}:{self.tree_lines[-1]}: the tree that starts here is never closed")


def _find_token_offsets(code_points: Int[np.ndarray, " characters"]) -> Int[np.ndarray, " tokens"]:
    is_bracket = (code_points == ord("(")) | (code_points == ord(")"))
    is_in_atom = ~(is_bracket | np.char.isspace(code_points.view("<U1")))
    return np.flatnonzero(is_bracket | (is_in_atom & ~_shift_right(is_in_atom)))


def _shift_right(mask: Bool[np.ndarray, " items"]) -> Bool[np.ndarray, " items"]:
    """Return the value of each item's predecessor; False for the first item."""
    return np.concatenate(([False], mask))[:-1]
