import gc
import os

import pytest
import torch
from hypothesis import settings
from toy import write_transformer, write_vectors, write_vision_model

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
torch.set_num_threads(1)  # As on a worker.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Before anything imports Triton.


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection traverses all the imported modules.


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    return str(write_vectors(tmp_path_factory.mktemp("vectors") / "toy.vec"))


@pytest.fixture(scope="session")
def transformer(tmp_path_factory):
    return str(write_transformer(tmp_path_factory.mktemp("transformer")))


@pytest.fixture(scope="session")
def vision(tmp_path_factory):
    return str(write_vision_model(tmp_path_factory.mktemp("vision")))
