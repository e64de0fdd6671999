"""Parse sentences with several seeds of a run and merge their trees."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from data_store.batching.batch import Batch, batch_by_length
from data_store.devices import flush_denormals, get_default_device
from data_store.embeddings.chunks import EmbeddedChunk
from data_store.errors import CorruptFileError
from data_store.io.garbage_collection import disable_gc
from data_store.threads import map_in_threads
from data_store.trees import Tree, Words
from data_store.trees.punctuation import raise_punctuation
from evaluation.consensus.categories import SharedCategories
from evaluation.consensus.paired_marks import penalize_crossing_spans
from evaluation.consensus.parse import Parse
from evaluation.consensus.votes import ConsensusTree, SpanVotes, build_trees, build_unlabeled_trees
from trainer.config.model_registry import get_family
from trainer.config.schema import Settings
from trainer.inference.cluster_labels import label_by_clusters
from trainer.inference.modelled_text import EnsemblePrediction, ModelledText
from trainer.models.base import DecoderOutput, Model
from trainer.runs.ensemble_metadata import Categories, ClusteredCategories
from trainer.runs.model_io import load_model
from trainer.runs.run import Run

if TYPE_CHECKING:
    from jaxtyping import Float

_GPU_CHART_BYTES = 2 * 2**30  # With the CUDA context and the models, a process stays under about 3 GB.
_BYTES_PER_CHART_VALUE = 4 + 8  # A float32 chart stays allocated while it is recomputed in float64.


@dataclass(frozen=True)
class ShardParses:
    """All parses of a shard. Each list has one item per sentence.

    Attributes:
        consensus: The consensus by the run's `parsing.consensus` method.
        pioc: The consensus by PIoC.
        seed_trees: Each seed's trees with that seed's labels.
        seed_dependencies: The trees and heads of each seed that predicts dependencies; `support` is empty.
    """

    consensus: list[Parse]
    pioc: list[Tree]
    seed_trees: dict[int, list[Tree]]
    seed_dependencies: dict[int, list[Parse]]


class _Member(NamedTuple):
    """One seed's model, with the settings that decoding needs."""

    model: Model
    decoder: str
    predicts_heads: bool


