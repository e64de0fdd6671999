"""Pieces that are learned from a corpus, for words that a pretrained tokenizer splits badly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import tokenizers

WORD_START = "▁"
_MIN_MERGE_COUNT = 3
_MAX_PIECE_COUNT = 8_000


@dataclass(frozen=True)
class NewPieces:
    """A byte-pair encoding whose pieces follow the pretrained ones in the embedding table.

    Attributes:
        first_id: The number of rows in the pretrained embedding table.
    """

    encoding: tokenizers.Tokenizer
    first_id: int

    @classmethod
    def from_word_counts(cls, word_counts: Mapping[str, int], first_id: int) -> "NewPieces":
        encoding = tokenizers.Tokenizer(tokenizers.models.BPE())
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=_MAX_PIECE_COUNT, min_frequency=_MIN_MERGE_COUNT, show_progress=False
        )
        words = (WORD_START + word for word, count in word_counts.items() for _ in range(count))
        encoding.train_from_iterator(words, trainer)
        return cls(encoding, first_id)

    def list_spellings(self) -> list[str]:
        """Return the text of each piece, in the order of the ids."""
        vocabulary = self.encoding.get_vocab()
        return sorted(vocabulary, key=vocabulary.__getitem__)

    def select_pieces(
        self, word: str, pretrained_ids: Sequence[int], unknown_id: int | None
    ) -> Sequence[int]:
        """Return new pieces if `pretrained_ids` has an unknown piece, or if one replaces several."""
        spelling = WORD_START + word
        if unknown_id in pretrained_ids:
            encoded = self.encoding.encode(spelling)
            # The encoding skips the characters that its corpus lacked.
            if "".join(encoded.tokens) == spelling:
                return [self.first_id + index for index in encoded.ids]
        elif len(pretrained_ids) > 1 and (index := self.encoding.token_to_id(spelling)) is not None:
            return [self.first_id + index]
        return pretrained_ids
