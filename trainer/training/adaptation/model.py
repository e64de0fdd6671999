"""The masked language model that adaptation trains."""

from collections.abc import Mapping
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding
from transformers import PreTrainedModel

from data_store.devices import has_fast_bfloat16
from data_store.encoders.adapter import Factors
from trainer.modules.low_rank_updates import add_low_rank_updates
from trainer.training.adaptation.masking import MaskedBatch

_INITIAL_OUTPUT_SCALE = 0.5
_OUTPUT_CHANGE_SCALE = 0.3  # Logits are far more sensitive to a change of embeddings than inputs are.
_INITIAL_FEATURE_DEVIATION = 0.4  # Relative to the deviation of the embeddings.
_UNSEEN_PIECE_COUNT = 0.1


class AdaptedLanguageModel(nn.Module):
    """A frozen transformer with low-rank updates, over the pieces of one corpus. It returns the loss.

    A piece's embedding is its initial value, plus a change of its own, plus a linear function of its
    context features. Through that function, a rare piece learns from all pieces that behave like it.

    Args:
        network: The `network` of a `PretrainedLanguageModel`.
        piece_ids: The sorted ids of the pieces that can occur. The other tensors have a row for each.
    """

    piece_ids: Int[Tensor, " pieces"]
    initial_embeddings: Float[Tensor, "pieces dimension"]
    features: Float[Tensor, "pieces features"]
    mean_state: Float[Tensor, " dimension"]

    def __init__(
        self,
        network: PreTrainedModel,
        piece_ids: Int[Tensor, " pieces"],
        initial_embeddings: Float[Tensor, "pieces dimension"],
        features: Float[Tensor, "pieces features"],
        counts: Int[Tensor, " pieces"],
        mask_id: int,
    ) -> None:
        super().__init__()
        self.network = network
        self._updated_layers = add_low_rank_updates(network.base_model)
        self._base_name = network.base_model_prefix
        self._mask_id = mask_id
        dimension = initial_embeddings.shape[1]
        self.register_buffer("piece_ids", piece_ids)
        self.register_buffer("initial_embeddings", initial_embeddings)
        self.register_buffer("features", features)
        self.register_buffer("mean_state", torch.zeros(dimension))

        feature_weights = torch.randn(features.shape[1], dimension) * initial_embeddings.std()
        self.embedding_changes = nn.Parameter(torch.zeros_like(initial_embeddings))
        self.feature_weights = nn.Parameter(_INITIAL_FEATURE_DEVIATION * feature_weights)
        self.output_feature_weights = nn.Parameter(torch.zeros_like(feature_weights))
        self.output_scale = nn.Parameter(torch.tensor([_INITIAL_OUTPUT_SCALE]))
        self.output_bias = nn.Parameter((counts + _UNSEEN_PIECE_COUNT).log())

    def get_parameter_groups(self) -> list[dict]:
        """Return Adam's parameter groups, with their peak learning rates."""
        updates = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        return [
            # The softmax gives every piece a tiny gradient, which a small `eps` would amplify.
            {"params": [self.embedding_changes], "lr": 5e-3, "eps": 1e-4},
            {"params": [self.feature_weights, self.output_feature_weights], "lr": 2e-3},
            {"params": [self.output_scale, self.output_bias], "lr": 1e-2},
            {"params": updates, "lr": 1e-3},
        ]

    def train(self, mode: bool = True) -> Self:
        """Keep dropout off: the schedule is too short to need it."""
        return super().train(False)

    @torch.no_grad()
    def center_states(self, batch: MaskedBatch) -> None:
        """Subtract the mean state of `batch` from now on, so that predictions start near the unigrams."""
        changes = self._compute_changes(self.embedding_changes, self.feature_weights)
        self.mean_state = self._compute_masked_states(batch, changes).mean(0)

    def forward(self, batch: MaskedBatch) -> Float[Tensor, ""]:
        changes = self._compute_changes(self.embedding_changes, self.feature_weights)
        states = self._compute_masked_states(batch, changes) - self.mean_state
        output_changes = changes + self.features @ self.output_feature_weights
        output_weights = self.output_scale * self.initial_embeddings + _OUTPUT_CHANGE_SCALE * output_changes
        logits = states @ output_weights.T + self.output_bias
        targets = torch.searchsorted(self.piece_ids, batch.piece_ids[batch.is_masked])
        return cross_entropy(logits, targets, reduction="sum")

    def export_weights(
        self, parameters: Mapping[str, Tensor]
    ) -> tuple[Float[Tensor, "pieces dimension"], dict[str, Factors]]:
        """Return the embeddings and the updates that trained `parameters` give, for an `Adapter`.

        The module's own parameters are not read, because DeepSpeed may leave them partitioned.
        """
        changes = self._compute_changes(
            parameters["embedding_changes"].to(self.features), parameters["feature_weights"].to(self.features)
        )
        updates = {}
        for name in self._updated_layers:
            prefix = f"network.{self._base_name}.{name}"
            updates[f"{name}.weight"] = (parameters[f"{prefix}.up"], parameters[f"{prefix}.down"])
        return (self.initial_embeddings + changes).cpu(), updates

    def _compute_changes(
        self,
        embedding_changes: Float[Tensor, "pieces dimension"],
        feature_weights: Float[Tensor, "features dimension"],
    ) -> Float[Tensor, "pieces dimension"]:
        return embedding_changes + self.features @ feature_weights

    def _compute_masked_states(
        self, batch: MaskedBatch, changes: Float[Tensor, "pieces dimension"]
    ) -> Float[Tensor, "masked dimension"]:
        rows = torch.searchsorted(self.piece_ids, batch.piece_ids.masked_fill(batch.is_masked, self._mask_id))
        inputs = embedding(rows, self.initial_embeddings + changes)
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=has_fast_bfloat16(inputs.device)):
            output = self.network(inputs_embeds=inputs, attention_mask=batch.attention_mask)
        return output.logits[batch.is_masked].float()
