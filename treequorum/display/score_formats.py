"""Convert sentence scores to table rows or JSON lines."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from trainer.inference.seed_grammar import Score

END_OF_SENTENCE = "</s>"

RowKind = Literal["sentence", "tree", "word"]
_Row = dict[str, object]
"""The cells by column name. None is an empty cell."""


def iter_json_lines(scores: Iterable["Score"]) -> Iterator[str]:
    for score in scores:
        best_trees = [
            {"log_probability": log_probability, "tree": str(tree)}
            for log_probability, tree in score.best_trees
        ]
        record = {
            "id": score.identifier,
            "words": score.words,
            "log_probability": score.log_probability,
            "kind": score.kind,
            "entropy": score.entropy,
            "best_trees": best_trees,
            "surprisal": score.surprisal,
            "unknown": score.unknown,
            "mean_surprisal": score.mean_surprisal,
            "depth": score.depth,
            "nodes_opened": score.nodes_opened,
            "nodes_closed": score.nodes_closed,
        }
        yield json.dumps(record, ensure_ascii=False)


def iter_table_rows(scores: Iterable["Score"], row_kind: RowKind) -> Iterator[Sequence[object]]:
    """Yield the column names, and then the cells of each sentence, tree or word.

    A sentence without figures still has rows, whose figures are None.
    """
    rows = (row for score in scores for row in _ROW_BUILDERS[row_kind](score))
    for index, row in enumerate(rows):
        if index == 0:
            yield list(row)
        yield list(row.values())


def _build_sentence_rows(score: "Score") -> Iterator[_Row]:
    yield {
        "id": score.identifier,
        "words": len(score.words),
        score.kind: score.log_probability,
        "tree_entropy": score.entropy,
        "sentence": " ".join(score.words),
        "unknown": None if score.unknown is None else sum(score.unknown),
    }


def _build_tree_rows(score: "Score") -> Iterator[_Row]:
    for rank, (log_probability, tree) in enumerate(score.best_trees or [(None, None)], start=1):
        yield {
            "id": score.identifier,
            "rank": None if tree is None else rank,
            "log_probability_given_sentence": log_probability,
            "tree": None if tree is None else str(tree),
        }


def _build_word_rows(score: "Score") -> Iterator[_Row]:
    """The end of the sentence has a row, whose cells for the tree are empty."""
    columns: dict[str, Sequence[object] | None] = {
        "word": [*score.words, END_OF_SENTENCE],
        "surprisal_bits": score.surprisal,
        "unknown": None if score.unknown is None else [*map(int, score.unknown), 0],
        "mean_surprisal_bits": score.mean_surprisal,
        "depth": score.depth,
        "nodes_opened": score.nodes_opened,
        "nodes_closed": score.nodes_closed,
    }
    for position, cells in enumerate(zip_longest(*(values or () for values in columns.values())), start=1):
        yield {"id": score.identifier, "position": position, **dict(zip(columns, cells, strict=True))}


_ROW_BUILDERS: dict[RowKind, Callable[["Score"], Iterator[_Row]]] = {
    "sentence": _build_sentence_rows,
    "tree": _build_tree_rows,
    "word": _build_word_rows,
}
