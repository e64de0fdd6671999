"""Word vectors and span cohesion from a Hugging Face text model."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
import torch
from jaxtyping import Float, Float16, Float64
from torch import Tensor

from data_store.devices import get_default_device, has_fast_bfloat16, has_fast_int8, synchronize_device
from data_store.encoders.adapter import Adapter, read_adapter
from data_store.encoders.architectures import DecoderOnlyError
from data_store.encoders.base import FLOAT16_MAX, EncoderContext, EncoderOutput
from data_store.encoders.calibration import Calibration, read_calibration
from data_store.encoders.cohesion import compute_cohesion
from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.int8_bert import Int8Bert, is_supported_config
from data_store.encoders.model_files import load_bert_weights, read_model_config
from data_store.encoders.pooling import WordPooler
from data_store.encoders.tokenization import PieceTokenizer, TokenizedSentences
from data_store.encoders.windows import WindowBatch, get_max_length, iter_window_batches
from data_store.threads import map_in_threads
from data_store.trees import Words


class WindowModel(Protocol):
    """An implementation of a transformer's forward pass.

    Attributes:
        position_count: The number of position embeddings, or 0 if the model has none.
        pieces_per_batch: The padded batch size that is fastest on the model's device.
        is_thread_safe: Whether several threads may call `run_batch` at once.
    """

    hidden_size: int
    layer_count: int
    head_count: int
    position_count: int
    pieces_per_batch: int
    is_thread_safe: bool

    def run_batch(
        self, batch: WindowBatch, head_weights: Float[Tensor, "groups layers heads"]
    ) -> tuple[Float[Tensor, "batch positions dimension"], Float[Tensor, "groups batch positions positions"]]:
        """Return the mean hidden state of all layers, and the attention of each group of heads."""
        ...


class TransformerEncoder:
    """Averages the hidden states of all layers, and pools each word's pieces once for each view.

    Attributes:
        head_weights: `[groups, layers, heads]`, on the CPU. A group's attention is the sum of the heads'
            attention with these weights. The first group gives the stored attention and cohesion.
    """

    def __init__(
        self,
        identity: EncoderIdentity,
        device: torch.device | None = None,
        adapter: Adapter | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        self.device = device or get_default_device()
        self._views = identity.views
        self.model = _load_model(identity, self.device, adapter)
        self.tokenizer = PieceTokenizer(identity, adapter.vocabulary if adapter else None)
        self.head_weights = build_default_head_weights(self.model.layer_count, self.model.head_count)
        if calibration is not None:
            self.head_weights = torch.tensor(calibration.head_weights).view_as(self.head_weights)
        self._calibration = calibration
        self._max_length = get_max_length(self.tokenizer, self.model.position_count)

    @torch.inference_mode()
    def encode(self, sentences: Sequence[Words], first_index: int) -> EncoderOutput:
        tokenized = self.tokenizer.tokenize(sentences)
        pooler = self.run_model(tokenized)
        vectors = self.pool_views(pooler)
        attention = pooler.attention[0]
        evidence = None if self._calibration is None else self._calibration.get_evidence(sentences)
        cohesion = compute_cohesion(attention, tokenized.word_counts, evidence)
        unknown_word_count = self.tokenizer.count_unknown_words(tokenized)
        return self.copy_output_to_host(vectors, attention, cohesion, unknown_word_count)

    @torch.inference_mode()
    def run_model(
        self, tokenized: TokenizedSentences, head_weights: Float[Tensor, "groups layers heads"] | None = None
    ) -> WordPooler:
        """Run the model on every window, and return the pooler that holds the outputs.

        Args:
            tokenized: The sentences.
            head_weights: Replaces `self.head_weights` for this call.
        """
        if head_weights is None:
            head_weights = self.head_weights
        pooler = WordPooler(tokenized, self.model.hidden_size, len(head_weights), self.device)
        batches = list(
            iter_window_batches(tokenized, self.tokenizer, self._max_length, self.model.pieces_per_batch)
        )
        run_batch = partial(self.model.run_batch, head_weights=head_weights)
        is_threaded = self.model.is_thread_safe
        outputs = map_in_threads(run_batch, batches, self.device) if is_threaded else map(run_batch, batches)
        for batch, (vectors, attention) in zip(batches, outputs, strict=True):
            pooler.add_vectors(batch, vectors)
            pooler.add_attention(batch, attention)
        return pooler

    def pool_views(self, pooler: WordPooler) -> dict[str, Float16[Tensor, "words dimension"]]:
        return {
            view: pooler.pool_vectors(view).clamp_(-FLOAT16_MAX, FLOAT16_MAX).half() for view in self._views
        }

    def copy_output_to_host(
        self,
        vectors: dict[str, Float16[Tensor, "words dimension"]],
        attention: Float64[Tensor, " word_pairs"],
        cohesion: Float64[Tensor, " word_pairs"],
        unknown_word_count: int,
    ) -> EncoderOutput:
        """Copy the results from the device, with a single synchronization."""
        moments = {}
        if self.device.type == "cuda":
            moments = {view: _start_host_copy(compute_moments(values)) for view, values in vectors.items()}
        host_vectors = {view: _start_host_copy(values) for view, values in vectors.items()}
        host_attention = _start_host_copy(attention)
        host_cohesion = _start_host_copy(cohesion)
        synchronize_device(self.device)
        # NumPy rounds float64 to float16 once; torch would round twice, through float32.
        return EncoderOutput(
            vectors=host_vectors,
            cohesion=host_cohesion.astype(np.float16),
            unknown_word_count=unknown_word_count,
            moments=moments,
            attention=host_attention.astype(np.float16),
        )


def load_encoder(context: EncoderContext) -> TransformerEncoder:
    adapter = read_adapter(context.identity, context.run_directory)
    calibration = read_calibration(context.identity, context.run_directory)
    return TransformerEncoder(context.identity, context.device, adapter, calibration)


def select_attention_layers(layer_count: int) -> slice:
    """Return the layers that an uncalibrated encoder uses: the 6th to 11th of 12, or in proportion."""
    return slice(5 * layer_count // 12, round(11 / 12 * layer_count))


def build_default_head_weights(layer_count: int, head_count: int) -> Float[Tensor, "1 layers heads"]:
    """Return one group that averages all heads of the layers of `select_attention_layers`."""
    weights = torch.zeros(1, layer_count, head_count)
    weights[:, select_attention_layers(layer_count)] = 1
    return weights / weights.sum()


def compute_moments(vectors: Float16[Tensor, "words dimension"]) -> Float64[Tensor, "3 dimension"]:
    """Return the count, sum and sum of squares of each dimension."""
    values = vectors.double()
    sums = values.sum(0)
    return torch.stack([torch.full_like(sums, len(values)), sums, values.square().sum(0)])


def _start_host_copy(tensor: Tensor) -> np.ndarray:
    """Return an array that holds the values of `tensor` once its device has been synchronized."""
    return tensor.to("cpu", non_blocking=True).numpy()


def _load_model(identity: EncoderIdentity, device: torch.device, adapter: Adapter | None) -> WindowModel:
    """Return the fastest implementation that `identity` allows on `device`."""
    if identity.quantize and has_fast_int8(device):
        config = read_model_config(identity)
        if is_supported_config(config):
            weights = load_bert_weights(identity)
            if adapter is not None:
                adapter.apply(weights)
            return Int8Bert(config, weights)
    # These modules import transformers, which takes seconds.
    from data_store.encoders.float_model import FloatModel
    from data_store.encoders.pretrained import load_module

    module = load_module(identity, device, torch.bfloat16 if has_fast_bfloat16(device) else torch.float32)
    if adapter is not None:
        adapter.apply_to_model(module)
    model = FloatModel(module, identity.name)
    # Runs with word tokenization predate this check, and must open whatever their model.
    if model.is_causal and identity.tokenization == "sentence":
        raise DecoderOnlyError.from_name(identity.name)
    return model
