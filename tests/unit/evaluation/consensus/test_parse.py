"""The records of consensus.jsonl."""

import json

import pytest

from data_store.trees import Tree
from evaluation.consensus.parse import Parse

TREE = Tree(("a", "b", "ç"), ("A", "B", "C"), ((0, 3, "S"), (1, 3, "P")))
PARSE = Parse(TREE, (1.0, 0.5), "7", (1, -1, 1))


def build_spans(*spans, support=1.0):
    return [{"start": start, "end": end, "label": "X", "support": support} for start, end in spans]


def test_a_parse_survives_a_json_round_trip():
    assert Parse.from_json(PARSE.to_json()) == PARSE


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"words": "abc"}, "words"),
        ({"tags": ["A"]}, "1 tags for 3 words"),
        ({"spans": []}, "whole sentence"),
        ({"spans": build_spans((0, 2))}, "whole sentence"),
        ({"spans": build_spans((0, 3), (1, 4))}, "outside the 3 words"),
        ({"spans": build_spans((0, 3), (1, 1))}, "out of order"),
        ({"spans": build_spans((0, 3), (1, 3), (0, 1))}, "out of order"),
        ({"spans": build_spans((0, 3), (0, 2), (1, 3))}, "not nested"),
        ({"spans": build_spans((0, 3), support=1.5)}, "support"),
        ({"heads": [-1]}, "1 heads for 3 words"),
        ({"heads": [3, -1, 1]}, "head 3"),
        ({"heads": [1, 0, -1]}, "does not lead to a root"),
    ],
)
def test_an_invalid_record_is_rejected(changes, message):
    line = json.dumps(json.loads(PARSE.to_json()) | changes)
    with pytest.raises(ValueError, match=message):
        Parse.from_json(line)
