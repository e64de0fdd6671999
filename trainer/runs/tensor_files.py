"""Safetensors files with JSON notes, a format version and a checksum. Reading one runs no code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from data_store.errors import CorruptFileError, check_format_version
from data_store.io.atomic import write_bytes
from data_store.io.json_files import build_corruption_error

FORMAT_VERSION = 1
DEFAULT_REMEDY = "restore it from a copy, or run `treequorum train` on the run to rebuild it"

Notes = TypeVar("Notes")


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    """Write `tensors` and JSON-serialisable `notes` atomically."""
    # safetensors refuses tensors that share memory, so each is copied.
    cpu_tensors = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    notes_json = json.dumps({"format_version": FORMAT_VERSION, **notes})
    metadata = {"notes": notes_json, "digest": _compute_digest(cpu_tensors, notes_json)}
    write_bytes(path, save(cpu_tensors, metadata))


def read_tensors(path: Path, remedy: str = DEFAULT_REMEDY) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the notes that `write_tensors` wrote. `parse_notes` validates the notes.

    Raises:
        CorruptFileError: The file is missing or damaged. The message ends with `remedy`.
        TreequorumError: The file has a newer format version.
    """
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            # Without the copy, the tensors would be backed by the memory-mapped file.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError as error:
        raise CorruptFileError(f"{path}: is missing; {remedy}") from error
    except SafetensorError as error:
        raise build_corruption_error(path, error, remedy) from error
    notes_json = metadata.get("notes", "")
    notes = _parse_json(path, notes_json, dict[str, Any], remedy)
    check_format_version(path, notes.get("format_version"), FORMAT_VERSION)
    if metadata.get("digest") != _compute_digest(tensors, notes_json):
        raise CorruptFileError(f"{path}: is damaged (its checksum differs); {remedy}")
    return tensors, notes


def parse_notes(
    path: Path, notes: Mapping[str, Any], notes_type: type[Notes], remedy: str = DEFAULT_REMEDY
) -> Notes:
    """Validate the notes of the file at `path` as the dataclass `notes_type`, or raise `CorruptFileError`."""
    return _parse_json(path, json.dumps(notes), notes_type, remedy)


def check_tensor_shapes(path: Path, tensors: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    """Raise `CorruptFileError` unless `tensors`, read from `path`, have `expected`'s names and shapes."""
    for name in sorted(tensors.keys() | expected.keys()):
        if name not in tensors:
            problem = "is missing"
        elif name not in expected:
            problem = "is unexpected"
        elif tensors[name].shape != expected[name].shape:
            problem = f"has shape {list(tensors[name].shape)}, not {list(expected[name].shape)}"
        else:
            continue
        raise CorruptFileError(
            f"{path}: does not fit the model (tensor {name!r} {problem}); "
            "the file is from another run, or the run's settings were edited"
        )


@torch.no_grad()
def copy_tensors(path: Path, tensors: Mapping[str, Tensor], targets: Mapping[str, Tensor]) -> None:
    """Copy `tensors`, read from `path`, into the `targets` of the same names, after checking their shapes."""
    check_tensor_shapes(path, tensors, targets)
    for name, target in targets.items():
        target.copy_(tensors[name])


def _parse_json(path: Path, text: str, notes_type: type[Notes], remedy: str) -> Notes:
    try:
        return TypeAdapter(notes_type).validate_json(text, strict=True)
    except ValidationError as error:
        raise build_corruption_error(path, error, remedy) from error


def _compute_digest(tensors: Mapping[str, Tensor], notes_json: str) -> str:
    digest = hashlib.sha256(notes_json.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
