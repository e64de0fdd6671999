"""Spread independent calls over the CPU cores that torch may use."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

import torch

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_QUEUED_CALLS_PER_THREAD = 2


class unlocked_cached_property(cached_property[ResultT]):
    """A `cached_property` that threads can compute at once, on different instances.

    Before Python 3.12, all instances share one lock, which is held during the computation.
    """

    def __init__(self, function: Callable[[Any], ResultT]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def map_in_threads(
    function: Callable[[ItemT], ResultT], items: Sequence[ItemT], device: torch.device
) -> Iterator[ResultT]:
    """Yield `function(item)` for each item in order, dividing torch's CPU threads among concurrent calls.

    This scales better than torch's own parallelism, which leaves small operations and numba kernels on
    one core. For a GPU `device`, the calls run in the calling thread. Modes such as `torch.no_grad` belong
    to one thread, so `function` must enter them itself.
    """
    core_count = torch.get_num_threads() if device.type == "cpu" else 1
    thread_count = min(core_count, len(items))
    if thread_count <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(
        thread_count, initializer=_limit_torch_threads, initargs=(core_count // thread_count,)
    )
    futures: deque[Future[ResultT]] = deque()
    try:
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) > _QUEUED_CALLS_PER_THREAD * thread_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)  # The last value set is also the default of every new thread.


def _limit_torch_threads(thread_count: int) -> None:
    torch.get_num_threads()  # Otherwise this thread's first operation would apply the default again.
    torch.set_num_threads(thread_count)
