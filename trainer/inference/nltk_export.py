"""Format a grammar as text that `nltk.PCFG.fromstring` loads."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from data_store.trees import Tree, escape
from trainer.inference.language_model import RuleTables

UNKNOWN_WORD = "<unk>"

_SIGNIFICANT_DIGITS = 9


def format_nltk_grammar(
    labels: Sequence[str], words: Sequence[str], tables: RuleTables, min_probability: float
) -> Iterator[str]:
    """Yield a comment line, and then a line for each rule.

    Args:
        labels: The name of each category.
        words: The word of each column of `tables.lexical`.
        tables: The rules' probabilities.
        min_probability: Less probable rules are omitted, and each category's other rules are
            renormalised. A category always keeps its most probable rule.
    """
    yield f"# Write words in lower case (str.casefold), and {UNKNOWN_WORD} for any that no rule has."
    yield from _format_rules("ROOT", labels, tables.root, min_probability)
    right_sides = [f"{left} {right}" for left in labels for right in labels]
    right_sides += map(_format_terminal, words)
    for label, binary, lexical in zip(labels, tables.binary, tables.lexical, strict=True):
        yield from _format_rules(
            label, right_sides, np.concatenate([binary.ravel(), lexical]), min_probability
        )


def estimate_lexicon(
    trees: Iterable[Tree], labels: Sequence[str]
) -> tuple[list[str], Float[np.ndarray, "labels words"]]:
    """Estimate p(word | label) from the tags of `trees`, in one pass. Each label also gets one unknown word.

    Words with any other tag, such as dropped punctuation, are ignored.

    Returns:
        The case-folded words in sorted order, and their relative frequencies under each label.
    """
    label_indices = {label: index for index, label in enumerate(labels)}
    counts = Counter((label, UNKNOWN_WORD) for label in labels)
    for tree in trees:
        tagged_words = zip(tree.tags, tree.words, strict=True)
        counts.update((tag, word.casefold()) for tag, word in tagged_words if tag in label_indices)
    words = sorted({word for _, word in counts})
    word_indices = {word: index for index, word in enumerate(words)}
    table = np.zeros((len(labels), len(words)))
    for (label, word), count in counts.items():
        table[label_indices[label], word_indices[word]] = count
    return words, table / table.sum(1, keepdims=True)


def _format_rules(
    parent: str,
    right_sides: Sequence[str],
    probabilities: Float[np.ndarray, " rules"],
    min_probability: float,
) -> Iterator[str]:
    threshold = min(min_probability, probabilities.max())
    kept_indices = np.flatnonzero((probabilities > 0) & (probabilities >= threshold))
    kept_probabilities = probabilities[kept_indices] / probabilities[kept_indices].sum()
    for index, probability in zip(kept_indices.tolist(), kept_probabilities, strict=True):
        # NLTK cannot parse scientific notation.
        digits = np.format_float_positional(probability, _SIGNIFICANT_DIGITS, fractional=False)
        yield f"{parent} -> {right_sides[index]} [{digits}]"


def _format_terminal(word: str) -> str:
    """NLTK has no escape sequences, so a word that it cannot quote gets those of the tree files."""
    if "'" not in word and word.isprintable():
        return f"'{word}'"
    if '"' not in word and word.isprintable():
        return f'"{word}"'
    return "'" + escape(word).replace("'", "-U0027-") + "'"
