"""What the trainer minimises, and how it scores validation data."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from jaxtyping import Float
from torch import Tensor, nn


class Loss(NamedTuple):
    total: Float[Tensor, ""]
    """The sum over a micro-batch's examples. The trainer divides it by the size of the global batch."""
    penalty: Float[Tensor, ""] | float = 0.0
    """A term that depends on the parameters alone. The trainer adds it once per step."""


class Objective(ABC):
    """Its methods must reach the module's parameters only by calling it, since a strategy may wrap it."""

    score_name = "validation score"
    """The name of the validation curve."""

    @abstractmethod
    def compute_loss(self, module: nn.Module, inputs: Any) -> Loss:
        """Return the training loss of one micro-batch."""

    def compute_score(self, module: nn.Module, inputs: Any) -> Float[Tensor, ""]:
        """Return the validation score, summed over one micro-batch. Higher is better."""
        return -self.compute_loss(module, inputs).total

    def describe_divergence(self, module: nn.Module, inputs: Any) -> str:
        """Return the likely cause of a loss or score that is not finite. `module` is not wrapped."""
        return "lower the learning rate"
