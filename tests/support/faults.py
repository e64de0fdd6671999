"""Kill a command at chosen points of a run."""

import random
import signal
import time
from contextlib import suppress

import psutil
from command import list_marked_processes, start_cli, wait_until
from toy import generate_toy_corpus, write_text


def build_induce_arguments(directory, encoder, sentence_count, steps):
    """Return a command line, up to the value of --out, that trains two seeds and checkpoints often."""
    text = write_text(directory / "text", generate_toy_corpus(sentence_count))
    settings = ["--set", "check_every=20", "--set", "patience=99", "--set", "check_words=200"]
    return ["induce", text, "--encoder", encoder, "--seeds", 2, "--steps", steps, *settings, "--out"]


def count_saved_steps(run_path):
    """Return the sum over seeds of the step of the newest checkpoint."""
    checkpoints_by_seed = [list(directory.glob("checkpoint-*")) for directory in run_path.glob("seed-*")]
    return sum(int(max(paths).stem.split("-")[1]) for paths in checkpoints_by_seed if paths)


def measure_progress(run_path, stage):
    if stage == "training":
        return count_saved_steps(run_path)
    patterns = {
        "starting": "run.json",
        "embedding": "store/*/shard-*",
        "parsing": ".parts/*.gz",
        "joining": "outcome.json",
    }
    return len(list(run_path.glob(patterns[stage])))


def kill_processes(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def kill_at_each_point(arguments, run_path, kill_points):
    """Start the command once for each (stage, progress) pair, and kill it when it has got that far."""
    rng = random.Random(0)
    for index, (stage, progress) in enumerate(kill_points):
        command = start_cli(*arguments, run_path, mark=run_path)
        wait_until(lambda: measure_progress(run_path, stage) >= progress)  # noqa: B023
        time.sleep(rng.uniform(0, 2 if stage == "starting" else 0.02))
        # Kill the command alone, which leaves the driver to clean up, or every process at once.
        other_processes = list_marked_processes(run_path) if index % 2 else []
        kill_processes([psutil.Process(command.pid), *other_processes])
        assert command.wait() == -signal.SIGKILL
        # Ray may have started a process between the listing and the kill.
        while other_processes:
            other_processes = list_marked_processes(run_path)
            kill_processes(other_processes)
        wait_until(lambda: not list_marked_processes(run_path), seconds=30)
        command.communicate()
