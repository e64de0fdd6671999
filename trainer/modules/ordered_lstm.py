"""The ordered-neurons LSTM layer of Shen et al. (2019)."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

_NEURONS_PER_LEVEL = 8
"""The paper's chunk factor: the number of neurons that share one value of each master gate."""


class OrderedLSTMLayer(nn.Module):
    """An LSTM whose neurons are ordered in levels. Erasing one level also erases all lower levels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self._level_count = math.ceil(width / _NEURONS_PER_LEVEL)
        self.hidden_size = self._level_count * _NEURONS_PER_LEVEL
        self._gate_sizes = [2 * self._level_count, 4 * self.hidden_size]
        self.from_input = nn.Linear(self.hidden_size, sum(self._gate_sizes))
        # A parameter and not a submodule, because it is used once per word: see `Model`.
        self.from_state = nn.Linear(self.hidden_size, sum(self._gate_sizes), bias=False).weight

    def forward(
        self, inputs: Float[Tensor, "batch words hidden"]
    ) -> tuple[Float[Tensor, "batch words hidden"], Float[Tensor, "batch words"]]:
        """Return the hidden states, and the syntactic distances: the expected number of levels erased."""
        hidden = torch.zeros_like(inputs[:, 0])
        cell = hidden.unflatten(1, (self._level_count, -1))
        hidden_states = []
        master_forget_gates = []
        for input_logits in self.from_input(inputs).unbind(1):
            logits = input_logits.addmm(hidden, self.from_state.T)
            master_logits, gate_logits = logits.split(self._gate_sizes, 1)
            master_forget, master_input = _compute_master_gates(master_logits)
            hidden, cell = _update_cell(cell, gate_logits, master_forget, master_input)
            hidden_states.append(hidden)
            master_forget_gates.append(master_forget.detach())
        distances = self._level_count - torch.stack(master_forget_gates, 1).sum((2, 3))
        return torch.stack(hidden_states, 1), distances


def _compute_master_gates(
    logits: Float[Tensor, "batch 2*levels"],
) -> tuple[Float[Tensor, "batch levels 1"], Float[Tensor, "batch levels 1"]]:
    """Return the master forget gate, which rises with the level, and the master input gate, which falls."""
    cumax = logits.unflatten(1, (2, -1)).softmax(-1).cumsum(-1)
    forget_cumax, input_cumax = cumax[..., None].unbind(1)
    return forget_cumax, 1 - input_cumax


def _update_cell(
    cell: Float[Tensor, "batch levels neurons"],
    gate_logits: Float[Tensor, "batch 4*hidden"],
    master_forget: Float[Tensor, "batch levels 1"],
    master_input: Float[Tensor, "batch levels 1"],
) -> tuple[Float[Tensor, "batch hidden"], Float[Tensor, "batch levels neurons"]]:
    """Return the next hidden state and cell. The LSTM's gates act only where both master gates are open."""
    sigmoid_logits, candidate_logits = gate_logits.view(len(cell), 4, *cell.shape[1:]).split([3, 1], 1)
    forget_gate, input_gate, output_gate = sigmoid_logits.sigmoid().unbind(1)
    overlap = master_forget * master_input
    retained = (master_forget + overlap * (forget_gate - 1)) * cell
    written = (master_input + overlap * (input_gate - 1)) * candidate_logits[:, 0].tanh()
    cell = retained + written
    return (output_gate * cell.tanh()).flatten(1), cell
