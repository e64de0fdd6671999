"""Parse-focusing: the phrases of a finished run's consensus, as span scores for training another grammar."""

from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from data_store.batching.batch import Batch
from data_store.embeddings.chunks import get_modelled_positions, get_modelled_words, hash_word
from data_store.errors import TreequorumError
from data_store.trees import Tree, Words
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus


class FocusSpans:
    """The phrases that the consensus of the run at `source_path` gives to the training sentences of `run`.

    Sentences are matched by their case-folded modelled words, so the two runs may differ in their order
    of sentences and in `encoder.drop_punctuation`.

    Raises:
        TreequorumError: The source has none of the training sentences.
    """

    def __init__(self, run: Run, source_path: Path) -> None:
        self._drop_punctuation = run.manifest.settings.encoder.drop_punctuation
        training_keys = {
            self._compute_key(sentence.words)
            for shard in run.training_shards
            for sentence in shard.read_sentences()
        }
        self._spans_by_key: dict[bytes, Int[np.ndarray, "phrases 2"]] = {}
        for parse in iter_consensus(Run(source_path)):
            key = self._compute_key(parse.tree.words)
            if key in training_keys:
                self._spans_by_key[key] = self._project_phrases(parse.tree)
        if not self._spans_by_key:
            raise TreequorumError(f"setting grammar.focus: {source_path} has none of the corpus's sentences")

    def build_span_scores(self, batch: Batch) -> Float[Tensor, "batch first_word last_word"]:
        """Return 1 for each phrase of the source and 0 elsewhere. `batch` must be on the CPU."""
        lengths = batch.lengths.tolist()
        scores = np.zeros((len(lengths), max(lengths), max(lengths)), np.float32)
        for row, word_hashes in enumerate(batch.word_hashes.split(lengths)):
            spans = self._spans_by_key.get(word_hashes.numpy().tobytes())
            if spans is not None:
                scores[row, spans[:, 0], spans[:, 1] - 1] = 1
        return torch.from_numpy(scores)

    def _compute_key(self, words: Words) -> bytes:
        modelled_words = get_modelled_words(words, self._drop_punctuation)
        return np.fromiter(map(hash_word, modelled_words), np.int64).tobytes()

    def _project_phrases(self, tree: Tree) -> Int[np.ndarray, "phrases 2"]:
        """Return the (start, end) among the modelled words of each phrase that has two or more of them."""
        positions = get_modelled_positions(tree.words, self._drop_punctuation)
        all_spans = np.array([(start, end) for start, end, _ in tree.constituents]).reshape(-1, 2)
        spans = np.searchsorted(positions, all_spans)
        return spans[spans[:, 1] - spans[:, 0] > 1]
