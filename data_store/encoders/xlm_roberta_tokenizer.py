"""Load XLM-R's tokenizer from its tokenizer.json. transformers takes three times as long to rebuild it."""

import json
from collections.abc import Sequence
from typing import Any

import tokenizers

from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.model_files import find_model_file

_CLASS_NAMES = (None, "XLMRobertaTokenizer", "XLMRobertaTokenizerFast")
_SPECIAL_PIECES = {"pad_token": "<pad>", "unk_token": "<unk>", "mask_token": "<mask>"}


class XLMRobertaTokenizer:
    """The part of the interface of a transformers tokenizer that `PieceTokenizer` uses for sentences."""

    is_fast = True

    def __init__(self, backend: tokenizers.Tokenizer, max_length: int) -> None:
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True  # A corpus word such as "<s>" is ordinary text.
        self.backend_tokenizer = backend
        self.model_max_length = max_length
        self.pad_token_id, self.unk_token_id, self.mask_token_id = map(
            backend.token_to_id, _SPECIAL_PIECES.values()
        )
        self.decode = backend.decode

    def __call__(self, texts: Sequence[str], add_special_tokens: bool = True, **_: bool) -> dict[str, list]:
        encodings = self.backend_tokenizer.encode_batch(texts, add_special_tokens=add_special_tokens)
        return {
            "input_ids": [encoding.ids for encoding in encodings],
            "offset_mapping": [encoding.offsets for encoding in encodings],
            "special_tokens_mask": [encoding.special_tokens_mask for encoding in encodings],
        }


def load_xlm_roberta_tokenizer(identity: EncoderIdentity) -> XLMRobertaTokenizer | None:
    """Return the tokenizer, or None unless the files on this machine are those of a standard XLM-R."""
    path = find_model_file(identity, "tokenizer.json")
    config = _read_json(identity, "config.json") | _read_json(identity, "tokenizer_config.json")
    is_standard = (
        config.get("model_type") == "xlm-roberta"
        and config.get("tokenizer_class") in _CLASS_NAMES
        and "model_max_length" in config
        and all(config.get(key, piece) == piece for key, piece in _SPECIAL_PIECES.items())
    )
    if path is None or not is_standard:
        return None
    return XLMRobertaTokenizer(tokenizers.Tokenizer.from_file(str(path)), config["model_max_length"])


def _read_json(identity: EncoderIdentity, name: str) -> dict[str, Any]:
    path = find_model_file(identity, name)
    return {} if path is None else json.loads(path.read_bytes())
