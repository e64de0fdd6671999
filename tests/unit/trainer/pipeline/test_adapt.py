"""The adaptation stage, on a small BERT and toy text in a script that it does not know."""

import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from local import create_planned_run, run_stages
from toy import generate_toy_corpus, write_transformer

from data_store.encoders.adapter import read_adapter
from data_store.encoders.calibration import read_calibration
from data_store.encoders.registry import open_encoder
from data_store.errors import TreequorumError
from trainer.inference.bundle import write_bundle
from trainer.pipeline import adapt
from trainer.runs.progress import read_progress_file
from trainer.runs.run import Run
from trainer.training.adaptation import training
from trainer.training.adaptation.masking import MaskedBatch
from trainer.training.checkpointer import Checkpointer
from trainer.training.cohesion_weights import interpolate_weights
from trainer.training.trainer import Trainer

CORPUS = generate_toy_corpus(120, max_length=9)
TO_GREEK = str.maketrans("abcdefghijklmnopqrstuvwxy", "".join(map(chr, range(0x3B1, 0x3B1 + 25))))
GREEK_CORPUS = [
    replace(sentence, words=tuple(word.translate(TO_GREEK) for word in sentence.words), tree=None)
    for sentence in CORPUS
]
STEPS = 30


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """A BERT whose files include a prediction head."""
    directory = write_transformer(tmp_path_factory.mktemp("model"))
    transformers.BertForMaskedLM.from_pretrained(directory).save_pretrained(directory)
    return directory


def plan_run(directory, model_directory, corpus=GREEK_CORPUS, **settings):
    defaults = {"adapt": True, "adapt_steps": STEPS, "adapt_batch_pieces": 100, "quantize": False, "steps": 1}
    return create_planned_run(directory, corpus, encoder=str(model_directory), **(defaults | settings))


def read_adapter_bytes(run):
    return (run.encoder_directory / "adapter.safetensors").read_bytes()


def encode_sentence(run, words):
    return open_encoder(run.manifest.encoder, run.path).encode([words], 0)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, model_directory):
    """A finished run, and the trainer that adapted its encoder."""
    trainers = []

    def create_trainer(**arguments):
        trainers.append(Trainer(**arguments))
        return trainers[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "Trainer", create_trainer)
        run = run_stages(plan_run(tmp_path_factory.mktemp("run"), model_directory))
    return run, trainers[0]


def test_the_loss_falls(adapted):
    _, trainer = adapted
    losses = [loss for _, loss in trainer.state.losses]
    assert losses[-1] < losses[0] - 0.05


def test_an_unknown_script_gets_pieces(adapted):
    run, _ = adapted
    assert run.statistics.unknown_words == 0


def test_a_character_that_the_corpus_lacks_stays_unknown(adapted):
    run, _ = adapted
    assert encode_sentence(run, [GREEK_CORPUS[0].words[0], "\u2c81"]).unknown_word_count == 1


def test_the_stored_encoder_computes_what_was_trained(adapted):
    run, trainer = adapted
    words = GREEK_CORPUS[0].words
    tokenizer = open_encoder(run.manifest.encoder, run.path).tokenizer
    tokenized = tokenizer.tokenize([words])
    piece_ids = torch.tensor([[*tokenizer.prefix_ids, *tokenized.piece_ids, *tokenizer.suffix_ids]])
    states = []
    bert = trainer.module.network.bert
    for layer in (bert.embeddings, *bert.encoder.layer):
        layer.register_forward_hook(lambda _, __, output: states.append(output))
    with torch.no_grad():
        trainer.module(MaskedBatch(piece_ids, torch.ones_like(piece_ids), piece_ids < 0))
    expected = torch.stack(states).mean(0)[0, tokenized.word_offsets[1:]]
    np.testing.assert_allclose(encode_sentence(run, words).vectors["last"], expected, atol=0.05)


def test_a_bundle_embeds_as_its_run_does(adapted, tmp_path):
    run, _ = adapted
    write_bundle(run, tmp_path / "bundle")
    words = GREEK_CORPUS[1].words
    expected = encode_sentence(run, words).vectors["mean"]
    np.testing.assert_array_equal(encode_sentence(Run(tmp_path / "bundle"), words).vectors["mean"], expected)


