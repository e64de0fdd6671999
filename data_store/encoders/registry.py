"""The kinds of encoder: resolve a name to an identity, and open the encoder that an identity names."""

from __future__ import annotations

import gc
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from data_store.encoders.architectures import check_model_config
from data_store.encoders.base import Encoder, EncoderContext
from data_store.encoders.identity import HUB, MODEL_DIRECTORY, EncoderIdentity
from data_store.encoders.sources import (
    EncoderSource,
    find_file,
    find_hub_model,
    find_keyword,
    find_model_directory,
)
from data_store.errors import TreequorumError, format_error, is_out_of_memory
from data_store.io.garbage_collection import disable_gc
from data_store.run_directory import RunDirectory

if TYPE_CHECKING:
    import torch

    from data_store.encoders.vision import VisionEncoder

NO_ENCODER = "none"
CHARACTERS = "characters"
PRECOMPUTED = "precomputed"


class EncoderKind(NamedTuple):
    """A registry entry.

    Attributes:
        module: The module that defines `load_encoder(context: EncoderContext) -> Encoder`, absolute or
            relative to this package. It is imported on first use, since its libraries may load slowly.
        find_source: Returns the source that a name refers to, or None for a name of another kind.
    """

    module: str
    find_source: Callable[[str], EncoderSource | None]


# The keys are stored in run.json. A name has the first kind that matches; the hub matches every name.
ENCODER_KINDS = {
    NO_ENCODER: EncoderKind(".null", partial(find_keyword, keyword=NO_ENCODER)),
    CHARACTERS: EncoderKind(".characters", partial(find_keyword, keyword=CHARACTERS)),
    PRECOMPUTED: EncoderKind(".precomputed", partial(find_file, suffixes=(".h5", ".hdf5"))),
    "static": EncoderKind(".static", find_file),
    MODEL_DIRECTORY: EncoderKind(".transformer", find_model_directory),
    HUB: EncoderKind(".transformer", find_hub_model),
}


def resolve_encoder(name: str, views: Sequence[str], quantize: bool = False) -> EncoderIdentity:
    """Return the identity of the encoder for a new run, without loading any weights.

    Args:
        name: The value of `--encoder`.
        views: The ways of pooling a word's pieces. Only transformers use them.
        quantize: Whether a transformer may run in int8.

    Raises:
        TreequorumError: No encoder has this name, or its config declares a decoder-only model.
    """
    kind, source = _find_source(name)
    if source.config_path is None:
        return EncoderIdentity(kind, source.name, source.version)
    check_model_config(name, source.config_path)
    return EncoderIdentity(
        kind, source.name, source.version, tuple(views), tokenization="sentence", quantize=quantize
    )


def check_unchanged(identity: EncoderIdentity, moved_to: str | None = None) -> EncoderIdentity:
    """Check that a run's encoder still has the content that the run was trained on.

    Args:
        identity: The identity that the run recorded.
        moved_to: The encoder's current path, if it has moved.

    Returns:
        The identity with the current path.
    """
    if identity.kind == HUB and moved_to is None:
        return identity  # The commit hash pins the content.
    name = moved_to or identity.name
    is_local_path = identity.kind != HUB and bool(identity.version)
    if is_local_path and not Path(name).expanduser().exists():
        raise TreequorumError(f"encoder path {name!r} does not exist; pass its current path with --encoder")
    kind, source = _find_source(name)
    # Precomputed vectors for new sentences are necessarily in a different file.
    may_differ = kind == PRECOMPUTED and moved_to is not None
    if kind != identity.kind or (source.version != identity.version and not may_differ):
        raise TreequorumError(
            f"encoder {source.name!r} has changed since the run was trained, or is a different encoder"
        )
    return replace(identity, name=source.name, version=source.version)


@lru_cache(maxsize=1)
@disable_gc()
def open_encoder(identity: EncoderIdentity, run_path: Path, device: torch.device | None = None) -> Encoder:
    """Load an encoder, and cache it until `release_encoders` or a call with other arguments.

    Args:
        identity: The encoder to load.
        run_path: The run directory, which holds the fitted files and the `characters` table.
        device: The device of a transformer; None selects the default device.
    """
    if identity.kind not in ENCODER_KINDS:
        raise TreequorumError(f"{run_path}: encoder kind {identity.kind!r} is unknown; upgrade treequorum")
    with _wrap_load_errors(identity.name):
        module = importlib.import_module(ENCODER_KINDS[identity.kind].module, __package__)
        return module.load_encoder(EncoderContext(identity, RunDirectory(run_path), device))


@lru_cache(maxsize=1)
def open_vision_encoder(identity: EncoderIdentity) -> VisionEncoder:
    with _wrap_load_errors(identity.name):
        from data_store.encoders.vision import VisionEncoder

        return VisionEncoder(identity)


def release_encoders() -> None:
    """Drop the cached encoders and return unused GPU memory to the driver."""
    has_encoder = open_encoder.cache_info().currsize or open_vision_encoder.cache_info().currsize
    open_encoder.cache_clear()
    open_vision_encoder.cache_clear()
    if has_encoder:
        gc.collect()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()


def _find_source(name: str) -> tuple[str, EncoderSource]:
    for kind, entry in ENCODER_KINDS.items():
        source = entry.find_source(name)
        if source is not None:
            return kind, source
    raise AssertionError("find_hub_model returns a source or raises")


@contextmanager
def _wrap_load_errors(name: str) -> Iterator[None]:
    """Turn any error that a library raises while encoder `name` loads into a one-line TreequorumError."""
    try:
        yield
    except TreequorumError:
        raise
    except Exception as error:
        reason = format_error(error)
        if is_out_of_memory(error):
            reason = "out of memory; free some memory, or pass a smaller model with --encoder"
        raise TreequorumError(f"encoder {name!r} cannot be loaded: {reason}") from error
