"""Escape sequences for the characters that cannot appear in a token of a bracketed tree."""

import re
from functools import lru_cache

_CHARACTER_BY_ESCAPE = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_ESCAPE_BY_PARENTHESIS = {"(": "-LRB-", ")": "-RRB-"}

_ESCAPE_NAME = r"(?:[LR][RCS]B|U[0-9A-F]{4})"
# U+D800 to U+DFFF are surrogates, which UTF-8 cannot encode: `-UD800-` is ordinary text.
_ESCAPE_SEQUENCE = re.compile(rf"-(?!UD[89A-F]){_ESCAPE_NAME}-")
# Parentheses, white space, a hyphen that would start an escape sequence, and a final backslash
# (NLTK reads `\)` as a literal parenthesis).
_UNSAFE_CHARACTER = re.compile(rf"[()\s]|-(?={_ESCAPE_NAME})|\\\Z")


@lru_cache(maxsize=1 << 16)
def escape(word: str) -> str:
    """Return `word` as a token of a bracketed tree. `unescape` is the inverse."""
    return _UNSAFE_CHARACTER.sub(_encode_character, word)


@lru_cache(maxsize=1 << 16)
def unescape(token: str) -> str:
    """Replace Penn's bracket names (`-LRB-`) and code points (`-U0020-`) with their characters."""
    if "-" not in token:
        return token
    return _ESCAPE_SEQUENCE.sub(_decode_sequence, token)


def contains_escape(text: str) -> bool:
    return _ESCAPE_SEQUENCE.search(text) is not None


def _encode_character(match: re.Match[str]) -> str:
    character = match[0]
    return _ESCAPE_BY_PARENTHESIS.get(character, f"-U{ord(character):04X}-")


def _decode_sequence(match: re.Match[str]) -> str:
    sequence = match[0]
    if sequence in _CHARACTER_BY_ESCAPE:
        return _CHARACTER_BY_ESCAPE[sequence]
    return chr(int(sequence[2:6], 16))
