"""Access to the runs that release 0.1 wrote into tests/fixtures."""

import hashlib
import json
import shutil
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "release_0_1"
PATH_PLACEHOLDER = "FIXTURE_DIRECTORY"


def copy_released_runs(output_directory):
    """Copy the fixtures to `output_directory`, as release 0.1 would have written them there."""
    shutil.copytree(FIXTURE_DIRECTORY, output_directory, dirs_exist_ok=True)
    for path in output_directory.rglob("*"):
        if path.suffix in (".json", ".jsonl", ".yaml"):
            _replace_text(path, PATH_PLACEHOLDER, str(output_directory))
    for manifest_path in list(output_directory.glob("*/store/*/manifest.json")):
        _update_store_digests(manifest_path)
    return output_directory


def _update_store_digests(manifest_path):
    """Recompute the digests that cover absolute paths: that of the text, and the store's name."""
    store_directory = manifest_path.parent
    manifest = json.loads(manifest_path.read_text())
    (shard,) = manifest["shards"]
    text = (store_directory / "sentences.jsonl").read_bytes()
    shard["text_size"] = len(text)
    shard["text_digest"] = _compute_digest(text)
    manifest_path.write_text(json.dumps(manifest))

    del manifest["format_version"]
    store_name = _compute_digest(json.dumps(manifest).encode())
    store_directory.rename(store_directory.with_name(store_name))
    _replace_text(store_directory.parents[1] / "run.json", store_directory.name, store_name)


def _replace_text(path, old_text, new_text):
    path.write_text(path.read_text().replace(old_text, new_text))


def _compute_digest(content):
    return hashlib.sha256(content).hexdigest()[:16]
