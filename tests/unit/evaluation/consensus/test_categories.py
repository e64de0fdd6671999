"""The vote of `SharedCategories`, and the checks that keep its compiled loop within bounds."""

import numpy as np
import pytest

from evaluation.consensus.categories import SharedCategories
from evaluation.consensus.votes import ABSENT, ConsensusTree

FIELDS = {"names": ["A", "B"], "sizes": [2, 1], "weights": [(0, 0, 900), (1, 0, 300), (2, 1, 400)]}
SPANS = np.array([[0, 2], [0, 1], [1, 2]])


def test_each_node_gets_the_category_with_the_highest_total_weight():
    tree = ConsensusTree(SPANS, np.array([[ABSENT, ABSENT], [0, 0], [1, 0]]))
    (labelled_tree,) = SharedCategories(**FIELDS).build_trees([["a", "b"]], [tree])
    assert str(labelled_tree) == "(X (A a) (B b))"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": [(3, 0, 1)]}, "label 3"),
        ({"weights": [(-1, 0, 1)]}, "label -1"),
        ({"weights": [(0, 2, 1)]}, "category 2"),
        ({"weights": [(0, -1, 1)]}, "category -1"),
        ({"weights": [(0, 0, 2**64)]}, "weight 1844"),
        ({"sizes": [4, -1]}, "sizes"),
        ({"sizes": []}, "sizes"),
        ({"names": []}, "names is empty"),
    ],
)
def test_a_field_out_of_range_is_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        SharedCategories(**FIELDS | changes)


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 0]])
def test_labels_that_exceed_the_sizes_are_rejected(labels):
    tree = ConsensusTree(SPANS, np.array([labels] * 3))
    with pytest.raises(ValueError, match="label counts"):
        SharedCategories(**FIELDS).build_trees([["a", "b"]], [tree])
