"""A sentence with its source location and any annotation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from data_store.errors import TreequorumError
from data_store.trees.tree import Tree

Words = Sequence[str]

MAX_SENTENCE_WORDS = 500
"""A longer sentence is neither embedded nor parsed; it gets a flat tree."""

ROOT_HEAD = -1
"""The head position of a word that is a root of its dependency tree."""

CONLLU_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")

MISSING = "_"
"""The value of a CoNLL-U field that is not annotated."""


class ImageReference(NamedTuple):
    """The image that a caption describes. `digest` is empty until the file has been hashed."""

    path: str
    digest: str = ""


@dataclass(frozen=True, slots=True)
class Sentence:
    """One sentence of an input file. Induction must not use its annotation.

    Attributes:
        words: The tokens; empty for an empty parse, `(())`.
        path: The file that the sentence was read from.
        line: The line on which the sentence starts, counted from 1.
        tree: The annotated tree. None for plain text, an empty parse, and dependencies that are
            missing, cyclic or non-projective.
        from_dependencies: Whether the file holds dependencies, from which `tree` is derived.
        identifier: The sentence's ID in the file.
        heads: The position of each word's head, or `ROOT_HEAD`. None if any head is missing.
        image: The image that the sentence describes.
        conllu: The comments and ten-column rows of a dependency file, with multiword tokens and empty
            nodes; or, for text that was tokenized, rows with the spacing and the character offsets.
    """

    words: tuple[str, ...]
    path: str
    line: int
    tree: Tree | None = None
    from_dependencies: bool = False
    identifier: str | None = None
    heads: tuple[int, ...] | None = None
    image: ImageReference | None = None
    conllu: str | None = None

    @property
    def location(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def partial_heads(self) -> tuple[int | None, ...]:
        """The position of each word's head, `ROOT_HEAD`, or None where the head is not annotated."""
        if self.heads is not None:
            return self.heads
        return tuple(None if head_id is None else int(head_id) - 1 for head_id in self.get_column("HEAD"))

    def get_column(self, name: str) -> tuple[str | None, ...]:
        """Return each word's value in the CoNLL-U column `name`, or None where it is not annotated."""
        if self.conllu is None:
            return (None,) * len(self.words)
        index = CONLLU_COLUMNS.index(name)
        rows = (line.split("\t") for line in self.conllu.split("\n"))
        return tuple(None if row[index] == MISSING else row[index] for row in rows if row[0].isdecimal())

    def require_tree(self) -> Tree:
        if self.tree is None:
            raise TreequorumError(f"{self.location}: the sentence has no projective tree")
        return self.tree
