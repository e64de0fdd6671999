from unittest.mock import Mock

import pytest
import torch

from data_store import devices
from data_store.devices import resolve_device
from data_store.errors import TreequorumError


@pytest.fixture
def mock_gpu(monkeypatch):
    """Simulate a CUDA build of torch whose current GPU has index 1, and bypass the probe's cache."""
    monkeypatch.setattr(devices, "_probe_cuda", devices._probe_cuda.__wrapped__)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(torch, "ones", Mock())


def test_usable_gpu_is_the_default(mock_gpu):
    assert resolve_device(None) == torch.device("cuda", 1)
    assert resolve_device("cuda") == torch.device("cuda", 1)
    assert resolve_device("cpu") == torch.device("cpu")


@pytest.mark.parametrize(
    ("target", "replacement", "reason"),
    [
        ("torch.backends.cuda.is_built", lambda: False, "built without CUDA"),
        ("torch.cuda.is_available", lambda: False, "detects no GPU"),
        ("torch.ones", Mock(side_effect=RuntimeError("no kernel image")), "no kernel image"),
    ],
)
def test_unusable_gpu_is_an_error_only_if_requested(mock_gpu, monkeypatch, target, replacement, reason):
    monkeypatch.setattr(target, replacement)
    assert resolve_device(None) == torch.device("cpu")
    with pytest.raises(TreequorumError, match=f"{reason}; pass --device cpu"):
        resolve_device("cuda")


def test_unknown_device_name_is_refused():
    with pytest.raises(TreequorumError, match="cpu or cuda, not 'tpu'"):
        resolve_device("tpu")
