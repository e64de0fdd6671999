"""The forward pass of BERT, RoBERTa and XLM-R in int8, without padding and without importing transformers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import layer_norm

from data_store.encoders.quantization import Int8Linear
from data_store.encoders.windows import WindowBatch

_MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "camembert")
_REQUIRED_KEYS = {
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "max_position_embeddings",
    "layer_norm_eps",
}
_MIN_HIDDEN_SIZE = 256  # A narrower model spends too little of its time in matrix products.

Weights = Mapping[str, Tensor]


def is_supported_config(config: Mapping[str, Any]) -> bool:
    """Return whether `Int8Bert` implements the model that `config`, the content of config.json, describes."""
    return (
        config.get("model_type") in _MODEL_TYPES
        and config.keys() >= _REQUIRED_KEYS
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config["hidden_size"] >= _MIN_HIDDEN_SIZE
        and config["hidden_size"] % 2 == config["intermediate_size"] % 2 == 0
        and not config.get("is_decoder")
    )


class Int8Bert:
    """A `WindowModel` for the CPU. A window's outputs do not depend on the rest of its batch.

    Args:
        config: The content of config.json.
        weights: The state dict of the base model, such as `BertModel`.
    """

    pieces_per_batch = 512
    is_thread_safe = True

    def __init__(self, config: Mapping[str, Any], weights: Weights) -> None:
        self.hidden_size = config["hidden_size"]
        self.position_count = config["max_position_embeddings"]
        self.layer_count = config["num_hidden_layers"]
        self.head_count = config["num_attention_heads"]
        epsilon = config["layer_norm_eps"]
        first_position = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
        self._piece_embeddings = weights["embeddings.word_embeddings.weight"]
        self._position_embeddings = weights["embeddings.position_embeddings.weight"][first_position:]
        self._type_embedding = weights["embeddings.token_type_embeddings.weight"][0]
        self._embedding_norm = _LayerNorm(weights, "embeddings", epsilon)
        self._layers = [
            _Layer(weights, f"encoder.layer.{index}", self.head_count, epsilon)
            for index in range(self.layer_count)
        ]

    @torch.inference_mode()
    def run_batch(
        self, batch: WindowBatch, head_weights: Float[Tensor, "groups layers heads"]
    ) -> tuple[Float[Tensor, "batch positions dimension"], Float[Tensor, "groups batch positions positions"]]:
        rows, positions = map(torch.from_numpy, np.nonzero(batch.attention_mask))
        lengths = batch.attention_mask.sum(1).tolist()
        states = self._embed_pieces(torch.from_numpy(batch.input_ids)[rows, positions], positions)
        state_sum = states.clone()
        batch_size, padded_length = batch.input_ids.shape
        attention = torch.zeros(len(head_weights), batch_size, padded_length, padded_length)
        for layer, weights in zip(self._layers, head_weights.unbind(1), strict=True):
            states, heads_by_window = layer(states, lengths)
            state_sum += states
            if not weights.any():
                continue
            for row, (length, heads) in enumerate(zip(lengths, heads_by_window, strict=True)):
                attention[:, row, :length, :length] += (weights @ heads.flatten(1)).view(-1, length, length)
        vectors = torch.zeros(batch_size, padded_length, self.hidden_size)
        vectors[rows, positions] = state_sum / (self.layer_count + 1)
        return vectors, attention

    def _embed_pieces(
        self, piece_ids: Int[Tensor, " pieces"], positions: Int[Tensor, " pieces"]
    ) -> Float[Tensor, "pieces dimension"]:
        pieces = self._piece_embeddings[piece_ids].float()
        return self._embedding_norm(pieces + self._type_embedding + self._position_embeddings[positions])


class _LayerNorm:
    def __init__(self, weights: Weights, parent_name: str, epsilon: float) -> None:
        self._weight = weights[f"{parent_name}.LayerNorm.weight"].float()
        self._bias = weights[f"{parent_name}.LayerNorm.bias"].float()
        self._epsilon = epsilon

    def __call__(self, states: Float[Tensor, "pieces dimension"]) -> Float[Tensor, "pieces dimension"]:
        return layer_norm(states, self._weight.shape, self._weight, self._bias, self._epsilon)


class _Layer:
    def __init__(self, weights: Weights, name: str, head_count: int, epsilon: float) -> None:
        self._head_count = head_count
        self._projection = _build_linear(
            weights, *(f"{name}.attention.self.{role}" for role in ("query", "key", "value"))
        )
        self._attention_output = _build_linear(weights, f"{name}.attention.output.dense")
        self._attention_norm = _LayerNorm(weights, f"{name}.attention.output", epsilon)
        self._intermediate = _build_linear(weights, f"{name}.intermediate.dense")
        self._output = _build_linear(weights, f"{name}.output.dense")
        self._output_norm = _LayerNorm(weights, f"{name}.output", epsilon)

    def __call__(
        self, states: Float[Tensor, "pieces dimension"], lengths: list[int]
    ) -> tuple[Float[Tensor, "pieces dimension"], list[Float[Tensor, "heads positions positions"]]]:
        """Return the next states of concatenated windows of the given `lengths`, and each one's attention."""
        context, heads_by_window = self._compute_attention(self._projection(states), lengths)
        states = self._attention_norm(self._attention_output(context).add_(states))
        activations = torch.ops.aten.gelu_(self._intermediate(states))
        return self._output_norm(self._output(activations).add_(states)), heads_by_window

    def _compute_attention(
        self, projections: Float[Tensor, "pieces 3*dimension"], lengths: list[int]
    ) -> tuple[Float[Tensor, "pieces dimension"], list[Float[Tensor, "heads positions positions"]]]:
        # Each window has its own products. Padding would change their rounding, which int8 amplifies.
        queries, keys, values = projections.unflatten(1, (3, self._head_count, -1)).permute(1, 2, 0, 3)
        queries *= queries.shape[-1] ** -0.5
        heads_by_window = [
            torch.bmm(window_queries, window_keys).softmax(-1)
            for window_queries, window_keys in zip(
                queries.split(lengths, 1), keys.mT.split(lengths, 2), strict=True
            )
        ]
        contexts = [
            torch.bmm(heads, window_values).transpose(0, 1)
            for heads, window_values in zip(heads_by_window, values.split(lengths, 1), strict=True)
        ]
        return torch.cat(contexts).flatten(1), heads_by_window


def _build_linear(weights: Weights, *names: str) -> Int8Linear:
    """Return one layer that concatenates the outputs of the linear layers `names`."""
    weight = torch.cat([weights[f"{name}.weight"] for name in names])
    bias = torch.cat([weights[f"{name}.bias"] for name in names])
    return Int8Linear(weight, bias)
