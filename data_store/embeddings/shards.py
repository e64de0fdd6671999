"""A shard: one HDF5 file of embedded sentences. docs/formats.md lists its datasets."""

import hashlib
import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from data_store.embeddings.chunks import EmbeddedChunk, compute_moments
from data_store.errors import CorruptFileError, check_format_version
from data_store.io.atomic import write_atomically

FORMAT_VERSION = 1
IMAGES = "images"
_HEADER_SIZE = 512
"""The size of the HDF5 user block, which holds the SHA-256 of the rest of the file and the version."""


class ShardTotals(NamedTuple):
    """A shard's contribution to the corpus statistics. `moments` has each view, and IMAGES if present."""

    word_count: int
    unknown_word_count: int
    moments: dict[str, np.ndarray]


def write_shard(path: Path, chunk: EmbeddedChunk, unknown_word_count: int) -> None:
    """Write `chunk` to `path` atomically, with a checksum."""
    body = _serialize_chunk(chunk, unknown_word_count)[_HEADER_SIZE:]
    with (
        ThreadPoolExecutor(max_workers=1) as executor,
        write_atomically(path) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        # hashlib releases the GIL, so hashing overlaps with writing the body to the disk.
        checksum = executor.submit(hashlib.sha256, body)
        file.seek(_HEADER_SIZE)
        file.write(body)
        os.fsync(file.fileno())
        file.seek(0)
        file.write(f"{checksum.result().hexdigest()} {FORMAT_VERSION}".encode().ljust(_HEADER_SIZE))


def verify_shard(path: Path) -> None:
    """Raise CorruptFileError if the checksum differs, and TreequorumError for a newer format."""
    with path.open("rb") as file:
        header_fields = file.read(_HEADER_SIZE).split()
        actual_checksum = hashlib.file_digest(file, "sha256").hexdigest().encode()
    if len(header_fields) != 2 or header_fields[0] != actual_checksum:
        raise CorruptFileError(f"{path}: is damaged (its checksum differs)")
    version = header_fields[1]
    check_format_version(path, int(version) if version.isdigit() else None, FORMAT_VERSION)


def read_shard(path: Path) -> EmbeddedChunk:
    """Return the shard as memory-mapped arrays, so that only the rows in use are read from the disk."""
    with _open_shard(path) as file:
        content = np.asarray(np.memmap(path, np.uint8, "r"))

        def map_dataset(dataset: h5py.Dataset) -> np.ndarray:
            offset = dataset.id.get_offset() or 0  # An empty dataset has no offset.
            return np.ndarray(dataset.shape, dataset.dtype, content, offset)

        return EmbeddedChunk(
            lengths=file["lengths"][()],
            word_hashes=map_dataset(file["word_hashes"]),
            vectors={view: map_dataset(dataset) for view, dataset in file["vectors"].items()},
            cohesion=map_dataset(file["cohesion"]) if "cohesion" in file else None,
            images=map_dataset(file[IMAGES]) if IMAGES in file else None,
            attention=map_dataset(file["attention"]) if "attention" in file else None,
        )


def read_totals(path: Path) -> ShardTotals:
    with _open_shard(path) as file:
        moments = {name: dataset[()] for name, dataset in file["moments"].items()}
        return ShardTotals(len(file["word_hashes"]), int(file.attrs["unknown_words"]), moments)


def _serialize_chunk(chunk: EmbeddedChunk, unknown_word_count: int) -> memoryview:
    """Return the bytes of the HDF5 file, with an empty user block."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", userblock_size=_HEADER_SIZE) as file:
        file.attrs["unknown_words"] = unknown_word_count
        file["lengths"] = chunk.lengths
        file["word_hashes"] = chunk.word_hashes
        if chunk.cohesion is not None:
            file["cohesion"] = chunk.cohesion
        if chunk.attention is not None:
            file["attention"] = chunk.attention
        if chunk.images is not None:
            file[IMAGES] = chunk.images
        vector_group = file.create_group("vectors")
        moment_group = file.create_group("moments")
        vector_group.update(chunk.vectors)
        for view, vectors in chunk.vectors.items():
            moment_group[view] = chunk.moments[view] if view in chunk.moments else compute_moments(vectors)
        if chunk.images is not None:
            moment_group[IMAGES] = compute_moments(chunk.images)
    return buffer.getbuffer()


@contextmanager
def _open_shard(path: Path) -> Iterator[h5py.File]:
    try:
        # Shards are immutable, and many shared file systems do not support locks.
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise CorruptFileError(
            f"{path}: is missing or damaged; run the same command again to rebuild it"
        ) from error
    with file:
        yield file
