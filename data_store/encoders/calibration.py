"""The record of what cohesion learns from a run's corpus, without annotation."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat

from data_store.encoders.cohesion import CorpusEvidence, SpanTermWeights
from data_store.encoders.fitted import CALIBRATION_FILE_NAME, read_fitted_file
from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.word_statistics import WordStatistics, WordTermWeights
from data_store.run_directory import RunDirectory
from data_store.trees import Words

DECIMALS = 5
"""The precision of the stored values. Rounding lets two runs on one corpus share a store."""


class TermWeights(NamedTuple):
    span: SpanTermWeights
    word: WordTermWeights


class Calibration(BaseModel):
    """The content of encoder/calibration.json. The field names are its keys.

    Attributes:
        head_weights: The weight of each attention head, by layer. The weights sum to 1.
        direction: From -1 for a left-branching language to 1 for a right-branching one.
        term_weights: The weights that the direction and the encoder's knowledge of the language give.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    head_weights: list[list[NonNegativeFloat]]
    direction: Annotated[float, Field(ge=-1, le=1)]
    term_weights: TermWeights
    word_statistics: WordStatistics

    def get_evidence(self, sentences: Sequence[Words]) -> CorpusEvidence:
        boundary_scores = self.word_statistics.score_boundaries(sentences, self.term_weights.word)
        return CorpusEvidence(self.term_weights.span, boundary_scores)


def read_calibration(identity: EncoderIdentity, run_directory: RunDirectory) -> Calibration | None:
    """Return the run's calibration, or None if its encoder has none."""
    content = read_fitted_file(identity, run_directory, CALIBRATION_FILE_NAME)
    return None if content is None else Calibration.model_validate_json(content)
