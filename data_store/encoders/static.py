"""One vector a word type, from fastText's `.vec`, GloVe's text, or word2vec's text and binary files."""

import gzip
import logging
import mmap
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from data_store.encoders.base import EncoderContext, EncoderOutput
from data_store.errors import TreequorumError
from data_store.io.lines import compose_characters
from data_store.trees import Words

logger = logging.getLogger(__name__)

_REPLACEMENT_CHARACTER = "\ufffd"


class StaticVectors:
    """Looks up each word as written, then in lower case. An unknown word gets the mean vector."""

    def __init__(self, path: Path) -> None:
        is_binary = path.name.lower().removesuffix(".gz").endswith(".bin")
        entries = _read_binary_entries(path) if is_binary else _read_text_entries(path)
        self._vectors: dict[str, np.ndarray] = {}
        try:
            for word, vector in entries:
                self._vectors.setdefault(word, vector)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise TreequorumError(f"{path}: is not a complete gzip file ({error})") from error
        if not self._vectors:
            raise TreequorumError(f"{path}: holds no vectors")
        self._mean = sum(self._vectors.values(), np.zeros(1)) / len(self._vectors)
        # word2vec truncates long words at a byte limit, which can split a character.
        undecodable_count = sum(_REPLACEMENT_CHARACTER in word for word in self._vectors)
        if undecodable_count:
            logger.warning(
                "%s: %d of %d words are not valid UTF-8", path, undecodable_count, len(self._vectors)
            )

    def encode(self, sentences: Sequence[Words], first_index: int) -> EncoderOutput:
        rows = [self._get_vector(word) for word in chain.from_iterable(sentences)]
        vectors = np.array(rows).reshape(-1, len(self._mean))
        return EncoderOutput.from_word_vectors(vectors, sum(row is self._mean for row in rows))

    def _get_vector(self, word: str) -> np.ndarray:
        if word in self._vectors:
            return self._vectors[word]
        return self._vectors.get(word.lower(), self._mean)


def load_encoder(context: EncoderContext) -> StaticVectors:
    return StaticVectors(Path(context.identity.name))


def _is_gzip_path(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _read_text_entries(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each word and its vector. The header line `word_count dimension` is optional."""
    open_file = gzip.open if _is_gzip_path(path) else open
    dimension = 0
    with open_file(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, start=1):
            # Only ASCII white space separates fields: fastText has the no-break space as a word.
            text = compose_characters(line).rstrip("\n").replace("\t", " ")
            fields = [field for field in text.split(" ") if field]
            if not fields:
                continue
            if not dimension and len(fields) == 2 and all(field.isdecimal() for field in fields):
                dimension = int(fields[1])
                continue
            dimension = dimension or len(fields) - 1
            try:
                yield _parse_entry(fields, dimension)
            except ValueError:
                expected = f"{dimension} numbers" if dimension else "its vector"
                raise TreequorumError(f"{path}:{line_number}: expected a word and {expected}") from None


def _parse_entry(fields: list[str], dimension: int) -> tuple[str, np.ndarray]:
    """Parse the last `dimension` fields as the vector. The word may contain spaces, as in GloVe."""
    if not 0 < dimension < len(fields):
        raise ValueError("too few fields")
    return " ".join(fields[:-dimension]), np.array(fields[-dimension:], np.float32)


def _read_binary_entries(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each word and its vector from a word2vec binary file."""
    try:
        content: bytes | mmap.mmap
        with path.open("rb") as file:
            if _is_gzip_path(path):
                content = gzip.decompress(file.read())
            else:
                content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        word_start = content.find(b"\n") + 1
        word_count, dimension = map(int, content[:word_start].split())
        for _ in range(word_count):
            word_stop = content.find(b" ", word_start)
            if word_stop < 0:
                raise ValueError("fewer words than the header declares")
            word = content[word_start:word_stop].lstrip(b"\n").decode(errors="replace")
            vector = np.frombuffer(content, "<f4", count=dimension, offset=word_stop + 1)
            yield compose_characters(word), vector
            word_start = word_stop + 1 + vector.nbytes
    except ValueError as error:
        raise TreequorumError(
            f"{path}: is not a complete word2vec binary file; for fastText, pass the .vec file"
        ) from error
