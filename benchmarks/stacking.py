"""Time a step of ten stacked seeds and a step of one seed, on the GPU if there is one.

python benchmarks/stacking.py
"""

from collections.abc import Callable
from functools import partial

import torch
from chart import SHAPES
from measure import measure_best_seconds, print_table

from data_store.batching.batch import Batch
from data_store.devices import get_default_device
from data_store.embeddings.store import CorpusStatistics
from trainer.config.loader import resolve_settings
from trainer.models.base import build_model
from trainer.training.seeds import build_optimizer
from trainer.training.stacking import SeedStack

DIMENSION = 768
STATISTICS = CorpusStatistics([], 0, 0, {"mean": [0.0] * DIMENSION}, {"mean": [1.0] * DIMENSION})
STEPS_PER_SYNCHRONISATION = 10
"""As in training, where logging the loss synchronises with the device."""


def build_step_functions(
    sentence_count: int, word_count: int, device: torch.device
) -> dict[str, Callable[[], object]]:
    """Return functions that make one training step on a random batch of the given shape."""
    settings = resolve_settings(None, {})
    optimizer_factory = partial(build_optimizer, settings=settings.training)
    token_count = sentence_count * word_count
    batch = Batch(
        lengths=torch.full([sentence_count], word_count),
        word_hashes=torch.zeros(token_count, dtype=torch.long),
        vectors={"mean": torch.randn(token_count, DIMENSION).half()},
        cohesion=torch.randn(sentence_count, word_count, word_count),
    )
    unstacked_model = build_model(settings, STATISTICS, 0).to(device)
    unstacked_optimizer = optimizer_factory(unstacked_model)

    def run_unstacked_step() -> None:
        output = unstacked_model(batch.to(device))
        loss = output.loss / token_count + output.penalty
        loss.backward()
        unstacked_optimizer.step()
        unstacked_optimizer.zero_grad()

    def build_stacked_step(seed_count: int) -> Callable[[], object]:
        models = [build_model(settings, STATISTICS, seed).to(device) for seed in range(seed_count)]
        stack = SeedStack({model: optimizer_factory(model) for model in models}, optimizer_factory)
        return partial(stack.step, [(batch, token_count)] * seed_count)

    return {"unstacked": run_unstacked_step, "one": build_stacked_step(1), "ten": build_stacked_step(10)}


def run_steps(step_function: Callable[[], object], device: torch.device) -> None:
    for _ in range(STEPS_PER_SYNCHRONISATION):
        step_function()
    if device.type == "cuda":
        torch.cuda.synchronize()


def measure_step_milliseconds(sentence_count: int, word_count: int, device: torch.device) -> dict[str, float]:
    step_functions = build_step_functions(sentence_count, word_count, device)
    timed_functions = {
        name: partial(run_steps, function, device) for name, function in step_functions.items()
    }
    best_seconds = measure_best_seconds(timed_functions)
    return {name: 1e3 * seconds / STEPS_PER_SYNCHRONISATION for name, seconds in best_seconds.items()}


def main() -> None:
    torch.set_num_threads(1)
    device = get_default_device()
    rows = []
    for sentence_count, word_count in SHAPES:
        milliseconds = measure_step_milliseconds(sentence_count, word_count, device)
        ratio = milliseconds["ten"] / milliseconds["one"]
        rows.append([f"{sentence_count} x {word_count}", *milliseconds.values(), ratio])
    header = ["one seed unstacked, ms", "a stack of one", "a stack of ten", "ten to one"]
    print_table([f"batch x words, on {device}", *header], rows)


if __name__ == "__main__":
    main()
