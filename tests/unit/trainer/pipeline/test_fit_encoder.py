"""Files that are fitted to the corpus: how a run, its store and its bundle keep them."""

import json

import pytest
from local import create_planned_run, run_stages
from toy import generate_toy_corpus, write_transformer

from data_store.encoders.fitted import read_fitted_file
from data_store.errors import CorruptFileError
from data_store.io.atomic import write_bytes
from trainer.inference.bundle import write_bundle
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.fit_encoder import FitEncoderStage
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.registry import run_pipeline
from trainer.pipeline.task import Task
from trainer.runs.run import Run

CORPUS = generate_toy_corpus(20, max_length=7)
FILE_NAME = "constant.bin"


class ConstantStage(FitEncoderStage):
    activity = "fitting"
    file_name = FILE_NAME
    content = b""

    def create_tasks(self, executor):
        return [Task("writing", write_bytes, (self.output_path, self.content))]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return write_transformer(tmp_path_factory.mktemp("model"))


@pytest.fixture
def plan(tmp_path, model_directory):
    def create_run(name="run", **options):
        return create_planned_run(tmp_path / name, CORPUS, encoder=str(model_directory), steps=1, **options)

    return create_run


def fit_file(run, content):
    stage = ConstantStage(run, ExecutionOptions())
    stage.content = content
    run_pipeline([stage], LocalExecutor())
    return run


def read_content(run):
    return read_fitted_file(run.manifest.encoder, run, FILE_NAME)


def test_runs_share_a_store_only_if_their_fitted_files_are_equal(plan, tmp_path):
    stores = tmp_path / "stores"
    unfitted = plan("unfitted", store=stores)
    first = fit_file(plan("first", store=stores), b"1")
    equal = fit_file(plan("equal", store=stores), b"1")
    different = fit_file(plan("different", store=stores), b"2")
    assert equal.store_path == first.store_path
    assert len({unfitted.store_path, first.store_path, different.store_path}) == 3
    assert first.store_path.parent == stores
    assert first.store.text_path.read_bytes() == unfitted.store.text_path.read_bytes()


def test_a_run_keeps_one_store_after_fitting(plan):
    run = fit_file(plan(), b"1")
    assert list(run.stores_directory.iterdir()) == [run.store_path]


def test_a_resumed_run_keeps_its_fitted_file(plan):
    store_path = fit_file(plan(), b"1").store_path
    run = fit_file(plan(categories=4), b"2")
    assert read_content(run) == b"1"
    assert run.store_path == store_path


def test_other_encoder_settings_are_fitted_again(plan):
    run_stages(fit_file(plan(), b"1"), "embed")
    assert read_content(fit_file(plan(drop_punctuation=True), b"2")) == b"2"


def test_a_damaged_file_is_fitted_again_before_training(plan):
    run = fit_file(plan(), b"1")
    (run.encoder_directory / FILE_NAME).write_bytes(b"damaged")
    assert read_content(fit_file(plan(), b"2")) == b"2"


def test_an_embedded_run_is_not_fitted(plan):
    run_stages(plan(), "embed")
    assert read_content(fit_file(plan(), b"1")) is None


def test_a_bundle_has_the_file_and_a_trained_run_needs_it(plan, tmp_path):
    run = run_stages(fit_file(plan(), b"1"))
    write_bundle(run, tmp_path / "bundle")
    assert read_content(Run(tmp_path / "bundle")) == b"1"
    (run.encoder_directory / FILE_NAME).unlink()
    with pytest.raises(CorruptFileError, match=f"{FILE_NAME}: is missing"):
        plan()


def test_a_record_cannot_name_a_file_outside_the_run(plan):
    run = plan()
    record = json.loads(run.manifest_path.read_text())
    record["encoder"]["fitted_files"] = [["../run.json", "0"]]
    run.manifest_path.write_text(json.dumps(record))
    with pytest.raises(CorruptFileError, match="is not a file name"):
        read_content(Run(run.path))
