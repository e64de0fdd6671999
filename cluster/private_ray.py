"""The environment in which a private Ray instance uses only the loopback interface."""

import secrets
import site
import socket
from pathlib import Path


def create_private_environment(temporary_directory: Path) -> dict[str, str]:
    """Return the variables to start the driver with. Ray reads them when it is imported."""
    # Unless this file is in HOME, Ray queries cloud metadata addresses to detect its provider.
    (temporary_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    return {
        "HOME": str(temporary_directory),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_prestart_worker_first_driver": "0",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }
