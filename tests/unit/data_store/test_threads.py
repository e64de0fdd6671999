import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from data_store.threads import map_in_threads

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def two_torch_threads():
    original_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(original_count)


def test_results_keep_the_order_of_the_items():
    assert list(map_in_threads(str, range(20), CPU)) == list(map(str, range(20)))


def test_calls_are_concurrent_and_have_one_torch_thread_each():
    barrier = threading.Barrier(2, timeout=30)

    def get_thread_count(_):
        barrier.wait()
        return torch.get_num_threads()

    assert list(map_in_threads(get_thread_count, range(2), CPU)) == [1, 1]


def test_error_propagates_and_later_threads_keep_the_thread_count():
    with pytest.raises(ValueError, match="invalid literal"):
        list(map_in_threads(int, ["1", "x", "3"], CPU))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == 2


def test_calls_for_a_gpu_run_in_the_calling_thread():
    identifiers = map_in_threads(lambda _: threading.get_ident(), range(3), torch.device("cuda"))
    assert set(identifiers) == {threading.get_ident()}
