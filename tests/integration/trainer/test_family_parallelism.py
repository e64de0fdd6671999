"""Every family trains under DDP and ZeRO stage 3, on one pair of real ranks."""

import pytest
import torch
from families import FAMILY_CASES
from local import copy_from_checkpoint, create_embedded_run, load_last_parameters
from ranks import train_on_two_ranks
from toy import attach_images, generate_toy_corpus

from trainer.models.base import build_model
from trainer.runs.progress import read_progress
from trainer.training.checkpointer import Checkpointer
from trainer.training.seeds import train_seed

STRATEGIES = ["ddp", "zero3"]
SETTINGS = {
    "steps": 3,
    "batch_words": 40,
    "check_words": 40,
    "categories": 5,
    "preterminals": 6,
    "rank": 4,
    "embedding": 16,
    "lstm_size": 8,
    "precision": "float32",
}
RANK_DEPENDENT_FAMILIES = {"compound", "lexicalized", "on-lstm", "vg-nsl", "vc-pcfg"}
"""Their losses use each rank's random numbers or negative examples, and so differ from one worker's."""
DETERMINISTIC_CASES = [
    case for case, settings in FAMILY_CASES.items() if settings.get("model") not in RANK_DEPENDENT_FAMILIES
]


@pytest.fixture(scope="module")
def embedded_runs(tmp_path_factory, transformer, vision):
    corpus = attach_images(generate_toy_corpus(40, max_length=10), tmp_path_factory.mktemp("images"))
    runs = {}
    for case, case_settings in FAMILY_CASES.items():
        settings = SETTINGS | case_settings | {"encoder": transformer, "vision": vision}
        runs[case] = create_embedded_run(tmp_path_factory.mktemp("run"), corpus, **settings)
    return runs


@pytest.fixture(scope="module")
def two_rank_runs(embedded_runs, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ranks")
    runs = {
        (case, strategy): copy_from_checkpoint(run, directory / f"{case}-{strategy}", 0)
        for strategy in STRATEGIES
        for case, run in embedded_runs.items()
    }
    train_on_two_ranks([(run, strategy, 1) for (_, strategy), run in runs.items()], directory)
    return runs


def compute_updates(run):
    """Return the trained value minus the initial value of each parameter."""
    trained = load_last_parameters(run)
    initial_model = build_model(run.manifest.settings, run.statistics, 0)
    return {name: trained[name] - initial.detach() for name, initial in initial_model.named_parameters()}


def load_gradient_averages(run):
    """Return Adam's first moments, which are linear in the gradients of all steps."""
    state = Checkpointer(run.get_seed_directory(0)).load().optimizer_state
    return {name: value for name, value in state.items() if name.startswith("exp_avg/")}


def compute_relative_error(actual, expected):
    """Compare two dictionaries of tensors as single vectors."""
    errors = torch.cat([(actual[name] - expected[name]).flatten() for name in expected])
    return errors.norm() / torch.cat([value.flatten() for value in expected.values()]).norm()


def assert_same_training(actual, expected):
    assert compute_relative_error(load_gradient_averages(actual), load_gradient_averages(expected)) < 1e-3
    # The tolerance is wider, because Adam turns the rounding error of a gradient near zero into a full step.
    assert compute_relative_error(compute_updates(actual), compute_updates(expected)) < 0.1


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("case", FAMILY_CASES)
def test_two_ranks_update_every_parameter(two_rank_runs, case, strategy):
    run = two_rank_runs[case, strategy]
    assert len(read_progress(run, 0).hosts) == 2
    assert [name for name, update in compute_updates(run).items() if not update.any()] == []


@pytest.mark.parametrize("case", DETERMINISTIC_CASES)
def test_ddp_matches_one_worker(embedded_runs, two_rank_runs, case, tmp_path):
    single_worker_run = copy_from_checkpoint(embedded_runs[case], tmp_path / "run", 0)
    train_seed(single_worker_run, 0)
    assert_same_training(two_rank_runs[case, "ddp"], single_worker_run)


@pytest.mark.parametrize("case", FAMILY_CASES)
def test_zero_3_matches_ddp(two_rank_runs, case):
    assert_same_training(two_rank_runs[case, "zero3"], two_rank_runs[case, "ddp"])
