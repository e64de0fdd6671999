"""Runs `TreeDistribution` on a chosen chart backend, on a GPU if there is one."""

import pytest
import torch

from trainer.charts.backends import dispatch
from trainer.charts.backends.batched import compute_batched_posterior
from trainer.charts.backends.cpu import compute_cpu_posterior

DEFAULT_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def compute_triton_posterior(potentials):
    """Without a GPU, this runs in Triton's interpreter."""
    pytest.importorskip("triton")
    from trainer.charts.backends import triton_chart

    return triton_chart.compute_triton_posterior(potentials)


BACKENDS = {
    "numba": compute_cpu_posterior,
    "torch": compute_batched_posterior,
    "triton": compute_triton_posterior,
}


def select_backend(name, monkeypatch):
    """Make every chart use the backend `name`, and return the device for its inputs."""
    monkeypatch.setattr(dispatch, "select_backend", lambda device: BACKENDS[name])
    return "cpu" if name == "numba" else DEFAULT_DEVICE
