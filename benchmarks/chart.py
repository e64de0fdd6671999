"""Compares the chart with torch-struct's in time and memory, on one thread or one GPU.

    python benchmarks/chart.py [--run DIR] [--device cuda]

`--run` uses the grammar and emissions of a finished run's first seed instead of random weights.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import torch
from measure import describe_hardware, measure_best_seconds, print_table
from torch import Tensor
from torch_struct import CKY, MaxSemiring

from trainer.charts.distribution import TreeDistribution

SHAPES = [(32, 10), (16, 20), (4, 40)]
"""(batch size, sentence length)."""
CATEGORY_COUNT = 30

Weights = tuple[Tensor, Tensor, Tensor]
"""Root, rules and emissions."""


def generate_random_weights(batch_size: int, word_count: int) -> Weights:
    torch.manual_seed(0)
    rules = torch.randn(CATEGORY_COUNT, CATEGORY_COUNT**2).log_softmax(1).unflatten(1, (CATEGORY_COUNT, -1))
    root = torch.randn(CATEGORY_COUNT).log_softmax(0)
    return root, rules, torch.randn(batch_size, word_count, CATEGORY_COUNT)


def load_trained_weights(run_directory: Path, batch_size: int, word_count: int) -> Weights:
    """Score the first `word_count` words of the run's sentences that are at least that long."""
    from data_store.batching.batch import Batch
    from data_store.embeddings.shards import read_shard
    from trainer.runs.model_io import load_model
    from trainer.runs.run import Run

    run = Run(run_directory)
    model = load_model(run, 0)
    chunks = [read_shard(shard.path) for shard in run.training_shards]
    sentences = [
        (chunk, index)
        for chunk in chunks
        for index, length in enumerate(chunk.lengths)
        if length >= word_count
    ]
    batch = Batch.gather(sentences[:batch_size], model.views)
    scores = model.compute_scores(batch)
    emissions = batch.pad_tokens(scores.emissions.scores)
    return scores.root, scores.binary, emissions[:, :word_count].contiguous()


def to_torch_struct(root: Tensor, rules: Tensor, emissions: Tensor) -> Weights:
    """torch-struct separates nonterminals from preterminals, so each category appears once as each."""
    batch_size = len(emissions)
    return emissions, rules.repeat(1, 2, 2).expand(batch_size, -1, -1, -1), root.expand(batch_size, -1)


def compute_treequorum_gradients(*weights: Tensor) -> tuple[Tensor, ...]:
    log_partition = TreeDistribution(*weights).log_partition
    return log_partition, *torch.autograd.grad(log_partition.sum(), weights)


def compute_torch_struct_gradients(*weights: Tensor) -> tuple[Tensor, ...]:
    log_partition = CKY().logpartition(to_torch_struct(*weights))[0][0]
    return log_partition, *torch.autograd.grad(log_partition.sum(), weights)


GRADIENT_FUNCTIONS = {
    "treequorum": compute_treequorum_gradients,
    "torch-struct": compute_torch_struct_gradients,
}


def compare_milliseconds(
    function: Callable[[], object], baseline: Callable[[], object], device: str
) -> list[float]:
    """Return the time of `function`, the time of `baseline`, and the speed-up."""

    def call_and_wait(timed_function: Callable[[], object]) -> None:
        timed_function()
        if device != "cpu":
            torch.cuda.synchronize()

    seconds = measure_best_seconds(
        {"function": partial(call_and_wait, function), "baseline": partial(call_and_wait, baseline)}, rounds=2
    )
    return [1e3 * seconds["function"], 1e3 * seconds["baseline"], seconds["baseline"] / seconds["function"]]


def measure_peak_mebibytes(library: str, batch_size: int, word_count: int) -> float:
    """Measure the peak memory of a forward and backward pass in a fresh process."""
    command = [sys.executable, __file__, "--peak", library, str(batch_size), str(word_count)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def print_peak_mebibytes(library: str, batch_size: int, word_count: int) -> None:
    """Print the peak memory above the level after a small warm-up."""
    compute_gradients = GRADIENT_FUNCTIONS[library]
    compute_gradients(*(weight.requires_grad_() for weight in generate_random_weights(1, 2)))
    Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM, the peak resident size.
    initial_mebibytes = read_status_mebibytes("VmRSS")
    compute_gradients(
        *(weight.requires_grad_() for weight in generate_random_weights(batch_size, word_count))
    )
    print(read_status_mebibytes("VmHWM") - initial_mebibytes)


def read_status_mebibytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def print_comparison(get_weights: Callable[[int, int], Weights], device: str, measures_memory: bool) -> None:
    rows = []
    gradient_speedups = []
    viterbi_speedups = []
    for batch_size, word_count in SHAPES:
        weights = [
            weight.detach().to(device).requires_grad_() for weight in get_weights(batch_size, word_count)
        ]
        expected = compute_torch_struct_gradients(
            *(weight.detach().double().requires_grad_() for weight in weights)
        )
        actual = compute_treequorum_gradients(*weights)
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4, check_dtype=False)

        gradient_cells = compare_milliseconds(
            partial(compute_treequorum_gradients, *weights),
            partial(compute_torch_struct_gradients, *weights),
            device,
        )
        viterbi_cells = compare_milliseconds(
            lambda weights=weights: TreeDistribution(*weights).viterbi,
            lambda weights=weights: CKY(MaxSemiring).marginals(to_torch_struct(*weights)),
            device,
        )
        memory_cells = [
            measure_peak_mebibytes(library, batch_size, word_count) if measures_memory else ""
            for library in GRADIENT_FUNCTIONS
        ]
        rows.append([f"{batch_size} x {word_count}", *gradient_cells, *viterbi_cells, *memory_cells])
        gradient_speedups.append(gradient_cells[-1])
        viterbi_speedups.append(viterbi_cells[-1])

    mean_cells = ["", "", geometric_mean(gradient_speedups), "", "", geometric_mean(viterbi_speedups), "", ""]
    header = [
        "batch x words",
        *["forward + backward, ms", "torch-struct", "ratio"],
        *["Viterbi, ms", "torch-struct", "ratio"],
        *["peak MiB", "torch-struct"],
    ]
    print_table(header, [*rows, ["geometric mean", *mean_cells]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peak", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.peak:
        library, batch_size, word_count = options.peak
        print_peak_mebibytes(library, int(batch_size), int(word_count))
        return
    print(torch.cuda.get_device_name() if options.device == "cuda" else describe_hardware(), end="\n\n")
    get_weights = partial(load_trained_weights, options.run) if options.run else generate_random_weights
    print_comparison(get_weights, options.device, measures_memory=options.device == "cpu" and not options.run)


if __name__ == "__main__":
    main()
