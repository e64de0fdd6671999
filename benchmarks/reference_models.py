"""Load the models of a checkout of github.com/sustcsonglin/TN-PCFG, at the published sizes.

That repository is the authors' code for `low-rank`, `simple` and `bilexicalized`. It also has faster
implementations of `neural`, `compound` and `lexicalized` than their first authors released. Its lexicalized
model has no latent vector.
"""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import torch

_KIM_SIZES = {"NT": 30, "T": 60, "s_dim": 256}
_MODELS: dict[str, tuple[str, dict[str, int]]] = {
    "neural": ("NeuralPCFG", _KIM_SIZES),
    "compound": ("CompoundPCFG", _KIM_SIZES | {"z_dim": 64, "w_dim": 512, "h_dim": 512}),
    "low-rank": ("TNPCFG", {"NT": 250, "T": 500, "r_dim": 500, "s_dim": 256, "word_emb_size": 200}),
    "simple": ("Simple_N_PCFG", {"NT": 4_096, "T": 8_192, "s_dim": 512}),
    "lexicalized": ("NeuralLPCFG", {"NT": 10, "T": 20, "s_dim": 300}),
    "bilexicalized": ("NeuralBLPCFG", {"NT": 15, "T": 30, "r": 300, "s_dim": 256}),
}
FAMILIES = list(_MODELS)
_FAST_CLASS_NAMES = {"low-rank": "FastTNPCFG", "bilexicalized": "FastNBLPCFG"}
_FAMILIES_WITH_FAST_CHART = ("neural", "compound")
FAMILIES_WITH_FAST_VARIANT = (*_FAMILIES_WITH_FAST_CHART, *_FAST_CLASS_NAMES)


class _TorchOnDevice:
    """Replaces `torch` in a module that has `torch.device("cuda")` as a constant."""

    def __init__(self, device: torch.device) -> None:
        self.device = lambda _: device

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


def build_reference_model(
    checkout: Path, family: str, vocabulary_size: int, device: torch.device, fast: bool = False
) -> Any:
    """Return the model that the checkout's configuration for `family` trains.

    Args:
        fast: Return the checkout's faster variant instead, at the same sizes.
    """
    sys.path.insert(0, str(checkout))
    sys.modules["turtle"] = MagicMock()  # The checkout imports it and does not use it. It needs Tk.
    models = importlib.import_module("parser.model")
    vars(importlib.import_module("parser.pcfgs.lpcfg"))["torch"] = _TorchOnDevice(device)
    class_name, sizes = _MODELS[family]
    if fast:
        class_name = _FAST_CLASS_NAMES.get(family, class_name)
    arguments = SimpleNamespace(**sizes, use_triton=device.type == "cuda")
    dataset = SimpleNamespace(word_vocab=range(vocabulary_size), device=device)
    model = getattr(models, class_name)(arguments, dataset).to(device)
    if fast and family in _FAMILIES_WITH_FAST_CHART:
        model.pcfg = importlib.import_module("parser.pcfgs.pcfg").Faster_PCFG()
    return model


def build_reference_inputs(word_indices: torch.Tensor, device: torch.device) -> dict[str, torch.Tensor]:
    """Return the input of the models' `loss` and `evaluate` for a `[batch, words]` tensor."""
    batch_size, word_count = word_indices.shape
    return {"word": word_indices.to(device), "seq_len": torch.full([batch_size], word_count)}
