"""Device selection and hardware capabilities."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from data_store.errors import TreequorumError, format_error

logger = logging.getLogger(__name__)


def resolve_device(name: str | None) -> torch.device:
    """Return the device that `name` selects.

    Args:
        name: "cpu", "cuda", or None for a GPU if torch can use one and the CPU otherwise.

    Raises:
        TreequorumError: `name` is unknown, or it is "cuda" and torch cannot use a GPU.
    """
    if name not in (None, "cpu", "cuda"):
        raise TreequorumError(f"device must be cpu or cuda, not {name!r}")
    if name == "cpu":
        return torch.device("cpu")
    cuda_error = _probe_cuda()
    if cuda_error is None:
        return torch.device("cuda", torch.cuda.current_device())
    if name == "cuda":
        raise TreequorumError(f"device cuda cannot be used: {cuda_error}; pass --device cpu")
    return torch.device("cpu")


def get_default_device() -> torch.device:
    """Return this process's current GPU if torch can use it, and the CPU otherwise."""
    return resolve_device(None)


@cache
def _probe_cuda() -> str | None:
    """Return the reason why torch cannot run a CUDA kernel, or None if it can."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    if not torch.cuda.is_available():
        return "torch detects no GPU"
    try:
        # `is_available` is also true for a GPU architecture that this build has no kernels for.
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        logger.warning("torch detects a GPU but cannot use it (%s)", format_error(error))
        return format_error(error)
    return None


def copy_to_device(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    """Copy a CPU tensor to `device`. A copy to a GPU uses pinned memory and does not block the host."""
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def synchronize_device(device: torch.device) -> None:
    """Wait for the work that this thread has queued on `device`."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_fast_int8(device: torch.device) -> bool:
    """Return whether oneDNN multiplies int8 matrices on `device`, about twice as fast as floating point."""
    has_avx2 = bool(torch.cpu.get_capabilities().get("avx2"))
    return device.type == "cpu" and has_avx2 and torch.backends.mkldnn.is_available()


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Treat denormal numbers as zero inside the block: CPU arithmetic on them is many times slower."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


def copy_array_to_device(device: torch.device, array: np.ndarray) -> torch.Tensor:
    return copy_to_device(device, torch.from_numpy(array))
