"""A GPU uses the torch chart, with one warning, where Triton cannot build its C extensions."""

import sys
import sysconfig
from types import SimpleNamespace

import pytest
import torch

from trainer.charts.backends import triton_support
from trainer.charts.backends.batched import compute_batched_posterior
from trainer.charts.backends.dispatch import select_backend

CUDA = torch.device("cuda")


@pytest.fixture
def toolchain(tmp_path, monkeypatch):
    """A directory that serves as PATH and as Python's include directory, with a mock Triton driver."""
    triton_runtime = pytest.importorskip("triton.runtime")
    (tmp_path / "gcc").touch(mode=0o755)
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(sysconfig, "get_path", lambda name, scheme: str(tmp_path))
    monkeypatch.setattr(triton_runtime.driver, "_active", SimpleNamespace(get_current_target=lambda: None))
    triton_support.is_triton_usable.cache_clear()
    yield tmp_path
    triton_support.is_triton_usable.cache_clear()


def assert_torch_fallback(caplog, expected_reason):
    for _ in range(2):
        assert select_backend(CUDA) is compute_batched_posterior
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert expected_reason in record.getMessage()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_complete_toolchain_selects_triton(compiler, toolchain, caplog):
    (toolchain / "gcc").rename(toolchain / compiler)
    assert select_backend(CUDA).__name__ == "compute_triton_posterior"
    assert caplog.records == []


@pytest.mark.parametrize(("file_name", "reason"), [("gcc", "no C compiler"), ("Python.h", "Python.h")])
def test_an_incomplete_toolchain_selects_torch(file_name, reason, toolchain, caplog):
    (toolchain / file_name).unlink()
    assert_torch_fallback(caplog, reason)


def test_a_missing_compiler_in_cc_selects_torch(toolchain, monkeypatch, caplog):
    monkeypatch.setenv("CC", "missing-compiler")
    assert_torch_fallback(caplog, "missing-compiler")


def test_a_driver_that_fails_to_load_selects_torch(toolchain, monkeypatch, caplog):
    def raise_link_error():
        raise AssertionError("libcuda.so was not found")

    monkeypatch.setattr("triton.runtime.driver.active.get_current_target", raise_link_error)
    assert_torch_fallback(caplog, "libcuda.so")


def test_a_missing_triton_package_selects_torch(toolchain, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "triton.runtime", None)
    assert_torch_fallback(caplog, "triton.runtime")
