"""Split a file into segments of whole trees in which every parenthesis is structural.

Markup between trees is removed and parentheses inside words are escaped. The number of lines is preserved.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from data_store.trees import escape

# A comment line, a line of SGML, or an SGML tag before a tree.
_LEADING_MARKUP = re.compile(r"\s*(?:(?:#|%|//|\*x\*).*|<[^(]*>\s*$|<[^<>]*>)")
_TRAILING_MARKUP = re.compile(r"(?<=\))\s*</\w+>\s*$")

# `()` or `(s)`: an empty node, unless the parentheses belong to a word.
_EMPTY_NODE = re.compile(r"\([^\s()]*+\s*\)")

_BARE_WORD = r"\)|[^\s()]*\(|[^\s()]+\([^\s()]*\)[^\s()]*"  # `)`, `(`, `:(` or `friend(s)`
_BACKSLASHED_WORD = r"[^\s()\\]*(?:\\[()][^\s()\\]*)+"  # `:\)`
_EMOTICON = r"[:;]-?\)"


def _compile_leaf_pattern(*word_patterns: str) -> re.Pattern[str]:
    """Return a pattern for `(TAG word)` without the closing bracket."""
    return re.compile(rf"(?P<prefix>\([^\s()]+[ \t]+)(?P<word>{'|'.join(word_patterns)})(?=\s*\))")


_BARE_LEAF = _compile_leaf_pattern(_BARE_WORD)
_LEAF_PATTERNS = (
    _compile_leaf_pattern(_BACKSLASHED_WORD, _BARE_WORD),
    _BARE_LEAF,
    _compile_leaf_pattern(_EMOTICON, _BARE_WORD),
)
"""The readings of parentheses inside words, in the order in which they are tried."""

_NESTED_OPENING = re.compile(r"\s*\([^()]*\(")
_FLAT_TREE = re.compile(r"\s*\((?:X|S|ROOT|TOP) [^()]*\)\s*$")
_MAX_TOKENS_PER_BRACKET = 4


def iter_segments(lines: Sequence[str]) -> Iterator[list[str]]:
    """Yield lists of consecutive cleaned lines that end outside any tree, except perhaps the last."""
    segment: list[str] = []
    depth = 0
    for group in _group_by_indentation(lines):
        if depth == 0:
            group[0] = _strip_leading_markup(group[0])
        text = " ".join(group)
        if "</" in text:
            group = [_TRAILING_MARKUP.sub("", line) for line in group]
        depth_change = _count_unclosed(text)
        if depth_change or _EMPTY_NODE.search(text):
            group = _escape_literal_parentheses(group)
            depth_change = _count_unclosed("".join(group))
        segment += group
        depth += depth_change
        if depth <= 0:
            yield segment
            segment = []
            depth = 0
    if segment:
        yield segment


def find_last_unindented_line(lines: Sequence[str]) -> int:
    """Return the index of the line on which the last tree probably starts."""
    margin = _measure_margin(lines)
    return next((index for index in reversed(range(len(lines))) if lines[index][: margin + 1].strip()), 0)


def detect_brackets(head_lines: list[str]) -> bool:
    """Return whether a file's first lines are trees, and not text with parenthesised remarks."""
    tree_count = 0
    remark_count = 0
    prose_count = 0
    for segment in iter_segments(head_lines):
        text = " ".join(segment).strip()
        if _is_tree(text):
            tree_count += 1
        elif text.startswith("(") and text.endswith(")"):
            remark_count += 1  # `(door opens)`, or an unlabelled tree of two words
        elif text:
            prose_count += 1
    return tree_count > prose_count and tree_count >= remark_count


def _is_tree(text: str) -> bool:
    if not _NESTED_OPENING.match(text):
        return bool(_FLAT_TREE.match(text))
    if _count_unclosed(text) > 0:
        # Either the head ends inside a tree, or text has unclosed parentheses.
        return len(text.split()) <= _MAX_TOKENS_PER_BRACKET * text.count("(")
    return text.endswith(")")


def _group_by_indentation(lines: Sequence[str]) -> Iterator[list[str]]:
    """Yield each unindented line with the indented or blank lines after it: normally one tree."""
    margin = _measure_margin(lines)
    starts = [index for index, line in enumerate(lines) if index == 0 or line[: margin + 1].strip()]
    for start, end in pairwise([*starts, len(lines)]):
        yield list(lines[start:end])


def _measure_margin(lines: Sequence[str]) -> int:
    """Return the indentation of the first line that is not blank."""
    return next((len(line) - len(line.lstrip()) for line in lines if line.strip()), 0)


def _strip_leading_markup(line: str) -> str:
    markup = _LEADING_MARKUP.match(line)
    return line[markup.end() :] if markup else line


def _count_unclosed(text: str) -> int:
    return text.count("(") - text.count(")")


def _escape_literal_parentheses(lines: list[str]) -> list[str]:
    """Escape the parentheses inside words, using the first reading under which the brackets balance."""
    for pattern in _LEAF_PATTERNS:
        escaped_lines = [pattern.sub(_escape_leaf, line) for line in lines]
        if _count_unclosed("".join(escaped_lines)) == 0:
            return escaped_lines
    if _count_unclosed("".join(lines)) == 0:
        return lines
    return [_BARE_LEAF.sub(_escape_leaf, line) for line in lines]  # The lines are part of a tree.


def _escape_leaf(leaf: re.Match[str]) -> str:
    word = re.sub(r"\\?([()])", lambda parenthesis: escape(parenthesis[1]), leaf["word"])
    return leaf["prefix"] + word
