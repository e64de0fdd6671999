"""CUDA graphs. A small chart is hundreds of tiny kernels, which take longer to launch than to run."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_MAX_GRAPH_COUNT = 128


class _CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    static_inputs: list[Tensor]
    static_outputs: Sequence[Tensor]


class CUDAGraphCache:
    """Wraps a function of tensors, and replays it as a CUDA graph when the input shapes repeat.

    The first call with given shapes runs eagerly, the second captures a graph, and later ones replay it.
    The function must not synchronize with the host. The graphs share one memory pool, so outputs are valid
    only until the next call, and one cache serves one stream of one thread.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]]) -> None:
        self._function = function
        self._seen_signatures: set[Hashable] = set()
        self._graphs: dict[Hashable, _CapturedGraph] = {}

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        if not inputs[0].is_cuda or torch.cuda.is_current_stream_capturing():
            return self._function(*inputs)
        signature = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        if signature not in self._graphs:
            if signature not in self._seen_signatures or len(self._graphs) == _MAX_GRAPH_COUNT:
                self._seen_signatures.add(signature)
                return self._function(*inputs)
            self._graphs[signature] = self._capture_graph(inputs)
        captured = self._graphs[signature]
        for static_input, tensor in zip(captured.static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        captured.graph.replay()
        return captured.static_outputs

    @torch.inference_mode(False)  # Inference tensors could not be overwritten outside inference mode.
    def _capture_graph(self, inputs: Sequence[Tensor]) -> _CapturedGraph:
        if not self._graphs:
            self._capture_stream = torch.cuda.Stream()
            self._memory_pool = torch.cuda.graph_pool_handle()
        graph = torch.cuda.CUDAGraph()
        static_inputs = [tensor.new_empty(tensor.shape) for tensor in inputs]
        # `torch.cuda.graph` would synchronize the device and empty the allocator's cache.
        with torch.cuda.stream(self._capture_stream):
            graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
            try:
                static_outputs = self._function(*static_inputs)
            finally:
                graph.capture_end()
        return _CapturedGraph(graph, static_inputs, static_outputs)
