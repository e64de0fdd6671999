import json
import socket
import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from local import create_embedded_run
from toy import build_wordpiece_tokenizer, generate_toy_corpus, write_transformer

from data_store.encoders.base import EncoderOutput
from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.registry import (
    ENCODER_KINDS,
    EncoderKind,
    check_unchanged,
    open_encoder,
    release_encoders,
    resolve_encoder,
)
from data_store.encoders.sources import find_keyword
from data_store.errors import TreequorumError
from data_store.io.json_files import read_record, write_json

COMMIT_HASH = "0123456789" * 4


@pytest.fixture(autouse=True)
def clear_encoder_cache():
    open_encoder.cache_clear()


def open_by_name(name):
    return open_encoder(resolve_encoder(str(name), ["mean"]), Path("unused-run"))


def write_model(directory, model_type, **config_options):
    tokenizer = build_wordpiece_tokenizer()
    tokenizer.save_pretrained(directory)
    config = transformers.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **config_options)
    transformers.AutoModel.from_config(config).save_pretrained(directory)


def test_new_kind_needs_one_module_and_one_entry(tmp_path, monkeypatch):
    encoder = SimpleNamespace(
        encode=lambda sentences, first_index: EncoderOutput.from_word_vectors(np.eye(2))
    )
    monkeypatch.setitem(sys.modules, "one_hot", SimpleNamespace(load_encoder=lambda context: encoder))
    entry = EncoderKind("one_hot", partial(find_keyword, keyword="one-hot"))
    monkeypatch.setattr("data_store.encoders.registry.ENCODER_KINDS", {"one-hot": entry} | ENCODER_KINDS)
    assert open_encoder(resolve_encoder("one-hot", []), tmp_path) is encoder


def test_unknown_stored_kind_is_refused(tmp_path):
    with pytest.raises(TreequorumError, match="kind 'os' is unknown"):
        open_encoder(EncoderIdentity("os", "name"), tmp_path)


def test_release_encoders_drops_the_cached_encoder(vectors):
    encoder = open_by_name(vectors)
    assert open_by_name(vectors) is encoder
    release_encoders()
    assert open_by_name(vectors) is not encoder


def test_changed_and_moved_files_are_detected(tmp_path):
    path = tmp_path / "a.vec"
    path.write_text("a 1 2\n")
    identity = resolve_encoder(str(path), [])
    moved_path = path.rename(tmp_path / "b.vec")
    with pytest.raises(TreequorumError, match="pass its current path with --encoder"):
        check_unchanged(identity)
    assert check_unchanged(identity, str(moved_path)) == replace(identity, name=str(moved_path))
    path.write_text("a 1 3\n")
    with pytest.raises(TreequorumError, match="has changed"):
        check_unchanged(identity)


def test_released_record_keeps_word_tokenization(tmp_path, transformer):
    new_identity = resolve_encoder(transformer, ["mean"])
    record = {"kind": "folder", "name": transformer, "version": new_identity.version, "views": ["mean"]}
    write_json(tmp_path / "encoder.json", 1, record)
    released_identity = check_unchanged(read_record(tmp_path / "encoder.json", EncoderIdentity, 1))
    assert new_identity.tokenization == "sentence"
    assert released_identity == replace(new_identity, tokenization="word")


def test_each_tokenization_has_a_separate_store(tmp_path, transformer, monkeypatch):
    corpus = generate_toy_corpus(3)
    new_run = create_embedded_run(tmp_path / "new", corpus, encoder=transformer, calibrate=False)
    released_identity = replace(new_run.manifest.encoder, tokenization="word")
    monkeypatch.setattr("trainer.runs.planning.resolve_encoder", Mock(return_value=released_identity))
    released_run = create_embedded_run(tmp_path / "released", corpus, encoder=transformer, calibrate=False)
    assert released_run.store.path.name != new_run.store.path.name


@pytest.mark.parametrize(
    ("name", "version"),
    [("a/b", "main"), ("a/b", f"../{COMMIT_HASH}"), ("a/b", ""), ("../b", COMMIT_HASH), ("/b", COMMIT_HASH)],
)
def test_hub_identity_needs_a_repository_and_a_commit_hash(name, version):
    with pytest.raises(ValueError, match=r"is not a (commit hash|hub repository)"):
        EncoderIdentity("hub", name, version)


