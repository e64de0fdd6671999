"""Load a pretrained masked language model with its output layer detached."""

from dataclasses import dataclass
from functools import partial

import torch
import transformers
from jaxtyping import Float
from torch import Tensor, nn

from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.pretrained import load_pretrained
from data_store.encoders.tokenization import PieceTokenizer
from data_store.encoders.windows import get_max_length
from data_store.errors import TreequorumError

_MAX_INPUT_LENGTH = 128


class NotAdaptableError(TreequorumError):
    """The encoder is not a masked language model."""


@dataclass(frozen=True)
class PretrainedLanguageModel:
    """The tables over the whole vocabulary are kept apart, since a corpus needs few of their rows.

    Attributes:
        network: Frozen. It reads `inputs_embeds`, and its `logits` are the input of `output_layer`.
        embedding_name: The name of `embeddings` in the base model's state dict.
        has_trained_head: False if the model's files lack weights of the prediction head.
        max_length: The maximum length of an input in adaptation.
    """

    network: transformers.PreTrainedModel
    embeddings: Float[Tensor, "vocabulary dimension"]
    embedding_name: str
    output_layer: nn.Linear
    has_trained_head: bool
    max_length: int


def load_language_model(identity: EncoderIdentity, tokenizer: PieceTokenizer) -> PretrainedLanguageModel:
    """Load the model on the CPU, or raise `NotAdaptableError`."""
    config = load_pretrained(identity, transformers.AutoConfig.from_pretrained)
    is_supported = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder
    if not is_supported or tokenizer.mask_id is None:
        raise NotAdaptableError(
            f"setting encoder.adapt: encoder {identity.name!r} is not a masked language model"
        )
    load = partial(
        transformers.AutoModelForMaskedLM.from_pretrained, dtype=torch.float32, output_loading_info=True
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # Every rank gets the same head if the files have none.
        network, loading_info = load_pretrained(identity, load)
    embedding_layer = network.get_input_embeddings()
    embedding_name = _find_module_name(network.base_model, embedding_layer) + ".weight"
    output_layer = network.get_output_embeddings()
    network.eval().requires_grad_(False)
    network.set_input_embeddings(nn.Identity())
    network.set_submodule(_find_module_name(network, output_layer), nn.Identity())
    position_count = getattr(config, "max_position_embeddings", 0)
    return PretrainedLanguageModel(
        network=network,
        embeddings=embedding_layer.weight.data,
        embedding_name=embedding_name,
        output_layer=output_layer,
        has_trained_head=not loading_info["missing_keys"],
        max_length=min(_MAX_INPUT_LENGTH, get_max_length(tokenizer, position_count)),
    )


def _find_module_name(parent: nn.Module, child: nn.Module) -> str:
    return next(name for name, module in parent.named_modules() if module is child)
