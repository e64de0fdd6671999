"""The charts on a GPU against the CPU: CUDA graphs, the fallback from Triton, and decoding."""

import numpy as np
import pytest
import torch

from trainer.charts.backends.dispatch import select_backend
from trainer.charts.backends.triton_support import is_triton_usable
from trainer.charts.cuda_graphs import CUDAGraphCache
from trainer.charts.decoding.minimum_risk import decode_minimum_risk
from trainer.charts.distribution import TreeDistribution

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(params=["compute_triton_posterior", "compute_batched_posterior"])
def each_gpu_backend(request, monkeypatch):
    """Runs the test with a C compiler, and without one."""
    if request.param == "compute_batched_posterior":
        monkeypatch.setenv("CC", "missing-compiler")
    is_triton_usable.cache_clear()
    assert select_backend(torch.device("cuda")).__name__ == request.param
    yield
    is_triton_usable.cache_clear()


def generate_weights(category_count, word_count, grammar_shape=()):
    """Return root, rules and emissions for three sentences."""
    return [
        torch.randn(*grammar_shape, category_count),
        torch.randn(*grammar_shape, category_count, category_count, category_count),
        9 * torch.randn(3, word_count, category_count),
    ]


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("category_count", [7, 30, 64])
def test_a_replay_does_not_overwrite_earlier_results(category_count, wait):
    """Shapes repeat with other values and lengths, and all backward passes run after all forward passes."""
    torch.manual_seed(0)
    batches = [
        (generate_weights(category_count, word_count), torch.randint(1, word_count + 1, [3]))
        for word_count in [20, 1, 35] * 4
    ]

    def run_batches(device):
        with torch.inference_mode():  # The graph for the first shape is captured in inference mode.
            first_weights = [tensor.to(device) for tensor in batches[0][0]]
            marginals = [TreeDistribution(*first_weights, wait=wait).marginals for _ in range(2)]
        forward_results = []
        for weights, lengths in batches:
            leaves = [tensor.to(device, copy=True).requires_grad_() for tensor in weights]
            forward_results.append((TreeDistribution(*leaves, lengths, wait=wait).log_partition, leaves))
        results = [(total, torch.autograd.grad(total.sum(), leaves)) for total, leaves in forward_results]
        return marginals, results

    torch.testing.assert_close(
        run_batches("cuda"), run_batches("cpu"), atol=1e-4, rtol=1e-5, check_device=False
    )


@pytest.mark.usefixtures("each_gpu_backend")
@pytest.mark.parametrize("grammar_shape", [(), (3,)], ids=["one seed", "stacked seeds"])
def test_the_forward_and_backward_passes_replay_as_one_cuda_graph(grammar_shape):
    def compute_gradients(lengths, *weights):
        leaves = [tensor.detach().requires_grad_() for tensor in weights]
        log_partition = TreeDistribution(*leaves, lengths, wait=False).log_partition
        return [log_partition.detach(), *torch.autograd.grad(log_partition.sum(), leaves)]

    torch.manual_seed(0)
    graph_cache = CUDAGraphCache(compute_gradients)
    for _ in range(4):  # The first call is eager, the second captures, and the others replay.
        inputs = [torch.randint(1, 13, [3]), *generate_weights(30, 12, grammar_shape)]
        actual = graph_cache(*(tensor.cuda() for tensor in inputs))
        torch.testing.assert_close(
            actual, compute_gradients(*inputs), atol=1e-4, rtol=1e-5, check_device=False
        )


@pytest.mark.usefixtures("each_gpu_backend")
def test_minimum_risk_decoding_matches_the_cpu():
    torch.manual_seed(0)
    lengths = torch.tensor([20, 1, 11])
    distribution = TreeDistribution(*(tensor.cuda() for tensor in generate_weights(30, 20)), lengths)
    expected = decode_minimum_risk(distribution.span_marginals.cpu(), distribution.marginals.cpu(), lengths)
    np.testing.assert_array_equal(distribution.minimum_risk_nodes, expected)
