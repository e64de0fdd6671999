"""Whether Triton can launch kernels on this machine.

Triton compiles its CUDA driver bindings, and before version 3.7 also a launcher for each kernel, as C
extension modules at run time. That needs a C compiler and Python's headers, which many containers lack.
"""

import logging
import os
import shutil
import sysconfig
from functools import cache
from pathlib import Path

logger = logging.getLogger(__name__)


@cache
def is_triton_usable() -> bool:
    """Return whether the Triton kernels can run. If they cannot, log the reason, once per process."""
    try:
        _check_c_toolchain()
        _load_triton_driver()
    except Exception as error:  # Triton reports a failed build with many exception types.
        logger.warning("using the slower torch chart on the GPU, because Triton cannot run: %s", error)
        return False
    return True


def _check_c_toolchain() -> None:
    """Look for the compiler and the headers as `triton.runtime.build` does.

    Loading the driver does not prove that they exist, since it may come from Triton's cache.
    """
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        raise FileNotFoundError(f"no C compiler ({' or '.join(compilers)}) was found; install gcc or set CC")
    # Debian's default scheme, posix_local, points to /usr/local/include, which has no Python headers.
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    header_path = Path(sysconfig.get_path("include", scheme)) / "Python.h"
    if not header_path.is_file():
        raise FileNotFoundError(f"{header_path} does not exist; install Python's headers (python3-dev)")


def _load_triton_driver() -> None:
    """Build and load the driver bindings, which fails if the compiler is broken or cannot link libcuda."""
    from triton.runtime import driver

    driver.active.get_current_target()
