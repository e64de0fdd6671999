"""An ensemble whose span marginals are averaged with those of its student."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float

from data_store.batching.batch import batch_by_length
from data_store.devices import flush_denormals
from data_store.embeddings.chunks import EmbeddedChunk
from trainer.inference.ensemble import EnsembleParser
from trainer.inference.modelled_text import EnsemblePrediction, ModelledText
from trainer.runs.distillation import get_student_path, read_distillation_outcome
from trainer.runs.run import Run
from trainer.student.batch import StudentBatch
from trainer.student.examples import Example
from trainer.student.model_io import load_network
from trainer.student.network import StudentNetwork, add_neighbors
from trainer.student.span_chart import compute_span_marginals


class DistilledEnsembleParser(EnsembleParser):
    """The student changes only the consensus. The seeds' trees, PIoC and support do not depend on it."""

    def __init__(self, run: Run, seeds: Sequence[int], device: torch.device | None = None) -> None:
        super().__init__(run, seeds, device)
        self._student = load_network(get_student_path(run), run).to(self._device)
        self._student_weight = run.manifest.settings.parsing.student_weight

    def predict_text(self, text: ModelledText, chunk: EmbeddedChunk) -> dict[int, EnsemblePrediction]:
        predictions = self.predict(chunk)
        examples = [
            Example(words, chunk=chunk, index=index)
            for index, words in zip(text.modelled_indices, text.modelled_words, strict=True)
        ]
        weight = self._student_weight
        for example, student_marginals in zip(
            examples, predict_span_marginals(self._student, examples), strict=True
        ):
            prediction = predictions[example.index]
            marginals = (1 - weight) * prediction.span_marginals + weight * student_marginals
            consensus = self._decode_consensus(prediction.votes, marginals)
            predictions[example.index] = prediction._replace(consensus=consensus, span_marginals=marginals)
        return predictions


def load_ensemble_parser(
    run: Run, seeds: Sequence[int], device: torch.device | None = None
) -> EnsembleParser:
    """Return the parser of `seeds`, with the run's student if those seeds were its teacher."""
    if run.manifest.settings.parsing.student != "none" and len(seeds) > 1:
        outcome = read_distillation_outcome(run)
        if outcome.digest is not None and outcome.seeds == list(seeds):
            return DistilledEnsembleParser(run, seeds, device)
    return EnsembleParser(run, seeds, device)


@torch.no_grad()
def predict_span_marginals(
    network: StudentNetwork, examples: Sequence[Example]
) -> list[Float[np.ndarray, "first_word last_word"]]:
    """Return the student's probability of each span of each example."""
    device = next(network.parameters()).device
    marginals = {}
    with flush_denormals():
        for indices in batch_by_length(np.array([len(example.words) for example in examples])):
            batch = StudentBatch.gather([examples[index] for index in indices], network.config, False).to(
                device
            )
            scores = network.span_head.score_pairs(add_neighbors(network.encode_words(batch).states), batch)
            batch_marginals = compute_span_marginals(scores, torch.zeros(scores.shape), batch.lengths)
            for index, matrix, length in zip(indices, batch_marginals, batch.lengths, strict=True):
                marginals[index] = matrix[:length, :length]
    return [marginals[index] for index in range(len(examples))]
