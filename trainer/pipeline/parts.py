"""Part files: the parses of one shard, kept so that a killed command does not repeat them."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

from data_store.errors import CorruptFileError
from data_store.io.atomic import write_bytes


def write_part(path: Path, content: Any) -> None:
    """Write JSON content. Gzip's checksum exposes later corruption."""
    write_bytes(path, gzip.compress(json.dumps(content).encode(), compresslevel=1))


def read_part(path: Path) -> Any:
    try:
        return json.loads(gzip.decompress(path.read_bytes()))
    except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise CorruptFileError(f"{path}: is missing or damaged; the same command rebuilds it") from error


def is_part_intact(path: Path) -> bool:
    try:
        read_part(path)
    except CorruptFileError:
        return False
    return True
