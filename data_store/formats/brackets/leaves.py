"""Recognize traces and null elements by their spelling, and strip CorpusSearch's lemmas."""

import re

_PENN_TRACE = re.compile(r"(?:\*(?:[A-Z?]+|pro)\*|\*(?=-))(?:-\d+)?")
_WORD_AND_LEMMA = re.compile(r"(.+?)=.+")


def is_corpus_search_trace(previous_token: str, leaf: str, is_tagged: bool) -> bool:
    """Return whether `leaf` is a trace or a null head. CorpusSearch has no -NONE- tag to mark them."""
    if leaf == "0":
        return is_tagged and not previous_token.startswith("NUM")
    return leaf[0] == "*" and leaf != "*=*"


def is_untagged_penn_trace(previous_token: str, leaf: str) -> bool:
    """Return whether `leaf` is an empty element, in a Penn tree that has no -NONE- tag to mark it."""
    if leaf == "0":
        return previous_token.startswith(("SBAR", "WH"))
    if leaf == "*":
        return previous_token.startswith("NP")
    return leaf[0] == "*" and bool(_PENN_TRACE.fullmatch(leaf))


def strip_lemmas(leaves: tuple[str, ...]) -> tuple[str, ...]:
    """Return the words of a CorpusSearch tree, if at least half of its leaves are written `word=lemma`."""
    if "=" not in "".join(leaves):
        return leaves
    matches = list(map(_WORD_AND_LEMMA.fullmatch, leaves))
    if 2 * matches.count(None) > len(leaves):
        return leaves
    return tuple(match[1] if match else leaf for match, leaf in zip(matches, leaves, strict=True))
