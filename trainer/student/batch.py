"""Examples gathered into padded tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.utils._pytree import tree_map_only

from data_store.trees import ROOT_HEAD
from trainer.student.annotation import Annotation
from trainer.student.config import StudentConfig
from trainer.student.examples import Example

IGNORED = -100
"""The target of an unannotated item, which is the default `ignore_index` of torch's losses."""

REQUIRED, FORBIDDEN = 1, -1
"""The values of `span_constraints`. An unconstrained span has 0."""


class Targets(NamedTuple):
    """The annotation as indices. The head of a root is the word itself."""

    span_constraints: Float[Tensor, "batch first last"]
    labeled_spans: Int[Tensor, "phrases 4"]
    """The sentence, first word, last word and label of each labelled phrase."""
    tags: Int[Tensor, "batch words"]
    heads: Int[Tensor, "batch words"]
    relations: Int[Tensor, "batch words"]


@dataclass(frozen=True)
class StudentBatch:
    """A word representation reads `examples` itself; the other inputs are tensors."""

    examples: Sequence[Example]
    lengths: Int[np.ndarray, " batch"]
    is_word: Bool[Tensor, "batch words"]
    pair_features: Float[Tensor, "batch words words features"] | None
    induced_categories: Int[Tensor, "batch words 3"] | None
    """0 for a category outside the vocabulary, else 1 plus its index."""
    targets: Targets | None

    @classmethod
    def gather(cls, examples: Sequence[Example], config: StudentConfig, with_targets: bool) -> StudentBatch:
        lengths = np.array([len(example.words) for example in examples])
        shape = (len(examples), int(lengths.max()))
        pair_features = []
        induced_categories = None
        if config.reads_attention:
            pair_features.append(_pad_arrays([example.attention_features for example in examples]))
        if config.induced_categories:
            pair_features.append(_pad_arrays([example.induced_features for example in examples]))
            indices = _index_values(("", *config.induced_categories))
            rows = [
                np.array([[indices.get(name, 0) for name in names] for names in example.induced_categories])
                for example in examples
            ]
            induced_categories = _pad_arrays(rows)
        annotations = [example.annotation for example in examples]
        return cls(
            examples=examples,
            lengths=lengths,
            is_word=torch.from_numpy(np.arange(shape[1]) < lengths[:, None]),
            pair_features=torch.cat(pair_features, -1) if pair_features else None,
            induced_categories=induced_categories,
            targets=_encode_targets(annotations, lengths, config) if with_targets else None,
        )

    def to(self, device: torch.device) -> StudentBatch:
        names = ("is_word", "pair_features", "induced_categories", "targets")
        tensors = {name: getattr(self, name) for name in names}
        return replace(self, **tree_map_only(Tensor, lambda tensor: tensor.to(device), tensors))


def build_span_constraints(
    annotations: Sequence[Annotation], lengths: Int[np.ndarray, " batch"]
) -> Float[Tensor, "batch first last"]:
    """Mark each span as REQUIRED, FORBIDDEN or unconstrained. The whole sentence is always a phrase."""
    constraints = np.zeros((len(lengths), lengths.max(), lengths.max()), np.float32)
    for matrix, annotation, length in zip(constraints, annotations, lengths, strict=True):
        if annotation.has_all_phrases:
            matrix[:] = FORBIDDEN
        for start, end in (*annotation.chains, (0, length)):
            matrix[start, end - 1] = REQUIRED
    return torch.from_numpy(constraints)


def _encode_targets(
    annotations: Sequence[Annotation], lengths: Int[np.ndarray, " batch"], config: StudentConfig
) -> Targets:
    def pad_rows(rows: Iterable[list[int]]) -> Int[Tensor, "batch words"]:
        return torch.tensor([row + [IGNORED] * (lengths.max() - len(row)) for row in rows])

    def encode_layer(layers: Iterable[Sequence[str | None]], vocabulary: tuple[str, ...]) -> Tensor:
        indices = _index_values(vocabulary)
        return pad_rows([indices.get(value, IGNORED) for value in layer] for layer in layers)

    label_indices = _index_values(config.labels)
    labeled_spans = [
        (row, start, end - 1, label_indices[chain])
        for row, annotation in enumerate(annotations)
        for (start, end), chain in annotation.chains.items()
        if chain in label_indices
    ]
    heads = (
        [
            IGNORED if head is None else position if head == ROOT_HEAD else head
            for position, head in enumerate(annotation.heads)
        ]
        for annotation in annotations
    )
    # A phrase of one word crosses no bracket, so partial trees would never count against it.
    span_constraints = build_span_constraints(annotations, lengths)
    word_constraints = span_constraints.diagonal(dim1=1, dim2=2)
    has_phrases = torch.tensor([bool(annotation.phrases) for annotation in annotations])
    word_constraints[(word_constraints == 0) & has_phrases[:, None]] = FORBIDDEN
    return Targets(
        span_constraints=span_constraints,
        labeled_spans=torch.tensor(labeled_spans, dtype=torch.int64).reshape(-1, 4),
        tags=encode_layer((annotation.tags for annotation in annotations), config.tags),
        heads=pad_rows(heads),
        relations=encode_layer((annotation.relations for annotation in annotations), config.relations),
    )


@lru_cache(maxsize=16)
def _index_values(vocabulary: tuple[str, ...]) -> dict[str | None, int]:
    return {value: index for index, value in enumerate(vocabulary)}


def _pad_arrays(arrays: Sequence[np.ndarray]) -> Tensor:
    padded = np.zeros((len(arrays), *np.max([array.shape for array in arrays], 0)), arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(padded)
