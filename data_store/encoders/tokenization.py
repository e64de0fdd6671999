"""Split words into the pieces of a Hugging Face tokenizer."""

import copy
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from jaxtyping import Int

from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.new_pieces import NewPieces
from data_store.encoders.xlm_roberta_tokenizer import load_xlm_roberta_tokenizer
from data_store.trees import Words


@dataclass(frozen=True)
class TokenizedSentences:
    """Sentences as pieces, concatenated without padding or special pieces.

    Attributes:
        piece_ids: The vocabulary id of each piece.
        piece_counts: The number of pieces in each word, at least 1.
        word_counts: The number of words in each sentence.
    """

    piece_ids: Int[np.ndarray, " pieces"]
    piece_counts: Int[np.ndarray, " words"]
    word_counts: Int[np.ndarray, " sentences"]

    @property
    def word_offsets(self) -> Int[np.ndarray, " words+1"]:
        """The index of each word's first piece, followed by the number of pieces."""
        return compute_offsets(self.piece_counts)

    @property
    def sentence_offsets(self) -> Int[np.ndarray, " sentences+1"]:
        """The index of each sentence's first piece, followed by the number of pieces."""
        return self.word_offsets[compute_offsets(self.word_counts)]

    def list_word_pieces(self) -> list[list[int]]:
        """Return the piece ids of each word."""
        piece_ids = self.piece_ids.tolist()
        return [piece_ids[start:stop] for start, stop in pairwise(self.word_offsets.tolist())]


def compute_offsets(sizes: Int[np.ndarray, " segments"]) -> Int[np.ndarray, " segments+1"]:
    """Return the start of each of a series of consecutive segments, followed by their total size."""
    return np.concatenate([[0], sizes.cumsum()])


