"""The errors that a user can act on. The command prints them as one line."""

import errno
import re

_MAX_MESSAGE_CHARACTERS = 200
# torch reports a failed CPU allocation, memory map or CUDA call as a plain RuntimeError, and Rust
# extensions raise OSError without an errno.
_OUT_OF_MEMORY_PATTERN = re.compile(r"out of memory|can(no|')t allocate memory|bad_alloc", re.IGNORECASE)


class TreequorumError(Exception):
    """Invalid input, invalid settings or a run that cannot continue; the message says which."""


class CorruptFileError(TreequorumError):
    """A file that Treequorum wrote is missing, truncated or invalid."""


def check_format_version(path: object, version: object, supported_version: int) -> None:
    """Raise unless `version`, as stored in the file `path`, is an integer up to `supported_version`."""
    if not isinstance(version, int):
        raise CorruptFileError(f"{path}: has no format version")
    if version > supported_version:
        raise TreequorumError(
            f"{path}: has format version {version}, and this release reads up to {supported_version}; "
            "upgrade treequorum"
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation in Python, the operating system or torch."""
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno == errno.ENOMEM
    if isinstance(error, OSError | RuntimeError):
        return _OUT_OF_MEMORY_PATTERN.search(str(error)) is not None
    return isinstance(error, MemoryError)


def format_error(error: BaseException) -> str:
    """Return a one-line description of `error`."""
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, TreequorumError):
        return first_line
    detail = first_line[:_MAX_MESSAGE_CHARACTERS]
    if is_out_of_memory(error):
        return (
            f"out of memory ({detail or type(error).__name__}); "
            "free some memory, or use a smaller encoder or shorter sentences"
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return f"{type(error).__name__}: {detail}"
