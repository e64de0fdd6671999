"""The baseline: a direct implementation of the paper's model, in float32 log space with autograd."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

COUPLING_LAYER_COUNT = 4
SIMILARITY_PENALTY = 10
MEAN_DISTANCE_PENALTY = 1e-4


def compute_log_partition(root: Tensor, rules: Tensor, emissions: Tensor) -> Tensor:
    """Run CKY on `root` [C], `rules` [C, C, C] and `emissions` [batch, words, C]; returns [batch].

    The children are summed over split points before the rules are applied, which is the cheaper order.
    """
    word_count = emissions.shape[1]
    cells_by_width = [emissions]
    for split_count in range(1, word_count):
        span_count = word_count - split_count
        left = torch.stack([cells[:, :span_count] for cells in cells_by_width], dim=2)
        right = torch.stack([cells[:, -span_count:] for cells in reversed(cells_by_width)], dim=2)
        pair_sums = (left[..., :, None] + right[..., None, :]).logsumexp(2).flatten(2)
        cells_by_width.append((pair_sums[:, :, None] + rules.flatten(1)).logsumexp(3))
    return (cells_by_width[-1][:, 0] + root).logsumexp(1)


class PlainFlowPCFG(nn.Module):
    def __init__(self, category_count: int, dimension: int) -> None:
        super().__init__()
        half = dimension // 2
        self.root = nn.Parameter(torch.rand(category_count))
        self.terminal = nn.Parameter(torch.rand(category_count))
        self.expansion = nn.Parameter(torch.rand(category_count, category_count**2))
        self.means = nn.Parameter(0.04 * torch.randn(category_count, dimension))
        self.deviation = nn.Parameter(torch.ones(dimension))
        self.couplings = nn.ModuleList(
            nn.Sequential(nn.Linear(half, half), nn.ReLU(), nn.Linear(half, half))
            for _ in range(COUPLING_LAYER_COUNT)
        )

    def forward(self, vectors: Tensor) -> Tensor:
        """Return the loss of `vectors` [batch, words, dimension]."""
        first_half, second_half = vectors.chunk(2, dim=-1)
        for coupling in self.couplings:
            first_half, second_half = second_half + coupling(first_half), first_half
        latent = torch.cat([first_half, second_half], dim=-1)
        gaussians = torch.distributions.Normal(self.means, self.deviation)
        emissions = gaussians.log_prob(latent[:, :, None]).sum(-1) + logsigmoid(self.terminal)

        rules = logsigmoid(-self.terminal)[:, None] + self.expansion.log_softmax(1)
        rules = rules.view([len(self.root)] * 3)
        log_likelihood = compute_log_partition(self.root.log_softmax(0), rules, emissions)
        flow_distance = (latent - vectors).norm(dim=-1).sum(1)
        mean_distance = torch.cdist(self.means, self.means).sum()
        return (
            SIMILARITY_PENALTY * flow_distance - log_likelihood
        ).mean() - MEAN_DISTANCE_PENALTY * mean_distance
