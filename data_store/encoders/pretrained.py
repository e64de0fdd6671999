"""Load a Hugging Face model, from the cache if possible, and without running code from its repository."""

import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import huggingface_hub.constants
import torch
import transformers

from data_store.encoders.identity import EncoderIdentity

LoadedT = TypeVar("LoadedT")


def load_pretrained(identity: EncoderIdentity, load: Callable[..., LoadedT]) -> LoadedT:
    """Call `load` with local files only, and again with downloads allowed if that fails.

    Args:
        identity: The model's name and revision.
        load: A `from_pretrained` method, or a function that passes its arguments on to one.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # For .bin weights, transformers otherwise asks the hub to convert them, even with local_files_only.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    # The hub client's telemetry also sends a request while it loads cached files.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    load_revision = partial(load, identity.name, revision=identity.revision, trust_remote_code=False)
    # transformers initializes absent weights, such as an unused pooler's, from the global generator.
    with torch.random.fork_rng(devices=[]):
        try:
            return load_revision(local_files_only=True)
        except (OSError, ValueError):
            return load_revision(local_files_only=False)


def load_module(
    identity: EncoderIdentity, device: torch.device, dtype: torch.dtype
) -> transformers.PreTrainedModel:
    """Load the base model without a task head, or the encoder of an encoder-decoder model."""
    # Only the eager implementation returns attention weights.
    load = partial(transformers.AutoModel.from_pretrained, dtype=dtype, attn_implementation="eager")
    module = load_pretrained(identity, load).eval()
    if module.config.is_encoder_decoder:
        module = module.get_encoder()
    return module.to(device)
