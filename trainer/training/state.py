"""Everything that training needs in order to resume."""

import math
from dataclasses import dataclass, field

from torch import Tensor

from trainer.training.data_loader import Position


@dataclass
class TrainingState:
    """The tensors are CPU copies, taken at the last validation.

    There is no random state: the trainer seeds torch from the step, and data order follows from `position`.
    """

    step: int = 0
    position: Position = ()
    """The data loader's position of the next batch."""
    losses: list[tuple[int, float]] = field(default_factory=list)
    """Steps, each with the mean training loss since the previous entry."""
    validation_scores: list[tuple[int, float]] = field(default_factory=list)
    """Steps, each with its validation score. Higher is better."""
    parameters: dict[str, Tensor] = field(default_factory=dict)
    """The trainable parameters, and the buffers unless they are constant."""
    optimizer_state: dict[str, Tensor] = field(default_factory=dict)
    best_parameters: dict[str, Tensor] = field(default_factory=dict)
    """`parameters` at the first validation with the highest score."""

    @property
    def validations_since_best(self) -> int:
        scores = [-math.inf, *(score for _, score in self.validation_scores)]
        return len(self.validation_scores) - scores.index(max(scores))
