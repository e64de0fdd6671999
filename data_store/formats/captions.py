"""Image captions in COCO's JSON."""

from collections.abc import Iterator
from typing import Any

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.formats.records import Record, normalize_json_string, split_records
from data_store.formats.tokenization import split_at_icu_boundaries
from data_store.trees import ImageReference, Sentence


def is_coco_document(document: object) -> bool:
    return isinstance(document, dict) and "images" in document and "annotations" in document


def read_captions(document: dict[str, Any], path: str, options: ReadOptions) -> Iterator[Sentence]:
    """Yield each caption with its image. Its line number is its 1-based index in `annotations`.

    Captions are never pre-tokenized, so ICU splits their words even without `options.tokenize`.
    """
    return split_records(_iter_caption_records(document, path, options), path, options)


def _iter_caption_records(document: dict[str, Any], path: str, options: ReadOptions) -> Iterator[Record]:
    caption_key = options.text_column or "caption"
    caption_number = 1
    try:
        file_name_by_id = {image["id"]: str(image["file_name"]) for image in document["images"]}
        for caption_number, annotation in enumerate(document["annotations"], start=1):
            image_id = annotation["image_id"]
            if image_id not in file_name_by_id:
                raise TreequorumError(f"{path}:{caption_number}: image_id {image_id} is not in `images`")
            image = ImageReference(file_name_by_id[image_id])
            identifier = str(annotation.get("id", caption_number))
            text = normalize_json_string(annotation[caption_key], f"{path}:{caption_number}")
            if not options.splits_words:
                text = " ".join(split_at_icu_boundaries(text))
            yield Record(text, caption_number, identifier, image)
    except (KeyError, TypeError, AttributeError) as error:
        raise TreequorumError(
            f"{path}:{caption_number}: expected COCO's `images` (id, file_name) "
            f"and `annotations` (image_id, {caption_key})"
        ) from error
