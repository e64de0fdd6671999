"""Time a training step of each PCFG family at its published size, beside the reference implementation.

    python benchmarks/family_steps.py CHECKOUT [--families neural low-rank] [--lengths 10 20 30]

CHECKOUT is a checkout of github.com/sustcsonglin/TN-PCFG. A step is the forward pass, the backward pass,
gradient clipping and Adam, on the published number of sentences and a vocabulary of 10,000 words. It runs
on a GPU if there is one, without CUDA graphs. Otherwise it runs on one thread, and the time is CPU time.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import torch
from measure import describe_hardware, print_table
from reference_models import (
    FAMILIES,
    FAMILIES_WITH_FAST_VARIANT,
    build_reference_inputs,
    build_reference_model,
)
from torch import Tensor, nn

from data_store.batching.batch import Batch
from data_store.devices import flush_denormals, get_default_device, synchronize_device
from data_store.embeddings.chunks import hash_word
from data_store.embeddings.store import CorpusStatistics
from trainer.config.loader import resolve_settings
from trainer.config.schema import Settings
from trainer.models.base import build_model
from trainer.training.seeds import build_optimizer

VOCABULARY = [f"w{number}" for number in range(10_000)]
MAX_GRADIENT_NORM = 3
WARM_UP_LENGTH = 4

StepFunction = Callable[[Tensor], None]
"""Trains on a `[batch, words]` tensor of word indices."""


def apply_step(model: nn.Module, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
    optimizer.step()
    optimizer.zero_grad()


def build_step(settings: Settings, device: torch.device) -> StepFunction:
    model = build_model(settings, CorpusStatistics(VOCABULARY, 0, 0, {}, {}), 0).to(device)
    optimizer = build_optimizer(model, settings.training)
    word_hashes = torch.tensor(list(map(hash_word, VOCABULARY)))

    def run_step(word_indices: Tensor) -> None:
        batch_size, word_count = word_indices.shape
        batch = Batch(torch.full([batch_size], word_count), word_hashes[word_indices.flatten()], {}, None)
        apply_step(model, optimizer, model(batch.to(device)).loss / batch_size)

    return run_step


def build_reference_step(checkout: Path, family: str, device: torch.device, fast: bool) -> StepFunction:
    model = build_reference_model(checkout, family, len(VOCABULARY) + 1, device, fast)
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.75, 0.999))
    return lambda words: apply_step(model, optimizer, model.loss(build_reference_inputs(words, device)))


def measure_milliseconds(run_step: StepFunction, words: Tensor, device: torch.device, rounds: int) -> float:
    """Return the shortest time of `rounds` steps, after a step that allocates the optimizer's state."""
    get_time = time.perf_counter if device.type == "cuda" else time.process_time
    run_step(words[:, :WARM_UP_LENGTH])
    seconds = []
    for _ in range(rounds):
        synchronize_device(device)
        start_time = get_time()
        run_step(words)
        synchronize_device(device)
        seconds.append(get_time() - start_time)
    return 1e3 * min(seconds)


def measure_family(family: str, options: argparse.Namespace, device: torch.device) -> list[list[object]]:
    """Return a row for each sentence length."""
    settings = resolve_settings(f"{family}-paper", {"min_count": 2, "fold_digits": False})
    steps = [build_step(settings, device)]
    if family != "simple" or device.type == "cuda":  # The reference's chart for `simple` is a Triton kernel.
        steps.append(build_reference_step(options.checkout, family, device, fast=False))
    if family in FAMILIES_WITH_FAST_VARIANT:
        steps.append(build_reference_step(options.checkout, family, device, fast=True))
    assert settings.training.batch_sentences is not None
    (batch_size,) = settings.training.batch_sentences
    rows: list[list[object]] = []
    for length in options.lengths:
        words = torch.randint(len(VOCABULARY), (batch_size, length))
        ours, *references = (measure_milliseconds(step, words, device, options.rounds) for step in steps)
        cells = [f"{reference:.0f} ({reference / ours:.1f}x)" for reference in references]
        rows.append([family, f"{batch_size} x {length}", f"{ours:.0f}", *[*cells, "", ""][:2]])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--lengths", nargs="+", type=int, default=[20], help="words per sentence")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    device = get_default_device()
    print(torch.cuda.get_device_name() if device.type == "cuda" else describe_hardware(), end="\n\n")
    with flush_denormals():
        rows = [row for family in options.families for row in measure_family(family, options, device)]
    print_table(["family", "sentences x words", "ours, ms", "reference", "its fast variant"], rows)


if __name__ == "__main__":
    main()
