"""Read a Hugging Face model's files without importing transformers, which takes seconds."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from safetensors.torch import load_file

from data_store.encoders.identity import HUB, EncoderIdentity

_PIECE_EMBEDDINGS_NAME = "embeddings.word_embeddings.weight"


def find_model_file(identity: EncoderIdentity, name: str) -> Path | None:
    """Return the model's file `name` if it is on this machine."""
    if identity.kind != HUB:
        path = Path(identity.name, name)
        return path if path.is_file() else None
    cached_path = huggingface_hub.try_to_load_from_cache(identity.name, name, revision=identity.revision)
    return Path(cached_path) if isinstance(cached_path, str) else None


def read_model_config(identity: EncoderIdentity) -> dict[str, Any]:
    """Return the content of config.json, which is downloaded if necessary."""
    path = find_model_file(identity, "config.json") or huggingface_hub.hf_hub_download(
        identity.name, "config.json", revision=identity.revision
    )
    return json.loads(Path(path).read_bytes())


def load_bert_weights(identity: EncoderIdentity) -> dict[str, torch.Tensor]:
    """Return the state dict of a base model of BERT's family, on the CPU."""
    path = find_model_file(identity, "model.safetensors")
    if path is None:
        # transformers downloads the weights, and reads their other formats.
        from data_store.encoders.pretrained import load_module

        return load_module(identity, torch.device("cpu"), torch.float32).state_dict()
    weights = load_file(path)
    # A model with a task head stores its base model under a prefix, such as "roberta.".
    prefixes = [
        name.removesuffix(_PIECE_EMBEDDINGS_NAME) for name in weights if name.endswith(_PIECE_EMBEDDINGS_NAME)
    ]
    if len(prefixes) != 1:
        raise ValueError(f"{path} has {len(prefixes)} tensors named {_PIECE_EMBEDDINGS_NAME}, not 1")
    return {_rename_legacy_weight(name.removeprefix(prefixes[0])): weight for name, weight in weights.items()}


def _rename_legacy_weight(name: str) -> str:
    """Translate the names that the original BERT checkpoints have from TensorFlow."""
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
