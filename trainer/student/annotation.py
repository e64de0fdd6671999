"""What is known about a sentence's structure: a training target, or a constraint on its parse."""

import re
from dataclasses import dataclass
from functools import cached_property

from data_store.trees import Constituent, Span
from evaluation.consensus.parse import Parse

UNKNOWN_LABEL = "?"
"""The label of a phrase whose span is known and whose label is not."""

ROOT_RELATION = "root"
UNSPECIFIED_RELATION = "dep"

_INDEX_SUFFIX = re.compile(r"(?<=\w)([-=]\d+)+$")


@dataclass(frozen=True)
class Annotation:
    """Complete or partial annotation. Each word layer is empty, or has None for an unannotated word.

    Attributes:
        phrases: The known phrases, in pre-order.
        has_all_phrases: Whether no other span is a phrase.
        heads: The position of each word's head, or `ROOT_HEAD`.
    """

    phrases: tuple[Constituent, ...] = ()
    has_all_phrases: bool = False
    tags: tuple[str | None, ...] = ()
    heads: tuple[int | None, ...] = ()
    relations: tuple[str | None, ...] = ()

    @classmethod
    def from_parse(cls, parse: Parse) -> "Annotation":
        """Take all of a teacher's parse as the target."""
        return cls(parse.tree.constituents, True, parse.tree.tags, parse.heads or (), parse.relations or ())

    @property
    def has_heads(self) -> bool:
        return any(head is not None for head in self.heads)

    @property
    def is_trainable(self) -> bool:
        """Whether it gives a network a target. A relation alone does not, since its arc is unknown."""
        return bool(self.phrases) or self.has_heads or any(self.tags)

    @cached_property
    def chains(self) -> dict[Span, str]:
        """The label of each known span. The labels of a unary chain are joined by spaces, top first.

        The index in a label such as `NP-SBJ-1` refers to one sentence, so it is left out.
        """
        labels: dict[Span, list[str]] = {}
        for start, end, label in self.phrases:
            labels.setdefault((start, end), []).append(_INDEX_SUFFIX.sub("", label))
        return {span: " ".join(chain) for span, chain in labels.items()}


NO_ANNOTATION = Annotation()


def is_crossing(first: Span, second: Span) -> bool:
    """Return whether the spans overlap and neither contains the other."""
    return first[0] < second[0] < first[1] < second[1] or second[0] < first[0] < second[1] < first[1]
