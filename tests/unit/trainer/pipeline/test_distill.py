"""The distillation stage, and parsing with its student."""

import shutil

import numpy as np
import pytest
import torch
from local import create_finished_run, create_planned_run, run_stages
from toy import generate_toy_corpus, write_transformer

import treequorum
from data_store.embeddings.shards import read_shard
from data_store.errors import CorruptFileError, TreequorumError
from evaluation.consensus.best_bracketing import find_best_bracketing
from trainer.inference.bundle import write_bundle
from trainer.inference.ensemble import EnsembleParser
from trainer.inference.modelled_text import ModelledText
from trainer.pipeline import distill
from trainer.runs.distillation import get_student_path, read_distillation_outcome
from trainer.runs.run import Run
from trainer.student.batch import StudentBatch
from trainer.student.config import StudentConfig
from trainer.student.distilled_ensemble import load_ensemble_parser, predict_span_marginals
from trainer.student.examples import Example
from trainer.student.model_io import load_network
from trainer.student.network import create_network

CORPUS = generate_toy_corpus(60, max_length=9)


@pytest.fixture(scope="module", autouse=True)
def accept_toy_students():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distill, "_MIN_CORPUS_WORDS", 100)
        patch.setattr(distill, "_MIN_AGREEMENT", 0)
        yield


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    encoder = str(write_transformer(tmp_path_factory.mktemp("model")))
    return {"encoder": encoder, "quantize": False, "steps": 2, "categories": 4, "student_steps": 4}


@pytest.fixture(scope="module")
def run(tmp_path_factory, settings):
    """A finished run whose student fine-tuned the encoder."""
    directory = tmp_path_factory.mktemp("run")
    return create_finished_run(directory, CORPUS, 2, student="encoder", student_weight=0.9, **settings)


@pytest.fixture(scope="module")
def undistilled_run(tmp_path_factory, settings):
    return create_finished_run(tmp_path_factory.mktemp("run"), CORPUS, 2, student="none", **settings)


def read_examples(run):
    shard = run.store.shards[0]
    chunk = read_shard(shard.path)
    return [
        Example(sentence.words, chunk=chunk, index=index)
        for index, sentence in enumerate(shard.read_sentences())
    ]


def test_the_consensus_maximizes_the_weighted_marginals(run):
    examples = read_examples(run)
    chunk = examples[0].chunk
    text = ModelledText([example.words for example in examples], False)
    seed_predictions = EnsembleParser(run, [0, 1]).predict(chunk)
    student_marginals = predict_span_marginals(load_network(get_student_path(run), run), examples)
    predictions = load_ensemble_parser(run, [0, 1]).predict_text(text, chunk)
    for index, marginals in enumerate(student_marginals):
        expected = find_best_bracketing(0.9 * marginals + 0.1 * seed_predictions[index].span_marginals)
        np.testing.assert_array_equal(predictions[index].consensus.spans, expected)


def test_the_student_changes_only_the_consensus(run, undistilled_run):
    assert run.consensus_path.read_text() != undistilled_run.consensus_path.read_text()
    assert run.get_parses_path(1).read_text() == undistilled_run.get_parses_path(1).read_text()


def test_fine_tuning_starts_from_the_stored_vectors(run):
    config = StudentConfig(representation="encoder", has_spans=True)
    batch = StudentBatch.gather(read_examples(run)[:5], config, with_targets=False)
    expected = create_network(StudentConfig(has_spans=True), run).representation(batch)
    torch.testing.assert_close(create_network(config, run).representation(batch), expected, atol=0.05, rtol=0)


def test_fine_tuning_updates_only_the_upper_layer(run):
    parameters = dict(load_network(get_student_path(run), run).representation.named_parameters())
    updated_names = [name for name, value in parameters.items() if name.endswith(".up") and value.any()]
    assert [name.split(".")[3] for name in updated_names] == ["1"] * 6


def test_a_bundle_parses_as_the_run_did(run, tmp_path):
    write_bundle(run, tmp_path / "bundle")
    parses = treequorum.load(tmp_path / "bundle").parse([list(sentence.words) for sentence in CORPUS])
    assert list(map(str, parses)) == run.consensus_path.read_text().splitlines()


def test_a_damaged_student_is_refused_and_then_trained_again(run, tmp_path):
    copy = Run(shutil.copytree(run.path, tmp_path / "run"))
    get_student_path(copy).write_bytes(b"damaged")
    with pytest.raises(CorruptFileError, match="its checksum differs"):
        load_ensemble_parser(copy, [0, 1])
    assert run_stages(copy).spans_path.read_text() == run.spans_path.read_text()


def test_another_seed_gives_another_student(run, tmp_path, settings):
    directory = shutil.copytree(run.path, tmp_path / "run")
    extended = create_planned_run(directory, CORPUS, 3, student="encoder", student_weight=0.9, **settings)
    assert read_distillation_outcome(run_stages(extended, "distill")).seeds == [0, 1, 2]


def test_a_student_that_disagrees_with_its_teacher_is_not_used(
    undistilled_run, tmp_path, settings, monkeypatch
):
    monkeypatch.setattr(distill, "_MIN_AGREEMENT", 0.99)
    run = create_finished_run(tmp_path, CORPUS, 2, student="vectors", student_weight=1, **settings)
    assert read_distillation_outcome(run).agreement < 0.99
    assert run.spans_path.read_text() == undistilled_run.spans_path.read_text()


def test_only_a_transformer_can_be_fine_tuned(tmp_path):
    with pytest.raises(TreequorumError, match=r"parsing\.student: needs a transformer"):
        create_planned_run(tmp_path, CORPUS, encoder="characters", student="encoder")


def test_a_fine_tuned_student_finds_an_encoder_that_has_moved(run, settings, tmp_path):
    sentences = [sentence.words for sentence in CORPUS[:3]]
    expected = list(map(str, treequorum.load(run.path).parse(sentences)))
    moved_path = shutil.move(settings["encoder"], tmp_path / "moved")
    try:
        assert list(map(str, treequorum.load(run.path, encoder=moved_path).parse(sentences))) == expected
    finally:
        shutil.move(moved_path, settings["encoder"])
