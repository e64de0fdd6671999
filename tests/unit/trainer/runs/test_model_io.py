"""A model file that is damaged or does not fit its run gives a one-line error."""

import shutil

import pytest
import torch
from released import FIXTURE_DIRECTORY
from safetensors.torch import save_file

from data_store.errors import CorruptFileError, TreequorumError
from trainer.runs.model_io import load_model
from trainer.runs.run import Run
from trainer.runs.tensor_files import read_tensors, write_tensors


@pytest.fixture
def run(tmp_path):
    return Run(shutil.copytree(FIXTURE_DIRECTORY / "characters_bundle", tmp_path / "bundle"))


def assert_load_fails(run, expected_message):
    with pytest.raises(CorruptFileError) as raised:
        load_model(run, 0)
    assert str(raised.value).startswith(f"{run.get_model_path(0)}: {expected_message}")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "tensor", "problem"),
    [
        ("root_logits", None, "is missing"),
        ("root_logits", torch.zeros(1), "has shape [1], not [4]"),
        ("emissions.centre", torch.zeros(1), "is unexpected"),
    ],
)
def test_weights_that_do_not_fit_are_refused(run, name, tensor, problem):
    tensors, notes = read_tensors(run.get_model_path(0))
    tensors[name] = tensor
    if tensor is None:
        del tensors[name]
    write_tensors(run.get_model_path(0), tensors, notes)
    assert_load_fails(run, f"does not fit the model (tensor {name!r} {problem})")


def test_invalid_notes_are_refused(run):
    tensors, _ = read_tensors(run.get_model_path(0))
    write_tensors(run.get_model_path(0), tensors, {"checks": "none"})
    assert_load_fails(run, "is damaged (checks")


@pytest.mark.parametrize("metadata", [None, {"notes": "[1]"}, {"notes": "{"}])
def test_a_file_without_a_notes_object_is_refused(run, metadata):
    save_file({"root_logits": torch.zeros(4)}, run.get_model_path(0), metadata)
    assert_load_fails(run, "is damaged")


def test_a_changed_bit_is_detected(run):
    content = bytearray(run.get_model_path(0).read_bytes())
    content[-1] ^= 1
    run.get_model_path(0).write_bytes(content)
    assert_load_fails(run, "is damaged (its checksum differs)")


@pytest.mark.parametrize("byte_count", [0, 100, -1])
def test_a_truncated_file_is_refused(run, byte_count):
    run.get_model_path(0).write_bytes(run.get_model_path(0).read_bytes()[:byte_count])
    assert_load_fails(run, "is damaged")


def test_a_missing_file_is_refused(run):
    run.get_model_path(0).unlink()
    assert_load_fails(run, "is missing")


def test_a_newer_format_version_is_refused(run):
    tensors, notes = read_tensors(run.get_model_path(0))
    write_tensors(run.get_model_path(0), tensors, notes | {"format_version": 2})
    with pytest.raises(TreequorumError, match="has format version 2"):
        load_model(run, 0)