class EnsembleParser:
    """Parses embedded sentences with the trained models of `seeds`.

    Args:
        run: The run that holds the models.
        seeds: The members of the ensemble.
        device: Where the models run; by default a usable GPU, else the CPU.
    """

    def __init__(self, run: Run, seeds: Sequence[int], device: torch.device | None = None) -> None:
        settings = run.manifest.settings
        self._run = run
        self._device = get_default_device() if device is None else device
        self._members = {
            seed: _Member(
                load_model(run, seed).to(self._device),
                settings.get_seed_settings(seed).parsing.decoder,
                get_family(settings, seed).predicts_heads,
            )
            for seed in seeds
        }
        self._views = sorted({view for member in self._members.values() for view in member.model.views})
        self._head_seeds = [seed for seed, member in self._members.items() if member.predicts_heads]
        self._drop_punctuation = settings.encoder.drop_punctuation
        self._flatten = settings.parsing.flatten
        # The tree average of a single seed is that seed's tree, whichever decoder chose it.
        self._method = settings.parsing.consensus if len(seeds) > 1 else "tree-average"
        # PIoC trees stay as the paper defines them.
        self._raises_punctuation = settings.parsing.raise_punctuation and settings.parsing.consensus != "pioc"
        self._gpu_pair_count = min(map(compute_gpu_pair_count, settings.list_family_settings()))

    def learn_categories(self, chunks: Sequence[EmbeddedChunk]) -> SharedCategories:
        """Learn the seeds' shared categories from their labels for the consensus trees of `chunks`."""
        trees = [prediction.consensus for chunk in chunks for prediction in self.predict(chunk).values()]
        return SharedCategories.fit(trees, [member.model.labels for member in self._members.values()])

    def parse_modelled_words(self, sentences: Sequence[Words], chunk: EmbeddedChunk) -> list[Tree]:
        """Return the unlabelled consensus over the modelled words of each sentence that has any."""
        text = ModelledText(sentences, self._drop_punctuation)
        predictions = self.predict(chunk)
        trees = [predictions[index].consensus for index in text.modelled_indices]
        return build_unlabeled_trees(text.modelled_words, trees)

    def parse(
        self, sentences: Sequence[Words], chunk: EmbeddedChunk, categories: Categories | None
    ) -> list[Parse]:
        """Return the consensus parse of each sentence.

        Args:
            sentences: All words of each sentence, dropped punctuation included.
            chunk: The embedding of `sentences`.
            categories: The shared categories, or None to keep the labels of an ensemble's only seed.
        """
        predictions = self.predict_text(ModelledText(sentences, self._drop_punctuation), chunk)
        return self.build_parses(sentences, chunk, predictions, categories)

    @disable_gc()
    def build_parses(
        self,
        sentences: Sequence[Words],
        chunk: EmbeddedChunk,
        predictions: dict[int, EnsemblePrediction],
        categories: Categories | None,
    ) -> list[Parse]:
        """Like `parse`, for a caller that already has `predictions = predict(chunk)`."""
        text = ModelledText(sentences, self._drop_punctuation)
        return self._build_consensus(text, chunk, predictions, categories)

    @disable_gc()
    def parse_shard(
        self, sentences: Sequence[Words], chunk: EmbeddedChunk, categories: Categories
    ) -> ShardParses:
        """Like `parse`, but also return the PIoC trees and each seed's parses."""
        text = ModelledText(sentences, self._drop_punctuation)
        predictions = self.predict_text(text, chunk)
        pioc_trees = [predictions[index].votes.decode_pioc(self._flatten) for index in text.modelled_indices]
        seed_trees = {seed: self._build_seed_trees(text, predictions, seed) for seed in self._members}
        seed_dependencies = {
            seed: [
                Parse(tree, support=(), heads=text.merge_heads(index, predictions.get(index), [seed]))
                for index, tree in enumerate(seed_trees[seed])
            ]
            for seed in self._head_seeds
        }
        return ShardParses(
            consensus=self._build_consensus(text, chunk, predictions, categories),
            pioc=self._build_shared_trees(text, chunk, pioc_trees, categories),
            seed_trees=seed_trees,
            seed_dependencies=seed_dependencies,
        )

    def predict_text(self, text: ModelledText, chunk: EmbeddedChunk) -> dict[int, EnsemblePrediction]:
        """Like `predict`. A subclass overrides this to add evidence that needs the words."""
        return self.predict(chunk)

    @disable_gc()
    def predict(self, chunk: EmbeddedChunk) -> dict[int, EnsemblePrediction]:
        """Return the prediction for each sentence that has a modelled word, by its index in `chunk`."""
        if self._device.type == "cuda":
            batches = batch_by_length(chunk.lengths, self._gpu_pair_count)
        else:
            batches = batch_by_length(chunk.lengths)
        predictions: dict[int, EnsemblePrediction] = {}
        for indices in batches:
            batch = Batch.gather([(chunk, index) for index in indices], self._views).to(self._device)
            predictions.update(zip(indices, self._predict_batch(batch), strict=True))
        return predictions

    def _predict_batch(self, batch: Batch) -> Iterator[EnsemblePrediction]:
        def decode_batch(member: _Member) -> DecoderOutput:
            with torch.no_grad(), flush_denormals():
                return member.model.decode(batch, member.decoder)

        member_outputs = map_in_threads(decode_batch, list(self._members.values()), self._device)
        outputs = dict(zip(self._members, member_outputs, strict=True))
        mean_marginals = _compute_mean_marginals(list(outputs.values()))
        for row, word_count in enumerate(batch.lengths.tolist()):
            seed_nodes = {seed: output.nodes[row, : 2 * word_count - 1] for seed, output in outputs.items()}
            seed_heads = {
                seed: output.heads[row, :word_count]
                for seed, output in outputs.items()
                if output.heads is not None
            }
            votes = SpanVotes(word_count, list(seed_nodes.values()))
            span_marginals = mean_marginals[row, :word_count, :word_count]
            consensus = self._decode_consensus(votes, span_marginals)
            yield EnsemblePrediction(votes, consensus, seed_nodes, seed_heads, span_marginals)

    def _decode_consensus(
        self, votes: SpanVotes, mean_marginals: Float[np.ndarray, "first_word last_word"]
    ) -> ConsensusTree:
        if self._method == "tree-average":
            return votes.decode_tree_average()
        if self._method == "pioc":
            return votes.decode_pioc(self._flatten)
        return votes.decode_best_tree(mean_marginals)

    def _build_consensus(
        self,
        text: ModelledText,
        chunk: EmbeddedChunk,
        predictions: dict[int, EnsemblePrediction],
        categories: Categories | None,
    ) -> list[Parse]:
        if categories is None:
            (seed,) = self._members
            trees = self._build_seed_trees(text, predictions, seed)
        else:
            modelled_predictions = [predictions[index] for index in text.modelled_indices]
            consensus_trees = list(map(self._group_paired_marks, text.modelled_words, modelled_predictions))
            trees = self._build_shared_trees(text, chunk, consensus_trees, categories)
        parses = []
        for index, tree in enumerate(trees):
            prediction = predictions.get(index)
            heads = text.merge_heads(index, prediction, self._head_seeds) if self._head_seeds else None
            if prediction is None:
                support: tuple[float, ...] = ()
            elif self._raises_punctuation and categories is not None:
                tree = raise_punctuation(tree)
                support = text.compute_support(index, prediction, tree)
            else:
                support = prediction.consensus.compute_phrase_support()
            # With fewer than two modelled words, the only constituent is the root, which every seed has.
            parses.append(Parse(tree, support or (1.0,), heads=heads))
        return parses

    def _group_paired_marks(self, words: Words, prediction: EnsemblePrediction) -> ConsensusTree:
        """Return the best consensus in which the words between paired brackets form a phrase."""
        penalties = penalize_crossing_spans(words) if self._raises_punctuation else None
        if penalties is None:
            return prediction.consensus
        is_posterior = self._method == "posterior-average"
        scores = prediction.span_marginals if is_posterior else prediction.votes.count_votes()
        return prediction.votes.decode_best_tree(scores + penalties)

    def _build_shared_trees(
        self, text: ModelledText, chunk: EmbeddedChunk, trees: Sequence[ConsensusTree], categories: Categories
    ) -> list[Tree]:
        """Label the consensus `trees` of the modelled sentences, and return a tree for every sentence."""
        if isinstance(categories, ClusteredCategories):
            unlabeled_trees = build_unlabeled_trees(text.modelled_words, trees)
            return text.restore_trees(label_by_clusters(self._run, categories, chunk, unlabeled_trees))
        label_counts = [len(member.model.labels) for member in self._members.values()]
        if categories.sizes != label_counts:
            raise CorruptFileError(
                f"{self._run.ensemble_metadata_path}: is damaged (categories.sizes is {categories.sizes}, "
                f"but the seeds' label counts are {label_counts})"
            )
        return text.restore_trees(categories.build_trees(text.modelled_words, trees))

    def _build_seed_trees(
        self, text: ModelledText, predictions: dict[int, EnsemblePrediction], seed: int
    ) -> list[Tree]:
        """Return the tree of `seed` for every sentence, with that seed's labels."""
        if not predictions:
            return text.restore_trees([])
        nodes = np.concatenate([predictions[index].seed_nodes[seed] for index in text.modelled_indices])
        label_names = np.array(self._members[seed].model.labels, object)
        return text.restore_trees(build_trees(text.modelled_words, nodes[:, :2], label_names[nodes[:, 2]]))


def compute_gpu_pair_count(settings: Settings) -> int:
    """Return how many word pairs (sentences times the squared length) a batch may have on a GPU.

    Each batch launches kernels for every span width, so batches should be as large as memory allows.

    Args:
        settings: The settings of one model family.
    """
    grammar = settings.grammar
    symbol_count = settings.count_rule_table_symbols()
    if symbol_count:
        # Half of the word pairs are spans, and each span has a score for every pair of child symbols.
        # Inside values, two outside charts, parent gradients and marginals have one value per symbol.
        values_per_pair = symbol_count**2 // 2 + 5 * symbol_count
    else:
        # A factored chart has inside and outside values for each state and side, and their temporaries.
        state_count = max(grammar.rank, grammar.categories)
        values_per_pair = 6 * state_count + 3 * grammar.categories
    return _GPU_CHART_BYTES // (_BYTES_PER_CHART_VALUE * values_per_pair)


def _compute_mean_marginals(outputs: Sequence[DecoderOutput]) -> Float[np.ndarray, "batch words words"]:
    """Average the seeds' span marginals in float64, adding them in the order of `outputs`."""
    total = np.zeros(outputs[0].span_marginals.shape)
    for output in outputs:
        total += output.span_marginals
    return total / len(outputs)
