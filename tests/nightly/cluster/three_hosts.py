"""Three hosts with sshd, brought up by `ray up`. test_hosts.py runs this through `run_in_namespaces`."""

import json
import os
import site
import subprocess
import sys
from pathlib import Path

from command import wait_until
from namespaces import boot_host, prepare_namespaces, run_shell
from toy import generate_toy_corpus, write_text, write_vectors

PROJECT = Path(__file__).parents[3]
ADDRESSES = {"head": "10.77.0.2", "first": "10.77.0.3", "second": "10.77.0.4"}


def prepare_environment(home):
    """The hosts have no package index, so their environments use the dependencies of this one."""
    run_shell(f"{sys.executable} -m venv --without-pip {home}/treequorum/env")
    (packages,) = home.glob("treequorum/env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    for name, module in {"pip": "pip", "ray": "ray.scripts.scripts"}.items():
        program = home / "treequorum/env/bin" / name
        program.write_text(f'#!/bin/sh\nexec {program.with_name("python")} -P -m {module} "$@"\n')
        program.chmod(0o755)
    (home / ".profile").write_text("export PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0\n. ~/.bashrc\n")
    (home / ".bashrc").touch()


def build_home_mount(home):
    """Return a command that makes `home` root's home. SSH reads /etc/passwd and ignores HOME."""
    (home / "passwd").write_text(f"root:*:0:0::{home}:/bin/bash\nsshd:x:99:99::/run/sshd:/bin/false\n")
    return f"mount --bind {home}/passwd /etc/passwd"


def boot_ssh_host(name, directory):
    home = directory / name
    home.mkdir()
    prepare_environment(home)
    key = directory / ".ssh/id_ed25519"
    options = f"-h {key} -o AuthorizedKeysFile={key}.pub -o StrictModes=no -o UsePAM=no"
    script = f"{build_home_mount(home)}; mkdir /run/sshd; /usr/sbin/sshd -D -f /dev/null {options}"
    return boot_host(name, ADDRESSES[name], script)


def start_cluster(directory):
    config = (PROJECT / "ray_cluster.yaml").read_text().replace("SSH_USER", "root")
    config = config.replace("HEAD_ADDRESS", ADDRESSES["head"])
    config = config.replace("WORKER_ADDRESSES", f"{ADDRESSES['first']}, {ADDRESSES['second']}")
    (directory / "cluster.yaml").write_text(config)
    run_shell("RAY_AUTH_MODE=token ray get-auth-token --generate > /dev/null")
    run_shell(f"ray up --yes --disable-usage-stats {directory}/cluster.yaml", cwd=PROJECT)


def start_on_head(script):
    options = ["-q", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"]
    command = ["ssh", *options, f"root@{ADDRESSES['head']}", f". ~/treequorum/activate; {script}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def run_on_head(script):
    return start_on_head(script).communicate()[0]


def find_training_host(job, run_path):
    """Return a worker host on which a seed with a checkpoint is training, if there is one."""
    assert job.poll() is None, job.communicate()[0]
    for path in run_path.glob("seed-*/progress.json"):
        progress = json.loads(path.read_text())
        worker_hosts = set(progress["hosts"]) - {"head"}
        if progress["state"] == "training" and worker_hosts and any(path.parent.glob("checkpoint-*")):
            return worker_hosts.pop()
    return None


def main(directory):
    prepare_namespaces()
    run_shell(
        f"{build_home_mount(directory)}; mkdir ~/.ssh; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519"
    )
    hosts = {name: boot_ssh_host(name, directory) for name in ADDRESSES}
    start_cluster(directory)
    count_nodes = "python -c \"import ray; ray.init('auto'); print('nodes:', len(ray.nodes()))\""
    wait_until(lambda: "nodes: 3" in run_on_head(count_nodes), seconds=400)

    text = write_text(directory / "text", generate_toy_corpus(300))
    vectors = write_vectors(directory / "toy.vec")
    induce = f"treequorum induce {text} --encoder {vectors} --steps 60 --set check_every=10 --address auto"
    results = {
        "unshared_directory": run_on_head(f"{induce} --out /tmp/ray/private"),
        "wrong_token": run_on_head(f"RAY_AUTH_TOKEN=wrong {induce} --out {directory}/refused"),
    }

    rank_count = os.cpu_count() + 1  # A group one larger than a host must span two.
    job = start_on_head(f"ray job submit -- {induce} --out {directory}/run --workers-per-seed {rank_count}")
    results["killed_host"] = wait_until(lambda: find_training_host(job, directory / "run"), seconds=400)
    hosts[results["killed_host"]].kill()
    results["output"] = job.communicate()[0]
    results["exit_status"] = job.returncode
    (directory / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
