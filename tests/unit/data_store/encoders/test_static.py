import gzip

import numpy as np
import pytest

from data_store.encoders.registry import open_encoder, resolve_encoder
from data_store.errors import TreequorumError

TEXT_ROWS = "the 1 2 \r\né 3 6 \r\n".encode()
BINARY_ROWS = b"the " + np.float32([1, 2]).tobytes() + "\né ".encode() + np.float32([3, 6]).tobytes()
CONTENTS_BY_FILE_NAME = {
    "header.vec": b"2 2\n" + TEXT_ROWS,
    "glove.txt": TEXT_ROWS,
    "byte_order_mark.vec": b"\xef\xbb\xbf2 2\n" + TEXT_ROWS,
    "text.vec.gz": gzip.compress(TEXT_ROWS),
    "word2vec.bin": b"2 2\n" + BINARY_ROWS,
    "word2vec.bin.gz": gzip.compress(b"2 2\n" + BINARY_ROWS),
}


def encode_with_file(path, content, sentences):
    path.write_bytes(content)
    return open_encoder(resolve_encoder(str(path), []), path.parent).encode(sentences, 0)


@pytest.mark.parametrize("file_name", CONTENTS_BY_FILE_NAME)
def test_lookup_falls_back_to_lower_case_and_then_the_mean(tmp_path, file_name):
    output = encode_with_file(tmp_path / file_name, CONTENTS_BY_FILE_NAME[file_name], [["The", "é"], ["new"]])
    assert output.vectors["word"].tolist() == [[1, 2], [3, 6], [2, 4]]
    assert output.unknown_word_count == 1


def test_undecodable_word_does_not_reject_the_file(tmp_path, caplog):
    output = encode_with_file(tmp_path / "a.vec", b"3 2\ncaf\xc3 5 5\n" + TEXT_ROWS, [["the", "é"]])
    assert output.vectors["word"].tolist() == [[1, 2], [3, 6]]
    assert "1 of 3 words are not valid UTF-8" in caplog.text


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.vec", b"2 2\na 1 2\nb 1\n", r"a\.vec:3: expected a word and 2 numbers"),
        ("a.vec", b"", "holds no vectors"),
        ("a.vec.gz", gzip.compress(TEXT_ROWS)[:-10], "not a complete gzip file"),
        ("a.bin", b"3 2\n" + BINARY_ROWS, "not a complete word2vec binary file"),
    ],
    ids=["short row", "empty", "truncated gzip", "truncated binary"],
)
def test_malformed_file_is_refused(tmp_path, file_name, content, message):
    with pytest.raises(TreequorumError, match=message):
        encode_with_file(tmp_path / file_name, content, [["a"]])
