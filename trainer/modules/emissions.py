"""Emission distributions: how a category generates a word's vector or its vocabulary entry."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from data_store.batching.batch import Batch
from trainer.modules.flows import CouplingFlow, FlowConfig
from trainer.modules.latent import append_latent
from trainer.modules.layers import Standardizer, build_embeddings, build_residual_mlp, initialize_xavier
from trainer.modules.vocabulary import Vocabulary

_MAX_LOGIT_COUNT = 1 << 22
"""Bounds the memory of parsing, where each sentence has its own categories-by-vocabulary matrix of logits."""


class EmissionOutput(NamedTuple):
    """log p(token | category) is `scores + log_offsets[:, None]`."""

    scores: Float[Tensor, "tokens categories"]
    log_offsets: Float[Tensor, " tokens"]
    """The term that all categories share. It is large, so keeping it out of the chart saves precision."""
    displacements: Float[Tensor, " tokens"]
    """The distance that the flow moves each vector, for the similarity penalty. Zero without a flow."""
    penalty: Float[Tensor, ""]
    """The regularisation term that depends only on the parameters."""


class VectorEmissions(nn.Module):
    """A Gaussian for each category, with a shared diagonal variance, behind an optional flow.

    Equation numbers are those of Jin et al. (2019).

    Args:
        category_count: The number of Gaussians.
        view: The key in `Batch.vectors` of the vectors to emit.
        standardizer: Gives the corpus's vectors mean 0 and variance 1.
        flow_config: None for plain Gaussians.
        standardize: Whether the flow, the means and the penalties are in the standardised space, where the
            same settings suit every encoder. Otherwise they are in the encoder's space, as in the paper.
        mean_noise: The standard deviation of the initial means.
        learn_variance: Whether the variance is a parameter. Otherwise it is 1.
        mean_distance_weight: The weight of the reward for distant means. It applies only with a flow.
    """

    log_constant: Float[Tensor, ""]

    def __init__(
        self,
        category_count: int,
        view: str,
        standardizer: Standardizer,
        flow_config: FlowConfig | None,
        *,
        standardize: bool,
        mean_noise: float,
        learn_variance: bool,
        mean_distance_weight: float,
    ) -> None:
        super().__init__()
        dimension = standardizer.dimension
        self._view = view
        self._standardize = standardize
        self._mean_distance_weight = mean_distance_weight
        self.standardizer = standardizer
        # The standardiser's log determinant, and the standard normal density's normalising constant.
        log_constant = -standardizer.deviation.log().sum() - dimension * math.log(2 * math.pi) / 2
        self.register_buffer("log_constant", log_constant)
        noise = mean_noise * torch.randn(category_count, dimension)
        self.means = nn.Parameter(noise if standardize else standardizer.mean + noise)
        self.log_deviation = nn.Parameter(torch.zeros(dimension)) if learn_variance else None
        self.flow = None if flow_config is None else CouplingFlow(dimension, flow_config)

    def forward(self, batch: Batch) -> EmissionOutput:
        vectors = batch.vectors[self._view]
        observed = self.standardizer(vectors) if self._standardize else vectors.to(self.log_constant.dtype)
        if self.flow is None:
            scores, log_offsets = self._compute_log_densities(observed, log_determinant=0.0)
            displacements = torch.zeros_like(log_offsets)
        else:
            latent, log_determinant = self.flow(observed)
            displacements = torch.linalg.vector_norm(latent - observed, dim=1)
            scores, log_offsets = self._compute_log_densities(latent, log_determinant)
        return EmissionOutput(scores, log_offsets, displacements, self._compute_mean_distance_penalty())

    def get_table_parameters(self) -> list[nn.Parameter]:
        return []

    def _compute_log_densities(
        self, latent: Float[Tensor, "tokens dimension"], log_determinant: Float[Tensor, " tokens"] | float
    ) -> tuple[Float[Tensor, "tokens categories"], Float[Tensor, " tokens"]]:
        """Equations 4 and 5. Return the terms that depend on the category, and those that do not."""
        means: Tensor = self.means
        if not self._standardize:
            latent = self.standardizer(latent)
            means = self.standardizer(means)
        if self.log_deviation is not None:
            inverse_deviation = (-self.log_deviation).exp()
            latent = latent * inverse_deviation
            means = means * inverse_deviation
            log_determinant = log_determinant - self.log_deviation.sum()
        # -|latent - mean|^2 / 2 = (latent . mean - |mean|^2 / 2) - |latent|^2 / 2
        scores = torch.addmm(means.square().sum(1) / -2, latent, means.T)
        log_offsets = self.log_constant + log_determinant - torch.linalg.vecdot(latent, latent) / 2
        return scores, log_offsets

    def _compute_mean_distance_penalty(self) -> Float[Tensor, ""]:
        """Equation 10's term for the distances between all ordered pairs of means, negated as a loss."""
        if self.flow is None or not self.training or not self._mean_distance_weight:
            return torch.zeros_like(self.log_constant)
        products = self.means @ self.means.T
        squared_norms = products.diagonal()
        squared_distances = squared_norms + squared_norms[:, None] - 2 * products
        return -self._mean_distance_weight * squared_distances.clamp_min(1e-12).sqrt().sum()


