"""The word representation that needs no encoder: hashed embeddings of a word's spelling."""

import zlib
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from trainer.runs.run import Run
from trainer.student.batch import StudentBatch
from trainer.student.config import StudentConfig

_PREFIX_LENGTHS = (1, 3, 5)
_SUFFIX_LENGTHS = (1, 2, 3, 4)
_SHAPE_LENGTH = 4
_INITIAL_DEVIATION = 0.1


class CharacterRepresentation(nn.Module):
    """Sums the embeddings of the case-folded word, its prefixes, its suffixes and its shape."""

    def __init__(self, config: StudentConfig, run: Run) -> None:
        super().__init__()
        self.size = config.hidden_size
        self.table = nn.EmbeddingBag(config.hash_buckets, self.size, mode="sum")
        nn.init.normal_(self.table.weight, std=_INITIAL_DEVIATION)

    def forward(self, batch: StudentBatch) -> Float[Tensor, "tokens size"]:
        hashes = np.array([_hash_spelling(word) for example in batch.examples for word in example.words])
        return self.table(torch.from_numpy(hashes % self.table.num_embeddings).to(self.table.weight.device))


@lru_cache(maxsize=1 << 17)
def _hash_spelling(word: str) -> tuple[int, ...]:
    folded = word.casefold()
    shape = "".join(map(_classify_character, word[:_SHAPE_LENGTH]))
    prefixes = [folded[:length] for length in _PREFIX_LENGTHS]
    suffixes = [folded[-length:] for length in _SUFFIX_LENGTHS]
    features = [folded, shape, *prefixes, *suffixes]
    return tuple(zlib.crc32(f"{kind} {feature}".encode()) for kind, feature in enumerate(features))


def _classify_character(character: str) -> str:
    if character.isalpha():
        return "X" if character.isupper() else "x"
    return "d" if character.isdigit() else character
