import numpy as np
import pytest
import torch
import transformers
from toy import generate_toy_corpus, write_transformer

from data_store.embeddings.chunks import compute_moments
from data_store.embeddings.embed import embed_sentences
from data_store.encoders import transformer as transformer_module
from data_store.encoders.cohesion import compute_cohesion
from data_store.encoders.registry import resolve_encoder
from data_store.encoders.transformer import TransformerEncoder, select_attention_layers

VIEWS = ("mean", "first", "last")
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return str(write_transformer(tmp_path_factory.mktemp("twelve_layers"), layer_count=12))


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
def encoder(request, model_directory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(transformer_module, "has_fast_bfloat16", lambda device: False)
        return TransformerEncoder(resolve_encoder(model_directory, VIEWS), torch.device(request.param))


@torch.no_grad()
def compute_reference_outputs(model_directory, words):
    """Return each view's vectors and the attention between words, from a plain call of the model."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_directory)
    model = transformers.AutoModel.from_pretrained(model_directory, attn_implementation="eager")
    inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    output = model(**inputs, output_hidden_states=True, output_attentions=True)
    states = torch.cat(output.hidden_states).mean(0)
    sixth_to_eleventh_layers = [output.attentions[number - 1] for number in (6, 7, 8, 9, 10, 11)]
    weights = torch.cat(sixth_to_eleventh_layers).mean((0, 1))
    word_slices = [slice(*inputs.word_to_tokens(index)) for index in range(len(words))]
    vectors = {
        "mean": torch.stack([states[pieces].mean(0) for pieces in word_slices]),
        "first": torch.stack([states[pieces][0] for pieces in word_slices]),
        "last": torch.stack([states[pieces][-1] for pieces in word_slices]),
    }
    attention = [[weights[source, target].sum(1).mean() for target in word_slices] for source in word_slices]
    return vectors, torch.tensor(attention, dtype=torch.float64)


def test_outputs_match_a_plain_call_of_the_model(encoder, model_directory):
    words = ["the", "zebra", "sees", "it"]
    sentences = [["a"], [], words, ["some", "giraffe", "can", "sing", "so"]]
    expected_vectors, expected_attention = compute_reference_outputs(model_directory, words)

    attention = encoder.run_model(encoder.tokenizer.tokenize(sentences)).attention[0].cpu()
    np.testing.assert_allclose(attention[1:17].view(4, 4), expected_attention, atol=1e-5)
    output = encoder.encode(sentences, 0)
    for view in VIEWS:
        np.testing.assert_allclose(output.vectors[view][1:5], expected_vectors[view], atol=2e-3)
    np.testing.assert_allclose(output.attention[1:17], expected_attention.flatten(), atol=1e-3)
    expected_cohesion = compute_cohesion(expected_attention.flatten(), np.array([4]))
    np.testing.assert_allclose(output.cohesion[1:17], expected_cohesion, atol=2e-3)


@pytest.mark.parametrize(
    ("layer_count", "first_number", "last_number"),
    [(12, 6, 11), (24, 11, 22), (22, 10, 20), (6, 3, 6), (1, 1, 1)],
)
def test_attention_layers_scale_with_the_depth(layer_count, first_number, last_number):
    layer_numbers = range(1, layer_count + 1)
    assert layer_numbers[select_attention_layers(layer_count)] == range(first_number, last_number + 1)


@torch.no_grad()
def test_each_group_of_heads_has_its_weighted_attention(encoder, model_directory):
    words = list("abcd")
    head_weights = torch.zeros(2, 12, 2)
    head_weights[0, 0, 1] = 1
    head_weights[1, [3, 11], [0, 1]] = torch.tensor([0.25, 0.75])
    model = transformers.AutoModel.from_pretrained(model_directory, attn_implementation="eager")
    inputs = transformers.AutoTokenizer.from_pretrained(model_directory)(" ".join(words), return_tensors="pt")
    heads = torch.cat(model(**inputs, output_attentions=True).attentions)[:, :, 1:-1, 1:-1].double()
    expected = torch.stack([heads[0, 1], 0.25 * heads[3, 0] + 0.75 * heads[11, 1]])

    attention = encoder.run_model(encoder.tokenizer.tokenize([words]), head_weights).attention
    np.testing.assert_allclose(attention.cpu().view(2, 4, 4), expected, atol=1e-5)


def test_results_do_not_depend_on_the_batch_size(encoder, monkeypatch):
    sentences = [sentence.words for sentence in generate_toy_corpus(12)]
    expected = encoder.encode(sentences, 0)
    monkeypatch.setattr(encoder.model, "pieces_per_batch", 1)
    actual = encoder.encode(sentences, 0)
    np.testing.assert_allclose(actual.vectors["mean"], expected.vectors["mean"], atol=2e-3)
    np.testing.assert_allclose(actual.cohesion, expected.cohesion, atol=5e-3)


def test_long_sentence_uses_overlapping_windows(encoder):
    # Each word is one piece. A window holds 20 pieces, and the last 5 are only context.
    words = list("abcdefghijklmnopqrstuvwxyz")
    whole = encoder.run_model(encoder.tokenizer.tokenize([words]))
    parts = encoder.run_model(encoder.tokenizer.tokenize([words[:20], words[6:]]))

    part_vectors = parts.pool_vectors("mean")
    torch.testing.assert_close(whole.pool_vectors("mean"), torch.cat([part_vectors[:15], part_vectors[29:]]))
    first_attention, second_attention = parts.attention.view(2, 20, 20)
    expected_attention = whole.attention.new_zeros(26, 26)
    expected_attention[:15, :20] = first_attention[:15]
    expected_attention[15:, 6:] = second_attention[9:]
    torch.testing.assert_close(whole.attention.view(26, 26), expected_attention)


def test_word_longer_than_a_window_has_finite_outputs(encoder):
    chunk, _ = embed_sentences(encoder, [["dog", "zebra", "x" * 60, "the"]], 0)
    assert chunk.vectors["mean"].shape == (4, 16)
    assert np.isfinite(chunk.cohesion).all()


def test_chunk_without_words_has_empty_arrays(encoder):
    chunk, _ = embed_sentences(encoder, [[], []], 0)
    assert chunk.vectors["mean"].shape == (0, 16)
    assert chunk.cohesion.shape == (0,)


def test_device_moments_equal_host_moments(encoder):
    chunk, _ = embed_sentences(encoder, [["the", "zebra", "sees", "it"]], 0)
    vectors = chunk.vectors["mean"]
    device_moments = transformer_module.compute_moments(torch.from_numpy(vectors).to(encoder.device))
    np.testing.assert_allclose(device_moments.cpu(), compute_moments(vectors))
    np.testing.assert_allclose(chunk.moments["mean"], compute_moments(vectors))
