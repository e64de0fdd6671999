"""A finished run's corpus as examples, with its induced parses and its stored vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from data_store.embeddings.chunks import EmbeddedChunk, get_modelled_words, iter_chunks
from data_store.embeddings.embed import embed_sentences
from data_store.embeddings.shards import read_shard
from data_store.embeddings.store import Shard
from data_store.encoders.base import Encoder
from data_store.encoders.registry import open_encoder
from data_store.trees import Sentence, Words
from evaluation.consensus.parse import Parse
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus
from trainer.student.examples import Example
from trainer.student.loading import load_head_finder, load_induced_parser

if TYPE_CHECKING:
    import torch


class RunCorpus:
    """Reads the corpus chunk by chunk. Only a chunk that has no intact shard is embedded."""

    def __init__(self, run: Run, device: torch.device) -> None:
        self.head_finder = load_head_finder(run)
        self._run = run
        self._device = device
        self._retained_chunks: dict[int, EmbeddedChunk] = {}

    def iter_chunks(self) -> Iterator[list[Example]]:
        """Yield the examples of each chunk, in order and in constant memory."""
        for first_index, parses in self._iter_parse_chunks():
            yield self._create_examples(parses, self._load_chunk(first_index, parses))

    def sample_examples(self, word_count: int) -> list[Example]:
        """Return sentences from all over the corpus that have about `word_count` words in total."""
        sizes = [sum(len(parse.tree.words) for parse in parses) for _, parses in self._iter_parse_chunks()]
        # Reading a few sentences from every chunk of a large corpus would embed all of it.
        chunk_stride = max(1, sum(sizes) // (4 * word_count))
        fraction = min(1.0, word_count / sum(sizes[::chunk_stride]))
        examples = []
        for first_index, parses in islice(self._iter_parse_chunks(), 0, None, chunk_stride):
            self._retained_chunks[first_index] = self._load_chunk(first_index, parses)
            examples += self._create_examples(parses, self._retained_chunks[first_index])
        return [example for index, example in enumerate(examples) if index * fraction % 1 < fraction]

    def find_examples(self, sentences: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], Example]:
        """Return the first example in the corpus for each of `sentences` that it has."""
        missing = set(sentences)
        examples = {}
        for first_index, parses in self._iter_parse_chunks():
            if missing.isdisjoint(parse.tree.words for parse in parses):
                continue
            for example in self._create_examples(parses, self._load_chunk(first_index, parses)):
                if example.words in missing:
                    missing.remove(example.words)
                    examples[tuple(example.words)] = example
        return examples

    def create_examples(self, sentences: Sequence[Words]) -> list[Example]:
        """Embed and parse `sentences`, which need not be in the corpus."""
        parser = load_induced_parser(self._run, self._device)
        examples = []
        for group in iter_chunks(Sentence(tuple(words), "", 0) for words in sentences):
            group_words = [sentence.words for sentence in group]
            chunk = self._embed_sentences(group_words, first_index=0)
            examples += self._create_examples(parser.parse(group_words, chunk), chunk)
        return examples

    def _iter_parse_chunks(self) -> Iterator[tuple[int, list[Parse]]]:
        """Yield the index of each chunk's first sentence, and its induced parses."""
        parses = iter_consensus(self._run, self._run.induced_spans_path)
        parses_by_line: dict[int, Parse] = {}

        def iter_sentences() -> Iterator[Sentence]:
            for index, parse in enumerate(parses):
                parses_by_line[index] = parse
                yield Sentence(parse.tree.words, "", index)

        for chunk in iter_chunks(iter_sentences()):
            yield chunk[0].line, [parses_by_line.pop(sentence.line) for sentence in chunk]

    def _load_chunk(self, first_index: int, parses: Sequence[Parse]) -> EmbeddedChunk:
        if first_index in self._retained_chunks:
            return self._retained_chunks[first_index]
        shard = self._stored_shards.get(first_index)
        if shard is not None:
            chunk = read_shard(shard.path)
            if len(chunk.lengths) == len(parses):
                return chunk
        return self._embed_sentences([parse.tree.words for parse in parses], first_index)

    def _embed_sentences(self, sentences: Sequence[Words], first_index: int) -> EmbeddedChunk:
        drop_punctuation = self._run.manifest.settings.encoder.drop_punctuation
        modelled_words = [get_modelled_words(words, drop_punctuation) for words in sentences]
        return embed_sentences(self._encoder, modelled_words, first_index)[0]

    def _create_examples(self, parses: Sequence[Parse], chunk: EmbeddedChunk) -> list[Example]:
        parses = self.head_finder.add_heads(parses, chunk)  # Version 0.1.0 stored no heads.
        return [
            Example(parse.tree.words, induced=parse, chunk=chunk, index=index)
            for index, parse in enumerate(parses)
        ]

    @cached_property
    def _stored_shards(self) -> dict[int, Shard]:
        run = self._run
        if not run.manifest.store or not run.store_path.is_dir():
            return {}
        return {shard.text.first_sentence: shard for shard in run.training_shards if shard.is_intact()}

    @cached_property
    def _encoder(self) -> Encoder:
        return open_encoder(self._run.locate_encoder(), self._run.path, self._device)
