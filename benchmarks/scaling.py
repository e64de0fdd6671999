"""How a run scales with cores and with its corpus, and the costs that docs/scaling.md builds on.

python benchmarks/scaling.py cores TEXT
python benchmarks/scaling.py corpus [SENTENCE_COUNT...]
python benchmarks/scaling.py costs RUN
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import psutil
from measure import COMMAND, describe_hardware, measure_best_seconds, print_table, run_command
from synthetic import write_corpus

from trainer.runs.progress import read_progress
from trainer.runs.run import Run

_MEBIBYTE = 2**20
_TIMED_BATCH_COUNT = 500


def benchmark_cores(directory: Path, text: str) -> None:
    """Time the default command on one core and on two. Two trials show how steady the machine is."""
    cores = sorted(os.sched_getaffinity(0))
    rows = []
    for trial in range(2):
        seconds = []
        for core_count in (1, 2):
            prefix = ["taskset", "--cpu-list", ",".join(map(str, cores[:core_count]))]
            run_path = directory / f"{trial}-{core_count}"
            seconds.append(run_command("induce", text, "--out", run_path, prefix=prefix).seconds)
        rows.append([*seconds, f"{seconds[0] / seconds[1]:.2f}"])
    print_table(["one core, s", "two cores, s", "ratio"], rows)


def benchmark_corpus(directory: Path, *sizes: str) -> None:
    sentence_counts = list(map(int, sizes)) or [100_000, 1_000_000]
    columns = []
    for sentence_count in sentence_counts:
        text, _, vectors = write_corpus(directory / str(sentence_count), sentence_count, range(5, 21))
        run = Run(directory / str(sentence_count) / "run")
        command = [COMMAND, "induce", text, "--out", run.path, "--encoder", vectors, "--seeds", 2]
        columns.append(_profile_run(list(map(str, command)), run))
    rows = [
        [name, *(column[name] for column in columns), f"{columns[-1][name] / columns[0][name]:.2f}"]
        for name in columns[0]
    ]
    print_table(["sentences", *(f"{count:,}" for count in sentence_counts), "ratio"], rows)


def _profile_run(command: list[str], run: Run) -> dict[str, float]:
    """Return peak memory, and each stage's duration, taken from the time of its last file."""
    start_time = time.time()
    command_peak = 0
    total_peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [member.memory_full_info().pss for member in (process, *process.children(True))]
                command_peak = max(command_peak, process.memory_info().rss)
                total_peak = max(total_peak, sum(sizes))
            time.sleep(0.25)
    if process.returncode:
        raise SystemExit(f"failed: {' '.join(command)}")
    figures = {
        "peak memory of the command's process, MiB": command_peak / _MEBIBYTE,
        "peak memory of all processes, MiB": total_peak / _MEBIBYTE,
        "stored shards, MiB": sum(shard.path.stat().st_size for shard in run.training_shards) / _MEBIBYTE,
        "whole command, s": time.time() - start_time,
    }
    last_files = {
        "reading": [run.manifest_path],
        "embedding": [run.statistics_path],
        "training": list(map(run.get_model_path, run.list_trained_seeds())),
        "parsing": [run.ensemble_metadata_path],
        "report": [run.report_path],
    }
    for stage, paths in last_files.items():
        end_time = max(path.stat().st_mtime for path in paths)
        figures[f"{stage}, s"] = end_time - start_time
        start_time = end_time
    return figures


def benchmark_costs(directory: Path, run_path: str) -> None:
    import torch

    from trainer.runs.model_io import load_model
    from trainer.training.sentence_loader import SentenceLoader

    torch.set_num_threads(1)
    run = Run(Path(run_path))
    model = load_model(run, 0)
    shard_paths = [shard.path for shard in run.training_shards]
    loader = SentenceLoader(shard_paths, shard_paths, run.manifest.settings.training, model.views, seed=0)

    def read_batches() -> None:
        with closing(loader.iter_batches((), 0, 1)) as batches:
            list(islice(batches, _TIMED_BATCH_COUNT))

    read_seconds = measure_best_seconds({"read": read_batches})["read"] / _TIMED_BATCH_COUNT
    parameter_count = sum(parameter.numel() for parameter in model.parameters())
    torch.multiprocessing.spawn(_time_all_reduce, (directory, parameter_count), nprocs=2)
    all_reduce_milliseconds = float((directory / "milliseconds").read_text())
    stored_bytes = sum(path.stat().st_size for path in shard_paths)
    rows = [
        ["a step, ms", 1e3 * (read_progress(run, 0).seconds_per_step or 0)],
        ["reading its batch from the page cache, ms", f"{1e3 * read_seconds:.2f}"],
        [
            f"an all-reduce of its {parameter_count:,} gradients on two local ranks, ms",
            all_reduce_milliseconds,
        ],
        ["stored bytes a word", round(stored_bytes / run.statistics.words)],
    ]
    print_table(["", "cost"], rows)


def _time_all_reduce(rank: int, directory: Path, parameter_count: int) -> None:
    import torch

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{directory}/rendezvous", rank=rank, world_size=2)
    gradients = torch.zeros(parameter_count)
    durations = []
    for _ in range(200):
        start_time = time.perf_counter()
        torch.distributed.all_reduce(gradients)
        durations.append(time.perf_counter() - start_time)
    if rank == 0:
        (directory / "milliseconds").write_text(str(1e3 * statistics.median(durations)))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    benchmarks = {"cores": benchmark_cores, "corpus": benchmark_corpus, "costs": benchmark_costs}
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    print(describe_hardware(), end="\n\n")
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmarks[sys.argv[1]](Path(temporary_directory), *sys.argv[2:])
