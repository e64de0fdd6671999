"""The adapter: what adaptation to a corpus changed in a pretrained transformer. It is a fitted file."""

import json
from collections.abc import MutableMapping
from dataclasses import dataclass

import safetensors.torch
import tokenizers
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from data_store.encoders.fitted import ADAPTER_FILE_NAME, read_fitted_file
from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.new_pieces import NewPieces
from data_store.errors import check_format_version
from data_store.run_directory import RunDirectory

FORMAT_VERSION = 1

Factors = tuple[Float[Tensor, "outputs rank"], Float[Tensor, "rank inputs"]]


@dataclass(frozen=True)
class Adapter:
    """Names are keys of the base model's state dict.

    Attributes:
        vocabulary: The pieces that extend the embedding table.
        embedding_name: The name of that table.
        piece_ids: The rows of the extended table that are new or changed.
        embeddings: The values of those rows.
        updates: By a weight's name, two matrices whose product is added to it.
    """

    vocabulary: NewPieces
    embedding_name: str
    piece_ids: Int[Tensor, " pieces"]
    embeddings: Float[Tensor, "pieces dimension"]
    updates: dict[str, Factors]

    @classmethod
    def from_bytes(cls, content: bytes) -> "Adapter":
        tensors = safetensors.torch.load(content)
        notes = json.loads(tensors["notes"].numpy().tobytes())
        check_format_version(ADAPTER_FILE_NAME, notes["format_version"], FORMAT_VERSION)
        encoding = tokenizers.Tokenizer.from_str(json.dumps(notes["encoding"]))
        return cls(
            NewPieces(encoding, notes["first_id"]),
            notes["embedding_name"],
            tensors["piece_ids"],
            tensors["embeddings"],
            {name: (tensors[f"up/{name}"], tensors[f"down/{name}"]) for name in notes["updated_weights"]},
        )

    def to_bytes(self) -> bytes:
        """Return a safetensors file, with weights in float16 and the other values as UTF-8 JSON."""
        notes = {
            "format_version": FORMAT_VERSION,
            "encoding": json.loads(self.vocabulary.encoding.to_str()),
            "first_id": self.vocabulary.first_id,
            "embedding_name": self.embedding_name,
            "updated_weights": list(self.updates),
        }
        tensors = {
            "notes": torch.frombuffer(bytearray(json.dumps(notes).encode()), dtype=torch.uint8),
            "piece_ids": self.piece_ids,
            "embeddings": self.embeddings.half(),
        }
        for name, (up, down) in self.updates.items():
            tensors[f"up/{name}"] = up.half()
            tensors[f"down/{name}"] = down.half()
        return safetensors.torch.save(tensors)

    def apply(self, weights: MutableMapping[str, Tensor]) -> None:
        """Replace the entries of the state dict `weights` that adaptation changed."""
        for name, (up, down) in self.updates.items():
            weight = weights[name]
            weights[name] = weight + (up.float() @ down.float()).to(weight)
        table = weights[self.embedding_name]
        table = nn.functional.pad(table, (0, 0, 0, self.vocabulary.encoding.get_vocab_size()))
        table[self.piece_ids] = self.embeddings.to(table)
        weights[self.embedding_name] = table

    def apply_to_model(self, model: nn.Module) -> None:
        weights = model.state_dict()
        self.apply(weights)
        for name in (*self.updates, self.embedding_name):
            model.get_parameter(name).data = weights[name]


def read_adapter(identity: EncoderIdentity, run_directory: RunDirectory) -> Adapter | None:
    """Return the adapter of a run's encoder, or None if the encoder is not adapted."""
    content = read_fitted_file(identity, run_directory, ADAPTER_FILE_NAME)
    return None if content is None else Adapter.from_bytes(content)
