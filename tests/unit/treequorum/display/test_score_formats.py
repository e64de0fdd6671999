"""Scores as table rows and JSON lines."""

import json

import pytest

from data_store.formats.writers import format_records
from data_store.trees import Tree
from trainer.inference.seed_grammar import Score
from treequorum.display.score_formats import iter_json_lines, iter_table_rows

TREE = Tree(("a", "b,c"), ("T", "T"), ((0, 2, "N"),))
SCORED = Score(
    identifier="s1",
    words=TREE.words,
    log_probability=-7.5,
    kind="log_probability",
    entropy=0.25,
    best_trees=[(-0.5, TREE)],
    surprisal=[1.0, 9.0, 2.0],
    unknown=[False, True],
    mean_surprisal=[1.5, 8.0, 3.0],
    depth=[1, 1],
    nodes_opened=[1, 0],
    nodes_closed=[0, 1],
)
UNSCORED = Score("s2", ("d",), None, "log_probability")

WORD_COLUMNS = ["id", "position", "word", "surprisal_bits", "unknown"]
EXPECTED_ROWS = {
    "sentence": [
        ["id", "words", "log_probability", "tree_entropy", "sentence", "unknown"],
        ["s1", 2, -7.5, 0.25, "a b,c", 1],
        ["s2", 1, None, None, "d", None],
    ],
    "tree": [
        ["id", "rank", "log_probability_given_sentence", "tree"],
        ["s1", 1, -0.5, str(TREE)],
        ["s2", None, None, None],
    ],
    "word": [
        [*WORD_COLUMNS, "mean_surprisal_bits", "depth", "nodes_opened", "nodes_closed"],
        ["s1", 1, "a", 1.0, 0, 1.5, 1, 1, 0],
        ["s1", 2, "b,c", 9.0, 1, 8.0, 1, 0, 1],
        ["s1", 3, "</s>", 2.0, 0, 3.0, None, None, None],
        ["s2", 1, "d", *[None] * 6],
        ["s2", 2, "</s>", *[None] * 6],
    ],
}


@pytest.mark.parametrize("row_kind", EXPECTED_ROWS)
def test_a_table_has_a_header_and_empty_cells_for_missing_figures(row_kind):
    assert list(iter_table_rows([SCORED, UNSCORED], row_kind)) == EXPECTED_ROWS[row_kind]


@pytest.mark.parametrize(
    ("format_name", "expected"),
    [("tsv", "s1\t2\tb,c\t9.000000\t1\t8.000000\t1\t0\t1"), ("csv", 's1,2,"b,c",9.000000,1,8.000000,1,0,1')],
)
def test_rows_can_be_written_as_tsv_and_csv(format_name, expected):
    assert expected in format_records(iter_table_rows([SCORED], "word"), "row", format_name)


def test_json_lines_have_every_field_and_null_for_missing_figures():
    scored, unscored = map(json.loads, iter_json_lines([SCORED, UNSCORED]))
    assert scored == {
        "id": "s1",
        "words": ["a", "b,c"],
        "log_probability": -7.5,
        "kind": "log_probability",
        "entropy": 0.25,
        "best_trees": [{"log_probability": -0.5, "tree": str(TREE)}],
        "surprisal": [1.0, 9.0, 2.0],
        "unknown": [False, True],
        "mean_surprisal": [1.5, 8.0, 3.0],
        "depth": [1, 1],
        "nodes_opened": [1, 0],
        "nodes_closed": [0, 1],
    }
    assert unscored["log_probability"] is None
