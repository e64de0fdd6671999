"""DDP and DeepSpeed on Ray workers, which each serve several process groups in turn."""

import pytest
import torch
from command import run_cli
from local import create_finished_run
from toy import generate_toy_corpus, write_text

from trainer.runs.progress import read_progress
from trainer.runs.run import Run
from trainer.runs.tensor_files import read_tensors

CORPUS = generate_toy_corpus(100)


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, vectors):
    directory = tmp_path_factory.mktemp("reference")
    return create_finished_run(directory, CORPUS, 2, encoder=vectors, steps=10, precision="float32")


@pytest.mark.parametrize("strategy", ["ddp", "deepspeed"])
def test_two_ranks_reach_one_workers_parameters(tmp_path, vectors, reference_run, strategy):
    run = Run(tmp_path / "run")
    settings = ["--encoder", vectors, "--seeds", 2, "--steps", 10, "--set", "precision=float32"]
    parallel_options = ["--workers-per-seed", 2, "--strategy", strategy]
    text = write_text(tmp_path / "text", CORPUS)
    result = run_cli("induce", text, "--out", run.path, *settings, *parallel_options)
    assert "interrupted" not in result.stderr
    for seed in range(2):
        parameters, _ = read_tensors(run.get_model_path(seed))
        expected, _ = read_tensors(reference_run.get_model_path(seed))
        torch.testing.assert_close(parameters, expected, atol=1e-3, rtol=0)
        assert len(read_progress(run, seed).hosts) == 2
    assert not run.rendezvous_directory.exists()
