"""A Gaussian latent vector for each sentence, on which its rules and words depend."""

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from data_store.batching.batch import Batch


class SentenceLatent(nn.Module):
    """The variational posterior q(z | sentence) of Kim et al. (2019): a max-pooled bidirectional LSTM."""

    def __init__(self, vocabulary_size: int, width: int, latent_size: int) -> None:
        super().__init__()
        hidden_size = width // 2
        self.embeddings = nn.Embedding(vocabulary_size, hidden_size)
        self.directions = nn.ModuleList(nn.LSTM(hidden_size, hidden_size, batch_first=True) for _ in range(2))
        self.moments = nn.Linear(2 * hidden_size, 2 * latent_size)

    def forward(
        self, batch: Batch, word_indices: Int[Tensor, " tokens"], sample: bool
    ) -> tuple[Float[Tensor, "batch latent"], Float[Tensor, " batch"]]:
        """Encode each sentence.

        Args:
            batch: The sentences.
            word_indices: The vocabulary index of each token.
            sample: Whether z is sampled from the posterior. Otherwise it is the posterior's mean.

        Returns:
            z, and the KL divergence of the posterior from the standard normal prior.
        """
        embedded = self.embeddings(word_indices)
        # A second LSTM on reversed sentences is several times faster than a packed bidirectional one.
        forward_inputs = batch.pad_tokens(embedded)
        backward_inputs = batch.pad_reversed(embedded)
        forward_lstm, backward_lstm = self.directions
        pooled = [
            _pool_states(forward_lstm(forward_inputs)[0], batch.is_word),
            _pool_states(backward_lstm(backward_inputs)[0], batch.is_word),
        ]
        mean, log_variance = self.moments(torch.cat(pooled, 1)).chunk(2, dim=1)
        kl_divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        if not sample:
            return mean, kl_divergence
        return mean + torch.randn_like(mean) * (log_variance / 2).exp(), kl_divergence


def _pool_states(
    states: Float[Tensor, "batch words hidden"], is_word: Bool[Tensor, "batch words"]
) -> Float[Tensor, "batch hidden"]:
    """Return the maximum over words. Padding is set to -1, the lower bound of an LSTM's output."""
    return states.masked_fill(~is_word[..., None], -1).amax(1)


def append_latent(
    embeddings: Float[Tensor, "symbols width"], latent: Float[Tensor, "*batch latent"]
) -> Float[Tensor, "*batch symbols width+latent"]:
    """Return [w; z] for each symbol embedding w and each latent vector z."""
    shape = (*latent.shape[:-1], len(embeddings), -1)
    return torch.cat([embeddings.expand(shape), latent[..., None, :].expand(shape)], -1)


def compute_log_normalizers(
    logit_offsets: Float[Tensor, "batch outcomes"], log_probabilities: Float[Tensor, "symbols outcomes"]
) -> Float[Tensor, "batch symbols"]:
    """Return the log of the sum over outcomes of p(outcome | symbol) exp(offset of the outcome)."""
    return (logit_offsets.exp() @ log_probabilities.exp().T).log()
