"""A consensus tree with the support of each constituent, and its record in consensus.jsonl."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, NotRequired

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict  # pydantic rejects typing.TypedDict before Python 3.12.

from data_store.errors import TreequorumError
from data_store.formats.conllu import format_dependencies
from data_store.trees import Sentence, Tree
from evaluation.consensus.validation import check_heads, check_tree

if TYPE_CHECKING:
    import nltk

_Fraction = Annotated[float, Field(ge=0, le=1)]


class _SpanRecord(TypedDict):
    start: int
    end: int
    label: str
    support: _Fraction


class _ParseRecord(TypedDict):
    id: str
    words: tuple[str, ...]
    tags: tuple[str, ...]
    spans: list[_SpanRecord]
    heads: NotRequired[tuple[int, ...]]
    relations: NotRequired[tuple[str, ...]]
    head_confidence: NotRequired[tuple[_Fraction, ...]]


_PARSE_RECORD_ADAPTER = TypeAdapter(_ParseRecord)


@dataclass(frozen=True)
class Parse:
    """One sentence's parse. `str(parse)` is the bracketed tree, and a notebook draws it.

    Attributes:
        tree: The constituency tree.
        support: For each of `tree.constituents`, the fraction of the seeds whose trees have that span.
        identifier: The sentence's ID in its input file, or its number.
        heads: The position of each word's head, or -1 for the root.
        relations: Each word's relation to its head, if the parser has learned relations.
        head_confidence: For each word, a value from 0 to 1 that is higher for more reliable heads.
        source: The input sentence, whose comments, columns and offsets `to_conllu` keeps.
    """

    tree: Tree
    support: tuple[float, ...]
    identifier: str = ""
    heads: tuple[int, ...] | None = None
    relations: tuple[str, ...] | None = None
    head_confidence: tuple[float, ...] | None = None
    source: Sentence | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return str(self.tree)

    def to_json(self) -> str:
        """Return the parse as one line of consensus.jsonl."""
        rounded_support = {fraction: round(fraction, 4) for fraction in set(self.support)}
        spans: list[_SpanRecord] = [
            {"start": start, "end": end, "label": label, "support": rounded_support[fraction]}
            for (start, end, label), fraction in zip(self.tree.constituents, self.support, strict=True)
        ]
        record = _ParseRecord(id=self.identifier, words=self.tree.words, tags=self.tree.tags, spans=spans)
        if self.heads:
            record["heads"] = self.heads
        if self.relations:
            record["relations"] = self.relations
        if self.head_confidence:
            record["head_confidence"] = tuple(round(value, 2) for value in self.head_confidence)
        return json.dumps(record, ensure_ascii=False)

    @classmethod
    def from_json(cls, line: str) -> "Parse":
        """Read one line of consensus.jsonl. Raises ValueError if it is not the record of a valid tree."""
        record = _PARSE_RECORD_ADAPTER.validate_json(line)
        constituents = tuple(map(itemgetter("start", "end", "label"), record["spans"]))
        support = tuple(map(itemgetter("support"), record["spans"]))
        tree = Tree(record["words"], record["tags"], constituents)
        check_tree(tree)
        heads = record.get("heads")
        if heads is not None:
            check_heads(heads, len(tree.words))
        relations = record.get("relations")
        confidences = record.get("head_confidence")
        for name, values in (("relations", relations), ("head_confidence", confidences)):
            if values is not None and len(values) != len(tree.words):
                raise ValueError(f"{name} has {len(values)} values for {len(tree.words)} words")
        return cls(tree, support, record["id"], heads, relations, confidences)

    def to_conllu(self, comments: Mapping[str, str] | None = None) -> str:
        """Return the dependency tree as a CoNLL-U sentence, with `# key = value` for each of `comments`."""
        if self.heads is None:
            raise TreequorumError(
                "the parse has no heads; `treequorum parse` gives a sentence's dependencies"
            )
        return format_dependencies(
            self.tree.words,
            self.tree.tags,
            self.heads,
            self.identifier,
            relations=self.relations,
            confidences=self.head_confidence,
            source=self.source.conllu if self.source else None,
            comments=comments,
        )

    def to_nltk(self) -> "nltk.Tree":
        return self.tree.to_nltk()

    def _repr_svg_(self) -> str:
        return self.tree._repr_svg_()
