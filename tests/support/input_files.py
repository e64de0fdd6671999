"""Write an input file and read it back."""

from pathlib import Path

from data_store.formats.corpus import read_corpus
from data_store.formats.options import ReadOptions
from data_store.trees import Sentence


def read_content(directory: Path, content: str | bytes, name: str = "a.txt", **options) -> list[Sentence]:
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus([path], ReadOptions(**options))


def read_texts(directory: Path, content: str | bytes, name: str = "a.txt", **options) -> list[str]:
    """Return each sentence of `content` as its words joined by spaces."""
    return [" ".join(sentence.words) for sentence in read_content(directory, content, name, **options)]
