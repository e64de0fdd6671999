"""`induce` with a grounded family, on captions in COCO's format."""

import json

import pytest
from command import invoke_cli_expecting_error, run_cli
from toy import attach_images, generate_toy_corpus

CAPTIONS = generate_toy_corpus(12, max_length=8)


@pytest.fixture
def induce_arguments(tmp_path, vision):
    """Write captions.json, and return the command that trains on it."""
    images = [{"id": index, "file_name": f"{index}.png"} for index in range(len(CAPTIONS))]
    annotations = [
        {"image_id": index, "caption": " ".join(sentence.words) + "."}
        for index, sentence in enumerate(CAPTIONS)
    ]
    (tmp_path / "captions.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return ["induce", "captions.json", "--out", "run", "--model", "vg-nsl", "--set", f"vision={vision}"]


def test_captions_without_an_image_directory_are_an_error(induce_arguments, tmp_path):
    assert "captions.json:1: has no image" in invoke_cli_expecting_error(*induce_arguments, cwd=tmp_path)


def test_corrupt_and_missing_images_are_reported_before_the_run_is_created(induce_arguments, tmp_path):
    attach_images(CAPTIONS[:11], tmp_path)
    (tmp_path / "3.png").write_bytes((tmp_path / "3.png").read_bytes()[:50])
    message = invoke_cli_expecting_error(*induce_arguments, "--images", ".", cwd=tmp_path)
    assert "3.png: is not a readable image" in message
    assert "11.png: No such file" in message
    assert not (tmp_path / "run").exists()


def test_every_caption_is_tokenized_and_parsed(induce_arguments, tmp_path):
    attach_images(CAPTIONS, tmp_path)
    run_cli(*induce_arguments, "--images", ".", "--seeds", 1, "--steps", 5, cwd=tmp_path)
    assert (tmp_path / "run/consensus.trees").read_text().count("(X .)") == len(CAPTIONS)
