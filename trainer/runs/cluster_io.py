"""categories.safetensors: the arrays of a run's `TreeLabeler`. Reading and writing it needs no torch."""

from dataclasses import asdict, fields
from typing import get_type_hints

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from data_store.embeddings.spool import compute_digest
from data_store.errors import CorruptFileError
from data_store.io.atomic import write_bytes
from data_store.io.json_files import build_corruption_error
from evaluation.categories.labeler import TreeLabeler
from trainer.runs.run import Run


def save_labeler(run: Run, labeler: TreeLabeler) -> str:
    """Write the file atomically, and return the digest that `load_labeler` requires."""
    arrays = {
        f"{component}.{name}": np.ascontiguousarray(array)
        for component, component_arrays in asdict(labeler).items()
        for name, array in component_arrays.items()
    }
    content = save(arrays)
    write_bytes(run.clusters_path, content)
    return compute_digest(content)


def load_labeler(run: Run, digest: str) -> TreeLabeler:
    """Raise `CorruptFileError` unless the file exists, has `digest`, and holds every array."""
    path = run.clusters_path
    remedy = f"`treequorum train {run.path}` writes it again"
    if not path.is_file():
        raise CorruptFileError(f"{path}: is missing; {remedy}")
    content = path.read_bytes()
    if compute_digest(content) != digest:
        raise CorruptFileError(f"{path}: is damaged (its checksum differs); {remedy}")
    try:
        arrays = load(content)
        components = {
            name: component_type(*(arrays[f"{name}.{field.name}"] for field in fields(component_type)))
            for name, component_type in get_type_hints(TreeLabeler).items()
        }
    except (SafetensorError, KeyError) as error:
        raise build_corruption_error(path, error, remedy) from error
    return TreeLabeler(**components)
