"""Score sentences with one seed's model, sample from it, and export its rules."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import TypeGuard

import numpy as np
import torch
from jaxtyping import Float

from data_store.batching.batch import Batch, batch_by_length
from data_store.embeddings.chunks import EmbeddedChunk, get_modelled_positions, get_modelled_words
from data_store.errors import TreequorumError
from data_store.formats.brackets import read_labeled_brackets
from data_store.io.lines import read_lines
from data_store.threads import map_in_threads
from data_store.trees import EMPTY_TREE, MAX_SENTENCE_WORDS, Sentence, Tree, Words, restore_words
from evaluation.consensus.votes import build_tree
from trainer.charts.decoding.top_down import Node
from trainer.charts.distribution import TreeDistribution
from trainer.charts.headed import MAX_CHART_WORDS
from trainer.charts.potentials import pad_parent_rules
from trainer.config.model_registry import FAMILIES
from trainer.inference.language_model import LanguageModel, RuleTables, renormalize_pcfg
from trainer.inference.nltk_export import UNKNOWN_WORD, estimate_lexicon, format_nltk_grammar
from trainer.inference.spelling import SpellingModel
from trainer.models.base import Model, fork_cpu_generator
from trainer.models.headed import HeadedPCFG
from trainer.models.latent_pcfg import LatentPCFG
from trainer.models.pcfg import PCFG
from trainer.modules.emissions import WordEmissions
from trainer.runs.model_io import load_model
from trainer.runs.run import Run
from trainer.runs.seed_names import infer_seed_names
from trainer.runs.tree_files import check_tree_file

logger = logging.getLogger(__name__)

LATENT_SAMPLE_COUNT = 32
"""The number of latent vectors, drawn from the prior, over which prefix probabilities are averaged."""

_CPU = torch.device("cpu")
_build_spelling_model = lru_cache(maxsize=1)(SpellingModel)  # The seeds of a run usually share one.


@dataclass(frozen=True)
class Score:
    """The figures of one sentence. All are None or empty if the model did not read the sentence.

    That is so for a sentence that is too long, and for one that consists of dropped punctuation.
    """

    identifier: str
    words: tuple[str, ...]
    """The scored words: without punctuation, if the run dropped it."""
    log_probability: float | None
    """In nats. It includes the spelling of unknown words."""
    kind: str
    """What `log_probability` is: `log_probability`, a `lower_bound` on it, or a `log_density` of vectors."""
    entropy: float | None = None
    """The entropy of the sentence's labelled trees in nats, if the model has a table of rules."""
    best_trees: list[tuple[float, Tree]] = field(default_factory=list)
    """Each tree's log probability given the sentence, and the tree."""
    surprisal: list[float] | None = None
    """In bits, for each word and then for the sentence's end. It includes the spelling of unknown words."""
    unknown: list[bool] | None = None
    """Whether each word is missing from the model's vocabulary. None if the model emits vectors."""
    mean_surprisal: list[float] | None = None
    """The mean of `surprisal` over the run's seeds. It and the fields below are given with `surprisal`."""
    depth: list[int] | None = None
    """Each word's centre-embedding depth in the sentence's parse."""
    nodes_opened: list[int] | None = None
    """The number of phrases of the parse that start at each word."""
    nodes_closed: list[int] | None = None
    """The number of phrases of the parse that end at each word."""


