"""Checks of the charts that need a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_triton_kernels_compile_for_hopper(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_kernels.py")
    subprocess.run([sys.executable, script], env=environment, check=True)
    assert len(list(tmp_path.glob("*/*.cubin"))) == 10


def test_the_charts_import_with_only_torch_and_numba():
    block_imports = "import sys; sys.modules.update(dict.fromkeys(['jaxtyping', 'pydantic', 'ray', 'h5py']))"
    subprocess.run([sys.executable, "-c", f"{block_imports}; import trainer.charts.distribution"], check=True)
