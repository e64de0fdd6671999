"""One-line descriptions of errors."""

import errno

import pytest
import torch

from data_store.errors import format_error, is_out_of_memory


def test_recognises_a_failed_allocation_in_torch():
    with pytest.raises(RuntimeError) as failure:
        torch.empty(2**60, dtype=torch.uint8)
    assert format_error(failure.value).startswith("out of memory")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), True),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), True),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), True),
        (OSError("Cannot allocate memory (os error 12)"), True),
        (OSError(errno.ENOSPC, "No space left on device"), False),
        (RuntimeError("shape mismatch"), False),
    ],
)
def test_distinguishes_out_of_memory_from_other_errors(error, expected):
    assert is_out_of_memory(error) == expected
