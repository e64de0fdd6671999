"""Writing a command's result to `--out` or standard output, without ever overwriting an input."""

import bz2
import filecmp
import gzip
import io
import lzma
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from data_store.errors import TreequorumError
from data_store.io.atomic import check_writable, write_atomically
from data_store.run_directory import RunDirectory

STANDARD_STREAM = "-"

COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    # With no name or time in the header, equal content gives equal files.
    ".gz": lambda file: gzip.GzipFile(filename="", mode="wb", fileobj=file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
}


def write_lines(
    lines: Iterable[str], out: Path | None, inputs: Iterable[Path | str] = (), *, overwrite: bool = True
) -> None:
    """Write `lines` as UTF-8, compressed if the suffix of `out` is in `COMPRESSORS`.

    A regular file is replaced atomically, so an error in `lines` leaves the previous content intact.
    A symbolic link is followed, and a FIFO or device is written to directly.

    Args:
        lines: The lines, without line terminators.
        out: The destination; None or `-` for standard output.
        inputs: See `check_output_path`.
        overwrite: Whether to replace a non-empty file whose content differs from the new content.
    """
    check_output_path(out, inputs)
    if out is None or is_standard_output(out):
        for line in lines:
            print(line, flush=True)
    elif out.exists() and not out.is_file():
        with out.open("wb") as file:
            _write_encoded_lines(lines, file, out.suffix)
    else:
        target = Path(os.path.realpath(out)) if out.is_symlink() else out
        with write_atomically(target) as temporary_path:
            with temporary_path.open("wb") as file:
                _write_encoded_lines(lines, file, out.suffix)
            if not overwrite and _has_other_content(target, temporary_path):
                raise TreequorumError(f"{out}: already exists; delete it, or choose another --out")


def _has_other_content(path: Path, new_path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0 and not filecmp.cmp(path, new_path, shallow=False)


def _write_encoded_lines(lines: Iterable[str], file: IO[bytes], suffix: str) -> None:
    """Write `lines` to `file` as UTF-8, compressed if `suffix` is in `COMPRESSORS`."""
    compressor = COMPRESSORS.get(suffix.lower())
    stream = compressor(file) if compressor else file
    with io.TextIOWrapper(stream, encoding="utf-8", newline="\n") as text_file:
        text_file.writelines(line + "\n" for line in lines)


def check_output_path(out: Path | None, inputs: Iterable[Path | str]) -> None:
    """Raise if `out` is a directory, is write-protected or is one of `inputs`.

    `write_lines` calls this. A command that computes its lines in advance should also call it first.

    Args:
        out: The destination; None or `-` for standard output.
        inputs: The files, directories and runs that the command reads; `-` for standard input.
    """
    if out is None or is_standard_output(out):
        _check_not_input("standard output", _get_stream_status(sys.stdout), inputs)
        return
    if out.is_dir():
        raise TreequorumError(f"{out}: is a directory; --out must name a file")
    try:
        output_status = out.stat()
    except FileNotFoundError:
        output_status = None
    inputs = list(inputs)
    for path in inputs:
        check_outside_run(out, RunDirectory(Path(path)))
    _check_not_input(str(out), output_status, inputs)
    check_writable(out)


def check_outside_run(out: Path, run: RunDirectory) -> None:
    """Raise if `run` is a run and reserves the path `out`, whether or not that file exists yet."""
    if run.exists and run.is_reserved(out):
        raise TreequorumError(
            f"{out}: is part of the run {run.path}, which is an input; choose another --out"
        )


def is_standard_output(out: Path) -> bool:
    """Return whether `out` is `-` or another name for standard output, such as /dev/stdout."""
    if str(out) == STANDARD_STREAM:
        return True
    stream_status = _get_stream_status(sys.stdout)
    return stream_status is not None and out.exists() and os.path.samestat(out.stat(), stream_status)


def _check_not_input(name: str, output_status: os.stat_result | None, inputs: Iterable[Path | str]) -> None:
    """Compare inodes, which also detects symbolic links, hard links and redirected streams."""
    if output_status is None or not stat.S_ISREG(output_status.st_mode):
        return
    for path in map(Path, inputs):
        for input_name, input_status in _iter_input_statuses(path):
            if input_status is not None and os.path.samestat(input_status, output_status):
                raise TreequorumError(
                    f"{name}: is also an input of this command ({input_name}); choose another --out"
                )


def _iter_input_statuses(path: Path) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yield the name and status of each file that the input `path` stands for."""
    if str(path) == STANDARD_STREAM:
        yield "standard input", _get_stream_status(sys.stdin)
        return
    run = RunDirectory(path)
    if run.exists:
        file_paths: Iterable[Path] = run.list_files()
    else:
        file_paths = path.rglob("*") if path.is_dir() else [path]
    for file_path in filter(Path.is_file, file_paths):
        yield str(file_path), file_path.stat()


def _get_stream_status(stream: IO[str]) -> os.stat_result | None:
    """Return None for a stream without a file descriptor, as in a notebook."""
    try:
        return os.fstat(stream.fileno())
    except (OSError, ValueError, AttributeError):
        return None
