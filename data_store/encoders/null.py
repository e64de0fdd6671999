"""The encoder of models that read only the words."""

from collections.abc import Sequence

from data_store.encoders.base import EncoderContext, EncoderOutput
from data_store.trees import Words


class NullEncoder:
    def encode(self, sentences: Sequence[Words], first_index: int) -> EncoderOutput:
        return EncoderOutput()


def load_encoder(context: EncoderContext) -> NullEncoder:
    return NullEncoder()
