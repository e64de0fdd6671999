import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from toy import build_wordpiece_tokenizer, generate_toy_corpus

from data_store.devices import has_fast_int8
from data_store.encoders import transformer as transformer_module
from data_store.encoders.int8_bert import Int8Bert
from data_store.encoders.registry import resolve_encoder
from data_store.encoders.transformer import TransformerEncoder

CPU = torch.device("cpu")
SENTENCES = [sentence.words for sentence in generate_toy_corpus(12)]

pytestmark = pytest.mark.skipif(not has_fast_int8(CPU), reason="needs AVX2")


def write_model(directory, model_type, **options):
    """Write a masked language model in which every parameter, biases included, affects the output."""
    tokenizer = build_wordpiece_tokenizer()
    tokenizer.save_pretrained(directory)
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        hidden_size=256,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        **options,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForMaskedLM.from_config(config)
    for parameter in model.parameters():
        parameter.data += 0.06 * torch.randn_like(parameter)
    model.save_pretrained(directory)
    return model


def open_model(directory, quantize=True):
    return TransformerEncoder(resolve_encoder(str(directory), ["mean"], quantize), CPU)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual.astype(float) - expected) / np.linalg.norm(expected.astype(float))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta", "camembert"])
def test_outputs_approximate_those_of_transformers(tmp_path, monkeypatch, model_type):
    monkeypatch.setattr(transformer_module, "has_fast_bfloat16", lambda device: False)
    write_model(tmp_path, model_type)
    expected = open_model(tmp_path, quantize=False).encode(SENTENCES, 0)
    actual = open_model(tmp_path).encode(SENTENCES, 0)
    assert 0 < compute_relative_error(actual.vectors["mean"], expected.vectors["mean"]) < 0.015
    assert compute_relative_error(actual.attention, expected.attention) < 0.015


def test_sentence_has_the_same_vectors_in_any_batch(tmp_path):
    write_model(tmp_path, "bert")
    encoder = open_model(tmp_path)
    separate_vectors = [encoder.encode([words], 0).vectors["mean"] for words in SENTENCES]
    batch_vectors = encoder.encode(SENTENCES, 0).vectors["mean"]
    np.testing.assert_array_equal(batch_vectors, np.concatenate(separate_vectors))


def test_threads_do_not_change_the_vectors(tmp_path):
    write_model(tmp_path, "bert")
    encoder = open_model(tmp_path)
    encoder.model.pieces_per_batch = 64
    original_count = torch.get_num_threads()
    vectors = []
    for thread_count in (1, 3, original_count):
        torch.set_num_threads(thread_count)
        vectors.append(encoder.encode(SENTENCES, 0).vectors["mean"])
    np.testing.assert_array_equal(vectors[1], vectors[0])


def write_pickled_weights(directory, weights):
    torch.save(weights, directory / "pytorch_model.bin")


def write_tensorflow_names(directory, weights):
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight
        for name, weight in weights.items()
    }
    save_file(renamed, directory / "model.safetensors")


@pytest.mark.parametrize("write_weights", [write_pickled_weights, write_tensorflow_names])
def test_older_checkpoint_formats_give_the_same_vectors(tmp_path, write_weights):
    write_model(tmp_path, "bert")
    expected = open_model(tmp_path).encode(SENTENCES, 0)
    weights = load_file(tmp_path / "model.safetensors")
    (tmp_path / "model.safetensors").unlink()
    write_weights(tmp_path, weights)
    actual = open_model(tmp_path).encode(SENTENCES, 0)
    np.testing.assert_array_equal(actual.vectors["mean"], expected.vectors["mean"])


@pytest.mark.parametrize(("model_type", "options"), [("bert", {"hidden_act": "relu"}), ("electra", {})])
def test_other_architectures_run_in_floating_point(tmp_path, model_type, options):
    write_model(tmp_path, model_type, **options)
    assert not isinstance(open_model(tmp_path).model, Int8Bert)
