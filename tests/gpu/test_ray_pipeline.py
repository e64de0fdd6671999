"""Whole runs through a real Ray on a GPU."""

import json
import os
import signal
import subprocess
import sys

import pytest
import torch
from command import list_marked_processes, wait_until
from local import load_last_parameters
from toy import generate_toy_corpus, write_text

import treequorum
from trainer.runs.run import Run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CORPUS = [sentence.words for sentence in generate_toy_corpus(1_000)]


def list_spans(parses):
    return {(index, *span[:2]) for index, parse in enumerate(parses) for span in parse.tree.constituents}


def test_ten_seeds_give_the_cpus_trees_on_the_same_vectors(tmp_path, transformer):
    options = {"encoder": transformer, "store": tmp_path / "store", "steps": 100, "precision": "float32"}
    on_gpu = treequorum.induce(CORPUS, tmp_path / "gpu", **options)
    on_cpu = treequorum.induce(CORPUS, tmp_path / "cpu", device="cpu", **options)
    assert on_gpu.seeds == list(range(10))
    assert Run(on_gpu.path).report_path.exists()
    assert "with GPU '0'" in Run(on_gpu.path).log_path.read_text()
    assert "with GPU '0'" not in Run(on_cpu.path).log_path.read_text()
    expected = list_spans(on_cpu.trees)
    assert len(list_spans(on_gpu.trees) & expected) >= 0.98 * len(expected)


@pytest.fixture(scope="module")
def strategy_options(vectors):
    return {"encoder": vectors, "seeds": 2, "steps": 10, "precision": "float32"}


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, strategy_options):
    return Run(treequorum.induce(CORPUS, tmp_path_factory.mktemp("reference"), **strategy_options).path)


@pytest.mark.parametrize(
    ("strategy", "zero_stage"), [("ddp", None), ("deepspeed", 1), ("deepspeed", 2), ("deepspeed", 3)]
)
def test_each_strategy_reaches_the_same_parameters_over_nccl(
    tmp_path, strategy_options, reference_run, strategy, zero_stage
):
    parallel_options = {"workers_per_seed": min(2, torch.cuda.device_count()), "zero_stage": zero_stage}
    treequorum.induce(CORPUS, tmp_path, strategy=strategy, **parallel_options, **strategy_options)
    run = Run(tmp_path)
    assert "over nccl" in run.log_path.read_text()
    assert "interrupted" not in run.log_path.read_text()
    torch.testing.assert_close(
        load_last_parameters(run), load_last_parameters(reference_run), atol=1e-3, rtol=0
    )


def test_a_killed_worker_resumes_from_its_checkpoint(tmp_path, vectors):
    run = Run(tmp_path / "run")
    text = write_text(tmp_path / "text", generate_toy_corpus(300))
    arguments = ["induce", text, "--out", run.path, "--encoder", vectors, "--seeds", 2, "--steps", 2_000]
    command = subprocess.Popen(
        [sys.executable, "-m", "treequorum", *map(str, arguments), "--set", "patience=99"],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TEST_MARK": str(tmp_path), "SPT_NOENV": "1"},
    )
    wait_until(lambda: run.has_trained)
    for process in list_marked_processes(tmp_path):
        if "Worker.run_task" in " ".join(process.cmdline()):
            process.send_signal(signal.SIGKILL)
    _, messages = command.communicate()
    assert command.returncode == 0, messages
    assert "interrupted" in messages
    checks = json.loads(run.get_progress_path(0).read_text())["checks"]
    assert [step for step, _ in checks] == list(range(200, 2_001, 200))
