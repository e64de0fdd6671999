"""The behaviour required of every registered family. tests/integration covers data parallelism."""

import pytest
import torch
from families import FAMILY_CASES
from local import copy_from_checkpoint, create_finished_run, load_last_parameters
from toy import attach_images, generate_toy_corpus

import treequorum
from trainer.runs.progress import read_progress
from trainer.training.seeds import train_seed

SETTINGS = {
    "steps": 30,
    "check_every": 10,
    "batch_words": 60,
    "check_words": 300,
    "patience": 9,
    "categories": 8,
    "preterminals": 8,
    "rank": 8,
    "embedding": 32,
    "latent": 4,
    "lstm_size": 8,
    "epochs": None,
    "held_out_fraction": 0,
    "learning_rate": 0.002,
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return attach_images(generate_toy_corpus(80, max_length=10), tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module", params=FAMILY_CASES)
def run(request, tmp_path_factory, corpus, transformer, vision):
    settings = SETTINGS | FAMILY_CASES[request.param] | {"encoder": transformer, "vision": vision}
    return create_finished_run(tmp_path_factory.mktemp("run"), corpus, **settings)


def test_training_raises_the_validation_likelihood(run):
    first, _, last = [log_likelihood for _, log_likelihood in read_progress(run, 0).checks]
    is_fitted_by_em = run.manifest.settings.model == "dmv"
    assert last > first + (0 if is_fitted_by_em else 0.02)


def test_resumed_training_reaches_identical_parameters(run, tmp_path):
    resumed = copy_from_checkpoint(run, tmp_path / "run", 20)
    train_seed(resumed, 0)
    torch.testing.assert_close(load_last_parameters(resumed), load_last_parameters(run), atol=0, rtol=0)


def test_a_loaded_model_reproduces_the_stored_parses(run, corpus):
    parses = treequorum.load(run.path).parse([sentence.words for sentence in corpus], seed=0)
    assert list(map(str, parses)) == run.get_parses_path(0).read_text().splitlines()


def test_parses_sentences_that_are_one_word_unknown_or_longer_than_in_training(run):
    sentences = [("dog",), ("unseen", "words"), ("the", "dog", "near") * 20]
    for words, parse in zip(sentences, treequorum.load(run.path).parse(sentences), strict=True):
        assert tuple(parse.to_nltk().leaves()) == words
        assert len(parse.support) == max(1, len(words) - 1)
