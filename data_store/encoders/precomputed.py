"""Vectors that another tool wrote to HDF5 with one dataset a sentence, as ELMo's tools do."""

import json
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from jaxtyping import Float

from data_store.encoders.base import EncoderContext, EncoderOutput
from data_store.errors import TreequorumError
from data_store.formats.text import decode_penn_escapes
from data_store.io.lines import compose_characters
from data_store.trees import Words

_INDEX_DATASET = "sentence_to_index"


class PrecomputedVectors:
    """Reads datasets of shape `[words, dimension]`, or `[layers, words, dimension]` averaged over layers."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = h5py.File(path, "r")
        except OSError as error:
            raise TreequorumError(f"{path}: is not an HDF5 file") from error
        dataset_names = [name for name in self._file if name != _INDEX_DATASET]
        if not dataset_names:
            raise TreequorumError(f"{path}: holds no vectors")
        self._dimension = self._file[dataset_names[0]].shape[-1]
        self._dataset_names_by_text = {
            _normalize_text(text): str(name) for text, name in self._read_index(dataset_names).items()
        }

    def encode(self, sentences: Sequence[Words], first_index: int) -> EncoderOutput:
        arrays = [np.empty((0, self._dimension))]
        for sentence_index, words in enumerate(sentences, start=first_index):
            if words:
                arrays.append(self._read_vectors(words, sentence_index))
        return EncoderOutput.from_word_vectors(np.concatenate(arrays))

    def _read_index(self, dataset_names: list[str]) -> dict[str, str]:
        """Map sentence texts to dataset names. The result is empty if the names are sentence indices."""
        if _INDEX_DATASET in self._file:  # AllenNLP
            return json.loads(self._file[_INDEX_DATASET][0])
        if all(name.isdecimal() for name in dataset_names):
            return {}
        # ELMoForManyLangs names a dataset by its escaped words.
        return {name.replace("$period$", ".").replace("$backslash$", "/"): name for name in dataset_names}

    def _read_vectors(self, words: Words, sentence_index: int) -> Float[np.ndarray, "words dimension"]:
        text = _normalize_text(" ".join(words))
        name = self._dataset_names_by_text.get(text) if self._dataset_names_by_text else str(sentence_index)
        if name is None or name not in self._file:
            raise TreequorumError(
                f"{self._path}: has no vectors for sentence {sentence_index + 1} ({text[:40]} ...)"
            )
        vectors = self._file[name][()]
        if vectors.ndim == 3:
            vectors = vectors.mean(axis=0)
        if vectors.shape != (len(words), self._dimension):
            raise TreequorumError(
                f"{self._path}: sentence {sentence_index + 1} has {len(words)} words, "
                f"but its vectors have shape {list(vectors.shape)}"
            )
        return vectors


def _normalize_text(text: str) -> str:
    """Apply the text readers' normalization, so that a dataset's name matches its sentence."""
    return " ".join(decode_penn_escapes(compose_characters(text)).split())


def load_encoder(context: EncoderContext) -> PrecomputedVectors:
    return PrecomputedVectors(Path(context.identity.name))
