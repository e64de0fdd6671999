import pytest
from PIL import Image

from data_store.errors import TreequorumError
from data_store.io.images import resolve_images
from data_store.trees import ImageReference, Sentence


def create_captions(names):
    return [Sentence(("a", "dog"), "captions.json", 1, image=ImageReference(name)) for name in names]


def test_images_get_absolute_paths_and_content_digests(tmp_path):
    for name, color in {"a.png": "red", "b.png": "red", "c.png": "blue"}.items():
        Image.new("RGB", (2, 2), color).save(tmp_path / name)
    first, copy, other = resolve_images(create_captions(["a.png", "b.png", "c.png"]), tmp_path)
    assert first.image.path == str(tmp_path / "a.png")
    assert first.image.digest == copy.image.digest
    assert first.image.digest != other.image.digest


def test_corrupt_and_missing_images_are_reported_together(tmp_path):
    (tmp_path / "0.png").write_text("not an image")
    expected = r"0\.png: is not a readable image; .*1\.png: No such file.*; and 2 more$"
    with pytest.raises(TreequorumError, match=expected):
        resolve_images(create_captions(f"{index}.png" for index in range(12)), tmp_path)
