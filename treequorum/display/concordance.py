"""Search results as a concordance: each match between the words before and after it."""

from collections.abc import Iterable, Iterator

from rich.cells import cell_len

from evaluation.figures.layout import replace_control_characters
from evaluation.search import Match

_CONTEXT_WIDTH = 30


def iter_concordance_lines(matches: Iterable[Match]) -> Iterator[str]:
    """Yield the sentence number, category and support of each match, and its aligned text."""
    for match in matches:
        words = match.parse.tree.words
        left = " ".join(reversed(_take_context(reversed(words[: match.start]))))
        right = " ".join(_take_context(words[match.end :]))
        text = replace_control_characters(f"{left} [{' '.join(match.tree.words)}] {right}")
        padding = " " * (_CONTEXT_WIDTH - cell_len(left) + (not left))
        support = "" if match.support is None else f" {match.support:.2f}"
        yield f"{match.sentence:>6} {match.label:<6}{support} {padding}{text}"


def iter_concordance_rows(matches: Iterable[Match]) -> Iterator[tuple[object, ...]]:
    """Yield a header and a row for each match, with its whole sentence."""
    yield "sentence", "id", "label", "support", "left", "match", "right"
    for match in matches:
        words = match.parse.tree.words
        texts = map(" ".join, (words[: match.start], match.tree.words, words[match.end :]))
        yield match.sentence, match.parse.identifier, match.label, match.support, *texts


def _take_context(words: Iterable[str]) -> list[str]:
    """Return the first `words` that fit in `_CONTEXT_WIDTH` terminal columns."""
    context: list[str] = []
    for word in words:
        if cell_len(" ".join([*context, word])) > _CONTEXT_WIDTH:
            break
        context.append(word)
    return context
