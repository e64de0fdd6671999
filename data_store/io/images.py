"""Locate and decode the image files that captions refer to."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image, ImageOps

from data_store.errors import TreequorumError
from data_store.trees import ImageReference, Sentence

_MAX_REPORTED_ERRORS = 10
_DIGEST_LENGTH = 16


def resolve_images(sentences: Sequence[Sentence], image_directory: Path) -> list[Sentence]:
    """Return the sentences with the absolute path and the digest of each image.

    Every image is decoded once, so that missing and corrupt files are reported before training starts.
    """
    reference_by_name: dict[str, ImageReference] = {}
    errors = []
    for name in dict.fromkeys(sentence.image.path for sentence in sentences if sentence.image):
        try:
            reference_by_name[name] = _create_reference((image_directory / name).absolute())
        except TreequorumError as error:
            errors.append(str(error))
    if errors:
        message = "; ".join(errors[:_MAX_REPORTED_ERRORS])
        if len(errors) > _MAX_REPORTED_ERRORS:
            message += f"; and {len(errors) - _MAX_REPORTED_ERRORS:,} more"
        raise TreequorumError(message)
    return [
        replace(sentence, image=reference_by_name[sentence.image.path]) if sentence.image else sentence
        for sentence in sentences
    ]


def open_image(path: Path) -> Image.Image:
    """Decode an image to RGB, rotated as its EXIF orientation specifies."""
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or "is not a readable image"
        raise TreequorumError(f"{path}: {reason}") from error


def _create_reference(path: Path) -> ImageReference:
    open_image(path)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return ImageReference(str(path), digest[:_DIGEST_LENGTH])
