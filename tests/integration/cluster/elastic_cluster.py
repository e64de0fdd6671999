"""A Ray cluster whose head has no CPUs, and whose worker nodes come and go.

test_elastic_cluster.py runs this through `run_in_namespaces`.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

from command import run_cli, run_cli_expecting_error, start_cli, wait_until
from faults import build_induce_arguments, count_saved_steps
from namespaces import GATEWAY_ADDRESS, boot_host, prepare_namespaces, run_shell
from toy import write_vectors

ADDRESS = f"{GATEWAY_ADDRESS}:6379"
OUTAGE_SECONDS = 60
NODE_OPTIONS = "--object-store-memory 100000000 --memory 8000000000 --block"


def start_node(index, setup="true"):
    """Start a worker node on a new host, after the shell command `setup`."""
    script = f"{setup}; ray start --address {ADDRESS} --num-cpus 2 {NODE_OPTIONS}"
    return boot_host(f"node{index}", f"10.77.0.{index + 1}", script)


def has_pending_demand():
    status = subprocess.run(["ray", "status", "--address", ADDRESS], capture_output=True, text=True)
    return "pending tasks/actors" in status.stdout


def main(directory):
    os.environ.update(RAY_USAGE_STATS_ENABLED="0")
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    prepare_namespaces()
    head_options = "--num-cpus 0 --include-dashboard false --object-store-memory 100000000"
    run_shell(f"ray start --head --node-ip-address {GATEWAY_ADDRESS} --port 6379 {head_options}")
    (directory / "encoder").mkdir()
    vectors = write_vectors(directory / "encoder/toy.vec")
    run_path = directory / "run"
    induce = [*build_induce_arguments(directory, vectors, 4_000, steps=300), run_path, "--address", ADDRESS]
    results = {"timeout_error": run_cli_expecting_error(*induce, "--worker-timeout", 2)}

    node = start_node(1, setup=f"mount -t tmpfs none {vectors.parent}")
    results["encoder_error"] = run_cli_expecting_error(*induce, "--worker-timeout", 200)
    node.kill()

    command = start_cli(*induce, mark=directory)
    wait_until(has_pending_demand)
    node = start_node(2)
    wait_until(lambda: count_saved_steps(run_path) >= 40)
    node.kill()
    outage_end_time = time.monotonic() + OUTAGE_SECONDS
    run_cli(*induce[:-3], directory / "local_run")
    time.sleep(max(0, outage_end_time - time.monotonic()))
    results["was_waiting"] = command.poll() is None
    start_node(3)
    results["messages"] = command.communicate()[1]
    results["exit_status"] = command.returncode

    parse = ["parse", run_path, directory / "text", "--out", directory / "new.jsonl", "--address", ADDRESS]
    command = start_cli(*parse, mark=directory)
    wait_until(lambda: next(directory.glob(".new.jsonl.parts/**/*.json.gz"), None))
    command.send_signal(signal.SIGKILL)
    command.communicate()
    results["was_parse_unfinished"] = not (directory / "new.jsonl").exists()
    results["resumed_parse_messages"] = run_cli(*parse, "--verbose").stderr
    (directory / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
