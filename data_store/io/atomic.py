"""Atomic writes: a file is replaced completely or not at all."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PARTIAL_SUFFIX = ".partial"
_MAX_NAME_CHARACTERS = 50  # Keeps the temporary name within the file system's 255 bytes.


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block ends without an error.

    An existing file keeps its mode and, where permitted, its owner. A write-protected file is refused.
    """
    check_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(
        f".{path.name[:_MAX_NAME_CHARACTERS]}.{uuid.uuid4().hex}{_PARTIAL_SUFFIX}"
    )
    try:
        if path.is_file():
            _create_with_permissions(temporary_path, path.stat())
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary_path)):
            raise
        # Report the destination, since the user never sees the temporary name.
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raise `PermissionError` if `path` exists and is write-protected, which a rename would ignore."""
    if not path.exists():
        return
    # os.access alone is true for every file when the user is root.
    if not path.stat().st_mode & stat.S_IWUSR or not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "is write-protected", str(path))


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def is_partial_file(path: Path) -> bool:
    """Return whether `path` is named like a temporary file of `write_atomically`."""
    return path.name.startswith(".") and path.name.endswith(_PARTIAL_SUFFIX)


def _create_with_permissions(path: Path, original: os.stat_result) -> None:
    path.touch(mode=0o600)
    with suppress(OSError):  # Only root may change the owner, and not every file system stores one.
        os.chown(path, original.st_uid, original.st_gid)
    with suppress(PermissionError):  # FAT and SMB mounts have one fixed mode.
        path.chmod(original.st_mode & 0o777)
