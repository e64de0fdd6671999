"""Find the files that an encoder name refers to, without loading any weights.

Each `find_*` function returns None if the name is not of its kind.
"""

import hashlib
from pathlib import Path
from typing import NamedTuple

from data_store.errors import TreequorumError

_CONFIG_FILE_NAME = "config.json"


class EncoderSource(NamedTuple):
    """The `name` and `version` of an `EncoderIdentity`, and a Hugging Face model's config file."""

    name: str
    version: str = ""
    config_path: Path | None = None


def find_keyword(name: str, keyword: str) -> EncoderSource | None:
    return EncoderSource(name) if name == keyword else None


def find_file(name: str, suffixes: tuple[str, ...] = ()) -> EncoderSource | None:
    """Match a file with one of `suffixes`, or any file if there are none."""
    path = Path(name).expanduser().absolute()
    if not path.is_file() or (suffixes and path.suffix.lower() not in suffixes):
        return None
    return EncoderSource(str(path), _hash_files([path]))


def find_model_directory(name: str) -> EncoderSource | None:
    directory = Path(name).expanduser().absolute()
    config_path = directory / _CONFIG_FILE_NAME
    if not config_path.is_file():
        return None
    paths = sorted(path for path in directory.iterdir() if path.is_file())
    return EncoderSource(str(directory), _hash_files(paths), config_path)


def find_hub_model(name: str) -> EncoderSource:
    """Look in the hub cache first, and download the model's config only if it is absent."""
    import huggingface_hub

    try:
        config_file = huggingface_hub.try_to_load_from_cache(name, _CONFIG_FILE_NAME)
        if not isinstance(config_file, str):
            config_file = huggingface_hub.hf_hub_download(name, _CONFIG_FILE_NAME)
    except Exception as error:  # The client's errors and its HTTP library's share no base class.
        raise TreequorumError(
            f"encoder {name!r} is not a file, a model directory, or a model that the Hugging Face hub "
            f"could supply ({type(error).__name__})"
        ) from error
    config_path = Path(config_file)
    commit_hash = config_path.parent.name
    return EncoderSource(name, commit_hash, config_path)


def _hash_files(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
