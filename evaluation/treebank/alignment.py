"""Align the sentences and words of two files that were made from the same text."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from data_store.errors import TreequorumError
from data_store.formats.text import replace_spaces
from data_store.trees import Sentence, unescape

_NON_ALPHANUMERIC = re.compile(r"[\W_]+")
_MULTIWORD_ROW = re.compile(r"^(\d+)-(\d+)\t([^\t]*)", re.MULTILINE)


class MissingSentenceError(TreequorumError):
    """No candidate has the letters of an expected sentence."""


def align_words(partial: Sentence, full: Sentence, can_skip: Callable[[int], bool]) -> list[int]:
    """Return the position in `full` of each word of `partial`.

    Args:
        partial: The words of `full` in order, except for some that may be skipped.
        full: The complete sentence.
        can_skip: Whether `partial` may lack the word at a position of `full`.

    Raises:
        TreequorumError: If the words differ in any other way.
    """
    positions: list[int] = []
    for position, word in enumerate(full.words):
        next_word = partial.words[len(positions)] if len(positions) < len(partial.words) else None
        if next_word is not None and _normalize_word(next_word) == _normalize_word(word):
            positions.append(position)
        elif len(partial.words) >= len(full.words) or not can_skip(position):
            description = "no word" if next_word is None else repr(next_word)
            raise TreequorumError(f"{partial.location}: has {description} where {full.location} has {word!r}")
    if len(positions) < len(partial.words):
        extra_word = partial.words[len(positions)]
        raise TreequorumError(f"{partial.location}: has {extra_word!r} past the end of {full.location}")
    return positions


def align_boundaries(parse: Sentence, gold: Sentence) -> list[int | None] | None:
    """Align two tokenizations of one sentence by their letters and digits.

    A multiword token of CoNLL-U is read as its words, or, if the letters then differ, as its surface form.

    Returns:
        For each of the `len(parse.words) + 1` boundaries of `parse`, the boundary of `gold` at the same
        character, or None if that is between two letters of a gold word. None if the letters differ.
    """
    parse_forms: Sequence[str] = parse.words
    gold_forms: Sequence[str] = gold.words
    if _extract_letters(parse_forms) != _extract_letters(gold_forms):
        parse_forms = _list_surface_forms(parse)
        gold_forms = _list_surface_forms(gold)
        if _extract_letters(parse_forms) != _extract_letters(gold_forms):
            return None
    candidates: dict[int, dict[int, int]] = defaultdict(dict)
    for boundary, (letter_count, symbol_count) in enumerate(_compute_offsets(gold_forms)):
        candidates[letter_count][symbol_count] = boundary

    def find_boundary(letter_count: int, symbol_count: int) -> int | None:
        if letter_count not in candidates:
            return None
        nearest_count = min(candidates[letter_count], key=lambda count: abs(count - symbol_count))
        return candidates[letter_count][nearest_count]

    inner_offsets = _compute_offsets(parse_forms)[1:-1]
    return [0, *(find_boundary(*offset) for offset in inner_offsets), len(gold.words)]


def _compute_offsets(forms: Sequence[str]) -> list[tuple[int, int]]:
    """Return, for each boundary, the count of letters before it and of symbols since the last letter."""
    letter_count = 0
    symbol_count = 0
    offsets = [(0, 0)]
    for form in forms:
        for character in _normalize_word(form).replace("``", '"').replace("''", '"'):
            is_letter = character.isalnum()
            letter_count += is_letter
            symbol_count = 0 if is_letter else symbol_count + 1
        offsets.append((letter_count, symbol_count))
    return offsets


def _list_surface_forms(sentence: Sentence) -> list[str]:
    """Return the words, with each multiword token's form for its first word and "" for its other words."""
    forms = list(sentence.words)
    for first_id, last_id, form in _MULTIWORD_ROW.findall(sentence.conllu or ""):
        forms[int(first_id) - 1 : int(last_id)] = [form] + [""] * (int(last_id) - int(first_id))
    return forms


def has_same_letters(first: Sentence, second: Sentence) -> bool:
    return first.words == second.words or _extract_letters(first.words) == _extract_letters(second.words)


def find_sentences(expected: Sequence[Sentence], candidates: Iterable[Sentence]) -> list[Sentence]:
    """Return the candidate with the same words, or else the same letters, as each `expected` sentence.

    Repeated sentences pair up in order. `candidates` is read once, in memory proportional to `expected`.
    """
    expected_counts = Counter(sentence.words for sentence in expected)
    expected_letters = set(map(_extract_letters, expected_counts))
    matches_by_words: dict[tuple[str, ...], deque[Sentence]] = defaultdict(deque)
    match_by_letters: dict[str, Sentence] = {}
    candidate_count = 0
    candidate_path = "the input"
    for candidate in candidates:
        candidate_count += 1
        candidate_path = candidate.path
        words = candidate.words
        if words in expected_counts and len(matches_by_words[words]) < expected_counts[words]:
            matches_by_words[words].append(candidate)
        if len(matches_by_words) < len(expected_counts):
            letters = _extract_letters(words)
            if letters in expected_letters:
                match_by_letters[letters] = candidate

    matches = []
    for sentence in expected:
        exact_matches = matches_by_words.get(sentence.words)
        if exact_matches:
            matches.append(exact_matches.popleft() if len(exact_matches) > 1 else exact_matches[0])
            continue
        letters = _extract_letters(sentence.words)
        if letters not in match_by_letters:
            raise MissingSentenceError(
                f"{sentence.location}: none of the {candidate_count:,} trees in {candidate_path} has this "
                f"sentence's words ({' '.join(sentence.words[:6])} ...)"
            )
        matches.append(match_by_letters[letters])
    return matches


@lru_cache(maxsize=1 << 16)
def _normalize_word(word: str) -> str:
    """Remove the differences that parsers and text files introduce: case, `-LRB-` for `(`, inner spaces."""
    unescaped = unescape(word.upper())
    return replace_spaces(unicodedata.normalize("NFC", unescaped.casefold()))


def _extract_letters(words: Sequence[str]) -> str:
    return _NON_ALPHANUMERIC.sub("", "".join(map(_normalize_word, words)))
