"""The word representation that reads the vectors of the run's frozen encoder."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from trainer.runs.run import Run
from trainer.student.batch import StudentBatch
from trainer.student.config import StudentConfig

_MIN_DEVIATION = 1e-6


class VectorRepresentation(nn.Module):
    """Concatenates all views, and standardises each dimension with the corpus statistics."""

    mean: Float[Tensor, " dimension"]
    deviation: Float[Tensor, " dimension"]

    def __init__(self, config: StudentConfig, run: Run) -> None:
        super().__init__()
        statistics = run.statistics
        self.views = sorted(statistics.means)
        mean = torch.cat([torch.tensor(statistics.means[view]) for view in self.views])
        deviation = torch.cat([torch.tensor(statistics.deviations[view]) for view in self.views])
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("deviation", deviation.clamp(min=_MIN_DEVIATION), persistent=False)
        self.size = len(mean)

    def forward(self, batch: StudentBatch) -> Float[Tensor, "tokens size"]:
        vectors = np.concatenate([example.read_vectors(self.views) for example in batch.examples])
        return torch.from_numpy(vectors).to(self.mean).sub_(self.mean).div_(self.deviation)
