"""The chart over trees of any arity, against an enumeration of all sets of spans."""

from itertools import combinations, product

import numpy as np
import pytest
import torch

from trainer.student.annotation import Annotation
from trainer.student.batch import build_span_constraints
from trainer.student.span_chart import compute_span_marginals, compute_tree_loss

LENGTHS = np.array([4, 3, 1])
ANNOTATIONS = {
    "none": Annotation(),
    "partial": Annotation(((1, 3, "A"),)),
    "complete": Annotation(((0, 1, "A"), (1, 3, "A")), has_all_phrases=True),
}


def enumerate_trees(length, annotation):
    spans = list(combinations(range(length + 1), 2))
    required = {(0, length), *annotation.chains}
    for flags in product([False, True], repeat=len(spans)):
        tree = {span for span, flag in zip(spans, flags, strict=True) if flag}
        has_crossing = any(a < c < b < d for a, b in tree for c, d in tree)
        if not has_crossing and (tree == required if annotation.has_all_phrases else tree >= required):
            yield tree


def sum_trees(scores, annotations):
    totals = []
    for matrix, length, annotation in zip(scores, LENGTHS, annotations, strict=True):
        trees = enumerate_trees(length, annotation)
        tree_scores = [sum(matrix[start, end - 1] for start, end in tree) for tree in trees]
        totals.append(torch.stack(tree_scores).logsumexp(0))
    return torch.stack(totals)


@pytest.fixture(params=ANNOTATIONS)
def annotations(request):
    return [ANNOTATIONS[request.param], ANNOTATIONS[request.param], Annotation()]


@pytest.fixture
def scores():
    generator = torch.Generator().manual_seed(0)
    return (2 * torch.randn(3, 4, 4, dtype=torch.float64, generator=generator)).requires_grad_()


def test_marginals_match_enumeration(scores, annotations):
    (expected,) = torch.autograd.grad(sum_trees(scores, annotations).sum(), scores)
    marginals = compute_span_marginals(scores, build_span_constraints(annotations, LENGTHS), LENGTHS)
    np.testing.assert_allclose(marginals, expected, atol=1e-7)


def test_loss_and_gradient_match_enumeration(scores, annotations):
    expected = sum_trees(scores, [Annotation()] * 3) - sum_trees(scores, annotations)
    loss = compute_tree_loss(scores, build_span_constraints(annotations, LENGTHS), LENGTHS)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value.sum(), scores) for value in (loss, expected)))