class SeedGrammar:
    """One seed's model, on the CPU and in float64, so that every printed digit is reliable."""

    def __init__(self, run: Run, seed: int) -> None:
        self._run = run
        self._seed = seed
        self._model = load_model(run, seed).double()
        self._settings = run.manifest.settings.get_seed_settings(seed)
        self._max_words = MAX_CHART_WORDS if isinstance(self._model, HeadedPCFG) else MAX_SENTENCE_WORDS

    @property
    def has_surprisal(self) -> bool:
        return isinstance(self._model, PCFG) and isinstance(self._model.emissions, WordEmissions)

    def score(
        self, sentences: Sequence[Sentence], chunk: EmbeddedChunk, best: int, surprisal: bool
    ) -> list[Score]:
        """Return a `Score` for each sentence.

        Args:
            sentences: The sentences, each with an identifier.
            chunk: The embeddings of their modelled words.
            best: The number of best trees to list.
            surprisal: Whether to compute each word's surprisal.
        """
        kind = self._get_score_kind()
        if surprisal:
            self._require_word_emissions()
        if best:
            self._require_pcfg("rank trees")

        def score_batch(item: tuple[list[int], Batch]) -> Iterator[tuple[int, Score]]:
            indices, batch = item
            batch_scores = list(self._score_batch([sentences[index] for index in indices], batch, best))
            return zip(indices, batch_scores, strict=True)

        batches = list(self._iter_batches(chunk))
        # The other models seed torch's global generator, which threads would share.
        is_threaded = _has_fixed_rules(self._model)
        results = map_in_threads(score_batch, batches, _CPU) if is_threaded else map(score_batch, batches)
        scores = dict(chain.from_iterable(results))
        if surprisal:
            surprisals = self.compute_surprisals([score.words for score in scores.values()])
            scores = {
                index: replace(score, surprisal=values)
                for (index, score), values in zip(scores.items(), surprisals, strict=True)
            }
        for index, sentence in enumerate(sentences):
            if index not in scores:
                self._warn_if_too_long(sentence, "it gets no score")
                words = sentence.words if len(sentence.words) > self._max_words else ()
                scores[index] = Score(str(sentence.identifier), words, None, kind)
        return [scores[index] for index in range(len(sentences))]

    def compute_surprisals(self, sentences: Sequence[Words]) -> list[list[float]]:
        """Return the surprisal in bits of each of the modelled words of `sentences`, and of their ends."""
        unknown_index = self._require_word_emissions().vocabulary.unknown_index
        indexed_sentences = [
            [self._model.word_indices.get(word.casefold(), unknown_index) for word in words]
            for words in sentences
        ]
        # A latent vector is drawn from the prior, because its posterior depends on the later words.
        component_count = LATENT_SAMPLE_COUNT if isinstance(self._model, LatentPCFG) else 1
        component_prefixes = [
            list(map(language_model.compute_prefix_log_probabilities, indexed_sentences))
            for language_model in self._iter_language_models(component_count, np.random.default_rng(0))
        ]
        surprisals = []
        for words, *prefixes in zip(sentences, *component_prefixes, strict=True):
            mean_prefixes = np.logaddexp.reduce(prefixes) - math.log(component_count)
            log_probabilities = np.diff(mean_prefixes, prepend=0)
            log_probabilities[:-1] += self._score_spellings(words)
            surprisals.append((-log_probabilities / math.log(2)).tolist())
        return surprisals

    def sample_trees(
        self, sentences: Sequence[Sentence], chunk: EmbeddedChunk, count: int, rng: np.random.Generator
    ) -> list[list[Tree]]:
        """Draw `count` trees from each sentence's posterior. One without modelled words gets flat trees."""
        model = self._require_pcfg("sample trees")
        samples: dict[int, list[list[Node]]] = {}
        for indices, batch in self._iter_batches(chunk):
            samples.update(zip(indices, model.compute_posterior(batch).sample(count, rng), strict=True))
        for sentence in sentences:
            self._warn_if_too_long(sentence, "it gets flat trees, which are not samples")
        return [
            [self._build_sentence_tree(sentence.words, nodes) for nodes in samples.get(index, [[]] * count)]
            for index, sentence in enumerate(sentences)
        ]

    def sample_sentences(self, count: int, rng: np.random.Generator) -> list[Tree]:
        """Draw `count` sentences with their trees. An unknown word is written as `UNKNOWN_WORD`."""
        self._require_word_emissions()
        if isinstance(self._model, LatentPCFG):
            samples = [model.sample(1, rng)[0] for model in self._iter_language_models(count, rng)]
        else:
            samples = self._language_model.sample(count, rng)
        vocabulary = [*self._model.known_words, UNKNOWN_WORD]
        return [
            self._build_tree([vocabulary[index] for index in sample.word_indices], sample.nodes)
            for sample in samples
        ]

    def format_nltk_lines(self, min_probability: float) -> Iterator[str]:
        """Return the lines of the grammar in NLTK's format, without rules below `min_probability`.

        If the rules depend on a latent vector, they are those of the zero vector, which is its prior's mean.
        """
        model = self._require_pcfg("export rules")
        if isinstance(model.emissions, WordEmissions):
            words = [*model.known_words, UNKNOWN_WORD]
            tables = self._build_rule_tables()
        else:
            emitter_labels = model.labels[-len(model.emissions.means) :]
            words, lexicon = estimate_lexicon(self._iter_stored_trees(), emitter_labels)
            tables = self._build_rule_tables(lexicon=lexicon)
        labels = self._labels
        if self._settings.grammar.depth:
            copy_count = len(tables.root) // len(labels)
            labels = [f"{label}_{copy}" for copy in range(copy_count) for label in labels]
            tables = renormalize_pcfg(tables)  # The depth bound removes probability mass.
        if isinstance(model, LatentPCFG):
            yield "# These are the rules given a latent vector of zeros, which is the mean of its prior."
        if self._settings.emissions.fold_digits:
            yield "# Write N for each number within a word, as in N-year."
        yield from format_nltk_grammar(labels, words, tables, min_probability)

    def _score_batch(self, sentences: Sequence[Sentence], batch: Batch, best: int) -> Iterator[Score]:
        log_likelihoods, posterior = self._run_model(batch)
        entropies = [None] * len(sentences) if posterior is None else posterior.entropy.tolist()
        best_trees: list[list[tuple[float, Tree]]] = [[] for _ in sentences]
        if best and posterior is not None:
            best_trees = self._find_best_trees(sentences, posterior, best)
        kind = self._get_score_kind()
        emits_words = not self._settings.emissions.reads_vectors
        for row, sentence in enumerate(sentences):
            words = tuple(get_modelled_words(sentence.words, self._settings.encoder.drop_punctuation))
            log_probability = log_likelihoods[row]
            unknown = None
            if emits_words:
                log_probability += sum(self._score_spellings(words))
                unknown = [word.casefold() not in self._model.word_indices for word in words]
            yield Score(
                identifier=str(sentence.identifier),
                words=words,
                log_probability=log_probability,
                kind=kind,
                entropy=entropies[row],
                best_trees=best_trees[row],
                unknown=unknown,
            )

    def _run_model(self, batch: Batch) -> tuple[list[float], TreeDistribution | None]:
        """Return each sentence's log likelihood, and the posterior if the model has a table of rules."""
        model = self._model
        if _has_fixed_rules(model):
            scores = model.compute_scores(batch)
            posterior = model.build_distribution(batch, scores, model.compute_span_scores(batch))
            return model.compute_sentence_losses(batch, scores).log_likelihood.tolist(), posterior
        with fork_cpu_generator(seed=0):  # A lower bound is estimated from a random sample.
            log_likelihoods = model(batch).log_likelihood.tolist()
        return log_likelihoods, model.compute_posterior(batch) if isinstance(model, PCFG) else None

    def _find_best_trees(
        self, sentences: Sequence[Sentence], posterior: TreeDistribution, count: int
    ) -> list[list[tuple[float, Tree]]]:
        rows = zip(sentences, posterior.log_partition.tolist(), posterior.best_trees(count), strict=True)
        return [
            [
                (log_weight - log_partition, self._build_sentence_tree(sentence.words, nodes))
                for log_weight, nodes in ranked_trees
            ]
            for sentence, log_partition, ranked_trees in rows
        ]

    def _score_spellings(self, words: Words) -> list[float]:
        """Return log p(word | its vocabulary entry), which is 0 for a word that has the entry to itself."""
        return [
            self._entry_log_shares.get(word, 0.0)
            if word in self._model.word_indices
            else self._spelling_model.compute_log_probability(word)
            for word in map(str.casefold, words)
        ]

    @cached_property
    def _entry_log_shares(self) -> dict[str, float]:
        """The log relative frequency of each word among those that `fold_digits` gives the same entry."""
        if not self._settings.emissions.fold_digits:
            return {}
        word_counts = self._run.statistics.word_counts
        word_indices = self._model.word_indices
        entry_counts = Counter[int]()
        for word, index in word_indices.items():
            entry_counts[index] += word_counts[word]
        return {
            word: math.log(word_counts[word] / entry_counts[index]) for word, index in word_indices.items()
        }

    @cached_property
    def _spelling_model(self) -> SpellingModel:
        training_words = tuple(self._run.statistics.vocabulary)
        return _build_spelling_model(training_words, frozenset(self._model.word_indices))

    @cached_property
    def _labels(self) -> list[str]:
        """The model's labels, with the names that the user gave to the run's categories."""
        names = infer_seed_names(self._run, self._seed).names
        return [names.get(label, label) for label in self._model.labels]

    @cached_property
    def _language_model(self) -> LanguageModel:
        return LanguageModel(self._build_rule_tables())

    def _iter_language_models(self, count: int, rng: np.random.Generator) -> Iterator[LanguageModel]:
        """Yield `count` grammars. If the model has a latent vector, each grammar draws it from the prior."""
        for _ in range(count):
            if isinstance(self._model, LatentPCFG):
                latent = torch.from_numpy(rng.standard_normal(self._model.latent_size))
                yield LanguageModel(self._build_rule_tables(latent))
            else:
                yield self._language_model

    def _build_rule_tables(
        self,
        latent: Float[torch.Tensor, " latent"] | None = None,
        lexicon: Float[np.ndarray, "emitters vocabulary"] | None = None,
    ) -> RuleTables:
        """`latent` defaults to zeros. `lexicon` is required if and only if the model emits vectors."""
        model = self._model
        assert isinstance(model, PCFG)
        if isinstance(model, LatentPCFG):
            if latent is None:
                latent = torch.zeros(model.latent_size, dtype=torch.float64)
            rules, log_lexicon = model.compute_grammar(latent)
        else:
            rules = model.compute_rules()
            emissions = model.emissions
            log_lexicon = (
                emissions.compute_log_probabilities() if isinstance(emissions, WordEmissions) else None
            )
        if log_lexicon is not None:
            lexicon = log_lexicon.exp().numpy()
        assert lexicon is not None
        return RuleTables(
            root=rules.root.exp().numpy(),
            binary=pad_parent_rules(rules.binary).exp().numpy(),
            lexical=rules.terminal.exp().numpy()[:, None] * lexicon[model.emitter_indices.numpy()],
        )

    def _iter_stored_trees(self) -> Iterator[Tree]:
        """Stream the seed's parses of the run's corpus."""
        path = self._run.get_parses_path(self._seed)
        if not path.exists():
            raise self._build_unsupported_error(
                f"emits vectors, so its lexicon is counted from {path}. That file does not exist, "
                "and a bundle never has it; export from the run instead"
            )
        check_tree_file(self._run, path)
        for sentence in read_labeled_brackets(read_lines(path), str(path)):
            yield sentence.require_tree()

    def _iter_batches(self, chunk: EmbeddedChunk) -> Iterator[tuple[list[int], Batch]]:
        """Yield the sentences that have modelled words, as their indices in `chunk` and a batch."""
        for indices in batch_by_length(np.where(chunk.lengths > self._max_words, 0, chunk.lengths)):
            yield indices, Batch.gather([(chunk, index) for index in indices], self._model.views)

    def _build_sentence_tree(self, words: Words, nodes: list[Node]) -> Tree:
        """Return the tree over all `words`, from `nodes` over the modelled words."""
        positions = get_modelled_positions(words, self._settings.encoder.drop_punctuation)
        tree = self._build_tree([words[position] for position in positions], nodes) if nodes else EMPTY_TREE
        return restore_words(tree, words, positions)

    def _build_tree(self, words: Words, nodes: list[Node]) -> Tree:
        labels = self._labels
        spans = [(start, end) for start, end, _ in nodes]
        return build_tree(words, spans, [labels[category % len(labels)] for _, _, category in nodes])

    def _get_score_kind(self) -> str:
        kind = FAMILIES[self._settings.model].score_name
        if kind is None:
            raise self._build_unsupported_error("assigns no probability to sentences")
        return "log_density" if self._settings.emissions.reads_vectors else kind

    def _require_pcfg(self, purpose: str) -> PCFG:
        if not isinstance(self._model, PCFG):
            raise self._build_unsupported_error(
                f"has no table of rules with which to {purpose}; train --config focused or --model neural"
            )
        return self._model

    def _require_word_emissions(self) -> WordEmissions:
        emissions = self._require_pcfg("predict words").emissions
        if not isinstance(emissions, WordEmissions):
            raise self._build_unsupported_error(
                "emits vectors, not words; contextual vectors see the whole sentence, so they give no "
                "surprisal and no sampled sentences. Train a word-emitting model, such as --config focused"
            )
        return emissions

    def _build_unsupported_error(self, reason: str) -> TreequorumError:
        return TreequorumError(f"seed {self._seed} is a {self._settings.model} model, which {reason}")

    def _warn_if_too_long(self, sentence: Sentence, consequence: str) -> None:
        word_count = len(sentence.words)
        if word_count > self._max_words:
            logger.warning(
                "%s: has %d words, over the limit of %d; %s",
                sentence.location,
                word_count,
                self._max_words,
                consequence,
            )


def _has_fixed_rules(model: Model) -> TypeGuard[PCFG]:
    """Return whether `model` has one table of rules for all sentences."""
    return isinstance(model, PCFG) and not isinstance(model, LatentPCFG)
