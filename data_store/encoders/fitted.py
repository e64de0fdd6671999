"""Fitted files: what a run learns about its encoder from the corpus, before it embeds the corpus.

An `EncoderIdentity` lists each file with its digest, so different files never share a store.
"""

import hashlib
from pathlib import Path

from data_store.encoders.identity import EncoderIdentity
from data_store.errors import CorruptFileError
from data_store.run_directory import RunDirectory

ADAPTER_FILE_NAME = "adapter.safetensors"
CALIBRATION_FILE_NAME = "calibration.json"


def compute_fitted_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def list_fitted_paths(identity: EncoderIdentity, run_directory: RunDirectory) -> list[Path]:
    return [run_directory.encoder_directory / name for name, _ in identity.fitted_files]


def read_fitted_file(identity: EncoderIdentity, run_directory: RunDirectory, name: str) -> bytes | None:
    """Return the content of the fitted file `name`, or None if `identity` does not list it.

    Raises:
        CorruptFileError: The file is missing, or its digest is not the one that `identity` records.
    """
    expected_digest = dict(identity.fitted_files).get(name)
    if expected_digest is None:
        return None
    path = run_directory.encoder_directory / name
    remedy = "restore it from a copy, or train a new run"
    if not path.is_file():
        raise CorruptFileError(f"{path}: is missing; {remedy}")
    content = path.read_bytes()
    if compute_fitted_digest(content) != expected_digest:
        raise CorruptFileError(f"{path}: is damaged (its checksum differs); {remedy}")
    return content


def check_fitted_files(identity: EncoderIdentity, run_directory: RunDirectory) -> None:
    """Raise CorruptFileError unless every fitted file of `identity` is intact."""
    for name, _ in identity.fitted_files:
        read_fitted_file(identity, run_directory, name)
