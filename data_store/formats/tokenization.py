"""Word and sentence boundaries: those of ICU, except inside URLs, abbreviations and compounds.

ICU's dictionaries segment the scripts that are written without spaces, such as Chinese and Thai.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, pairwise

from data_store.trees import Span, escape

# Thai and Lao, Myanmar, Khmer, kana, and the Han blocks.
_UNSPACED_RANGES = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED_RANGES}]")

_NO_BREAK_SPACES = "\u00a0\u2007\u202f"
_NUMBER_SPACE = rf"(?<=\d)[{_NO_BREAK_SPACES}](?=\d)"
_SPACE_DELIMITED_TOKEN = re.compile(rf"(?:\S|{_NUMBER_SPACE})+")
_ZERO_WIDTH_SPACE = "\u200b"

# The patterns below use the syntax of the `regex` package, for its Unicode properties.
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_RANGES}]]"
_URL_CHARACTER = rf"[^\s<>\"“”«»\u3000-\u303f\uff00-\uffef{_UNSPACED_RANGES}]"
_URL = (
    rf"(?:https?://|ftp://|www\.)(?:[{_URL_CHARACTER}--[()]]|\({_LETTER}[\w.-]*\))+"
    r"(?<![.,;:!?'’\]}])"
)
_EMAIL_ADDRESS = r"(?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+"
_TITLE = r"\b(?:Dr|Mr|Mrs|Ms|Mme|Prof|Rev|Gen|Gov|Sen|Capt|Lt|Sgt|Mt|St|vs|cf)\."
_INITIAL = r"(?<![\w.°'’-])(?!I\.)\p{Lu}\.(?=\s+\p{Lu})"
_DOTTED_ABBREVIATION = r"(?<![\w.])(?:[\p{Lu}\p{Ll}]\.){2,}+(?!\w)|\b(?:Jr|Sr|Ph\.D)\."
# A straight apostrophe next to a letter is part of the word: many orthographies write a consonant with it.
_APOSTROPHE = r"(?:(?<!')'(?!'))"
_CONNECTOR = rf"(?:['’]?(?:[-‐‑=~:&]|{_NUMBER_SPACE})['‘]?|['’‘])"
# A typographic apostrophe is a quotation mark only if the other mark of the pair is nearby.
_QUOTED_TEXT = rf"(?:[^‘’]|’(?={_LETTER})){{0,300}}"
_COMPOUND = (
    rf"(?:{_APOSTROPHE}|‘(?={_LETTER})(?!{_QUOTED_TEXT}’(?!{_LETTER}))|(?<!\S)[#@])?"
    rf"{_LETTER}++(?:{_CONNECTOR}{_LETTER}++)*+"
    rf"(?:{_APOSTROPHE}|’(?<!‘{_QUOTED_TEXT}’)|-(?=[\s,]))?"
)
_REPEATED_PUNCTUATION = r"\.{2,}|-{2,}|``|''"

_UNBREAKABLE_IN_WORD = (
    _URL,
    _EMAIL_ADDRESS,
    _TITLE,
    _INITIAL,
    _DOTTED_ABBREVIATION,
    _COMPOUND,
    _REPEATED_PUNCTUATION,
)
# ICU would start a sentence between the space and the next character that this pattern matches.
_SPACE_AFTER_TITLE = rf"\s(?=\S)(?<=(?:{_TITLE}|{_INITIAL})\s+)\S"
_UNBREAKABLE_IN_SENTENCE = (_URL, _EMAIL_ADDRESS, _SPACE_AFTER_TITLE)
_SENTENCE_END = r"[\p{Sentence_Terminal}…][\s\p{Pe}\p{Pf}\p{Pi}\"']*$"
_FINAL_ABBREVIATION = rf"(?:{_TITLE}|{_DOTTED_ABBREVIATION}|\b(?:\p{{Lu}}|etc|al)\.)\s*$"


def split_on_spaces(text: str) -> list[str]:
    """Split at white space, except at a no-break space between two digits."""
    return _SPACE_DELIMITED_TOKEN.findall(text) if _has_no_break_space(text) else text.split()


def escape_number_spaces(text: str) -> str:
    """Escape each no-break space between two digits, so that it stays inside a leaf of a bracketed tree."""
    return re.sub(_NUMBER_SPACE, lambda match: escape(match[0]), text) if _has_no_break_space(text) else text


def _has_no_break_space(text: str) -> bool:
    return not text.isascii() and any(map(text.__contains__, _NO_BREAK_SPACES))


def split_at_icu_boundaries(text: str) -> list[str]:
    """Split at every ICU word boundary, including those around hyphens and apostrophes."""
    return [word for segment in _segment_words(text) for word in segment.split()]


def tokenize_words(text: str) -> list[str]:
    """Split one sentence into words and punctuation marks."""
    text = text.replace(_ZERO_WIDTH_SPACE, " ")
    segments = _merge_segments(text, _segment_words(text), _UNBREAKABLE_IN_WORD)
    return split_on_spaces(" ".join(segments))


def locate_words(words: Iterable[str], text: str, start: int = 0) -> list[Span]:
    """Return the character offsets in `text` of `words`, which are its tokens from offset `start` on."""
    ranges = []
    end = start
    for word in words:
        start = text.index(word, end)
        end = start + len(word)
        ranges.append((start, end))
    return ranges


def is_space_at(text: str, offset: int) -> bool:
    """Return whether `text` ends at `offset` or has a character there that only separates words."""
    return text[offset : offset + 1].strip() in ("", _ZERO_WIDTH_SPACE)


def split_sentences(text: str) -> Iterator[str]:
    """Split prose into sentences that concatenate to `text`. A line break counts as a space."""
    from icu4py.breakers import SentenceBreaker

    # `ss=standard` enables ICU's list of English abbreviations.
    segments = SentenceBreaker(text.replace("\n", " "), "en@ss=standard")
    return _merge_segments(text, segments, _UNBREAKABLE_IN_SENTENCE)


def has_sentence_end(text: str) -> bool:
    """Return whether `text` ends in sentence-final punctuation that is not part of an abbreviation."""
    ending = text.rstrip()[-20:]
    if not _compile_pattern(_SENTENCE_END).search(ending):
        return False
    return not _compile_pattern(_FINAL_ABBREVIATION).search(ending)


def _segment_words(text: str) -> Iterable[str]:
    from icu4py.breakers import WordBreaker

    return WordBreaker(text, "und")


def _merge_segments(text: str, segments: Iterable[str], patterns: Iterable[str]) -> Iterator[str]:
    """Cut `text` at the boundaries of `segments` that are not inside a match of any of `patterns`."""
    forbidden_offsets: set[int] = set()
    for pattern in patterns:
        for match in _compile_pattern(pattern).finditer(text):
            forbidden_offsets.update(range(match.start() + 1, match.end()))
    offsets = accumulate(map(len, segments), initial=0)
    boundaries = (offset for offset in offsets if offset not in forbidden_offsets)
    return (text[start:end] for start, end in pairwise(boundaries))


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile with the `regex` package, whose patterns have the interface of `re.Pattern`."""
    import regex

    return regex.compile(pattern, regex.VERSION1)
