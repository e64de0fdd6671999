import numpy as np
import torch

from data_store.batching.batch import Batch, batch_by_length
from data_store.embeddings.chunks import EmbeddedChunk

CHUNK = EmbeddedChunk(
    lengths=np.array([2, 1, 3]),
    word_hashes=np.array([10, 11, 20, 30, 31, 32]),
    vectors={"mean": np.arange(6, dtype=np.float16)[:, None], "last": np.zeros((6, 1), np.float16)},
    cohesion=np.arange(1, 15, dtype=np.float16),
)


def test_gather_reads_the_given_sentences_and_views():
    batch = Batch.gather([(CHUNK, 1), (CHUNK, 0)], ["mean"])
    assert batch.lengths.tolist() == [1, 2]
    assert batch.word_hashes.tolist() == [20, 10, 11]
    assert {view: values.tolist() for view, values in batch.vectors.items()} == {"mean": [[2], [0], [1]]}
    assert batch.cohesion.tolist() == [[[5, 0], [0, 0]], [[1, 2], [3, 4]]]


def test_padding_repeats_the_last_value_and_is_excluded_from_sums():
    batch = Batch.gather([(CHUNK, 0), (CHUNK, 2)], [])
    assert batch.pad_tokens(batch.word_hashes).tolist() == [[10, 11, 11], [30, 31, 32]]
    assert batch.pad_reversed(batch.word_hashes).tolist() == [[11, 10, 10], [32, 31, 30]]
    assert batch.sum_by_sentence(torch.ones(5)).tolist() == [2, 3]
    assert batch.sentence_indices.tolist() == [0, 0, 1, 1, 1]


def test_batch_by_length_bounds_the_pair_count_and_skips_empty_sentences():
    lengths = np.array([3, 0, 2, 9, 3, 2])
    assert list(batch_by_length(lengths, max_pair_count=27)) == [[2, 5, 0], [4], [3]]
