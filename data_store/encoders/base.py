"""The interface that every encoder implements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from data_store.encoders.identity import EncoderIdentity
from data_store.run_directory import RunDirectory
from data_store.trees import Words

if TYPE_CHECKING:
    import torch
    from jaxtyping import Float, Float16, Float64

WORD_VIEW = "word"
"""The only view of an encoder that has no pieces to pool."""

FLOAT16_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class EncoderContext:
    """The argument of each encoder module's `load_encoder`. A `device` of None is the default device."""

    identity: EncoderIdentity
    run_directory: RunDirectory
    device: torch.device | None = None


@dataclass(frozen=True)
class EncoderOutput:
    """An encoder's results for a list of sentences, concatenated without padding.

    Attributes:
        vectors: The word vectors of each view, clipped to the range of float16.
        cohesion: Each sentence's flattened `[first, last]` matrix of span scores, or None if the
            encoder has no attention.
        unknown_word_count: The number of word tokens outside the encoder's vocabulary.
        moments: Optionally, each view's count, sum and sum of squares. A GPU computes them much faster
            than the host.
        attention: Each sentence's flattened `[source, target]` matrix of attention between words, or
            None if the encoder has no attention.
    """

    vectors: dict[str, Float16[np.ndarray, "words dimension"]] = field(default_factory=dict)
    cohesion: Float16[np.ndarray, " word_pairs"] | None = None
    unknown_word_count: int = 0
    moments: dict[str, Float64[np.ndarray, "3 dimension"]] = field(default_factory=dict)
    attention: Float16[np.ndarray, " word_pairs"] | None = None

    @classmethod
    def from_word_vectors(
        cls, vectors: Float[np.ndarray, "words dimension"], unknown_word_count: int = 0
    ) -> EncoderOutput:
        clipped = np.clip(vectors, -FLOAT16_MAX, FLOAT16_MAX)
        return cls({WORD_VIEW: clipped.astype(np.float16)}, unknown_word_count=unknown_word_count)


class Encoder(Protocol):
    def encode(self, sentences: Sequence[Words], first_index: int) -> EncoderOutput:
        """Encode `sentences`, any of which may be empty.

        Args:
            sentences: The words of consecutive sentences.
            first_index: The 0-based index of `sentences[0]` in the corpus.
        """
        ...
