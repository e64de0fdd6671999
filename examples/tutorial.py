"""Measure which way a language branches, and which words start and end its phrases.

Usage: python examples/tutorial.py corpus.txt runs/tutorial

docs/tutorial.md explains the output.
"""

import sys
from collections import Counter
from collections.abc import Iterator

import treequorum

MIN_SUPPORT = 0.8  # A phrase that eight seeds in ten agree on is rarely an error of one seed.
MIN_PHRASE_WORDS = 3
PRINTED_WORD_COUNT = 8


def iter_added_words(parse: treequorum.Parse) -> Iterator[tuple[str, str]]:
    """For each well-supported phrase that adds one word to a smaller phrase, yield the side and the word."""
    words = parse.tree.words
    spans = {(start, end) for start, end, _ in parse.tree.constituents}
    for (start, end, _), support in zip(parse.tree.constituents, parse.support, strict=True):
        if support < MIN_SUPPORT or not MIN_PHRASE_WORDS <= end - start < len(words):
            continue
        if (start, end - 1) in spans:
            yield "last", words[end - 1]
        if (start + 1, end) in spans:
            yield "first", words[start]


def main(corpus_path: str, run_directory: str) -> None:
    grammar = treequorum.induce(corpus_path, run_directory)

    side_counts = Counter[str]()
    word_counts = {"last": Counter[str](), "first": Counter[str]()}
    for parse in grammar.trees:
        for side, word in iter_added_words(parse):
            if word.isalpha():
                side_counts[side] += 1
                word_counts[side][word.lower()] += 1

    total = side_counts.total()
    for side, count in side_counts.most_common():
        top_words = ", ".join(word for word, _ in word_counts[side].most_common(PRINTED_WORD_COUNT))
        print(f"{count / total:.0%} of {total:,} phrases add their {side} word, most often: {top_words}")


if __name__ == "__main__":
    main(*sys.argv[1:])
