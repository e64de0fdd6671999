"""DDP and each ZeRO stage on two ranks match one process on the same global batches."""

import json
import shutil
from functools import partial
from typing import NamedTuple

import pytest
import torch
from local import copy_from_checkpoint, create_embedded_run
from ranks import STRATEGIES, run_on_two_ranks
from regression import (
    OPTIMIZER_FACTORIES,
    assert_same_state,
    build_regression_trainer,
    train_and_record_leaks,
)
from torch import nn
from toy import generate_toy_corpus

from trainer.runs.progress import read_progress
from trainer.runs.run import Run
from trainer.training.checkpointer import Checkpointer
from trainer.training.seeds import train_seed

RESUME_STEP = 4
GRAMMAR_SETTINGS = {
    "steps": 8,
    "check_every": RESUME_STEP,
    "check_words": 100,
    "batch_words": 12,  # So small that a rank sometimes has no sentence.
    "precision": "float32",
    "categories": 5,
    "hidden_width": 7,
    "learn_variance": True,
    "start_as_identity": False,
}


class Case(NamedTuple):
    strategy_name: str
    start_step: int
    micro_batch_count: int

    def __str__(self):
        return f"{self.strategy_name}-from-{self.start_step}-in-{self.micro_batch_count}"


GRAMMAR_CASES = [Case(name, 0, 2) for name in STRATEGIES] + [
    Case(name, RESUME_STEP, 1) for name in STRATEGIES
]
REGRESSION_CASES = {
    "adamw": [Case(name, RESUME_STEP, 2) for name in STRATEGIES],
    "sgd": [Case("ddp", 0, 1), Case("zero2", RESUME_STEP, 1), Case("zero3", 0, 1)],
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory, vectors):
    """Holds a subdirectory for each case. One pair of processes trains them all, to share start-up."""
    directory = tmp_path_factory.mktemp("strategies")
    jobs = [*prepare_grammar_jobs(directory, vectors), *prepare_regression_jobs(directory)]
    run_on_two_ranks([*jobs, *prepare_special_jobs(directory)], directory)
    return directory


def prepare_grammar_jobs(directory, vectors):
    run = create_embedded_run(
        directory / "grammar", generate_toy_corpus(80), encoder=vectors, **GRAMMAR_SETTINGS
    )
    train_seed(run, 0)
    for case in GRAMMAR_CASES:
        copy = copy_from_checkpoint(run, directory / f"grammar-{case}", case.start_step)
        yield partial(train_seed, copy, 0, STRATEGIES[case.strategy_name], case.micro_batch_count)


def prepare_regression_jobs(directory):
    for optimizer_name in OPTIMIZER_FACTORIES:
        build_regression_trainer(directory / optimizer_name, optimizer_name=optimizer_name).train()
        for case in REGRESSION_CASES[optimizer_name]:
            case_directory = directory / f"{optimizer_name}-{case}"
            case_directory.mkdir()
            if case.start_step:
                shutil.copy(
                    Checkpointer(directory / optimizer_name).get_path(case.start_step), case_directory
                )
            yield partial(
                train_and_record_leaks,
                case_directory,
                STRATEGIES[case.strategy_name],
                optimizer_name=optimizer_name,
                micro_batch_count=case.micro_batch_count,
            )


def prepare_special_jobs(directory):
    train_with_ddp = partial(train_and_record_leaks, strategy_factory=STRATEGIES["ddp"])
    for name, max_steps in [("uninterrupted", 8), ("resumed", RESUME_STEP), ("resumed", 8)]:
        hidden_layers = [nn.BatchNorm1d(5), nn.Dropout()]
        yield partial(
            train_with_ddp, directory / name, hidden_layers=hidden_layers, batch_size=5, max_steps=max_steps
        )

    shutil.copytree(directory / "adamw", directory / "newer")
    path = Checkpointer(directory / "newer").get_path(8)
    path.write_bytes(path.read_bytes().replace(b'format_version\\": 1', b'format_version\\": 2'))
    yield partial(train_with_ddp, directory / "newer")


def load_seed_state(run_directory):
    return Checkpointer(Run(run_directory).get_seed_directory(0)).load()


def read_rank_reports(directory):
    return [json.loads((directory / f"rank-{rank}.json").read_text()) for rank in range(2)]


def assert_same_grammar_training(run_directory, expected_directory):
    state = load_seed_state(run_directory)
    expected = load_seed_state(expected_directory)
    torch.testing.assert_close(state.parameters, expected.parameters, atol=2e-4, rtol=0)
    torch.testing.assert_close(state.validation_scores, expected.validation_scores, atol=1e-3, rtol=0)
    torch.testing.assert_close(state.losses, expected.losses, atol=1e-3, rtol=0)
    # A wrongly scaled gradient does not change Adam's update, but it changes the moments.
    torch.testing.assert_close(state.optimizer_state, expected.optimizer_state, atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize("case", GRAMMAR_CASES, ids=str)
def test_two_ranks_train_a_seed_as_one_process_does(directory, case):
    assert_same_grammar_training(directory / f"grammar-{case}", directory / "grammar")
    progress = read_progress(Run(directory / f"grammar-{case}"), 0)
    assert progress.state == "done"
    assert len(progress.hosts) == 2


@pytest.mark.parametrize("strategy_name", STRATEGIES)
def test_one_process_resumes_from_each_strategys_checkpoint(directory, strategy_name, tmp_path):
    distributed_run = Run(directory / f"grammar-{Case(strategy_name, 0, 2)}")
    resumed_run = copy_from_checkpoint(distributed_run, tmp_path / "run", RESUME_STEP)
    train_seed(resumed_run, 0)
    assert_same_grammar_training(resumed_run.path, directory / "grammar")


parametrize_regression_cases = pytest.mark.parametrize(
    ("optimizer_name", "case"),
    [(optimizer_name, case) for optimizer_name, cases in REGRESSION_CASES.items() for case in cases],
    ids=str,
)


@parametrize_regression_cases
def test_two_ranks_train_a_plain_module_as_one_process_does(directory, optimizer_name, case):
    state = Checkpointer(directory / f"{optimizer_name}-{case}").load()
    assert_same_state(state, Checkpointer(directory / optimizer_name).load(), atol=1e-5, rtol=1e-4)


@parametrize_regression_cases
def test_training_releases_threads_groups_and_tensors(directory, optimizer_name, case):
    expected = {
        "error": None,
        "new_threads": [],
        "process_group_count": 1,
        "is_parameter_alive": False,
        "is_optimizer_alive": False,
    }
    assert read_rank_reports(directory / f"{optimizer_name}-{case}") == [expected, expected]


def test_ddp_resumes_exactly_with_dropout_and_batch_normalisation(directory):
    expected = Checkpointer(directory / "uninterrupted").load()
    assert expected.step == 8
    assert_same_state(Checkpointer(directory / "resumed").load(), expected)


def test_a_checkpoint_error_on_rank_zero_is_raised_on_every_rank(directory):
    for report in read_rank_reports(directory / "newer"):
        assert "has format version 2" in report["error"]
