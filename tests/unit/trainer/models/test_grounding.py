"""The grounded families must learn from the images."""

import random
from dataclasses import replace

import pytest
import torch
from local import create_embedded_run
from toy import attach_images, generate_toy_corpus

from data_store.batching.batch import Batch
from data_store.embeddings.shards import read_shard
from trainer.runs.model_io import load_model
from trainer.training.seeds import train_seed

HELD_OUT_COUNT = 100
SETTINGS = {"steps": 120, "embedding": 32, "categories": 4, "preterminals": 4}


@pytest.fixture(scope="module")
def captions(tmp_path_factory):
    corpus = [sentence for sentence in generate_toy_corpus(900, max_length=8) if "Noun" in sentence.tree.tags]
    return attach_images(corpus, tmp_path_factory.mktemp("images"))


def shuffle_images(captions):
    images = [caption.image for caption in captions]
    random.Random(0).shuffle(images)
    return [replace(caption, image=image) for caption, image in zip(captions, images, strict=True)]


def measure_retrieval_accuracy(run):
    """Return how often a held-out caption is closer to its image than to a different one. Random is 0.5."""
    model = load_model(run, 0)
    shards = [read_shard(shard.path) for shard in run.store.held_out]
    batch = Batch.gather([(shard, index) for shard in shards for index in range(len(shard.lengths))], [])
    similarities = model.matcher.compute_similarities(batch, model.embed_captions(batch))
    prefers_true_image = similarities.diagonal()[:, None] > similarities
    is_same_image = torch.isclose(batch.images[:, None], batch.images, atol=1e-2).all(2)
    return prefers_true_image[~is_same_image].float().mean().item()


@pytest.mark.parametrize("family", ["vg-nsl", "vc-pcfg"])
@pytest.mark.parametrize(("is_shuffled", "minimum", "maximum"), [(False, 0.85, 1), (True, 0.3, 0.7)])
def test_held_out_captions_retrieve_their_images_unless_the_training_images_were_shuffled(
    family, is_shuffled, minimum, maximum, captions, vision, tmp_path
):
    held_out = captions[:HELD_OUT_COUNT]
    corpus = shuffle_images(captions[HELD_OUT_COUNT:]) if is_shuffled else captions[HELD_OUT_COUNT:]
    run = create_embedded_run(tmp_path, corpus, held_out=held_out, model=family, vision=vision, **SETTINGS)
    train_seed(run, 0)
    assert minimum < measure_retrieval_accuracy(run) <= maximum
