"""Write CoNLL-U that is valid at level 2 of the Universal Dependencies (UD) validator."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from data_store.formats.tokenization import is_space_at
from data_store.trees import NO_LABEL, PUNCTUATION_TAG, ROOT_HEAD, Span, is_punctuation, unescape
from data_store.trees.sentence import CONLLU_COLUMNS, MISSING

ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(len(CONLLU_COLUMNS))

UNIVERSAL_TAGS = frozenset(
    {"ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"}
    | {"PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"}
)
CONFIDENCE_ATTRIBUTE = "HeadConfidence="
SENTENCE_ID_COMMENT = re.compile(r"#\s*sent_id\s*=\s*(.*\S)")

_TEXT_COMMENT = re.compile(r"#\s*text\s*=\s*\S")
_NO_SPACE_ATTRIBUTE = "SpaceAfter=No"

_Row = list[str]


def format_tokens(words: Sequence[str], ranges: Sequence[Span], text: str, text_offset: int) -> str:
    """Return the unannotated rows of `words`, as `Sentence.conllu` holds them.

    Args:
        ranges: The character offsets of each word in `text`.
        text_offset: The character offset of `text` in its document.
    """
    lines = []
    for word_id, (word, (start, end)) in enumerate(zip(words, ranges, strict=True), start=1):
        spacing = "" if is_space_at(text, end) else f"{_NO_SPACE_ATTRIBUTE}|"
        offsets = f"TokenRange={text_offset + start}:{text_offset + end}"
        lines.append(f"{word_id}\t{word}\t_\t_\t_\t_\t_\t_\t_\t{spacing}{offsets}")
    return unicodedata.normalize("NFC", "\n".join(lines))


def check_source(source: str, word_count: int) -> None:
    """Raise ValueError unless `source` is the `Sentence.conllu` of a sentence of `word_count` words."""
    rows = [line.split("\t") for line in source.split("\n") if not line.startswith("#")]
    if any(len(row) != len(CONLLU_COLUMNS) for row in rows):
        raise ValueError(f"a row does not have {len(CONLLU_COLUMNS)} columns")
    if sum(row[ID].isdecimal() for row in rows) != word_count:
        raise ValueError(f"the rows are not those of {word_count} words")


def format_dependencies(
    words: Sequence[str],
    tags: Sequence[str],
    heads: Sequence[int],
    identifier: str,
    *,
    relations: Sequence[str] | None = None,
    confidences: Sequence[float] | None = None,
    source: str | None = None,
    comments: Mapping[str, str] | None = None,
) -> str:
    """Return one sentence in CoNLL-U, ending in a line break.

    Args:
        tags: The tags for the words that `source` does not tag.
        heads: The position of each word's head, or `ROOT_HEAD`.
        identifier: The sentence's ID, unless `source` has one.
        relations: The relation of each word to its head. By default `root`, `punct` or `dep`.
        confidences: The confidence of each arc, for the MISC column.
        source: The sentence's `Sentence.conllu`. Only its dependencies are replaced.
        comments: Comments to add, by key. They replace those of `source` that have the same key.
    """
    if source is None:
        comment_lines = []
        rows = _create_rows(words)
    else:
        lines = source.split("\n")
        comment_lines = [line for line in lines if line.startswith("#")]
        rows = [line.split("\t") for line in lines if not line.startswith("#")]
    word_rows = [row for row in rows if row[ID].isdecimal()]
    _fill_tags(word_rows, tags)
    _replace_arcs(word_rows, heads, relations)
    if confidences is not None:
        _replace_confidences(word_rows, confidences)

    if not any(map(SENTENCE_ID_COMMENT.match, comment_lines)):
        comment_lines.append(f"# sent_id = {'_'.join(identifier.split()) or 1}")
    if not any(map(_TEXT_COMMENT.match, comment_lines)):
        comment_lines.append(f"# text = {_join_tokens(rows)}")
    for key, value in (comments or {}).items():
        comment_lines = [line for line in comment_lines if not line.startswith(f"# {key} =")]
        comment_lines.append(f"# {key} = {value}")
    return "\n".join([*comment_lines, *map("\t".join, rows), ""])


def _create_rows(words: Iterable[str]) -> list[_Row]:
    empty_fields = [MISSING] * (len(CONLLU_COLUMNS) - 2)
    return [
        [str(word_id), unicodedata.normalize("NFC", " ".join(word.split())), *empty_fields]
        for word_id, word in enumerate(words, start=1)
    ]


def _fill_tags(rows: Iterable[_Row], tags: Iterable[str]) -> None:
    """UPOS must be a universal tag, so any other tag goes to XPOS, and UPOS becomes `X` or `PUNCT`."""
    for row, tag in zip(rows, tags, strict=True):
        if row[UPOS] != MISSING:
            continue
        if tag in UNIVERSAL_TAGS:
            row[UPOS] = tag
            continue
        row[UPOS] = PUNCTUATION_TAG if is_punctuation(row[FORM]) else NO_LABEL
        if row[XPOS] == MISSING:
            row[XPOS] = "_".join(unescape(tag).split())


def _replace_arcs(rows: Sequence[_Row], heads: Sequence[int], relations: Sequence[str] | None) -> None:
    """If any arc changes, enhanced dependencies (DEPS) become a copy of the new arcs.

    They are not removed, because an empty node is valid only in a connected enhanced graph.
    """
    if relations is None:
        relations = [_get_default_relation(row[FORM], head) for row, head in zip(rows, heads, strict=True)]
    arcs = [[str(head + 1), relation] for head, relation in zip(heads, relations, strict=True)]
    if all(row[HEAD:DEPS] == arc for row, arc in zip(rows, arcs, strict=True)):
        return
    for row, arc in zip(rows, arcs, strict=True):
        row[HEAD], row[DEPREL] = arc
        if row[DEPS] != MISSING:
            row[DEPS] = ":".join(arc)


def _get_default_relation(word: str, head: int) -> str:
    if head == ROOT_HEAD:
        return "root"
    return "punct" if is_punctuation(word) else "dep"


def _replace_confidences(rows: Iterable[_Row], confidences: Iterable[float]) -> None:
    for row, confidence in zip(rows, confidences, strict=True):
        attributes = [] if row[MISC] == MISSING else row[MISC].split("|")
        attributes = [name for name in attributes if not name.startswith(CONFIDENCE_ATTRIBUTE)]
        row[MISC] = "|".join([*attributes, f"{CONFIDENCE_ATTRIBUTE}{confidence:.2f}"])


def _join_tokens(rows: Iterable[_Row]) -> str:
    """Return the sentence's text, in which a multiword token stands for its words."""
    parts = []
    last_covered_id = 0
    for row in rows:
        last_id = row[ID].rpartition("-")[2]
        if not last_id.isdecimal() or int(last_id) <= last_covered_id:
            continue
        last_covered_id = int(last_id)
        parts.append(row[FORM] if _NO_SPACE_ATTRIBUTE in row[MISC] else row[FORM] + " ")
    return "".join(parts).rstrip()
