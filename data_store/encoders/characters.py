"""An encoder learned from the corpus, for languages that no pretrained encoder covers.

A word is a bag of hashed features: the word, its shape, its prefixes and its suffixes. Each feature gets
a vector by correspondence analysis of the features of the adjacent words. A word's vector is the
normalized sum of its features' vectors, so unseen words are close to known words with the same affixes.
"""

import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import h5py
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from data_store.encoders.base import EncoderContext, EncoderOutput
from data_store.errors import CorruptFileError, check_format_version
from data_store.io.atomic import write_atomically
from data_store.trees import Words

FORMAT_VERSION = 1
MAX_TRAINING_SENTENCES = 200_000
_DIMENSION = 64
_MAX_AFFIX_LENGTH = 4
_MAX_FEATURE_COUNT = 100_000
_CONTEXT_FEATURE_COUNT = 2_000
_SMOOTHING_COUNT = 10  # Added to each marginal count, so that rare features do not dominate.
_SENTENCE_BOUNDARY = "\n"  # No word consists only of white space.


class CharacterEncoder:
    def __init__(self, table_path: Path) -> None:
        try:
            with h5py.File(table_path, "r") as file:
                check_format_version(table_path, int(file.attrs["format_version"]), FORMAT_VERSION)
                self._features = file["features"][()]
                self._feature_vectors = file["vectors"][()].astype(np.float32)
        except (OSError, KeyError) as error:
            raise CorruptFileError(f"{table_path}: is missing or damaged") from error

    def encode(self, sentences: Sequence[Words], first_index: int) -> EncoderOutput:
        word_types, type_ids = _index_words(chain.from_iterable(sentences))
        feature_matrix = _build_feature_matrix(word_types, self._features)
        type_vectors = feature_matrix @ self._feature_vectors
        type_vectors /= np.maximum(np.linalg.norm(type_vectors, axis=1, keepdims=True), 1e-6)
        is_unknown_type = feature_matrix.getnnz(axis=1) == 0
        return EncoderOutput.from_word_vectors(type_vectors[type_ids], int(is_unknown_type[type_ids].sum()))


def load_encoder(context: EncoderContext) -> CharacterEncoder:
    return CharacterEncoder(context.run_directory.character_table_path)


def train_character_encoder(sentences: Iterable[Words], table_path: Path) -> None:
    """Learn feature vectors from `sentences`, and write the table that `CharacterEncoder` reads."""
    tokens = chain.from_iterable((*words, _SENTENCE_BOUNDARY) for words in sentences)
    word_types, type_ids = _index_words(chain([_SENTENCE_BOUNDARY], tokens))
    all_features = np.unique([feature for word in word_types for feature in _extract_features(word)])
    feature_matrix = _build_feature_matrix(word_types, all_features)

    feature_counts = feature_matrix.T @ np.bincount(type_ids)
    frequent_columns = np.argsort(-feature_counts, kind="stable")[:_MAX_FEATURE_COUNT]
    kept_columns = np.sort(frequent_columns)
    context_matrix = feature_matrix[:, frequent_columns[:_CONTEXT_FEATURE_COUNT]]
    bigram_counts = sparse.csr_matrix(
        (np.ones(len(type_ids) - 1), (type_ids[:-1], type_ids[1:])), shape=(len(word_types), len(word_types))
    )
    right_contexts = bigram_counts @ context_matrix
    left_contexts = bigram_counts.T @ context_matrix
    counts = feature_matrix[:, kept_columns].T @ sparse.hstack([right_contexts, left_contexts]).tocsr()
    vectors = _compute_row_coordinates(counts)

    with write_atomically(table_path) as temporary_path, h5py.File(temporary_path, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.create_dataset("features", data=all_features[kept_columns], fletcher32=True)
        file.create_dataset("vectors", data=vectors.astype(np.float32), fletcher32=True)


def _compute_row_coordinates(counts: sparse.spmatrix) -> Float[np.ndarray, "features dimension"]:
    """Run correspondence analysis on a `[features, contexts]` table of co-occurrence counts."""
    row_scales = 1 / np.sqrt(np.asarray(counts.sum(1)).ravel() + _SMOOTHING_COUNT)
    column_scales = 1 / np.sqrt(np.asarray(counts.sum(0)).ravel() + _SMOOTHING_COUNT)
    scaled_counts = sparse.diags(row_scales) @ counts @ sparse.diags(column_scales)
    left_vectors, singular_values, _ = randomized_svd(scaled_counts, _DIMENSION + 1, random_state=0)
    # The first component measures only frequency.
    return (row_scales[:, None] * left_vectors * singular_values)[:, 1:]


def _index_words(words: Iterable[str]) -> tuple[list[str], Int[np.ndarray, " words"]]:
    """Return the distinct words in order of first occurrence, and each token's index among them."""
    ids_by_word: dict[str, int] = {}
    type_ids = np.array([ids_by_word.setdefault(word, len(ids_by_word)) for word in words], np.int64)
    return list(ids_by_word), type_ids


def _extract_features(word: str) -> list[int]:
    delimited = f"<{word.casefold()}>"
    features = {delimited}
    for affix_length in range(1, _MAX_AFFIX_LENGTH + 1):
        features.add(delimited[: affix_length + 1])
        features.add(delimited[-affix_length - 1 :])
    if word[0].isdigit():
        features.add("digits")
    elif word[0].isupper():
        features.add("capital")
    return sorted(zlib.crc32(feature.encode()) for feature in features)


def _build_feature_matrix(
    word_types: list[str], known_features: Int[np.ndarray, " features"]
) -> sparse.csr_matrix:
    """Return a `[word_types, features]` indicator matrix. `known_features` must be sorted."""
    features_by_type = [_extract_features(word) for word in word_types]
    rows = np.repeat(np.arange(len(word_types)), [len(features) for features in features_by_type])
    features = np.fromiter(chain.from_iterable(features_by_type), np.int64)
    columns = np.searchsorted(known_features, features).clip(max=len(known_features) - 1)
    is_known = known_features[columns] == features
    return sparse.csr_matrix(
        (np.ones(is_known.sum()), (rows[is_known], columns[is_known])),
        shape=(len(word_types), len(known_features)),
    )
