"""The mapping from a batch's word hashes to vocabulary indices."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from jaxtyping import Int
from torch import Tensor, nn

from data_store.batching.batch import Batch
from data_store.embeddings.chunks import hash_word

_NUMBER_PATTERN = re.compile(r"\d[\d,.]*")
_NUMBER_SYMBOL = "N"  # No case-folded word contains it.


def select_words(
    word_counts: Mapping[str, int], max_size: int, min_count: int, fold_digits: bool
) -> tuple[list[str], dict[str, int]]:
    """Return the vocabulary's entries, the most frequent first, and the entry index of each known word.

    Args:
        word_counts: The count of each case-folded word.
        max_size: The maximum number of entries.
        min_count: The minimum count of an entry.
        fold_digits: Whether words that differ only in their numbers share an entry, such as `N-year`.
    """
    entry_by_word = {
        word: _NUMBER_PATTERN.sub(_NUMBER_SYMBOL, word) if fold_digits else word for word in word_counts
    }
    entry_counts = Counter[str]()
    for word, entry in entry_by_word.items():
        entry_counts[entry] += word_counts[word]
    entries = [entry for entry, count in entry_counts.most_common(max_size) if count >= min_count]
    indices = {entry: index for index, entry in enumerate(entries)}
    return entries, {word: indices[entry] for word, entry in entry_by_word.items() if entry in indices}


class Vocabulary(nn.Module):
    """Maps each of `words` to its index, and all other words to the last index, `unknown_index`.

    Args:
        words: The index of each word, or the words in the order of their indices.
    """

    sorted_hashes: Int[Tensor, " vocabulary"]
    word_indices: Int[Tensor, " vocabulary"]

    def __init__(self, words: Mapping[str, int] | Sequence[str]) -> None:
        super().__init__()
        indices = list(words.values() if isinstance(words, Mapping) else range(len(words)))
        self.unknown_index = max(indices, default=-1) + 1
        self.size = self.unknown_index + 1
        sentinel = torch.iinfo(torch.int64).max  # Keeps every result of `searchsorted` in bounds.
        sorted_hashes, order = torch.tensor([*map(hash_word, words), sentinel]).sort()
        self.register_buffer("sorted_hashes", sorted_hashes)
        self.register_buffer("word_indices", torch.tensor([*indices, self.unknown_index])[order])

    def forward(self, batch: Batch) -> Int[Tensor, " tokens"]:
        positions = torch.searchsorted(self.sorted_hashes, batch.word_hashes)
        is_known = self.sorted_hashes[positions] == batch.word_hashes
        return self.word_indices[positions].where(is_known, self.unknown_index)
