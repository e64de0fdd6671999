"""The recurrent rule scorer of the code that Jin et al. (2019) released. The paper does not describe it."""

from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor, nn

_HIDDEN_SIZE = 100
_LAYER_COUNT = 2
_RULE_LENGTH = 3  # The parent, the left child and the right child.


class RuleLogits(NamedTuple):
    root: Float[Tensor, " categories"]
    terminal: Float[Tensor, " categories"]
    """The log odds that the category emits a word instead of branching: the paper's d."""
    expansion: Float[Tensor, "parent left*right"]
    """The paper's N."""


class RecurrentRuleScorer(nn.Module):
    """Computes every rule's logit from the categories' Gaussian means.

    An Elman network with ReLU activations reads the means of a rule's parent, left child and right child.
    Rules with a common prefix share its states, so only the last step runs once per rule.
    """

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.root = nn.Linear(dimension, 1, bias=False)  # A softmax would cancel a bias.
        self.split = nn.Sequential(nn.Linear(dimension, dimension), nn.ReLU(), nn.Linear(dimension, 2))
        input_sizes = [dimension] + [_HIDDEN_SIZE] * (_LAYER_COUNT - 1)
        self.inputs = nn.ModuleList(_build_recurrent_linear(size) for size in input_sizes)
        self.transitions = nn.ModuleList(_build_recurrent_linear(_HIDDEN_SIZE) for _ in input_sizes)
        self.output = nn.Linear(_HIDDEN_SIZE, 1, bias=False)

    def forward(self, means: Float[Tensor, "categories dimension"]) -> RuleLogits:
        # Each step adds a category axis to each layer's states.
        states = [means.new_zeros(_HIDDEN_SIZE)] * _LAYER_COUNT
        for _ in range(_RULE_LENGTH):
            hidden = means
            for layer, (project, transition) in enumerate(zip(self.inputs, self.transitions, strict=True)):
                hidden = (project(hidden) + transition(states[layer])[..., None, :]).relu_()
                states[layer] = hidden
        branch_logits, terminal_logits = self.split(means).unbind(1)
        return RuleLogits(
            self.root(means)[:, 0], terminal_logits - branch_logits, self.output(hidden).flatten(1)
        )


def _build_recurrent_linear(input_size: int) -> nn.Linear:
    """Return a linear layer with the initialisation of `nn.RNN`."""
    layer = nn.Linear(input_size, _HIDDEN_SIZE)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(_HIDDEN_SIZE**-0.5), _HIDDEN_SIZE**-0.5)
    return layer
