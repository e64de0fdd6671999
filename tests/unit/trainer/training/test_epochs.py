"""The published schedule: epochs, batches counted in sentences, held-out sentences and graphed steps."""

import pytest
from local import copy_from_checkpoint, create_embedded_run
from regression import assert_same_state

from data_store.trees import Sentence
from trainer.runs.progress import read_progress
from trainer.training import seeds
from trainer.training.checkpointer import Checkpointer
from trainer.training.graphed_trainer import GraphedTrainer
from trainer.training.sentence_loader import SentenceLoader

CORPUS = [Sentence((f"first{index}", *"abc"[: 1 + index // 8]), "text", index + 1) for index in range(24)]
"""Eight sentences each of two, three and four words, in one shard."""
SETTINGS = {
    "model": "compound",
    "categories": 2,
    "preterminals": 3,
    "embedding": 4,
    "latent": 2,
    "lstm_size": 3,
}


def list_validation_steps(directory, **settings):
    run = create_embedded_run(directory, CORPUS, **SETTINGS, held_out_fraction=0, **settings)
    seeds.train_seed(run, 0)
    return [step for step, _ in read_progress(run, 0).checks]


def list_first_words(batches):
    inputs = [batch.micro_batches[0].inputs for batch in batches]
    return [word for batch in inputs for word in batch.pad_tokens(batch.word_hashes)[:, 0].tolist()]


def split_corpus(directory, corpus, fraction):
    """Return the first words of one epoch's training sentences, and those of the validation sentences."""
    run = create_embedded_run(directory, corpus, **SETTINGS, held_out_fraction=fraction)
    shard_paths = [shard.path for shard in run.training_shards]
    loader = SentenceLoader(shard_paths, [], run.manifest.settings.training, views=[], seed=0)
    batches = loader.iter_batches((), rank=0, world_size=1)
    training_batches = [next(batches) for _ in range(loader.list_epoch_ends()[0])]
    batches.close()
    return list_first_words(training_batches), list_first_words(loader.iter_validation_batches(0, 1))


def test_each_epoch_of_the_curriculum_ends_with_a_validation(tmp_path):
    assert list_validation_steps(tmp_path, epochs=4, curriculum_start=2) == [2, 6, 12, 18]


def test_steps_limit_the_epochs(tmp_path):
    assert list_validation_steps(tmp_path, epochs=4, steps=8) == [6, 8]


def test_training_and_validation_partition_the_corpus(tmp_path):
    training, validation = split_corpus(tmp_path, CORPUS, fraction=0.25)
    assert (len(training), len(validation), len({*training, *validation})) == (18, 6, 24)


def test_a_corpus_too_small_to_split_validates_on_its_training_sentences(tmp_path):
    training, validation = split_corpus(tmp_path, CORPUS[:3], fraction=0.05)
    assert sorted(training) == sorted(validation)


@pytest.mark.parametrize("batch_words", [None, 20])
def test_graphed_steps_equal_ordinary_steps(tmp_path, monkeypatch, batch_words):
    """On a CPU the graphed step runs without a graph. On a GPU the third epoch replays one."""
    run = create_embedded_run(tmp_path / "ordinary", CORPUS, **SETTINGS, epochs=3, batch_words=batch_words)
    graphed_run = copy_from_checkpoint(run, tmp_path / "graphed", 0)
    monkeypatch.setattr(seeds, "GraphedTrainer", seeds.Trainer)
    seeds.train_seed(run, 0)
    monkeypatch.setattr(seeds, "Trainer", GraphedTrainer)
    monkeypatch.setattr(seeds, "GraphedTrainer", GraphedTrainer)
    seeds.train_seed(graphed_run, 0)
    actual, expected = (Checkpointer(item.get_seed_directory(0)).load() for item in (graphed_run, run))
    assert_same_state(actual, expected, atol=1e-4, rtol=1e-3)
