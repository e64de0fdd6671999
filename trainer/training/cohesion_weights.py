"""The weights of the terms of cohesion. docs/cohesion.md defines the terms."""

import numpy as np

from data_store.encoders.calibration import DECIMALS, TermWeights
from data_store.encoders.cohesion import SpanTermWeights
from data_store.encoders.word_statistics import WordTermWeights

# Each row has a term's weight in a left-branching and in a right-branching language that the pretrained
# encoder knows, and then in two such languages that it does not know.
_WEIGHTS = {
    "contrast": (0.95, 0.55, 0.45, 0.15),
    "cut": (-1.0, -2.2, -0.2, -0.9),
    "split": (0.5, 0.4, 0.2, 0.25),
    "inflow": (-0.6, -0.9, -0.55, -0.45),
    "side": (-0.4, 0.4, -0.5, 0.5),
    "width": (0, 0, -0.4, -0.8),
    "bigram": (-0.4, 0, 0, 1.2),
    "first": (0.4, 0.35, 1.4, 0.2),
    "last": (0.25, 0.6, 0.3, 1.4),
    "frequency": (-0.1, 0.18, -0.15, 0.2),
    "variety": (-0.5, 0, -0.8, -0.15),
    "punctuation": (-0.6, 0.75, -1.9, 1.7),
    "neighbour": (0, 0, 0.2, 0.3),
    "association": (-0.25, 0, -0.1, -0.7),
}


def interpolate_weights(direction: float, *, knows_language: bool) -> TermWeights:
    """Return the weights for `direction`, which is from -1 (left-branching) to 1 (right-branching)."""
    columns = slice(0, 2) if knows_language else slice(2, 4)
    weights = {
        term: round(float(np.interp(direction, (-1, 1), row[columns])), DECIMALS)
        for term, row in _WEIGHTS.items()
    }
    return TermWeights(
        SpanTermWeights(*(weights[term] for term in SpanTermWeights._fields)),
        WordTermWeights(*(weights[term] for term in WordTermWeights._fields)),
    )


def remove_attention_terms(weights: TermWeights) -> TermWeights:
    return weights._replace(span=weights.span._replace(contrast=0, cut=0, split=0, inflow=0, side=0))
