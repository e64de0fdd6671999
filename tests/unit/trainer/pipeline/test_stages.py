"""The real stages under the in-process executor."""

import shutil

import pytest
import torch
from local import create_embedded_run, create_finished_run, create_planned_run, run_stages
from toy import generate_toy_corpus

import treequorum
from data_store.errors import TreequorumError
from trainer.models.pcfg import PCFG
from trainer.pipeline import parse
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.registry import run_pipeline
from trainer.pipeline.task import TaskError, TaskResult
from trainer.pipeline.train import TrainStage
from trainer.runs import planning
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.progress import SeedProgress, read_progress, write_progress
from trainer.runs.run import Run

CORPUS = generate_toy_corpus(100, max_length=9)
SETTINGS = {"model": "multinomial", "steps": 5, "categories": 4}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    return create_finished_run(tmp_path_factory.mktemp("run"), CORPUS, 2, **SETTINGS)


@pytest.fixture
def run(finished_run, tmp_path):
    return Run(shutil.copytree(finished_run.path, tmp_path / "run"))


def read_modification_times(run):
    return {path: path.stat().st_mtime_ns for path in run.path.rglob("*") if path.is_file()}


def test_a_finished_run_is_not_rewritten(run):
    expected = read_modification_times(run)
    run_stages(run)
    assert read_modification_times(run) == expected


@pytest.mark.parametrize("name", ["consensus.trees", "consensus.jsonl", "seed-01/parses.trees"])
def test_a_tree_file_cut_at_a_line_end_is_written_again(run, name):
    expected = (run.path / name).read_text()
    (run.path / name).write_text("".join(expected.splitlines(keepends=True)[:40]))
    run_stages(run)
    assert (run.path / name).read_text() == expected


def test_a_corrupt_model_is_named_and_rebuilt(run, caplog):
    path = run.get_model_path(1)
    expected = path.read_bytes()
    path.write_bytes(expected[:-1])
    run_stages(run)
    assert f"{path}: is damaged" in caplog.text
    assert len(path.read_bytes()) == len(expected)


def test_parsing_resumes_from_intact_parts_and_repeats_corrupt_ones(run, monkeypatch):
    expected = run.consensus_path.read_text()
    run.ensemble_metadata_path.unlink()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(parse, "delete_ensemble_metadata", raise_keyboard_interrupt)
        run_stages(run)
    corrupt_part = min(run.parts_directory.iterdir())
    corrupt_part.write_bytes(corrupt_part.read_bytes()[:-3])
    written_paths = []
    write_part = parse.write_part
    monkeypatch.setattr(parse, "write_part", lambda *call: (written_paths.append(call[0]), write_part(*call)))
    run_stages(run)
    assert written_paths == [corrupt_part]
    assert run.consensus_path.read_text() == expected


def raise_keyboard_interrupt(*_):
    raise KeyboardInterrupt


def test_a_large_corpus_stores_only_a_sample_and_parses_every_sentence(tmp_path, vectors, monkeypatch):
    monkeypatch.setattr(planning, "MIN_SAMPLE_WORDS", 16_000)
    corpus = generate_toy_corpus(400, max_length=9)
    run = create_finished_run(tmp_path, corpus, 2, encoder=vectors, steps=5, categories=4)
    assert len(run.store.shards) > 3
    assert len(list(run.store.path.glob("*.h5"))) == 2
    grammar = treequorum.load(run.path)
    expected = grammar.parse([sentence.words for sentence in corpus])
    assert [parse.tree for parse in grammar.trees] == [parse.tree for parse in expected]


def test_a_seed_that_keeps_failing_is_recorded_and_the_others_are_merged(tmp_path, caplog):
    run = create_planned_run(tmp_path, CORPUS, 2, **SETTINGS)
    run.get_tensorboard_directory(1).parent.mkdir()
    run.get_tensorboard_directory(1).touch()
    run_stages(run)
    assert caplog.text.count("seed 1 was interrupted") == 3
    assert read_progress(run, 1).state == "failed"
    assert read_ensemble_metadata(run).seeds == [0]
    run.get_tensorboard_directory(1).unlink()
    run_stages(run)
    assert read_ensemble_metadata(run).seeds == [0, 1]


def test_a_seed_that_advances_between_interruptions_is_never_given_up(tmp_path):
    run = create_embedded_run(tmp_path, CORPUS, **SETTINGS)
    stage = TrainStage(run, ExecutionOptions())
    (task,) = stage.create_tasks(LocalExecutor())
    for step in range(1, 10):
        write_progress(run, 0, SeedProgress("training", step))
        (task,) = stage.handle_failure(task, TaskError("its worker was lost"))
    assert read_progress(run, 0).state == "training"


def test_a_deterministic_error_is_not_retried(tmp_path, vectors, caplog):
    run = create_planned_run(tmp_path, CORPUS, encoder=vectors, learning_rate=1e30)
    with pytest.raises(TreequorumError, match=r"every seed failed; seed 0 failed: .*not finite"):
        run_stages(run)
    assert "interrupted" not in caplog.text


def test_running_out_of_gpu_memory_splits_the_batch_until_it_fits(tmp_path, monkeypatch, caplog):
    forward = PCFG.forward

    def forward_with_memory_limit(model, batch):
        if model.training and batch.lengths.sum() > 70:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(model, batch)

    monkeypatch.setattr(PCFG, "forward", forward_with_memory_limit)
    run = create_planned_run(tmp_path, CORPUS, model="multinomial", steps=3, categories=4)
    run_stages(run, "train")
    assert "using 4 micro-batches" in caplog.text
    assert "using 8 micro-batches" not in caplog.text
    assert run.list_trained_seeds() == [0]


class RecordingExecutor(LocalExecutor):
    """Has three GPUs, records each task's seeds, and fails the stack of seeds 0 and 2."""

    def __init__(self):
        super().__init__()
        self.seed_groups = []

    def count_gpus(self):
        return 3

    def wait(self):
        task = self._queue.popleft()
        run, _, group = task.arguments
        self.seed_groups.append(group.seeds)
        if group.seeds == (0, 2):
            return task, TaskResult(error=TaskError("a fault"))
        for seed in group.seeds:
            run.get_model_path(seed).touch()
        return task, TaskResult()


def test_seeds_that_share_a_gpu_are_stacked_by_family_and_separated_after_a_fault(tmp_path):
    run = create_embedded_run(tmp_path, CORPUS, 6, model="multinomial,dmv")
    executor = RecordingExecutor()
    run_pipeline([TrainStage(run, ExecutionOptions())], executor)
    assert executor.seed_groups == [(0, 2), (4,), (1,), (3,), (5,), (0,), (2,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zero_stage": 3}, "--zero-stage has no effect"),
        ({"zero_stage": 1, "strategy": "ddp"}, "--zero-stage has no effect"),
        ({"zero_stage": 4, "strategy": "deepspeed"}, "must be 1, 2 or 3"),
        ({"worker_timeout": 5}, "--worker-timeout has no effect"),
        ({"worker_timeout": 0, "address": "auto"}, "must be positive"),
        ({"workers_per_seed": 0}, "at least 1"),
        ({"device": "tpu"}, "unknown device"),
    ],
)
def test_invalid_and_ineffective_options_are_refused(options, message):
    with pytest.raises(TreequorumError, match=message):
        ExecutionOptions(**options)
