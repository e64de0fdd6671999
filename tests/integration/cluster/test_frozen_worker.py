import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cluster.private_ray import create_private_environment
from cluster.processes import kill_session


def test_only_the_task_of_a_frozen_worker_fails():
    with tempfile.TemporaryDirectory(prefix="tq-", dir="/tmp") as name:  # Ray's socket paths must be short.
        command = [sys.executable, Path(__file__).with_name("frozen_worker.py"), name]
        environment = os.environ | create_private_environment(Path(name))
        with subprocess.Popen(command, env=environment, start_new_session=True) as driver:
            try:
                driver.wait(timeout=300)
            finally:
                kill_session(driver.pid)
        has_failed = json.loads(Path(name, "has_failed.json").read_text())
    assert has_failed == {"slow": False, "frozen": True, "next": False}
