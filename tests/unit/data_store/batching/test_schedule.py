from collections import Counter, defaultdict
from itertools import islice

import numpy as np
import pytest

from data_store.batching.batch import get_sentence_lengths
from data_store.batching.schedule import (
    BatchSchedule,
    Cursor,
    count_epoch_batches,
    partition_batch,
    stream_batches,
)
from data_store.embeddings.chunks import EmbeddedChunk
from data_store.embeddings.shards import write_shard

SHARD_COUNT = 20  # More than one window.
LENGTHS = np.random.default_rng(0).integers(0, 17, (SHARD_COUNT, 30))
START = Cursor()


@pytest.fixture(scope="module")
def shard_paths(tmp_path_factory):
    """Shards in which every word's hash is the index of its sentence in the corpus."""
    directory = tmp_path_factory.mktemp("shards")
    sentence_ids = np.arange(LENGTHS.size).reshape(LENGTHS.shape)
    paths = [directory / f"{index}.h5" for index in range(SHARD_COUNT)]
    for index, path in enumerate(paths):
        word_hashes = np.repeat(sentence_ids[index], LENGTHS[index])
        write_shard(path, EmbeddedChunk(LENGTHS[index], word_hashes, {}, None), 0)
    return paths


def iter_id_batches(
    shard_paths, start=START, seed=0, max_length=16, batch_words=50, epoch_count=1, **options
):
    """Yield each batch's sentence ids, with the next cursor."""
    schedule = BatchSchedule(max_length, batch_words, **options)
    for sentences, cursor in stream_batches(shard_paths, seed, start, schedule, epoch_count):
        yield [chunk.word_hashes[chunk.get_word_slice(index)][0] for chunk, index in sentences], cursor


@pytest.mark.parametrize("batch_words", [50, None])
def test_an_epoch_has_each_eligible_sentence_once(shard_paths, batch_words):
    batches = iter_id_batches(shard_paths, max_length=10, batch_words=batch_words)
    counts = Counter(sentence_id for ids, _ in batches for sentence_id in ids)
    assert counts == Counter(np.flatnonzero((LENGTHS > 0) & (LENGTHS <= 10)))


def test_word_count_batches_hold_similar_lengths(shard_paths):
    for ids, _ in iter_id_batches(shard_paths, max_length=10):
        assert LENGTHS.flat[ids].sum() < 60
        assert np.ptp(LENGTHS.flat[ids]) <= 4


def test_paper_batches_hold_one_length_and_shrink_with_its_square(shard_paths):
    for ids, _ in iter_id_batches(shard_paths, batch_words=None):
        (length,) = set(LENGTHS.flat[ids])
        assert len(ids) <= 1600 // length**2


def test_sentence_count_batches_hold_one_length_and_have_its_size(shard_paths):
    sizes_by_length = defaultdict(list)
    for ids, _ in iter_id_batches(shard_paths, batch_words=None, batch_sentences=[5, 3]):
        (length,) = set(LENGTHS.flat[ids])
        sizes_by_length[length].append(len(ids))
    assert [max(sizes_by_length[length]) for length in range(1, 17)] == [5] * 10 + [3] * 6


def test_the_curriculum_adds_one_word_per_epoch_up_to_max_length(shard_paths):
    max_lengths = [0] * 4
    for ids, cursor in iter_id_batches(shard_paths, max_length=10, epoch_count=4, curriculum_start=8):
        epoch = cursor.window // 2
        max_lengths[epoch] = max(max_lengths[epoch], *LENGTHS.flat[ids])
    assert max_lengths == [8, 9, 10, 10]


@pytest.mark.parametrize("is_held_out", [False, True])
def test_every_tenth_sentence_is_held_out(shard_paths, is_held_out):
    batches = iter_id_batches(shard_paths, held_out_fraction=0.1, is_held_out=is_held_out)
    expected = [index for index in np.flatnonzero(LENGTHS) if (index % 10 == 9) == is_held_out]
    assert sorted(index for ids, _ in batches for index in ids) == expected


def test_epoch_batch_counts_match_the_stream(shard_paths):
    options = {"batch_words": None, "batch_sentences": [4], "curriculum_start": 8}
    batches = iter_id_batches(shard_paths, epoch_count=2, **options)
    expected = Counter(cursor.window // 2 for _, cursor in batches)
    schedule = BatchSchedule(16, **options)
    assert {epoch: count_epoch_batches(shard_paths, 0, schedule, epoch) for epoch in (0, 1)} == expected


def test_the_stream_resumes_from_a_cursor(shard_paths):
    batches = list(iter_id_batches(shard_paths, epoch_count=2))
    for index in range(0, len(batches), 13):
        _, cursor = batches[index]
        resumed = iter_id_batches(shard_paths, cursor, epoch_count=2)
        assert list(islice(resumed, 5)) == batches[index + 1 : index + 6]


def test_the_order_depends_on_the_seed(shard_paths):
    assert next(iter_id_batches(shard_paths, seed=0)) != next(iter_id_batches(shard_paths, seed=1))


def test_partitions_cover_the_batch_with_equal_chart_cost(shard_paths):
    sentences, _ = next(stream_batches(shard_paths, 0, START, BatchSchedule(16, 600)))
    partitions = partition_batch(sentences, 3)
    partitioned = Counter((id(chunk), index) for partition in partitions for chunk, index in partition)
    assert partitioned == Counter((id(chunk), index) for chunk, index in sentences)
    costs = [sum(length**3 for length in get_sentence_lengths(partition)) for partition in partitions]
    assert max(costs) < 1.25 * min(costs)