def test_an_interrupted_adaptation_resumes_to_the_same_file(adapted, tmp_path, model_directory, monkeypatch):
    run, _ = adapted
    monkeypatch.setattr(training, "_CHECKPOINT_INTERVAL", 10)
    steps = []
    train_step = Trainer.train_step

    def fail_once(trainer, batch):
        steps.append(trainer.state.step)
        assert read_progress_file(Run(tmp_path).get_stage_progress_path("adapt")).max_steps == STEPS
        if len(steps) == 15:
            raise OSError("interrupted")
        train_step(trainer, batch)

    monkeypatch.setattr(Trainer, "train_step", fail_once)
    resumed = run_stages(plan_run(tmp_path, model_directory), "adapt")
    assert steps == [*range(15), *range(10, STEPS)]
    assert read_adapter_bytes(resumed) == read_adapter_bytes(run)
    assert Checkpointer(resumed.get_stage_directory("adapt")).load().step == 0


def test_frequent_fragmented_words_become_one_piece(tmp_path, model_directory):
    run = run_stages(plan_run(tmp_path, model_directory, CORPUS, adapt_steps=1), "adapt")
    tokenizer = open_encoder(run.manifest.encoder, run.path).tokenizer
    words = [word for sentence in CORPUS for word in sentence.words]
    frequent_words = sorted({word for word in words if words.count(word) >= 3})
    assert tokenizer.tokenize([frequent_words]).piece_counts.max() == 1
    assert tokenizer.tokenize([["qzj"]]).piece_counts.tolist() == [3]


@pytest.mark.parametrize(
    ("corpus", "evidence"), [(GREEK_CORPUS, "characters that it does not know"), (CORPUS, "loss on masked")]
)
def test_a_poorly_modelled_corpus_is_adapted_to(
    tmp_path, model_directory, monkeypatch, caplog, corpus, evidence
):
    monkeypatch.setattr(adapt, "_MIN_CORPUS_WORDS", 100)
    with caplog.at_level(logging.WARNING):
        run = run_stages(plan_run(tmp_path, model_directory, corpus, adapt="auto", adapt_steps=1), "adapt")
    assert evidence in caplog.text
    assert read_adapter(run.manifest.encoder, run) is not None


def test_a_well_modelled_corpus_is_not_adapted_to(tmp_path, model_directory, monkeypatch):
    monkeypatch.setattr(adapt, "_MIN_CORPUS_WORDS", 100)
    directory = shutil.copytree(model_directory, tmp_path / "model")
    words = ("bcd", "fgh", "jkl")
    piece_ids = transformers.AutoTokenizer.from_pretrained(directory)(
        " ".join(words), return_tensors="pt"
    ).input_ids
    model = transformers.BertForMaskedLM.from_pretrained(directory)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for step in range(40):
        is_masked = (torch.arange(piece_ids.shape[1]) + step) % 5 == 0
        model(piece_ids.masked_fill(is_masked, 4), labels=piece_ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(directory)
    corpus = [replace(GREEK_CORPUS[0], words=words)] * 50
    run = run_stages(plan_run(tmp_path / "run", directory, corpus, adapt="auto"), "adapt")
    assert read_adapter(run.manifest.encoder, run) is None


@pytest.mark.parametrize("setting", ["auto", False])
def test_a_small_corpus_is_not_adapted_to(tmp_path, model_directory, setting):
    run = run_stages(plan_run(tmp_path, model_directory, adapt=setting), "adapt")
    assert read_adapter(run.manifest.encoder, run) is None


def test_a_model_without_a_trained_head_is_adapted_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "_MIN_CORPUS_WORDS", 100)
    directory = write_transformer(tmp_path / "model")
    run = run_stages(plan_run(tmp_path / "run", directory, adapt="auto"), "adapt")
    assert read_adapter(run.manifest.encoder, run) is None
    run = run_stages(plan_run(tmp_path / "run", directory, adapt_steps=1), "adapt")
    assert read_adapter(run.manifest.encoder, run) is not None


def test_only_a_transformer_can_be_adapted(tmp_path):
    with pytest.raises(TreequorumError, match="needs a transformer"):
        plan_run(tmp_path, "characters")


@pytest.mark.parametrize("setting", ["auto", True, False])
@pytest.mark.parametrize(("min_corpus_words", "is_known"), [(100, False), (100_000, True)])
def test_cohesion_is_weighted_by_the_test_of_the_encoder_whether_or_not_it_is_adapted(
    tmp_path, model_directory, monkeypatch, setting, min_corpus_words, is_known
):
    monkeypatch.setattr(adapt, "_MIN_CORPUS_WORDS", min_corpus_words)
    run = run_stages(plan_run(tmp_path, model_directory, adapt=setting, adapt_steps=1), "calibrate")
    calibration = read_calibration(run.manifest.encoder, run)
    assert calibration.term_weights == interpolate_weights(calibration.direction, knows_language=is_known)
