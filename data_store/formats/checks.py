"""Checks on a stream of sentences: limits on their size, and signs that the text is not tokenized."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import NoReturn

from data_store.errors import TreequorumError
from data_store.formats.tokenization import UNSPACED_CHARACTER, split_at_icu_boundaries
from data_store.trees import MAX_SENTENCE_WORDS, Sentence

logger = logging.getLogger(__name__)

MAX_LINE_WORDS = 10_000
MAX_WORD_CHARACTERS = 2_000

_MAX_REPORTED_SENTENCES = 5
_UNSEGMENTED_SAMPLE_SENTENCES = 10
_MIN_ICU_WORDS_PER_TOKEN = 2.5
_PUNCTUATION_SAMPLE_SENTENCES = 200
_SPLITTING_ADVICE = "pass --tokenize if each line is one sentence, or --raw for running prose"

# A period counts only at the end of the sentence, because abbreviations keep theirs in tokenized text.
_ATTACHED_PUNCTUATION = re.compile(r"[^\s\d.,;:!?]{2}(?:[,;!?،؟](?!\S)|[.।۔。][\"'”’»)]*$)")
_SEPARATE_PUNCTUATION = re.compile(r"(?<!\S)[.,;!?،؟।۔。，、](?!\S)")


def check_limits(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """Refuse input past the hard limits, and report sentences that are too long to parse."""
    overlong_count = 0
    for sentence in sentences:
        word_count = len(sentence.words)
        if word_count > MAX_LINE_WORDS:
            raise TreequorumError(
                f"{sentence.location}: the sentence has {word_count:,} words, and the limit is "
                f"{MAX_LINE_WORDS:,}; put one sentence on each line, or split prose with --raw"
            )
        character_count = max(map(len, sentence.words))
        if character_count > MAX_WORD_CHARACTERS:
            raise TreequorumError(
                f"{sentence.location}: a word has {character_count:,} characters, and the limit is "
                f"{MAX_WORD_CHARACTERS:,}; separate words with spaces, or pass --tokenize or --raw"
            )
        if word_count > MAX_SENTENCE_WORDS:
            overlong_count += 1
            if overlong_count <= _MAX_REPORTED_SENTENCES:
                logger.warning(
                    f"{sentence.location}: the sentence has {word_count:,} words; one of more than "
                    f"{MAX_SENTENCE_WORDS} is not modelled and gets a flat tree (--raw splits prose)"
                )
        yield sentence
    if overlong_count > _MAX_REPORTED_SENTENCES:
        logger.warning(f"{overlong_count:,} sentences in all have more than {MAX_SENTENCE_WORDS} words")


def check_tokenization(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """Refuse unsegmented text, and log a warning if punctuation is attached to the words."""
    return _check_punctuation(_check_segmentation(sentences))


def _check_segmentation(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """Refuse a text in which most sentences, or ten in a row, lack spaces between their words.

    Such sentences are withheld until a segmented one follows, so a pipe of normal text is not delayed.
    """
    withheld: list[Sentence] = []
    first_unsegmented = None
    unsegmented_count = 0
    sentence_count = 0
    for sentence_count, sentence in enumerate(sentences, start=1):
        if not _is_unsegmented(sentence):
            yield from withheld
            withheld.clear()
            yield sentence
            continue
        withheld.append(sentence)
        first_unsegmented = first_unsegmented or sentence
        unsegmented_count += 1
        if len(withheld) >= _UNSEGMENTED_SAMPLE_SENTENCES:
            _raise_unsegmented(withheld[0])
        if unsegmented_count >= _UNSEGMENTED_SAMPLE_SENTENCES and 2 * unsegmented_count > sentence_count:
            _raise_unsegmented(first_unsegmented)
    if first_unsegmented and 2 * unsegmented_count > sentence_count:
        _raise_unsegmented(first_unsegmented)
    if first_unsegmented and 20 * unsegmented_count > sentence_count:
        logger.warning(
            f"{first_unsegmented.location}: {unsegmented_count:,} of {sentence_count:,} sentences have no "
            f"spaces between their words; {_SPLITTING_ADVICE}"
        )
    yield from withheld


def _is_unsegmented(sentence: Sentence) -> bool:
    """Return whether ICU finds several words in each token of a script that is written without spaces."""
    text = "".join(sentence.words)
    if text.isascii() or not UNSPACED_CHARACTER.search(text):
        return False
    tokens = list(filter(UNSPACED_CHARACTER.search, sentence.words))
    # Tokenized Japanese has long compound nouns, so separate punctuation raises the threshold.
    has_separate_punctuation = any(len(word) == 1 and not word.isalnum() for word in sentence.words)
    min_word_count = _MIN_ICU_WORDS_PER_TOKEN * len(tokens) * (2 if has_separate_punctuation else 1)
    unspaced_count = len(UNSPACED_CHARACTER.findall(text))
    if unspaced_count < max(min_word_count, len(text) / 3):
        return False
    return len(split_at_icu_boundaries(" ".join(tokens))) >= min_word_count


def _raise_unsegmented(sentence: Sentence) -> NoReturn:
    raise TreequorumError(
        f"{sentence.location}: the text has no spaces between its words; {_SPLITTING_ADVICE} "
        "(--format tokens accepts the tokens as they are)"
    )


def _check_punctuation(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """Warn once, at the first block of sentences in which punctuation is mostly attached to words."""
    sentences = iter(sentences)
    block: list[Sentence] = []
    for sentence in sentences:
        yield sentence
        block.append(sentence)
        if len(block) == _PUNCTUATION_SAMPLE_SENTENCES:
            has_warned = _warn_if_attached(block)
            block.clear()
            if has_warned:
                yield from sentences
    _warn_if_attached(block)


def _warn_if_attached(block: list[Sentence]) -> bool:
    texts = [" ".join(sentence.words) for sentence in block]
    separate_count = sum(bool(_SEPARATE_PUNCTUATION.search(text)) for text in texts)
    if 2 * separate_count > len(block):
        return False
    attached = [
        sentence for sentence, text in zip(block, texts, strict=True) if _ATTACHED_PUNCTUATION.search(text)
    ]
    if len(attached) <= max(separate_count, len(block) / 5):
        return False
    logger.warning(
        f"{attached[0].location}: punctuation is attached to the words, so 'dog' and 'dog.' are different "
        "words; pass --tokenize to split it off"
    )
    return True
