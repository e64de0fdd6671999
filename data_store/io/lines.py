"""Read a text file, a compressed file or standard input line by line."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from data_store.errors import TreequorumError

STANDARD_INPUT = "-"

_OPENER_BY_SUFFIX: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_ENCODING_BY_BYTE_ORDER_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_DESCRIPTION_BY_SIGNATURE = {
    b"%PDF-": "a PDF document",
    b"{\\rtf": "an RTF document",
    b"PK\x03\x04": "a ZIP archive or an office document",
    b"\xd0\xcf\x11\xe0": "a Microsoft Office document",
    b"PAR1\x15": "a Parquet table",
    b"\x1f\x8b": "gzip data without the suffix .gz",
    b"\xfd7zXZ": "xz data without the suffix .xz",
    b"BZh91AY&SY": "bzip2 data without the suffix .bz2",
}
# `surrogateescape` decodes an invalid byte to a surrogate. NUL indicates UTF-16 or binary data.
_UNDECODED_CHARACTER = re.compile("[\x00\udc80-\udcff]")


class UnsupportedFileError(TreequorumError):
    """A file that the command cannot use. Inside a directory, such a file is skipped."""

    def __init__(self, path: Path, reason: str, advice: str = "") -> None:
        super().__init__(path, reason, advice)
        self.reason = reason

    def __str__(self) -> str:
        path, reason, advice = self.args
        return f"{path}: {reason}; {advice}" if advice else f"{path}: {reason}"


def read_lines(path: Path, encoding: str = "utf-8", max_characters: int | None = None) -> Iterator[str]:
    """Yield the lines of a file, with `\\n` line endings and composed characters.

    Args:
        path: The file, or `-` for standard input. The suffix selects the decompressor.
        encoding: The encoding of a file that has no byte-order mark.
        max_characters: A longer line is refused before the rest of it is read.
    """
    line_number = 1
    try:
        with _open_binary(path) as binary_file:
            first_bytes = binary_file.peek(1)
            _check_signature(first_bytes, path)
            encoding = _select_encoding(first_bytes, encoding)
            with io.TextIOWrapper(binary_file, encoding, errors="surrogateescape") as text_file:
                read_line = partial(text_file.readline, max_characters + 1 if max_characters else -1)
                for line in iter(read_line, ""):
                    if undecoded := _UNDECODED_CHARACTER.search(line):
                        raise UnicodeError(undecoded[0])
                    if max_characters and len(line) > max_characters and not line.endswith("\n"):
                        raise TreequorumError(
                            f"{path}:{line_number}: the line has more than {max_characters:,} characters; "
                            "put one sentence on each line, split prose with --raw, or pass --format"
                        )
                    # Concatenated files have a byte-order mark at the start of each part.
                    yield compose_characters(line.removeprefix("\ufeff"))
                    line_number += 1
    except UnicodeError as error:
        cause = " (it has a NUL character)" if error.args == ("\0",) else ""
        raise TreequorumError(
            f"{path}:{line_number}: is not {encoding} text{cause}; name its encoding with --encoding "
            "(for example cp1252, gb18030 or utf-16-le)"
        ) from error
    except LookupError as error:
        raise TreequorumError(f"--encoding {encoding}: is not a known text encoding") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise TreequorumError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _OPENER_BY_SUFFIX else path


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix before any compression suffix: `.csv` for `a.CSV.gz`."""
    return strip_compression_suffix(path).suffix.lower()


def compose_characters(text: str) -> str:
    """Join letters with their combining marks.

    NFC is applied only to words that it shortens, because it also replaces CJK compatibility ideographs.
    """
    if unicodedata.is_normalized("NFC", text):
        return text
    return re.sub(r"\S+", _compose_word, text)


def _compose_word(match: re.Match[str]) -> str:
    word = match[0]
    return min(word, unicodedata.normalize("NFC", word), key=len)


def _open_binary(path: Path) -> io.BufferedReader:
    if str(path) == STANDARD_INPUT:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    return _OPENER_BY_SUFFIX.get(path.suffix.lower(), open)(path, "rb")


def _check_signature(first_bytes: bytes, path: Path) -> None:
    for signature, description in _DESCRIPTION_BY_SIGNATURE.items():
        if first_bytes.startswith(signature):
            raise UnsupportedFileError(path, f"is {description}", "convert it to plain text or CSV first")


def _select_encoding(first_bytes: bytes, default: str) -> str:
    for mark, encoding in _ENCODING_BY_BYTE_ORDER_MARK.items():
        if first_bytes.startswith(mark):
            return encoding
    return default
