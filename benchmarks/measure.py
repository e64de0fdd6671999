"""Timing, memory measurement and table output for the benchmarks."""

import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

COMMAND = str(Path(sys.executable).with_name("treequorum"))
_ROUND_SECONDS = 0.2
_MAX_POLL_SECONDS = 2


class ResourceUsage(NamedTuple):
    seconds: float
    gibibytes: float
    """The peak memory of the whole process tree, with shared pages counted once."""


def run_command(*arguments: object, prefix: Sequence[str] = (), program: str = COMMAND) -> ResourceUsage:
    """Run `prefix program arguments`, discard its standard output, and exit if it fails."""
    start_time = time.perf_counter()
    peak_bytes = 0
    with psutil.Popen([*prefix, program, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while True:
            with suppress(psutil.Error):  # A process may exit while it is being measured.
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in process_tree))
            # Polling takes CPU time from the command, so the interval grows with the elapsed time.
            poll_seconds = min(_MAX_POLL_SECONDS, 0.05 + (time.perf_counter() - start_time) / 10)
            with suppress(psutil.TimeoutExpired):
                exit_code = process.wait(poll_seconds)
                if exit_code:
                    raise SystemExit(f"exit code {exit_code}: {' '.join(map(str, arguments))}")
                return ResourceUsage(time.perf_counter() - start_time, peak_bytes / 2**30)


def measure_best_seconds(functions: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Return the shortest time of one call to each function, after a warm-up call.

    The functions alternate in each of the `rounds`, so that background load affects all of them alike.
    """
    for function in functions.values():
        function()
    best_seconds = dict.fromkeys(functions, float("inf"))
    for _ in range(rounds):
        for name, function in functions.items():
            deadline = time.perf_counter() + _ROUND_SECONDS
            while time.perf_counter() < deadline:
                start_time = time.perf_counter()
                function()
                best_seconds[name] = min(best_seconds[name], time.perf_counter() - start_time)
    return best_seconds


def describe_hardware() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    model_names = (line.split(": ")[1] for line in lines if line.startswith("model name"))
    instruction_set = "AVX-512" if any("avx512f" in line for line in lines) else "no AVX-512"
    return f"{next(model_names, platform.processor())}, {psutil.cpu_count()} cores, {instruction_set}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table, with floats rounded to one decimal."""
    for row in (header, ["---"] * len(header), *rows):
        cells = [f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
