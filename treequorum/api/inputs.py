"""Convert the arguments of the Python API to sentences and trees."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat
from pathlib import Path
from typing import Any

from data_store.errors import TreequorumError
from data_store.formats.brackets import read_brackets
from data_store.formats.corpus import CorpusReader
from data_store.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from data_store.formats.text import decode_penn_escapes, split_text
from data_store.io.garbage_collection import disable_gc
from data_store.io.lines import compose_characters
from data_store.trees import Sentence, escape, unescape

File = str | os.PathLike[str]
Text = File | Iterable[Path | str | Sequence[str]]
"""A file, or many items: each a `Path`, a sentence with spaces between its words, or a list of words."""

Trees = File | Iterable[object]
"""A file, or many items: each a `Path`, an `nltk.Tree`, or anything that prints as a tree in brackets."""

# The `path` of sentences and trees that were given as Python objects; their `line` is the item's number.
_SENTENCES_SOURCE = "sentences"
_TREES_SOURCE = "trees"

_NumberedItems = Iterable[tuple[int, Any]]


def iter_sentences(text: Text, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Iterator[Sentence]:
    """Yield the sentences of `text` in order, and log a summary after the last one."""
    reader = CorpusReader(options)
    return reader.stream_sentences(_read_text_items(text, reader, options))


@disable_gc()
def load_trees(trees: Trees, options: ReadOptions = DEFAULT_READ_OPTIONS) -> list[Sentence]:
    """Return the trees of files and of Python objects, in the order given."""
    reader = CorpusReader(options, requires_trees=True)
    sentences = list(reader.stream_sentences(_read_tree_items(trees, reader)))
    if not sentences:
        raise TreequorumError("no trees were given")
    return sentences


def _group_items(argument: Text | Trees) -> Iterator[tuple[type, _NumberedItems]]:
    """Number the items from 1, and group consecutive paths, strings and other objects."""
    items = [Path(argument)] if isinstance(argument, str | os.PathLike) else argument
    return groupby(enumerate(items, start=1), key=lambda numbered_item: _get_item_type(numbered_item[1]))


def _get_item_type(item: object) -> type:
    if isinstance(item, os.PathLike):
        return Path
    return str if isinstance(item, str) else object


def _read_text_items(text: Text, reader: CorpusReader, options: ReadOptions) -> Iterator[Sentence]:
    for item_type, items in _group_items(text):
        if item_type is Path:
            yield from reader.read_paths(path for _, path in items)
            continue
        reader.summary.sources["Python objects"] = None
        if item_type is str:
            yield from reader.check_text(_split_strings(items, options))
        else:
            yield from (_create_sentence(words, number) for number, words in items)


def _split_strings(items: _NumberedItems, options: ReadOptions) -> Iterator[Sentence]:
    for number, text in items:
        sentences = list(split_text(compose_characters(text), _SENTENCES_SOURCE, number, options))
        if not sentences and not options.raw:
            raise TreequorumError(f"{_SENTENCES_SOURCE}:{number}: the sentence is empty")
        yield from sentences


def _create_sentence(item: Any, number: int) -> Sentence:
    location = f"{_SENTENCES_SOURCE}:{number}"
    is_sequence = isinstance(item, Iterable) and not isinstance(item, dict)
    words = list(item) if is_sequence else []
    if not is_sequence or not all(isinstance(word, str) for word in words):
        raise TreequorumError(f"{location}: expected a string, a Path or a list of words, found {item!r:.60}")
    if not words or not all(map(str.strip, words)):
        raise TreequorumError(f"{location}: the sentence or one of its words is empty")
    normalized_words = (decode_penn_escapes(compose_characters(word)) for word in words)
    return Sentence(tuple(normalized_words), _SENTENCES_SOURCE, number)


def _read_tree_items(trees: Trees, reader: CorpusReader) -> Iterator[Sentence]:
    for item_type, items in _group_items([trees] if _is_nltk_tree(trees) else trees):
        if item_type is Path:
            yield from reader.read_paths(path for _, path in items)
            continue
        reader.summary.sources["Python objects"] = None
        numbers, objects = zip(*items, strict=True)
        lines = (compose_characters(_format_brackets(tree)) for tree in objects)
        # Leading blank lines make each tree's line number equal to its item's number.
        yield from read_brackets(chain(repeat("\n", numbers[0] - 1), lines), _TREES_SOURCE)


def _is_nltk_tree(item: object) -> bool:
    """Recognize an `nltk.Tree` without importing NLTK."""
    return isinstance(item, list) and hasattr(item, "label")


def _format_brackets(tree: Any) -> str:
    """Return one tree in brackets. NLTK itself prints parentheses and spaces in leaves unescaped."""
    if not _is_nltk_tree(tree):
        return str(tree)
    parts = []
    stack = [tree]
    while stack:
        node = stack.pop()
        if node is None:
            parts.append(")")
        elif _is_nltk_tree(node):
            parts.append(f" ({_escape_once(str(node.label()))}")
            stack.append(None)
            stack.extend(reversed(node))
        elif isinstance(node, tuple):  # A leaf of a chunk tree.
            word, tag = node
            parts.append(f" ({_escape_once(tag)} {_escape_once(word)})")
        else:
            parts.append(f" {_escape_once(str(node))}")
    return "".join(parts).lstrip()


def _escape_once(token: str) -> str:
    """Escape a token that may be escaped already, as the leaves of `nltk.Tree.fromstring` are."""
    return escape(unescape(token))
