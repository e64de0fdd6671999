"""Induce a Turkish grammar from words alone, and score its trees against a treebank.

Usage: python examples/demo.py runs/demo

The sentences and gold trees are the Wikipedia part of Google's Turkish Web Treebank (Apache-2.0).
"""

import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

import treequorum
from treequorum.display.tables import build_score_table

SENTENCE_COUNT = 1_500
EXAMPLE_COUNT = 3
EXAMPLE_LENGTHS = range(6, 9)
INNER_SEGMENT_RELATION = "ig"
"""The relation of every segment of a word except the last, which has the word's tag and head."""


class Word(NamedTuple):
    form: str
    tag: str
    head_segment_id: str


def write_treebank(path: Path) -> None:
    """Write the first `SENTENCE_COUNT` sentences of the installed treebank to `path` as CoNLL-U."""
    source_path = Path(str(distribution("turkish-treebanks").locate_file("data/wiki.conllu")))
    sentences = source_path.read_text(encoding="utf-8").strip().split("\n\n")[:SENTENCE_COUNT]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(map(merge_segments, sentences)), encoding="utf-8")


def merge_segments(sentence: str) -> str:
    """Rewrite a CoNLL-U sentence with whole words. The treebank splits words at derivational suffixes."""
    words: list[Word] = []
    word_ids = {"0": 0}  # The ID of the word that contains each segment. ID 0 is the root.
    form = ""
    for line in sentence.splitlines():
        if line.startswith("#"):
            continue
        segment_id, segment_form, _, tag, _, _, head_segment_id, relation, *_ = line.split("\t")
        word_ids[segment_id] = len(words) + 1
        form += segment_form
        if relation != INNER_SEGMENT_RELATION:
            words.append(Word(form, tag, head_segment_id))
            form = ""
    rows = [
        f"{word_id}\t{word.form}\t_\t{word.tag}\t_\t_\t{word_ids[word.head_segment_id]}\t_\t_\t_\n"
        for word_id, word in enumerate(words, start=1)
    ]
    return "".join(rows) + "\n"


def main(run_directory: Path) -> None:
    treebank_path = run_directory.with_suffix(".conllu")
    write_treebank(treebank_path)
    grammar = treequorum.induce(treebank_path, run_directory)  # Training sees only the words.
    short_parses = [parse for parse in grammar.trees if len(parse.tree.words) in EXAMPLE_LENGTHS]
    for parse in short_parses[:EXAMPLE_COUNT]:
        parse.to_nltk().pretty_print(unicodelines=True)
    Console(highlight=False).print(build_score_table(grammar.metrics))
    print(f"Open {run_directory / 'report.html'} to explore the grammar.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