@pytest.mark.parametrize(
    "config",
    [{"architectures": ["Qwen3ForCausalLM"]}, {"architectures": ["GPT2LMHeadModel"]}, {"is_decoder": True}],
)
def test_decoder_only_config_is_refused_before_loading(tmp_path, config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(TreequorumError, match="decoder-only"):
        resolve_encoder(str(tmp_path), ["mean"])


@pytest.mark.parametrize(
    "config",
    [
        {"architectures": ["XLMWithLMHeadModel"]},
        {"architectures": ["Gemma3ForCausalLM"], "use_bidirectional_attention": True},
    ],
)
def test_bidirectional_config_is_accepted(tmp_path, config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert resolve_encoder(str(tmp_path), ["mean"]).kind == "folder"


def test_undeclared_decoder_only_model_is_refused_on_loading(tmp_path):
    write_model(tmp_path, "gpt2", n_embd=8, n_layer=1, n_head=1)
    identity = resolve_encoder(str(tmp_path), ["mean"])
    with pytest.raises(TreequorumError, match="decoder-only"):
        open_encoder(identity, tmp_path)


def test_released_run_on_a_decoder_only_model_opens(tmp_path, monkeypatch):
    write_transformer(tmp_path, is_decoder=True)
    with monkeypatch.context() as patch:
        patch.setattr("data_store.encoders.registry.check_model_config", Mock())
        identity = replace(resolve_encoder(str(tmp_path), ["mean"]), tokenization="word")
    output = open_encoder(check_unchanged(identity), tmp_path).encode([["a", "dog"]], 0)
    assert output.vectors["mean"].shape == (2, 16)


def test_encoder_decoder_model_uses_its_encoder(tmp_path):
    write_model(tmp_path, "t5", d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    assert open_by_name(tmp_path).encode([["a", "dog"]], 0).vectors["mean"].shape == (2, 8)


def test_model_without_attention_is_refused(tmp_path):
    write_model(tmp_path, "fnet", hidden_size=8, num_hidden_layers=1, intermediate_size=8)
    with pytest.raises(TreequorumError, match=r"^[^\n]*unsupported architecture: FNetModel[^\n]*$"):
        open_by_name(tmp_path)


def test_unknown_model_type_is_a_one_line_error(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "imaginary"}')
    with pytest.raises(TreequorumError, match=r"^[^\n]*cannot be loaded[^\n]*imaginary[^\n]*$"):
        open_by_name(tmp_path)


@pytest.mark.parametrize(
    "allocate",
    [
        lambda *args, **kwargs: torch.empty(1 << 60, dtype=torch.uint8),
        Mock(side_effect=MemoryError()),
        Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 GiB")),
    ],
    ids=["torch", "python", "cuda"],
)
def test_out_of_memory_is_a_one_line_error(transformer, monkeypatch, allocate):
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", allocate)
    with pytest.raises(TreequorumError, match=r"cannot be loaded: out of memory; [^\n]*--encoder$"):
        open_by_name(transformer)


def test_loading_preserves_the_random_state(tmp_path):
    write_transformer(tmp_path)
    transformers.BertModel.from_pretrained(tmp_path, add_pooling_layer=False).save_pretrained(
        tmp_path / "copy"
    )
    (tmp_path / "copy" / "model.safetensors").replace(tmp_path / "model.safetensors")
    expected_state = torch.get_rng_state()
    open_by_name(tmp_path)
    assert torch.equal(torch.get_rng_state(), expected_state)


def test_cached_bin_weights_load_without_the_network(tmp_path, monkeypatch):
    repository = tmp_path / "models--toy--bert"
    snapshot = write_transformer(repository / "snapshots" / COMMIT_HASH)
    torch.save(transformers.AutoModel.from_pretrained(snapshot).state_dict(), snapshot / "pytorch_model.bin")
    (snapshot / "model.safetensors").unlink()
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT_HASH)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    resolve_host = Mock(side_effect=AssertionError("the network was used"))
    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)

    output = open_by_name("toy/bert").encode([["a", "dog"]], 0)
    for thread in threading.enumerate():
        if "conversion" in thread.name:
            thread.join()
    resolve_host.assert_not_called()
    assert output.vectors["mean"].shape == (2, 16)
