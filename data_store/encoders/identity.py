"""The record of an encoder that runs and embedding stores keep."""

import re
from dataclasses import dataclass
from typing import Literal

HUB = "hub"
MODEL_DIRECTORY = "folder"

Tokenization = Literal["word", "sentence"]


@dataclass(frozen=True)
class EncoderIdentity:
    """Identifies an encoder: equal identities give equal sentences equal vectors.

    The field names are JSON keys in run.json and in a store's manifest.

    Attributes:
        kind: A key of `registry.ENCODER_KINDS`.
        name: A keyword, an absolute path or a hub repository.
        version: A hub commit hash, or the digest of local files.
        views: The ways in which a transformer pools a word's pieces.
        tokenization: The unit of text that a transformer's tokenizer receives. Records of release
            0.1.0 lack the key, and their models were trained on "word".
        fitted_files: The name and SHA-256 of each file that was fitted to the run's corpus.
        quantize: Whether a transformer may run in int8 on a CPU. Records of release 0.1.0 lack the key.
    """

    kind: str
    name: str
    version: str = ""
    views: tuple[str, ...] = ()
    tokenization: Tokenization = "word"
    fitted_files: tuple[tuple[str, str], ...] = ()
    quantize: bool = False

    def __post_init__(self) -> None:
        # File paths are built from these fields, and a stored record is untrusted input.
        for file_name, _ in self.fitted_files:
            if not re.fullmatch(r"\w[\w.-]*", file_name):
                raise ValueError(f"fitted file {file_name!r} is not a file name")
        if self.kind != HUB:
            return
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.name):
            raise ValueError(f"encoder name {self.name!r} is not a hub repository")
        if not re.fullmatch("[0-9a-f]{40}", self.version):
            raise ValueError(f"encoder version {self.version!r} is not a commit hash")

    @property
    def is_transformer(self) -> bool:
        return self.kind in (HUB, MODEL_DIRECTORY)

    @property
    def revision(self) -> str | None:
        """The `revision` argument of `from_pretrained`."""
        return self.version if self.kind == HUB else None
