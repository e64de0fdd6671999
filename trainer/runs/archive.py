"""A bundle in one file: a ZIP archive of the bundle's directory."""

import filecmp
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath

from data_store.errors import CorruptFileError, TreequorumError
from data_store.io.atomic import write_atomically
from trainer.runs.run import Run

ARCHIVE_SUFFIX = ".zip"

_MAX_COMPRESSION_RATIO = 20  # `write_archive` does not compress, and weights compress by less than half.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)


def open_run(path: str | os.PathLike[str], temporary_parent: Path | None = None) -> Run:
    """Return the run in a directory or in a one-file bundle.

    Args:
        temporary_parent: The directory in which a one-file bundle is extracted until the process exits.
            By default, the system's temporary directory.
    """
    path = Path(path)
    if not is_archive(path):
        return Run(path)
    status = path.stat()
    version = (status.st_ino, status.st_size, status.st_mtime_ns)
    directory = _extract_archive(path.absolute(), version, temporary_parent)
    return Run(Path(directory.name, path.name).absolute())


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ARCHIVE_SUFFIX and path.is_file()


def write_archive(run: Run, relative_paths: Iterable[Path], out: Path) -> None:
    """Write files of `run` to `out` atomically. Equal files give equal bytes; no other file is replaced."""
    with write_atomically(out) as temporary_path:
        with zipfile.ZipFile(temporary_path, "w") as archive:
            for relative_path in relative_paths:
                member = zipfile.ZipInfo(relative_path.as_posix())
                member.file_size = (run.path / relative_path).stat().st_size
                with (run.path / relative_path).open("rb") as source, archive.open(member, "w") as target:
                    shutil.copyfileobj(source, target)
        if out.exists() and not filecmp.cmp(out, temporary_path, shallow=False):
            raise TreequorumError(f"{out}: already exists; choose another --out")


@cache
def _extract_archive(
    path: Path, version: tuple[int, ...], temporary_parent: Path | None
) -> tempfile.TemporaryDirectory[str]:
    """Extract once for each `version` of the file. The cache's reference keeps the directory until exit."""
    directory = tempfile.TemporaryDirectory(prefix=".treequorum-", dir=temporary_parent)
    try:
        with zipfile.ZipFile(path) as archive:
            _check_members(archive, path)
            # `extractall` creates only regular files and directories, whatever a member's mode.
            archive.extractall(Path(directory.name, path.name))
    except _ZIP_ERRORS as error:
        directory.cleanup()
        raise CorruptFileError(f"{path}: cannot be extracted ({error}); export the bundle again") from error
    return directory


def _check_members(archive: zipfile.ZipFile, path: Path) -> None:
    manifest_name = Run(path).manifest_path.name
    if manifest_name not in archive.namelist():
        raise TreequorumError(f"{path}: is not a bundle (it has no {manifest_name} at its top level)")
    for name in map(PurePosixPath, archive.namelist()):
        if name.is_absolute() or ".." in name.parts:
            raise TreequorumError(f"{path}: is not a bundle (its member {str(name)!r} is outside it)")
    size = sum(member.file_size for member in archive.infolist())
    if size > _MAX_COMPRESSION_RATIO * path.stat().st_size:
        raise TreequorumError(
            f"{path}: is not a bundle (it expands to {size:,} bytes, over {_MAX_COMPRESSION_RATIO} times "
            "its size)"
        )
