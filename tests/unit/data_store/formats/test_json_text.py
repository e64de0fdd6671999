import json

import pytest
from input_files import read_content, read_texts

from data_store.errors import TreequorumError

TEXTS = ["Zoë runs .", "It is 1984"]
OBJECTS = [{"id": index, "text": text} for index, text in enumerate(TEXTS)]
CONTENT_BY_LAYOUT = {
    "array": json.dumps(OBJECTS),
    "indented array": json.dumps(OBJECTS, indent=2),
    "lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "key case": "\n".join(json.dumps({"Text": text}) for text in TEXTS),
    "word arrays": "\n".join(json.dumps({"text": text.split()}) for text in TEXTS),
    "strings": json.dumps(TEXTS),
    "column": json.dumps({"text": TEXTS}),
    "wrapped array": json.dumps({"version": 1, "data": OBJECTS}, indent=1),
    "pandas columns": json.dumps({"text": dict(enumerate(TEXTS))}, indent=1),
    "decomposed escape": json.dumps(OBJECTS).replace("\\u00eb", "e\\u0308"),
}
COCO = {
    "images": [{"id": 5, "file_name": "dog.jpg"}],
    "annotations": [{"id": 9, "image_id": 5, "caption": "A well-fed dog."}],
}


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.txt"])
@pytest.mark.parametrize("layout", CONTENT_BY_LAYOUT)
def test_json_layouts_give_the_same_words(tmp_path, layout, name):
    assert read_texts(tmp_path, CONTENT_BY_LAYOUT[layout], name) == TEXTS


def test_text_column_selects_the_key(tmp_path):
    assert read_texts(tmp_path, '{"text": "a", "body": 1.50}', "a.jsonl", text_column="body") == ["1.50"]


def test_empty_texts_are_counted_in_one_warning(tmp_path, caplog):
    assert read_texts(tmp_path, '{"text": "a"}\n{"text": null}\n{"text": " "}\n', "a.jsonl") == ["a"]
    assert "a.jsonl:2: the text is empty; skipped 2" in caplog.text


@pytest.mark.parametrize("name", ["a.json", "a.txt"])
def test_coco_caption_has_its_image_and_icu_words(tmp_path, name):
    (sentence,) = read_content(tmp_path, json.dumps(COCO), name)
    assert sentence.words == ("A", "well", "-", "fed", "dog", ".")
    assert sentence.identifier == "9"
    assert sentence.image.path == "dog.jpg"


def test_tokenize_applies_to_coco_captions(tmp_path):
    assert read_texts(tmp_path, json.dumps(COCO), "a.json", tokenize=True) == ["A well-fed dog ."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}\n{"body": "b"}', "a.json:2: no key is named 'text' .*'body'.*--text-column"),
        ('{"text": "a"}\n{"text": "b"', "a.json:2: is not valid JSON"),
        ('[\n{"text": "a"},\n]', "a.json:[23]: is not valid JSON"),
        ('[{"text": {"en": "a"}}]', "a.json:1: expected a string or an array of words"),
        ('[{"text": "\\ud800"}]', "a.json:1: .*unpaired surrogate"),
        ('[{"text": "a\\u0000"}]', "a.json:1: .*NUL"),
        pytest.param("[" * 100_000, "a.json:1: .*nested too deeply", id="nested"),
        ("[]", "a.json: holds no sentences"),
        (json.dumps(COCO | {"images": []}), "a.json:1: image_id 5 is not in `images`"),
        (json.dumps(COCO | {"annotations": [{"image_id": 5}]}), "a.json:1: expected COCO's"),
    ],
)
def test_invalid_json_input_is_refused(tmp_path, content, message):
    with pytest.raises(TreequorumError, match=message):
        read_texts(tmp_path, content, "a.json")
