"""The stage that docs/architecture.md shows, added with one module and one registry line."""

import os
import re
from pathlib import Path

import pytest
from toy import generate_toy_corpus

import treequorum
from trainer.pipeline.registry import STAGES
from trainer.runs.run import Run
from trainer.runs.tensor_files import read_tensors


def test_a_new_stage_trains_a_plain_module_under_ddp_and_resumes(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    (source,) = re.findall(r"(?ms)^```python\n(.*?)^```", page)
    (tmp_path / "regression_stage.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setitem(STAGES, "regression", "regression_stage:RegressionStage")
    run = Run(tmp_path / "run")
    directory = run.get_stage_directory("regression")

    sentences = [sentence.words for sentence in generate_toy_corpus(20)]
    treequorum.induce(sentences, run.path, model="multinomial", seeds=1, steps=2, workers_per_seed=2)
    assert "the regression: rank 1 of 2 joins" in run.log_path.read_text()
    parameters, _ = read_tensors(directory / "line.safetensors")
    assert [parameters["weight"].item(), parameters["bias"].item()] == pytest.approx([3, 1], abs=0.01)

    earlier_checkpoint, last_checkpoint = sorted(directory.glob("checkpoint-*"))
    modification_time = earlier_checkpoint.stat().st_mtime_ns
    last_checkpoint.unlink()
    (directory / "line.safetensors").unlink()
    treequorum.train(run.path, workers_per_seed=2)
    assert earlier_checkpoint.stat().st_mtime_ns == modification_time
    assert read_tensors(directory / "line.safetensors")[0] == parameters
