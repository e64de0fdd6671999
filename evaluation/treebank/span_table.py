"""The constituents of many trees as flat arrays, for counting without a loop over sentences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from data_store.trees import Constituent

if TYPE_CHECKING:
    from jaxtyping import Bool, Int, Shaped


@dataclass(frozen=True)
class SpanTable:
    """One row for each constituent: the index of its sentence, its span and its label."""

    sentence: Int[np.ndarray, " spans"]
    start: Int[np.ndarray, " spans"]
    end: Int[np.ndarray, " spans"]
    label: Shaped[np.ndarray, " spans"]

    @classmethod
    def from_constituents(cls, trees: Sequence[Sequence[Constituent]]) -> SpanTable:
        """Build a table from the constituents of each tree, keeping their order."""
        constituents = list(chain.from_iterable(trees))
        return cls(
            sentence=np.repeat(np.arange(len(trees)), list(map(len, trees))),
            start=np.fromiter(map(itemgetter(0), constituents), np.int64, len(constituents)),
            end=np.fromiter(map(itemgetter(1), constituents), np.int64, len(constituents)),
            label=np.fromiter(map(itemgetter(2), constituents), object, len(constituents)),
        )

    @property
    def width(self) -> Int[np.ndarray, " spans"]:
        return self.end - self.start

    def __getitem__(self, rows: Bool[np.ndarray, " spans"] | Int[np.ndarray, " rows"]) -> SpanTable:
        return SpanTable(self.sentence[rows], self.start[rows], self.end[rows], self.label[rows])
