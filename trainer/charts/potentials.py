"""The input and the output of the PCFG chart backends."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_MAX_SAFE_LOG_RANGE = 300
"""In nats. Twice this range, for the two children, leaves 100 nats above the smallest normal float64."""


@dataclass(frozen=True)
class Potentials:
    """The log weights of a batch. `grammars` is 1 if the sentences share their rules, else `batch`."""

    root: Float[Tensor, "batch categories"]
    rules: Float[Tensor, "grammars parent left right"]
    """The parents are the first categories, which may be all of them."""
    emissions: Float[Tensor, "batch words categories"]
    lengths: Int[Tensor, " batch"]
    span_scores: Float[Tensor, "batch words words"] | None = None
    pair_scores: Float[Tensor, "batch left right"] | None = None

    @property
    def shares_grammar(self) -> bool:
        return len(self.rules) == 1

    def select(self, indices: Int[Tensor, " selected"]) -> Potentials:
        """Return the sentences at `indices` as a new batch."""
        selected = {
            name: tensor if name == "rules" and self.shares_grammar else tensor[indices]
            for name, tensor in self.get_tensors().items()
        }
        return Potentials(**selected)

    def extract_sentence(self, index: int) -> Potentials:
        """Return a batch of one sentence: unpadded, with dense rules, in float64 on the CPU."""
        sentence = self.select(torch.tensor([index])).to(torch.float64, "cpu").to_dense_rules()
        length = int(sentence.lengths)
        span_scores = None if sentence.span_scores is None else sentence.span_scores[:, :length, :length]
        return replace(sentence, emissions=sentence.emissions[:, :length], span_scores=span_scores)

    def to_dense_rules(self) -> Potentials:
        """Return equivalent potentials whose rules have all categories as parents and include pair scores."""
        rules = self.rules if self.pair_scores is None else self.rules + self.pair_scores[:, None]
        return replace(self, rules=pad_parent_rules(rules), pair_scores=None)

    def to(self, dtype: torch.dtype, device: torch.device | str | None = None) -> Potentials:
        """Cast the weights and move all tensors. A copy from the CPU to a GPU does not block the host."""
        return self._map_tensors(
            lambda tensor: tensor.to(
                device=device, dtype=None if tensor is self.lengths else dtype, non_blocking=tensor.is_cpu
            )
        )

    def scale(self, factor: float) -> Potentials:
        """Return these potentials with every log weight multiplied by `factor`."""
        return self._map_tensors(lambda tensor: tensor if tensor is self.lengths else factor * tensor)

    def cannot_underflow(self) -> bool:
        """Whether these are float64 weights whose range rules out any significant underflow.

        If every rule is within a bounded factor of the best one, so is every parent in a scaled cell. The
        emissions and the span scores then do not matter.
        """
        tables = [table for table in (self.root, self.rules, self.pair_scores) if table is not None]
        is_double = self.emissions.dtype == torch.float64
        return is_double and sum(float(table.max() - table.min()) for table in tables) < _MAX_SAFE_LOG_RANGE

    def detach(self) -> Potentials:
        return self._map_tensors(Tensor.detach)

    def get_tensors(self) -> dict[str, Tensor]:
        """Return the fields that are not None, by name, in declaration order."""
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}

    def _map_tensors(self, transform: Callable[[Tensor], Tensor]) -> Potentials:
        return Potentials(**{name: transform(tensor) for name, tensor in self.get_tensors().items()})


@dataclass(frozen=True)
class Posterior:
    """The result of the inside and outside passes."""

    log_partition: Float[Tensor, " batch"]
    marginals: Float[Tensor, "batch words words categories"]
    compute_rule_counts: Callable[[Float[Tensor, " batch"]], Float[Tensor, "grammars parent left right"]]
    """Maps a weight per sentence to the weighted expected rule counts. Weight 0 excludes a sentence."""
    underflow_error_bound: Float[Tensor, " batch"]
    """An upper bound on the relative error of the partition function that is due to underflow."""
    pair_counts: Float[Tensor, "batch left right"] | None = None
    """The expected count of each pair of child categories; None without pair scores."""


def pad_parent_rules(rules: Float[Tensor, "... parent left right"]) -> Float[Tensor, "... left left right"]:
    """Add `-inf` rules for the categories that are not parents, so that the table is a cube."""
    missing_count = rules.shape[-1] - rules.shape[-3]
    if missing_count == 0:
        return rules
    return torch.nn.functional.pad(rules, (0, 0, 0, 0, 0, missing_count), value=-math.inf)
