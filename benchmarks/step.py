"""Compares a training step of the paper's model with the same step in plain torch, on one thread.

python benchmarks/step.py
"""

from statistics import geometric_mean

import torch
from chart import CATEGORY_COUNT, SHAPES
from measure import describe_hardware, measure_best_seconds, print_table
from plain_torch import PlainFlowPCFG

from data_store.batching.batch import Batch
from data_store.devices import flush_denormals
from data_store.embeddings.store import CorpusStatistics
from trainer.config.loader import resolve_settings
from trainer.models.base import build_model
from trainer.training.seeds import build_optimizer

DIMENSION = 768
STATISTICS = CorpusStatistics([], 0, 0, {"mean": [0.0] * DIMENSION}, {"mean": [1.0] * DIMENSION})


def apply_optimizer_step(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def time_steps(batch_size: int, word_count: int) -> dict[str, float]:
    """Return the seconds for our step, for the plain step, and for the flow's forward and backward pass."""
    torch.manual_seed(0)
    vectors = torch.randn(batch_size * word_count, DIMENSION)
    stored_vectors = vectors.half()
    word_hashes = torch.zeros(len(vectors), dtype=torch.long)
    settings = resolve_settings("paper", {})
    model = build_model(settings, STATISTICS, 0)
    optimizer = build_optimizer(model, settings.training)
    plain_model = PlainFlowPCFG(CATEGORY_COUNT, DIMENSION)
    plain_optimizer = torch.optim.Adam(plain_model.parameters())

    def run_step() -> None:
        output = model(
            Batch(torch.full([batch_size], word_count), word_hashes, {"mean": stored_vectors}, None)
        )
        apply_optimizer_step(optimizer, output.loss / batch_size + output.penalty)

    def run_plain_step() -> None:
        apply_optimizer_step(plain_optimizer, plain_model(vectors.view(batch_size, word_count, -1)))

    def run_flow() -> None:
        flow = model.emissions.flow
        latent, _ = flow(vectors)
        torch.autograd.grad(latent, list(flow.parameters()), vectors)

    with flush_denormals():
        return measure_best_seconds({"step": run_step, "plain step": run_plain_step, "flow": run_flow})


def main() -> None:
    torch.set_num_threads(1)
    print(describe_hardware(), end="\n\n")
    rows = []
    speedups = []
    for batch_size, word_count in SHAPES:
        seconds = time_steps(batch_size, word_count)
        speedup = seconds["plain step"] / seconds["step"]
        flow_percent = 100 * seconds["flow"] / seconds["step"]
        speedups.append(speedup)
        rows.append(
            [
                f"{batch_size} x {word_count}",
                1e3 * seconds["step"],
                1e3 * seconds["plain step"],
                speedup,
                flow_percent,
            ]
        )
    rows.append(["geometric mean", "", "", geometric_mean(speedups), ""])
    print_table(["batch x words", "step, ms", "plain torch", "ratio", "the flow's share, %"], rows)


if __name__ == "__main__":
    main()
