"""Slurm on two hosts of one core each. test_slurm.py runs this through `run_in_namespaces`."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from command import wait_until
from namespaces import GATEWAY_ADDRESS, boot_host, prepare_namespaces, run_shell
from toy import generate_toy_corpus, write_text, write_vectors

BATCH_SCRIPT = Path(__file__).parents[3] / "examples/cluster/slurm.sh"
ADDRESSES = {"node1": "10.77.0.2", "node2": "10.77.0.3"}


def write_configuration(directory):
    controller = socket.gethostname().partition(".")[0]
    addresses = {"localhost": "127.0.0.1", controller: GATEWAY_ADDRESS} | ADDRESSES
    (directory / "hosts").write_text("".join(f"{address} {name}\n" for name, address in addresses.items()))
    run_shell(f"mount --bind {directory}/hosts /etc/hosts")
    (directory / "slurm.conf").write_text(f"""ClusterName=test
SlurmctldHost={controller}({GATEWAY_ADDRESS})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
StateSaveLocation={directory}/state
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdSpoolDir=/run/slurmd
NodeName=node[1-2] CPUs=1 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES
""")
    os.environ["SLURM_CONF"] = str(directory / "slurm.conf")


def submit_job(directory, name, *arguments):
    """Run the example script, with its request for GPUs removed, and return the job's exit status."""
    script = directory / "slurm.sh"
    script.write_text(BATCH_SCRIPT.read_text().replace(" --gpus-per-node=4", ""))
    options = ["--wait", "--nodes=2", "--mem=3000", f"--output={directory}/{name}.out"]
    return subprocess.run(["sbatch", *options, script, *arguments], cwd=directory).returncode


def count_idle_nodes():
    return (
        subprocess.run(["sinfo", "-hN", "-o", "%T"], capture_output=True, text=True)
        .stdout.split()
        .count("idle")
    )


def main(directory):
    prepare_namespaces()
    write_configuration(directory)
    subprocess.Popen(["slurmctld", "-D"])
    for name, address in ADDRESSES.items():
        boot_host(name, address, "slurmd -D")
    wait_until(lambda: count_idle_nodes() == 2, seconds=60)
    text = write_text(directory / "text", generate_toy_corpus(300))
    settings = ["--encoder", write_vectors(directory / "toy.vec"), "--seeds", "2", "--steps", "20"]
    results = {
        "exit_status": submit_job(
            directory, "good", text, directory / "run", *settings, "--workers-per-seed=2"
        ),
        "bad_input_exit_status": submit_job(directory, "bad", "absent.txt", directory / "refused"),
    }
    wait_until(lambda: count_idle_nodes() == 2, seconds=90)
    processes = subprocess.run(["ps", "-eo", "stat=,comm="], capture_output=True, text=True).stdout
    results["live_processes"] = [line.split()[1] for line in processes.splitlines() if line[0] != "Z"]
    (directory / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
