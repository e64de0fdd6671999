"""Any Hugging Face text encoder, run by transformers in bfloat16 or float32."""

import torch
import transformers
from jaxtyping import Float
from torch import Tensor

from data_store.devices import copy_array_to_device, copy_to_device
from data_store.encoders.windows import WindowBatch
from data_store.errors import TreequorumError, format_error

_PIECES_PER_BATCH = {"cpu": 1_024, "cuda": 16_384}


class FloatModel:
    """A `WindowModel` for any device.

    Attributes:
        is_causal: Whether a piece cannot attend to later pieces.
    """

    is_thread_safe = False  # Some architectures replace cached buffers during a call.

    def __init__(self, module: transformers.PreTrainedModel, name: str) -> None:
        self._module = module
        self._device = module.device
        self.pieces_per_batch = _PIECES_PER_BATCH[self._device.type]
        self.hidden_size = module.config.hidden_size
        self.position_count = getattr(module.config, "max_position_embeddings", 0)
        # An input of two pieces reveals the shape and the direction of the attention.
        input_ids = torch.arange(2, device=self._device)[None]
        try:
            with torch.inference_mode():
                output = module(
                    input_ids=input_ids, attention_mask=torch.ones_like(input_ids), output_attentions=True
                )
            attention = torch.cat(output.attentions)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise TreequorumError(
                f"encoder {name!r} has an unsupported architecture: {type(module).__name__} does not "
                f"return hidden states and attention for text ({format_error(error)})"
            ) from error
        self.layer_count, self.head_count = attention.shape[:2]
        self.is_causal = not attention[:, :, 0, -1].any()

    @torch.inference_mode()
    def run_batch(
        self, batch: WindowBatch, head_weights: Float[Tensor, "groups layers heads"]
    ) -> tuple[Float[Tensor, "batch positions dimension"], Float[Tensor, "groups batch positions positions"]]:
        output = self._module(
            input_ids=copy_array_to_device(self._device, batch.input_ids),
            attention_mask=copy_array_to_device(self._device, batch.attention_mask),
            output_hidden_states=True,
            output_attentions=True,
        )
        state_sum = output.hidden_states[0].to(torch.float32, copy=True)
        for states in output.hidden_states[1:]:
            state_sum += states
        batch_size, length = batch.input_ids.shape
        attention = torch.zeros(len(head_weights), batch_size, length, length, device=self._device)
        for weights, heads in zip(head_weights.unbind(1), output.attentions, strict=True):
            if weights.any():
                attention += torch.einsum(
                    "gh,bhst->gbst", copy_to_device(self._device, weights), heads.float()
                )
        return state_sum / len(output.hidden_states), attention
