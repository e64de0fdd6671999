from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from data_store.embeddings.embed import embed_sentences
from data_store.embeddings.shards import read_shard, read_totals, verify_shard, write_shard
from data_store.encoders.base import EncoderOutput
from data_store.errors import TreequorumError


def embed_vectors(vectors):
    encoder = Mock(**{"encode.return_value": EncoderOutput.from_word_vectors(np.array(vectors))})
    chunk, _ = embed_sentences(encoder, [["a", "b"]], 4)
    return chunk


@pytest.mark.parametrize("has_moments", [False, True])
def test_shard_holds_the_chunk_its_moments_and_a_valid_checksum(tmp_path, has_moments):
    chunk = replace(embed_vectors([[1.0, 2.0], [3.0, 1e9]]), images=np.float16([[5]]))
    path = tmp_path / "shard.h5"
    write_shard(path, chunk if has_moments else replace(chunk, moments={}), 1)

    verify_shard(path)
    assert read_shard(path).vectors["word"].tolist() == [[1, 2], [3, 65504]]
    totals = read_totals(path)
    assert totals.word_count == 2
    assert totals.unknown_word_count == 1
    assert totals.moments["word"].tolist() == [[2, 2], [4, 65506], [10, 4 + 65504**2]]
    assert totals.moments["images"].tolist() == [[1], [5], [25]]


def test_nan_vector_is_refused():
    with pytest.raises(TreequorumError, match="NaN in sentences 5 to 5"):
        embed_vectors([[1.0], [np.nan]])
