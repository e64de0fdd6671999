import bz2
import codecs
import gzip
import lzma

import pytest

from data_store.errors import TreequorumError
from data_store.io.lines import compose_characters, read_lines

TEXT = "le café\nest prêt\n"


def read_bytes(directory, content, name="a.txt", **arguments):
    (directory / name).write_bytes(content)
    return "".join(read_lines(directory / name, **arguments))


@pytest.mark.parametrize(("name", "module"), [("a.TXT.GZ", gzip), ("a.bz2", bz2), ("a.txt.xz", lzma)])
def test_compressed_files_are_decompressed(tmp_path, name, module):
    assert read_bytes(tmp_path, module.compress(TEXT.encode("utf-16")), name) == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_byte_order_mark_overrides_the_encoding_argument(tmp_path, encoding):
    assert read_bytes(tmp_path, ("\ufeff" + TEXT).encode(encoding), encoding="cp1252") == TEXT


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_named_encoding_is_used(tmp_path, encoding):
    assert read_bytes(tmp_path, TEXT.encode(encoding), encoding=encoding) == TEXT


def test_byte_order_marks_of_concatenated_files_are_removed(tmp_path):
    assert read_bytes(tmp_path, (codecs.BOM_UTF8 + TEXT.encode()) * 2) == TEXT * 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "ok\ncafé\n".encode("cp1252"), "a.txt:2: is not utf-8 text; .*--encoding"),
        ("a.txt", "ok\n".encode("utf-16-le"), "a.txt:1: .*NUL.*--encoding"),
        ("a.txt", b"%PDF-1.4\n", "a.txt: is a PDF document"),
        ("a.csv", b"PK\x03\x04abc", "a.csv: is a ZIP archive"),
        ("a.txt", gzip.compress(b"ok", mtime=0), "a.txt: is gzip data without the suffix .gz"),
        ("a.gz", b"not gzip", "a.gz: Not a gzipped file"),
        ("a.xz", b"not xz data at all", "a.xz: Input format not supported"),
        ("a.bz2", bz2.compress(b"ok")[:-9], "a.bz2: Compressed file ended"),
    ],
)
def test_undecodable_file_is_refused(tmp_path, name, content, message):
    with pytest.raises(TreequorumError, match=message):
        read_bytes(tmp_path, content, name)


def test_unknown_encoding_is_refused(tmp_path):
    with pytest.raises(TreequorumError, match="--encoding utf-9: is not a known"):
        read_bytes(tmp_path, b"ok", encoding="utf-9")


def test_line_limit_excludes_the_line_ending(tmp_path):
    assert read_bytes(tmp_path, b"abcd\nef", max_characters=4) == "abcd\nef"
    with pytest.raises(TreequorumError, match=r"a\.txt:2: the line has more than 4 characters"):
        read_bytes(tmp_path, b"abcd\nefghi\n", max_characters=4)


def test_composition_keeps_compatibility_ideographs():
    assert compose_characters("cafe\u0301 \uf900") == "café \uf900"
