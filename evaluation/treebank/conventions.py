"""The scoring conventions of the literature: which words, spans and sentences count."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from data_store.errors import TreequorumError
from data_store.trees import PUNCTUATION_TAG, Tree, is_punctuation

_PENN_WORD_TAGS = frozenset(
    "CC CD DT EX FW IN JJ JJR JJS LS MD NN NNS NNP NNPS PDT POS PRP PRP$ RB RBR RBS RP SYM TO UH "  # noqa: SIM905
    "VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB".split()
)
_EVALB_DELETED_TAGS = frozenset([",", ":", "``", "''", "."])
_PENN_TAGS = _PENN_WORD_TAGS | _EVALB_DELETED_TAGS | {"-LRB-", "-RRB-", "$", "#"}
# Later Penn releases add a few rare tags; other tag sets share only a few with Penn's.
_MIN_PENN_TAG_FRACTION = 0.9

_PUNCTUATION_TAGS = (
    {PUNCTUATION_TAG, "PUNC", "-LRB-", "-RRB-"}  # Universal Dependencies and the Penn treebanks
    | {"PU", "PUL", "PUR", "PUQ", "QUOT"}  # The Chinese and Japanese treebanks
    | {"$,", "$.", "$-LRB-", "$*LRB*", "$["}  # NEGRA
)
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=;|].*")

WordFilter = Callable[[str, str], bool]
"""Whether to remove a word, given the word and its gold tag."""


@dataclass(frozen=True)
class Convention:
    """The rules by which a paper or a scorer counts spans.

    Attributes:
        name: The value of `--convention`.
        removes_penn_tag: Which words to remove if the tags are Penn's. None removes the punctuation.
        counts_whole_sentence: Whether the span of the whole sentence counts.
        counts_every_node: Whether duplicate and one-word spans count, and so one-word sentences.
        length_includes_punctuation: Whether removed words count towards a length cut-off.
        deleted_labels: The labels of nodes that never count.
        equivalent_labels: For each label that `labeled_f1` treats as another, that other label.
    """

    name: str
    removes_penn_tag: Callable[[str], bool] | None = None
    counts_whole_sentence: bool = True
    counts_every_node: bool = False
    length_includes_punctuation: bool = False
    deleted_labels: tuple[str, ...] = ()
    equivalent_labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def min_span_width(self) -> int:
        return 1 if self.counts_every_node else 2


CONVENTIONS = {
    "jin": Convention("jin"),
    "kim": Convention(
        "kim", removes_penn_tag=lambda tag: tag not in _PENN_WORD_TAGS, counts_whole_sentence=False
    ),
    # EVALB with COLLINS.prm. ROOT is the name that later tools give to its TOP.
    "evalb": Convention(
        "evalb",
        removes_penn_tag=lambda tag: tag in _EVALB_DELETED_TAGS,
        counts_every_node=True,
        length_includes_punctuation=True,
        deleted_labels=("TOP", "ROOT"),
        equivalent_labels={"PRT": "ADVP"},
    ),
}


def get_convention(name: str) -> Convention:
    if name.lower() not in CONVENTIONS:
        raise TreequorumError(f"unknown convention {name!r}; choose from {', '.join(CONVENTIONS)}")
    return CONVENTIONS[name.lower()]


def build_punctuation_filter(convention: Convention, trees: Iterable[Tree]) -> tuple[WordFilter, str]:
    """Return the filter for the words that `convention` removes from gold `trees`, and its description."""
    tags = [tag for tree in trees for tag in tree.tags]
    removes_penn_tag = convention.removes_penn_tag
    if removes_penn_tag and sum(tag in _PENN_TAGS for tag in tags) >= _MIN_PENN_TAG_FRACTION * len(tags):
        return lambda _word, tag: removes_penn_tag(tag), f"the Penn tags that {convention.name} removes"
    caveat = " (the tags are not Penn's)" if removes_penn_tag else ""
    punctuation_tags = set(filter(_is_punctuation_tag, set(tags)))
    if punctuation_tags:
        return lambda _word, tag: tag in punctuation_tags, f"the treebank's punctuation tags{caveat}"
    return lambda word, _tag: is_punctuation(word), f"tokens of Unicode punctuation{caveat}"


def _is_punctuation_tag(tag: str) -> bool:
    if tag in ("#", "_", "*"):  # Penn's `#` is the pound sign, a word like `$`.
        return False
    return tag.upper() in _PUNCTUATION_TAGS or is_punctuation(tag)


def strip_function_tags(label: str) -> str:
    """Return the category alone: `NP` for `NP-SBJ-1`."""
    return _FUNCTION_TAGS.sub("", label)
