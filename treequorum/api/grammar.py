"""`Grammar`: a finished run, loaded for parsing, scoring and sampling in this process."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from data_store.embeddings.chunks import EmbeddedChunk, get_modelled_words, iter_chunks
from data_store.embeddings.embed import embed_sentences
from data_store.encoders.base import Encoder
from data_store.encoders.null import NullEncoder
from data_store.encoders.registry import open_encoder, release_encoders
from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.trees import Sentence, Tree
from evaluation.consensus.flattening import flatten_parse
from evaluation.consensus.parse import Parse
from trainer.inference.bundle import write_bundle
from trainer.runs.archive import open_run
from trainer.runs.category_names import CategoryNames, iter_named_consensus, read_category_names
from trainer.runs.ensemble_metadata import check_seed, read_ensemble_metadata
from trainer.runs.metrics import read_metrics
from trainer.runs.run import Run
from trainer.runs.seed_names import infer_seed_names
from trainer.student.cross_validation import CrossValidation, read_cross_validation
from trainer.student.reading import read_constraints
from treequorum.api.inputs import File, Text, iter_sentences

# These modules import torch, which reading a run's stored results does not need.
if TYPE_CHECKING:
    import torch

    from trainer.inference.seed_grammar import Score, SeedGrammar
    from trainer.student.loading import Parser

_IMPORTING_PROCESS_ID = os.getpid()


class ReadKeywords(TypedDict, total=False):
    """The keyword arguments that control how input is read: the fields of `ReadOptions`."""

    encoding: str
    format: str | None
    text_column: str | None
    tokenize: bool
    raw: bool


def load(path: File, *, encoder: File | None = None, device: str | None = None) -> "Grammar":
    """Open a finished run or an exported bundle. No code is run from it, and no Ray is started.

    Args:
        path: The directory of the run or bundle, or a bundle's `.zip` file.
        encoder: The current path of the run's vector file or model directory, if it has moved.
        device: `cpu` or `cuda`, for the encoder and the parser. By default, a GPU if one is usable.
    """
    return Grammar(open_run(Path(path).absolute()).bind_encoder_path(encoder), device)


class Grammar:
    """The trained seeds of one run. `induce` and `load` return it.

    A `sentences` argument is a file, or a list of `Path`s, of strings with spaces between their words,
    or of lists of words. `read_options` are `encoding`, `format`, `text_column`, `tokenize` and `raw`,
    which work as the flags of the same names do.
    """

    def __init__(self, run: Run, device: str | None = None, uses_names: bool = True) -> None:
        self._uses_names = uses_names  # Whether `parse` applies the run's category_names.txt.
        self._run = run
        self._metadata = read_ensemble_metadata(run)
        self._device: torch.device | None = None
        if device is not None:
            from data_store.devices import resolve_device

            self._device = resolve_device(device)
        self._parsers: dict[int | None, Parser] = {}
        self._seed_grammars: dict[int, SeedGrammar] = {}

    def __repr__(self) -> str:
        model = self._run.manifest.settings.model
        return f"Grammar({str(self.path)!r}, model={model!r}, seeds={len(self.seeds)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the run's location, so that `multiprocessing` can send a grammar with each task."""
        device = None if self._device is None else self._device.type
        version = self._run.ensemble_metadata_path.stat().st_mtime_ns
        return _restore_grammar, (self.path, self._run.encoder_path, device, version)

    @property
    def path(self) -> Path:
        """The directory of the run or bundle."""
        return self._run.path

    @property
    def seeds(self) -> list[int]:
        """The seeds in the consensus."""
        return list(self._metadata.seeds)

    @cached_property
    def trees(self) -> list[Parse]:
        """The consensus parse of each sentence of the run's corpus."""
        return list(iter_named_consensus(self._run))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The agreement between the seeds, and the scores if the run has a treebank."""
        return read_metrics(self._run)

    @cached_property
    def cross_validation(self) -> CrossValidation | None:
        """The scores that `refine` measured, or None unless it had at least two sentences."""
        return read_cross_validation(self._run)

    def parse(
        self,
        sentences: Text,
        *,
        seed: int | None = None,
        keep_brackets: bool = False,
        keep_heads: bool = False,
        flatten: bool = False,
        **read_options: Unpack[ReadKeywords],
    ) -> list[Parse]:
        """Return a parse of each sentence.

        Args:
            sentences: The sentences to parse.
            seed: The one seed to parse with, instead of the run's parser.
            keep_brackets: Keep the brackets, labels and tags of a file of trees, and fill in the rest.
            keep_heads: Keep the heads, relations and tags of a CoNLL-U file, and fill in the rest.
            flatten: Keep only the phrases that hold all dependents of their head word.
        """
        parses = self.parse_lazily(
            sentences,
            seed=seed,
            keep_brackets=keep_brackets,
            keep_heads=keep_heads,
            flatten=flatten,
            **read_options,
        )
        return list(parses)

    def parse_lazily(
        self,
        sentences: Text,
        *,
        seed: int | None = None,
        keep_brackets: bool = False,
        keep_heads: bool = False,
        flatten: bool = False,
        **read_options: Unpack[ReadKeywords],
    ) -> Iterator[Parse]:
        """Yield the results of `parse` in constant memory, for a text of any size."""
        if flatten and keep_brackets:
            raise TreequorumError("--flatten would drop brackets that --keep-brackets keeps; choose one")
        names = read_output_names(self._run, seed) if self._uses_names else CategoryNames()
        parser = self._get_parser(seed)
        chunks = self._iter_embedded_chunks(sentences, ReadOptions(**read_options), parser.needs_embedding)
        for chunk, embedded_chunk in chunks:
            constraints = [
                read_constraints(sentence, keep_brackets=keep_brackets, keep_heads=keep_heads)
                for sentence in chunk
                if keep_brackets or keep_heads
            ]
            parses = parser.parse([sentence.words for sentence in chunk], embedded_chunk, constraints)
            if flatten:
                parses = list(map(flatten_parse, parses))
            for sentence, parse in zip(chunk, map(names.rename_parse, parses), strict=True):
                yield replace(parse, identifier=str(sentence.identifier), source=sentence)

    def parse_with_seeds(
        self, sentences: Text, **read_options: Unpack[ReadKeywords]
    ) -> Iterator[tuple[Parse, ...]]:
        """Yield each sentence's parse, followed by that of each seed whose model the run has.

        The text is embedded once.
        """
        names = read_category_names(self._run)
        seeds = [seed for seed in self.seeds if self._run.get_model_path(seed).exists()]
        parsers = [self._get_parser(seed) for seed in (None, *seeds)]
        needs_embedding = any(parser.needs_embedding for parser in parsers)
        chunks = self._iter_embedded_chunks(sentences, ReadOptions(**read_options), needs_embedding)
        for chunk, embedded_chunk in chunks:
            words = [sentence.words for sentence in chunk]
            parses, *seed_parses = (parser.parse(words, embedded_chunk) for parser in parsers)
            yield from zip(map(names.rename_parse, parses), *seed_parses, strict=True)

    def score(
        self,
        sentences: Text,
        *,
        seed: int | None = None,
        best: int = 0,
        surprisal: bool = False,
        **read_options: Unpack[ReadKeywords],
    ) -> list["Score"]:
        """Return each sentence's log probability and tree entropy.

        Args:
            sentences: The sentences to score.
            seed: The seed whose grammar is used; by default the first.
            best: The number of most probable trees to include.
            surprisal: Whether to include each word's surprisal, its depth and its node counts, which needs
                a model that emits words. Without `seed`, the mean surprisal is over all such seeds, and
                the tree is the one that `parse` gives.
        """
        return list(self.score_lazily(sentences, seed=seed, best=best, surprisal=surprisal, **read_options))

    def score_lazily(
        self,
        sentences: Text,
        *,
        seed: int | None = None,
        best: int = 0,
        surprisal: bool = False,
        **read_options: Unpack[ReadKeywords],
    ) -> Iterator["Score"]:
        """Yield the results of `score` in constant memory."""
        _check_at_least("best", best, 0)
        grammar = self._get_seed_grammar(seed)
        for chunk, embedded_chunk in self._iter_scored_chunks(sentences, ReadOptions(**read_options)):
            scores = grammar.score(chunk, embedded_chunk, best, surprisal)
            if surprisal:
                scores = self._add_reading_predictors(scores, chunk, embedded_chunk, seed)
            yield from scores

    def sample(self, count: int, *, seed: int | None = None, random_seed: int | None = None) -> list[Tree]:
        """Sample `count` new sentences, with their trees, from one seed's word-emitting grammar."""
        _check_at_least("count", count, 0)
        return self._get_seed_grammar(seed).sample_sentences(count, np.random.default_rng(random_seed))

    def sample_trees(
        self,
        sentences: Text,
        count: int,
        *,
        seed: int | None = None,
        random_seed: int | None = None,
        **read_options: Unpack[ReadKeywords],
    ) -> Iterator[list[Tree]]:
        """Yield, for each sentence, `count` trees sampled from one seed's posterior."""
        _check_at_least("count", count, 1)
        grammar = self._get_seed_grammar(seed)
        rng = np.random.default_rng(random_seed)
        for chunk, embedded_chunk in self._iter_scored_chunks(sentences, ReadOptions(**read_options)):
            yield from grammar.sample_trees(chunk, embedded_chunk, count, rng)

    def to_nltk_text(self, *, seed: int | None = None, smallest: float = 0.0) -> str:
        """Return one seed's rules for `nltk.PCFG.fromstring`, without those less probable than `smallest`."""
        return "\n".join(self._get_seed_grammar(seed).format_nltk_lines(smallest))

    def save_bundle(self, folder: File) -> None:
        """Copy the weights and settings, which are all that `load` and `parse` need, to a new directory.

        If `folder` ends in `.zip`, the bundle is that one file.
        """
        write_bundle(self._run, Path(folder))

    def _get_parser(self, seed: int | None) -> "Parser":
        from trainer.student.loading import load_parser

        _limit_threads_after_fork()
        if seed not in self._parsers:
            self._parsers[seed] = load_parser(self._run, seed, self._device)
        return self._parsers[seed]

    def _get_seed_grammar(self, seed: int | None) -> "SeedGrammar":
        from trainer.inference.seed_grammar import SeedGrammar

        _limit_threads_after_fork()
        seed = self._resolve_seed(seed)
        if seed not in self._seed_grammars:
            self._seed_grammars[seed] = SeedGrammar(self._run, seed)
        return self._seed_grammars[seed]

    def _add_reading_predictors(
        self, scores: list["Score"], chunk: list[Sentence], embedded_chunk: EmbeddedChunk, seed: int | None
    ) -> list["Score"]:
        from trainer.inference.reading_predictors import add_reading_predictors

        other_grammars = map(self._get_seed_grammar, self.seeds[1:] if seed is None else [])
        parses = self._get_parser(seed).parse([sentence.words for sentence in chunk], embedded_chunk)
        return add_reading_predictors(
            scores,
            [grammar for grammar in other_grammars if grammar.has_surprisal],
            [parse.tree for parse in parses],
            self._run.manifest.settings.encoder.drop_punctuation,
        )

    def _iter_scored_chunks(
        self, text: Text, options: ReadOptions
    ) -> Iterator[tuple[list[Sentence], EmbeddedChunk]]:
        """Like `_iter_embedded_chunks`. A grammar that used the encoder only in training does not load it."""
        return self._iter_embedded_chunks(text, options, self._run.manifest.settings.parses_with_encoder)

    def _resolve_seed(self, seed: int | None) -> int:
        """Return `seed` if the run has it, or the first seed if it is None."""
        if seed is None:
            return self.seeds[0]
        check_seed(self._run, self._metadata, seed)
        return seed

    def _iter_embedded_chunks(
        self, text: Text, options: ReadOptions, needs_vectors: bool | None = None
    ) -> Iterator[tuple[list[Sentence], EmbeddedChunk]]:
        """Yield chunks of sentences with their vectors. A sentence with no identifier gets its number.

        Args:
            needs_vectors: Whether to run the encoder; by default, if the seeds read its output.
        """
        if needs_vectors is None:
            needs_vectors = self._run.manifest.settings.parses_with_encoder
        drop_punctuation = self._run.manifest.settings.encoder.drop_punctuation
        sentences = (
            replace(sentence, identifier=sentence.identifier or str(number))
            for number, sentence in enumerate(iter_sentences(text, options), start=1)
        )
        first_index = 0
        for chunk in iter_chunks(sentences):
            modelled_words = [get_modelled_words(sentence.words, drop_punctuation) for sentence in chunk]
            encoder = self._encoder if needs_vectors else NullEncoder()
            embedded_chunk, _ = embed_sentences(encoder, modelled_words, first_index)
            yield chunk, embedded_chunk
            first_index += len(chunk)

    @cached_property
    def _encoder(self) -> Encoder:
        identity = self._run.manifest.encoder
        if identity.kind == "precomputed" and self._run.encoder_path is None:
            raise TreequorumError(
                f"{self.path}: was trained on precomputed vectors; pass the new text's vectors with --encoder"
            )
        release_encoders()  # A cached encoder may belong to an earlier run at the same path.
        return open_encoder(self._run.locate_encoder(), self.path, self._device)


@lru_cache(maxsize=4)
def _restore_grammar(path: Path, encoder_path: str | None, device: str | None, version: int) -> Grammar:
    """A worker process loads the models once for each `version` of a run, not once for each task."""
    return Grammar(Run(path, encoder_path), device)


def _limit_threads_after_fork() -> None:
    """A forked process has no copy of OpenMP's threads, and would wait for them forever."""
    import torch

    if os.getpid() != _IMPORTING_PROCESS_ID:
        torch.set_num_threads(1)


def read_output_names(run: Run, seed: int | None) -> CategoryNames:
    """Return the names of the categories in the parses of `run`, or of its `seed`."""
    check_seed(run, read_ensemble_metadata(run), seed)
    return read_category_names(run) if seed is None else infer_seed_names(run, seed)


def _check_at_least(name: str, value: int, minimum: int) -> None:
    if value < minimum:
        raise TreequorumError(f"{name} must be at least {minimum}, not {value}")
