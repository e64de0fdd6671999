"""Runs written by release 0.1 open, parse to the same trees, resume, and have the same loss curves."""

import json

import pytest
import torch
from local import copy_from_checkpoint
from released import FIXTURE_DIRECTORY, copy_released_runs
from safetensors.torch import load_file

import treequorum
from data_store.devices import has_fast_bfloat16
from trainer.config.loader import resolve_settings
from trainer.config.model_registry import FAMILIES
from trainer.runs.progress import read_progress
from trainer.runs.run import Run
from trainer.training.seeds import train_seed

EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected_parses.json").read_text())
FAMILIES_BY_RUN = {
    "transformer_run": ["flow", "realnvp", "gaussian", "multinomial", "neural"],
    "words_run": ["compound", "lexicalized", "bilexicalized", "low-rank", "simple", "dmv", "on-lstm"],
    "images_run": ["vg-nsl", "vc-pcfg"],
}
SEEDS = [
    pytest.param(run_name, seed, id=family)
    for run_name, families in FAMILIES_BY_RUN.items()
    for seed, family in enumerate(families)
]
CHECKPOINT_STEP = 8


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    return copy_released_runs(tmp_path_factory.mktemp("released"))


@pytest.fixture(autouse=True)
def float32_cpu(monkeypatch):
    """Select the device and precision with which the fixtures were computed."""
    # Patching `torch.cuda.is_available` is not enough, because the probe caches its result.
    monkeypatch.setattr("data_store.devices._probe_cuda", lambda: "disabled by the test")
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    has_fast_bfloat16.cache_clear()
    yield
    has_fast_bfloat16.cache_clear()


def assert_same_curves(run, expected_run, seed):
    """Compare losses and validation results, with a tolerance for other CPUs' rounding."""
    progress = read_progress(run, seed)
    expected = json.loads(expected_run.get_progress_path(seed).read_text())
    torch.testing.assert_close(progress.losses, expected["losses"], rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(progress.checks, expected["checks"], rtol=1e-4, atol=1e-5)


def assert_same_model(run, expected_run, seed):
    """Compare the median difference: where a gradient is zero, Adam amplifies a CPU's rounding errors."""
    parameters = load_file(run.get_model_path(seed))
    expected = load_file(expected_run.get_model_path(seed))
    assert parameters.keys() == expected.keys()
    differences = torch.cat([(parameters[name] - expected[name]).abs().flatten() for name in expected])
    assert differences.median() < 1e-5


def test_fixtures_cover_every_released_family(fixture_directory):
    for run_name, families in FAMILIES_BY_RUN.items():
        assert Run(fixture_directory / run_name).manifest.settings.families == families
    covered_families = {family for families in FAMILIES_BY_RUN.values() for family in families}
    assert len(covered_families & set(FAMILIES)) == 14


@pytest.mark.parametrize("run_name", FAMILIES_BY_RUN)
def test_released_config_file_gives_the_settings_of_its_run(fixture_directory, run_name):
    run = Run(fixture_directory / run_name)
    assert (
        resolve_settings(run.config_path, {}).list_family_settings()
        == run.manifest.settings.list_family_settings()
    )


@pytest.mark.parametrize("run_name", EXPECTED["parses"])
def test_released_run_parses_new_text_to_the_same_trees(fixture_directory, run_name):
    grammar = treequorum.load(fixture_directory / run_name)
    for seed in (None, *grammar.seeds):
        parses = grammar.parse(EXPECTED["sentences"], seed=seed)
        for parse, (tree, heads) in zip(parses, EXPECTED["parses"][run_name][str(seed)], strict=True):
            assert str(parse) == tree, f"seed {seed}"
            if heads is not None:  # Release 0.1 had heads only from the families that predict them.
                assert list(parse.heads) == heads, f"seed {seed}"


@pytest.mark.parametrize("run_name", [*FAMILIES_BY_RUN, "vectors_run"])
def test_released_run_opens_with_its_consensus_and_metrics(fixture_directory, run_name):
    run = Run(fixture_directory / run_name)
    grammar = treequorum.load(run.path)
    assert list(map(str, grammar.trees)) == run.consensus_path.read_text().splitlines()
    assert grammar.metrics["recall"] == json.loads(run.metrics_path.read_text())["recall"]


@pytest.mark.parametrize(("run_name", "seed"), SEEDS)
def test_training_reproduces_the_golden_curves(fixture_directory, tmp_path, run_name, seed):
    released_run = Run(fixture_directory / run_name)
    run = copy_from_checkpoint(released_run, tmp_path / "run", 0)
    train_seed(run, seed)
    assert_same_curves(run, released_run, seed)


@pytest.mark.parametrize(("run_name", "seed"), SEEDS)
def test_released_checkpoint_resumes_to_the_released_model(fixture_directory, tmp_path, run_name, seed):
    released_run = Run(fixture_directory / run_name)
    run = copy_from_checkpoint(released_run, tmp_path / "run", CHECKPOINT_STEP)
    train_seed(run, seed)
    assert_same_curves(run, released_run, seed)
    assert_same_model(run, released_run, seed)


def test_stopped_run_resumes_from_its_checkpoint(tmp_path):
    copy_released_runs(tmp_path)
    run = Run(tmp_path / "stopped_run")
    with pytest.raises(treequorum.TreequorumError, match="unfinished"):
        treequorum.load(run.path)
    train_seed(run, 1)
    assert_same_curves(run, Run(tmp_path / "vectors_run"), 1)
    assert_same_model(run, Run(tmp_path / "vectors_run"), 1)
    # Training from step 0 would have written this checkpoint again.
    checkpoint_name = f"stopped_run/seed-01/checkpoint-{CHECKPOINT_STEP:08}.safetensors"
    assert (tmp_path / checkpoint_name).stat().st_mtime == (
        FIXTURE_DIRECTORY / checkpoint_name
    ).stat().st_mtime
