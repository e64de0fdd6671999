"""The ordered-neurons language model of Shen et al. (2019), whose forget gates mark phrase boundaries."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from data_store.batching.batch import Batch
from data_store.trees import NO_LABEL
from trainer.charts.decoding.top_down import Node
from trainer.models.base import DecoderOutput, Model, ModelConfig, ModelOutput
from trainer.modules.ordered_lstm import OrderedLSTMLayer
from trainer.modules.vocabulary import Vocabulary

_LAYER_COUNT = 2
_DROPOUT = 0.3


class OrderedNeurons(Model):
    """A left-to-right language model with tied input and output embeddings."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.labels = [NO_LABEL]
        self.vocabulary = Vocabulary(self.word_indices)
        self._boundary_index = self.vocabulary.size  # The token that begins and ends every sentence.
        layers = [OrderedLSTMLayer(config.grammar.embedding) for _ in range(_LAYER_COUNT)]
        self.layers = nn.ModuleList(layers)
        self.embeddings = nn.Parameter(0.1 * torch.randn(self.vocabulary.size + 1, layers[0].hidden_size))
        self.word_logits = nn.Parameter(torch.zeros(self.vocabulary.size + 1))

    def get_table_parameters(self) -> list[nn.Parameter]:
        return [self.word_logits]

    def forward(self, batch: Batch) -> ModelOutput:
        inputs = self._build_inputs(batch)
        states, _ = self._run_layers(inputs)
        has_target = functional.pad(batch.is_word, (1, 0), value=True)
        targets = inputs.roll(-1, 1)[has_target]
        logits = functional.linear(states[has_target], self.embeddings, self.word_logits)
        losses = functional.cross_entropy(logits, targets, reduction="none")
        log_likelihood = -losses.new_zeros(inputs.shape).masked_scatter(has_target, losses).sum(1)
        return ModelOutput(losses.sum(), log_likelihood)

    def decode(self, batch: Batch, decoder: str) -> DecoderOutput:
        _, distances = self._run_layers(self._build_inputs(batch))
        word_distances = distances[:, 1:].cpu().numpy()
        trees = [
            decode_greedy_tree(word_distances[row, :length], biased=decoder == "biased")
            for row, length in enumerate(batch.lengths.tolist())
        ]
        return DecoderOutput.from_trees(trees)

    def _build_inputs(self, batch: Batch) -> Int[Tensor, "batch 1+words"]:
        """Return the word indices, with the boundary token in front and as padding."""
        word_indices = batch.pad_tokens(self.vocabulary(batch)).where(batch.is_word, self._boundary_index)
        return functional.pad(word_indices, (1, 0), value=self._boundary_index)

    def _run_layers(
        self, inputs: Int[Tensor, "batch 1+words"]
    ) -> tuple[Float[Tensor, "batch 1+words hidden"], Float[Tensor, "batch 1+words"]]:
        """Return the last layer's hidden states and syntactic distances."""
        states = functional.embedding(inputs, self.embeddings)
        for layer in self.layers:
            states, distances = layer(functional.dropout(states, _DROPOUT, self.training))
        return functional.dropout(states, _DROPOUT, self.training), distances


def decode_greedy_tree(distances: Float[np.ndarray, " words"], biased: bool) -> list[Node]:
    """Split each span, top down, before its word with the largest syntactic distance.

    Args:
        distances: The syntactic distance between each word and the previous one.
        biased: Whether to follow the paper's parser, which then also splits that word from the words
            after it. That parser cannot build some trees, and favours right-branching (Dyer et al. 2019).
    """
    nodes = []
    pending = [(0, len(distances), False)]
    while pending:
        start, end, must_split_first_word = pending.pop()
        nodes.append((start, end, 0))
        if end - start == 1:
            continue
        first_candidate = start if biased else start + 1
        peak = (
            start if must_split_first_word else first_candidate + int(distances[first_candidate:end].argmax())
        )
        split = max(peak, start + 1)
        pending.append((start, split, False))
        pending.append((split, end, biased and peak > start))
    return nodes
