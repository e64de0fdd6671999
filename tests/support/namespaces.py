"""Test hosts in Linux namespaces, on a network with no route out."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command import wait_until

GATEWAY_ADDRESS = "10.77.0.1"


def require_programs(*programs):
    """Return a mark that skips a test unless it runs as root and has `programs`."""
    programs = ("ip", "unshare", *programs)
    is_runnable = os.geteuid() == 0 and all(map(shutil.which, programs))
    return pytest.mark.skipif(not is_runnable, reason=f"needs root and {', '.join(programs)}")


def run_in_namespaces(script, directory):
    """Run `script` as the first process of new network, mount and PID namespaces, and return its results.

    Nothing that it starts outlives it. It receives `directory`, and writes results.json there.
    """
    command = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", sys.executable]
    environment = os.environ | {
        "HOME": str(directory),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.getenv("PYTHONPATH")])]),
    }
    with (directory / "log").open("w") as log:
        result = subprocess.run(
            [*command, script, directory], stdout=log, stderr=log, env=environment, timeout=1800
        )
    assert result.returncode == 0, (directory / "log").read_text()[-4000:]
    return json.loads((directory / "results.json").read_text())


def run_shell(script, **options):
    subprocess.run(["bash", "-ec", script], check=True, **options)


def prepare_namespaces():
    """Bring up loopback and a bridge, and give Ray a temporary directory that ends with the namespaces."""
    run_shell(f"""mkdir -p /tmp/ray; mount -t tmpfs none /tmp/ray
        mount --bind /dev/null /etc/resolv.conf  # An unreachable name server would stall each lookup.
        ip link set lo up; ip link add switch type bridge
        ip address add {GATEWAY_ADDRESS}/24 dev switch; ip link set switch up""")


def boot_host(name, address, script):
    """Run `script` on a new host that is attached to the bridge. Killing the result kills the host."""
    setup = f"""hostname {name}
        mount -t tmpfs none /tmp/ray; mount -t tmpfs none /run; mount -t tmpfs none /dev/shm
        until ip link show {name} >/dev/null 2>&1; do sleep 0.1; done
        ip link set lo up; ip address add {address}/24 dev {name}; ip link set {name} up
        ip route add default via {GATEWAY_ADDRESS}"""
    namespaces = ["--net", "--pid", "--mount", "--uts", "--mount-proc", "--kill-child"]
    host = subprocess.Popen(["unshare", *namespaces, "bash", "-ec", f"{setup}\n{script} & wait"])
    wait_until(lambda: Path(f"/proc/{host.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
    run_shell(f"""ip link add to-{name} type veth peer name {name} netns {host.pid}
        ip link set to-{name} master switch up""")
    return host
