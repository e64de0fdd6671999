"""Reject decoder-only models, whose causal attention gives trees worse than right-branching ones."""

import json
from pathlib import Path

from data_store.errors import TreequorumError

# XLM and XLNet also have "LMHeadModel" classes, but their attention is bidirectional.
_CAUSAL_ARCHITECTURE_SUFFIXES = ("ForCausalLM", "GPT2LMHeadModel", "GPTLMHeadModel")


class DecoderOnlyError(TreequorumError):
    @classmethod
    def from_name(cls, name: str) -> "DecoderOnlyError":
        return cls(
            f"encoder {name!r} is a decoder-only model, whose attention is causal; "
            "pass a bidirectional model, such as xlm-roberta-base, with --encoder"
        )


def check_model_config(name: str, config_path: Path) -> None:
    """Raise DecoderOnlyError if the config declares causal attention.

    The file is read as plain JSON, because importing transformers takes seconds. `TransformerEncoder`
    detects the decoder-only models whose config does not declare it.
    """
    try:
        config = dict(json.loads(config_path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise TreequorumError(f"{config_path}: is not a JSON object ({error})") from error
    if config.get("is_encoder_decoder") or config.get("use_bidirectional_attention"):
        return
    architectures = config.get("architectures") or []
    has_causal_head = any(str(entry).endswith(_CAUSAL_ARCHITECTURE_SUFFIXES) for entry in architectures)
    if config.get("is_decoder", has_causal_head) and config.get("is_causal", True):
        raise DecoderOnlyError.from_name(name)
