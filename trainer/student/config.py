"""The settings that a student network is built from. Its model file stores them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt

Probability = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class StudentConfig:
    """The field names are keys of the model file. `build_config` fills in the output vocabularies.

    Attributes:
        representation: A key of `network.REPRESENTATIONS`.
        hidden_size: The size of a word's state.
        context_layers: The number of bidirectional LSTM layers.
        pair_size: The size of the hidden layer that scores a span or an arc.
        hash_buckets: The size of the `characters` representation's embedding table.
        word_dropout: The probability that training hides a word's representation from the context layers.
        projection_scale: A factor on the projected representation. Below 1, the other inputs learn first.
        has_probes: Whether tags and relations also have linear classifiers on the representation, and the
            tags that they predict are an input. This helps when there are few examples.
        span_threshold: Decoding keeps the spans that are more probable than this; 0 gives binary trees.
        has_spans: Whether the network predicts phrases.
        has_arcs: Whether it predicts heads.
        tags: The word tags that it predicts; empty if it predicts none. Likewise `relations`.
        labels: The phrase labels. A unary chain is one label, with spaces between its parts.
        induced_categories: The tags and labels of the induced parses that the network reads as
            features; empty if it reads none.
        reads_attention: Whether the encoder's attention and cohesion are features.
    """

    representation: Literal["vectors", "characters", "encoder"] = "vectors"
    hidden_size: PositiveInt = 128
    context_layers: NonNegativeInt = 1
    pair_size: PositiveInt = 64
    hash_buckets: PositiveInt = 16_384
    input_dropout: Probability = 0.1
    dropout: Probability = 0.1
    word_dropout: Probability = 0.0
    projection_scale: FiniteFloat = 1.0
    has_probes: bool = False
    span_threshold: Probability = 0.5
    has_spans: bool = False
    has_arcs: bool = False
    tags: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    relations: tuple[str, ...] = ()
    induced_categories: tuple[str, ...] = ()
    reads_attention: bool = False

    @property
    def needs_embedding(self) -> bool:
        """Whether the network reads the output of the run's encoder."""
        return self.representation == "vectors" or self.reads_attention