class WordEmissions(nn.Module):
    """A categorical distribution over the vocabulary for each category. Subclasses compute the logits."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary

    def forward(self, batch: Batch, conditions: Float[Tensor, "batch size"] | None = None) -> EmissionOutput:
        """Score each token, given its sentence's row of `conditions` in a subclass that takes them."""
        if conditions is None:
            # Unlike indexing, `embedding` has a deterministic gradient on a GPU.
            scores = nn.functional.embedding(self.vocabulary(batch), self.compute_log_probabilities().T)
        else:
            scores = self._score_conditionally(batch, conditions)
        zeros = scores.new_zeros(len(scores))
        return EmissionOutput(scores, log_offsets=zeros, displacements=zeros, penalty=scores.new_zeros(()))

    def get_table_parameters(self) -> list[nn.Parameter]:
        return []

    def compute_log_probabilities(
        self, condition: Float[Tensor, " size"] | None = None
    ) -> Float[Tensor, "categories vocabulary"]:
        raise NotImplementedError

    def _score_conditionally(
        self, batch: Batch, conditions: Float[Tensor, "batch size"]
    ) -> Float[Tensor, "tokens categories"]:
        raise NotImplementedError


class TableWordEmissions(WordEmissions):
    """The logits are parameters."""

    def __init__(self, category_count: int, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.word_logits = nn.Parameter(torch.randn(category_count, vocabulary.size))

    def get_table_parameters(self) -> list[nn.Parameter]:
        return [self.word_logits]

    def compute_log_probabilities(
        self, condition: Float[Tensor, " size"] | None = None
    ) -> Float[Tensor, "categories vocabulary"]:
        return self.word_logits.log_softmax(1)


class NeuralWordEmissions(WordEmissions):
    """p(w | T) is proportional to exp(u_w . f([w_T; z]) + b_w), as in Kim et al. (2019).

    Args:
        width: The size of the category embeddings w_T, and the width of the residual network f.
        latent_size: The size of the condition z, or 0 if there is none.
    """

    def __init__(self, category_count: int, vocabulary: Vocabulary, width: int, latent_size: int = 0) -> None:
        super().__init__(vocabulary)
        self.embeddings = build_embeddings(category_count, width)
        self.network = initialize_xavier(build_residual_mlp(width + latent_size, width))
        # The output layer is not a submodule, because `_score_conditionally` applies it in a loop.
        output_layer = initialize_xavier(nn.Linear(width, vocabulary.size))
        self.word_vectors = output_layer.weight
        self.word_biases = output_layer.bias

    def compute_log_probabilities(
        self, condition: Float[Tensor, " size"] | None = None
    ) -> Float[Tensor, "categories vocabulary"]:
        inputs = self.embeddings if condition is None else append_latent(self.embeddings, condition)
        return self._apply_output_layer(self.network(inputs))

    def _score_conditionally(
        self, batch: Batch, conditions: Float[Tensor, "batch size"]
    ) -> Float[Tensor, "tokens categories"]:
        hidden = self.network(append_latent(self.embeddings, conditions))
        word_indices = batch.pad_tokens(self.vocabulary(batch))[:, None].expand(-1, hidden.shape[1], -1)
        block_size = max(1, _MAX_LOGIT_COUNT // (hidden.shape[1] * self.vocabulary.size))
        blocks = zip(hidden.split(block_size), word_indices.split(block_size), strict=True)
        scores = torch.cat([self._apply_output_layer(block).gather(2, indices) for block, indices in blocks])
        sentence_indices = batch.sentence_indices
        token_indices = torch.arange(len(sentence_indices), device=scores.device)
        positions = token_indices - torch.searchsorted(sentence_indices, sentence_indices)
        return scores[sentence_indices, :, positions]

    def _apply_output_layer(self, hidden: Float[Tensor, "... width"]) -> Float[Tensor, "... vocabulary"]:
        return nn.functional.linear(hidden, self.word_vectors, self.word_biases).log_softmax(-1)
