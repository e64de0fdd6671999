"""What a run learns from its corpus in order to choose heads. outcome.json stores it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, FiniteFloat

RoleValues = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
"""A value for each aspect of a word's role: its head's side, its number of dependents, being the root."""


@dataclass(frozen=True)
class RoleProbe:
    """A linear map from a word's vector in `view` to its role, relative to that of the average word."""

    view: str
    weights: list[RoleValues]
    bias: RoleValues


@dataclass(frozen=True)
class HeadStatistics:
    """The field names are JSON keys.

    Attributes:
        head_finality: 0 for a corpus with right-branching trees, up to 1 for a left-branching one.
        probe: None if the run has no word vectors.
    """

    head_finality: Annotated[float, Field(ge=0, le=1)]
    probe: RoleProbe | None = None
