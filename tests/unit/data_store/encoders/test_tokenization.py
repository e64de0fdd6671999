from string import ascii_lowercase

import numpy as np
import pytest
import tokenizers
import transformers
from tokenizers import models, normalizers, pre_tokenizers

from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.tokenization import PieceTokenizer
from data_store.encoders.xlm_roberta_tokenizer import XLMRobertaTokenizer


def create_tokenizer(directory, tokenizer, tokenization="sentence"):
    tokenizer.save_pretrained(directory)
    return PieceTokenizer(EncoderIdentity("folder", str(directory), tokenization=tokenization))


def build_bpe_tokenizer(space_piece, normalizer=None, pre_tokenizer=None):
    """Return a tokenizer in which "d" merges with the preceding space, and then with "o"."""
    pieces = ["<unk>", space_piece, *ascii_lowercase, "Ã", "©", f"{space_piece}d", f"{space_piece}do"]
    merges = [(space_piece, "d"), (f"{space_piece}d", "o")]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    backend = tokenizers.Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>"))
    backend.normalizer = normalizer
    backend.pre_tokenizer = pre_tokenizer
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")


def build_byte_level_tokenizer():
    return build_bpe_tokenizer("Ġ", pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=False))


def build_sentencepiece_normalizer():
    """Return a normalizer whose character map, a double-array trie, only deletes U+0001."""
    trie = np.zeros(512, "<u4")
    trie[1] = 0x01 | 1 << 8 | 257 << 10  # The label, the leaf flag, and the XOR offset of the leaf.
    trie[256] = 1 << 31  # A leaf that points to the first replacement string, which is empty.
    return normalizers.Precompiled(trie.nbytes.to_bytes(4, "little") + trie.tobytes() + b"\0")


def get_pieces_by_word(tokenizer, tokenized):
    word_ids = np.split(tokenized.piece_ids, tokenized.word_offsets[1:-1])
    return [" ".join(tokenizer.convert_ids_to_tokens(ids.tolist())) for ids in word_ids]


@pytest.mark.parametrize("trims_offsets", [False, True])
def test_byte_level_pieces_include_the_preceding_space(tmp_path, trims_offsets):
    tokenizer = build_byte_level_tokenizer()
    tokenizer.backend_tokenizer.post_processor = tokenizers.processors.ByteLevel(trim_offsets=trims_offsets)
    tokenized = create_tokenizer(tmp_path, tokenizer).tokenize([["dog", "é", "do"], [], ["a", "b c", "dog"]])
    expected = ["d o g", "Ġ Ã ©", "Ġdo", "a", "Ġ b Ġ c", "Ġdo g"]
    assert get_pieces_by_word(tokenizer, tokenized) == expected
    assert tokenized.sentence_offsets.tolist() == [0, 7, 7, 14]


def test_pieces_are_assigned_to_words_without_a_pre_tokenizer(tmp_path):
    tokenizer = build_bpe_tokenizer("▁", normalizer=normalizers.Replace(" ", "▁"))  # As in Gemma.
    tokenized = create_tokenizer(tmp_path, tokenizer).tokenize([["a", "dog", "is"]])
    assert get_pieces_by_word(tokenizer, tokenized) == ["a", "▁do g", "▁ i s"]


def test_deleted_leading_characters_do_not_shift_pieces_to_other_words(tmp_path):
    tokenizer = build_bpe_tokenizer("▁", build_sentencepiece_normalizer(), pre_tokenizers.Metaspace())
    tokenized = create_tokenizer(tmp_path, tokenizer).tokenize([["\x01\x01\x01a", "do", "i"]])
    assert get_pieces_by_word(tokenizer, tokenized) == ["▁ a", "▁do", "▁ i"]


def test_word_tokenization_gives_the_pieces_of_release_0_1(tmp_path):
    tokenizer = build_byte_level_tokenizer()
    tokenized = create_tokenizer(tmp_path, tokenizer, "word").tokenize([["a", "dog"]])
    assert get_pieces_by_word(tokenizer, tokenized) == ["a", "d o g"]


def test_tokenizer_without_offsets_tokenizes_each_word(tmp_path):
    tokenizer = transformers.ByT5Tokenizer()
    tokenized = create_tokenizer(tmp_path, tokenizer).tokenize([["a", "dog"]])
    assert get_pieces_by_word(tokenizer, tokenized) == ["a", "d o g"]


@pytest.mark.parametrize("tokenization", ["word", "sentence"])
def test_deleted_and_unknown_words_get_the_unknown_piece(transformer, tokenization):
    identity = EncoderIdentity("folder", transformer, tokenization=tokenization)
    tokenizer = PieceTokenizer(identity)
    tokenized = tokenizer.tokenize([["\u200b", "the", "Ж", "\u200b"], ["\x01\x01\x01ox", "a"]])
    pieces = get_pieces_by_word(transformers.AutoTokenizer.from_pretrained(transformer), tokenized)
    assert pieces == ["[UNK]", "the", "[UNK]", "[UNK]", "o ##x", "a"]
    assert tokenizer.count_unknown_words(tokenized) == 3


def test_xlm_roberta_file_gives_the_pieces_of_transformers(tmp_path):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", "▁do", "<", ">", *ascii_lowercase, "<mask>"]
    tokenizer = transformers.XLMRobertaTokenizer(
        vocab=[(piece, -1.0) for piece in pieces], model_max_length=9
    )
    expected = create_tokenizer(tmp_path, tokenizer)
    transformers.XLMRobertaConfig().save_pretrained(tmp_path)
    actual = create_tokenizer(tmp_path, tokenizer)
    assert isinstance(actual._tokenizer, XLMRobertaTokenizer)
    for name in ("prefix_ids", "suffix_ids", "padding_id", "mask_id", "unknown_id", "max_length"):
        assert getattr(actual, name) == getattr(expected, name), name
    sentences = [["dog", "<mask>", "é"], ["a"] * 12]
    assert actual.tokenize(sentences).list_word_pieces() == expected.tokenize(sentences).list_word_pieces()
