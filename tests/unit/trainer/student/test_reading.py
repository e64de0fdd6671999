"""How complete and partial annotation is read."""

import pytest

from data_store.formats.brackets import read_brackets
from data_store.formats.dependencies import read_dependencies
from trainer.student.annotation import Annotation
from trainer.student.reading import read_treebank
from trainer.student.refinement import select_targets


def read_annotations(reader, text, is_partial=False):
    sentences = list(reader(text.splitlines(keepends=True), "file"))
    return [correction.annotation for correction in read_treebank(sentences, [], is_partial=is_partial)]


PARTIAL = Annotation(((0, 3, "?"), (0, 2, "NP")))


@pytest.mark.parametrize(
    ("text", "is_partial", "expected"),
    [
        ("(? (NP the dog) ran)", False, PARTIAL),
        ("( (NP the dog) ran)", False, PARTIAL),
        ("(S (NP the dog) ran)", True, Annotation(((0, 3, "S"), (0, 2, "NP")))),
        ("(S (NP the dog) ran)", False, Annotation(((0, 3, "S"), (0, 2, "NP")), True)),
        ("((the dog) ran)", False, Annotation(((0, 3, "X"), (0, 2, "X")), True)),
        ("((the dog) ran)", True, Annotation(((0, 3, "?"), (0, 2, "?")))),
        ("(? the (N dog) ran)", False, Annotation(tags=(None, "N", None))),
        ("(S (? the) (X dog) (V ran))", False, Annotation(((0, 3, "S"),), True, (None, "X", "V"))),
    ],
)
def test_bracketed_trees(text, is_partial, expected):
    assert read_annotations(read_brackets, text, is_partial) == [expected]


@pytest.mark.parametrize(
    ("arcs", "expected_heads"),
    [
        (["2 det", "_ _", "_ _"], (1, None, None)),
        (["2 det", "0 _", "0 root"], (1, None, -1)),
        (["2 det", "0 root", "0 root"], (1, None, None)),
        (["2 det", "3 _", "0 _"], (1, 2, -1)),
    ],
)
def test_words_without_a_head(arcs, expected_heads):
    rows = [f"{number} word _ _ _ _ {arc} _ _\n" for number, arc in enumerate(arcs, start=1)]
    (annotation,) = read_annotations(read_dependencies, "".join(rows).replace(" ", "\t"))
    assert annotation.heads == expected_heads


def test_leftovers_of_a_draft_are_targets_only_in_a_layer_that_has_nothing_else():
    draft = Annotation(((0, 2, "P1"),), True, ("W1", "W2"), (1, -1), ("dep", "root"))
    corrected = Annotation(((0, 2, "P1"),), True, ("NOUN", "X"), (1, -1), ("nsubj", "root"))
    targets = select_targets([draft, corrected], ["P1", "W1", "W2"])
    assert targets[0] == Annotation(draft.phrases, True, (None, None), (1, -1), (None, "root"))
    assert targets[1].tags == ("NOUN", None)
