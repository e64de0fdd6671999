import json

import h5py
import numpy as np
import pytest

from data_store.encoders.registry import open_encoder, resolve_encoder
from data_store.errors import TreequorumError

LAYERS = np.arange(24.0).reshape(3, 2, 4)
DATASETS_BY_LAYOUT = {
    "sentence indices": {"1": LAYERS},
    "AllenNLP": {"9": LAYERS, "sentence_to_index": [json.dumps({"a/b. -LRB-": "9"})]},
    "ELMoForManyLangs": {"a$backslash$b$period$\t-LRB-": LAYERS},
}


@pytest.fixture(params=DATASETS_BY_LAYOUT)
def encoder(request, tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.update(DATASETS_BY_LAYOUT[request.param])
    return open_encoder(resolve_encoder(str(tmp_path / "a.hdf5"), []), tmp_path)


def test_vectors_are_the_mean_of_the_layers(encoder):
    np.testing.assert_array_equal(encoder.encode([[], ["a/b.", "("]], 0).vectors["word"], LAYERS.mean(0))


def test_sentence_without_matching_vectors_is_named(encoder):
    with pytest.raises(TreequorumError, match="sentence 2"):
        encoder.encode([["one"]], 1)