class PieceTokenizer:
    """Tokenizes sentences that are already split into words, and assigns each piece to its word.

    Args:
        new_pieces: The vocabulary of an adapted encoder.

    Attributes:
        prefix_ids: The special pieces before each model input.
        suffix_ids: The special pieces after each model input.
        padding_id: The piece that pads a batch.
        mask_id: The piece that a masked language model predicts, if there is one.
        unknown_id: The piece for text outside the vocabulary, if there is one.
        max_length: The tokenizer's limit on the length of a model input.
    """

    def __init__(self, identity: EncoderIdentity, new_pieces: NewPieces | None = None) -> None:
        self._new_pieces = new_pieces
        self._tokenizer = _load_tokenizer(identity)
        # Only the tokenizers that have a Rust backend report character offsets.
        self._uses_offsets = identity.tokenization == "sentence" and self._tokenizer.is_fast

        probe = self._tokenizer(["a"], return_special_tokens_mask=True)
        (probe_ids,) = probe["input_ids"]
        text_positions = np.flatnonzero(np.logical_not(probe["special_tokens_mask"][0]))
        self.prefix_ids: list[int] = probe_ids[: text_positions[0]]
        self.suffix_ids: list[int] = probe_ids[text_positions[-1] + 1 :]
        self.padding_id: int = self._tokenizer.pad_token_id or 0
        self.max_length: int = self._tokenizer.model_max_length
        self.mask_id: int | None = self._tokenizer.mask_token_id
        self.unknown_id: int | None = self._tokenizer.unk_token_id
        first_text_id = probe_ids[text_positions[0]]
        self._placeholder_id = first_text_id if self.unknown_id is None else self.unknown_id

    def tokenize(self, sentences: Sequence[Words]) -> TokenizedSentences:
        """Return the pieces. A word with none, such as a zero-width space, gets the unknown piece."""
        word_counts = np.fromiter(map(len, sentences), np.int64)
        words = [unicodedata.normalize("NFC", word) for word in chain.from_iterable(sentences)]
        if not words:
            no_pieces = np.zeros(0, np.int64)
            return TokenizedSentences(no_pieces, no_pieces, word_counts)
        if self._uses_offsets:
            piece_ids, piece_counts = self._tokenize_sentences(words, word_counts)
        else:
            piece_ids, piece_counts = self._tokenize_words(words)
        empty_word_offsets = piece_counts.cumsum()[piece_counts == 0]
        piece_ids = np.insert(piece_ids, empty_word_offsets, self._placeholder_id)
        tokenized = TokenizedSentences(piece_ids, piece_counts.clip(min=1), word_counts)
        if self._new_pieces is None:
            return tokenized
        word_pieces = [
            self._new_pieces.select_pieces(word, pretrained_ids, self.unknown_id)
            for word, pretrained_ids in zip(words, tokenized.list_word_pieces(), strict=True)
        ]
        piece_ids = np.fromiter(chain.from_iterable(word_pieces), np.int64)
        return TokenizedSentences(piece_ids, np.fromiter(map(len, word_pieces), np.int64), word_counts)

    def extend(self, new_pieces: NewPieces) -> "PieceTokenizer":
        """Return a tokenizer with `new_pieces`, without loading the pretrained one again."""
        extended = copy.copy(self)
        extended._new_pieces = new_pieces
        return extended

    def list_word_piece_ids(self, id_count: int) -> list[int]:
        """Return the ids below `id_count` of the pieces that are a whole word of letters."""
        texts = [self._tokenizer.decode([piece_id]).strip() for piece_id in range(id_count)]
        words = {piece_id: text for piece_id, text in enumerate(texts) if text.isalpha()}
        word_pieces = self.tokenize([list(words.values())]).list_word_pieces()
        return [piece_id for piece_id, pieces in zip(words, word_pieces, strict=True) if pieces == [piece_id]]

    def count_unknown_words(self, tokenized: TokenizedSentences) -> int:
        """Return the number of words that contain the unknown piece."""
        unknown_positions = np.flatnonzero(tokenized.piece_ids == self.unknown_id)
        word_numbers = np.searchsorted(tokenized.word_offsets, unknown_positions, side="right")
        return len(np.unique(word_numbers))

    def _tokenize_sentences(
        self, words: list[str], word_counts: Int[np.ndarray, " sentences"]
    ) -> tuple[Int[np.ndarray, " pieces"], Int[np.ndarray, " words"]]:
        """Tokenize each sentence as one string. Return the piece ids and each word's piece count."""
        word_boundaries = compute_offsets(word_counts[word_counts > 0])
        words = words.copy()
        for index in word_boundaries[:-1].tolist():
            words[index] = self._strip_deleted_prefix(words[index])
        texts = [" ".join(words[start:stop]) for start, stop in pairwise(word_boundaries.tolist())]
        encoded = self._tokenizer(
            texts, add_special_tokens=False, return_attention_mask=False, return_offsets_mapping=True
        )
        piece_ids = np.fromiter(chain.from_iterable(encoded["input_ids"]), np.int64)

        # Character positions refer to all the texts joined by spaces.
        word_lengths = np.fromiter(map(len, words), np.int64)
        word_starts = compute_offsets(word_lengths + 1)[:-1]
        text_starts = word_starts[word_boundaries[:-1]]
        piece_starts = np.repeat(text_starts, [len(ids) for ids in encoded["input_ids"]])
        piece_starts += np.fromiter((start for start, _ in chain(*encoded["offset_mapping"])), np.int64)

        # A piece that starts at the space between two words belongs to the second.
        word_indices = np.searchsorted(word_starts - 1, piece_starts, side="right") - 1
        return piece_ids, np.bincount(word_indices, minlength=len(words))

    def _strip_deleted_prefix(self, word: str) -> str:
        """Remove the leading characters that the normalizer would delete, such as control characters.

        SentencePiece's normalizer reports wrong offsets for a whole text if it deletes the first character.
        """
        normalizer = self._tokenizer.backend_tokenizer.normalizer
        while word and normalizer is not None and not normalizer.normalize_str(word[0]):
            word = word[1:]
        return word

    def _tokenize_words(
        self, words: list[str]
    ) -> tuple[Int[np.ndarray, " pieces"], Int[np.ndarray, " words"]]:
        """Tokenize each word in isolation. Return the piece ids and each word's piece count."""
        encoded = self._tokenizer(
            [[word] for word in words], is_split_into_words=True, add_special_tokens=False
        )
        piece_ids = np.fromiter(chain.from_iterable(encoded["input_ids"]), np.int64)
        return piece_ids, np.fromiter(map(len, encoded["input_ids"]), np.int64)


def _load_tokenizer(identity: EncoderIdentity) -> Any:
    if identity.tokenization == "sentence" and (tokenizer := load_xlm_roberta_tokenizer(identity)):
        return tokenizer
    import transformers

    from data_store.encoders.pretrained import load_pretrained

    options = {"add_prefix_space": True} if identity.tokenization == "word" else {}

    def load(name: str, **hub_options: Any) -> Any:
        # With `split_special_tokens`, a corpus word such as "<s>" is ordinary text.
        loaded = transformers.AutoTokenizer.from_pretrained(
            name, split_special_tokens=True, **options, **hub_options
        )
        # Without its files, transformers builds a tokenizer that has only the special pieces.
        if len(loaded) <= len(loaded.all_special_ids) + 1:
            raise OSError("the tokenizer files are missing")
        return loaded

    return load_pretrained(identity, load)
