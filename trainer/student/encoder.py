"""The word representation that fine-tunes the run's transformer."""

from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from data_store.devices import has_fast_bfloat16
from data_store.encoders.adapter import read_adapter
from data_store.encoders.pooling import WordPooler
from data_store.encoders.pretrained import load_module
from data_store.encoders.tokenization import PieceTokenizer
from data_store.encoders.windows import get_max_length, iter_window_batches
from trainer.modules.low_rank_updates import add_low_rank_updates
from trainer.runs.run import Run
from trainer.student.batch import StudentBatch
from trainer.student.config import StudentConfig
from trainer.student.vectors import VectorRepresentation

_FROZEN_FRACTION = 0.5
# A training batch must be one call of the model: ZeRO's stage 3 needs the same calls on every rank.
_TRAINING_PIECES_PER_BATCH = 1 << 30
_PARSING_PIECES_PER_BATCH = {"cpu": 1_024, "cuda": 16_384}


class EncoderRepresentation(VectorRepresentation):
    """Computes the run's word vectors anew, with low-rank updates in the upper half of the transformer."""

    def __init__(self, config: StudentConfig, run: Run) -> None:
        super().__init__(config, run)
        identity = run.locate_encoder()
        adapter = read_adapter(identity, run)
        self.transformer = load_module(identity, torch.device("cpu"), torch.float32).requires_grad_(False)
        if adapter is not None:
            adapter.apply_to_model(self.transformer)
        if hasattr(self.transformer, "pooler"):
            # Its output is unused, and DDP needs a gradient for every update.
            self.transformer.pooler = None  # type: ignore[assignment]
        add_low_rank_updates(self.transformer, _FROZEN_FRACTION)
        self._tokenizer = PieceTokenizer(identity, adapter.vocabulary if adapter else None)
        position_count = getattr(self.transformer.config, "max_position_embeddings", 0)
        self._max_length = get_max_length(self._tokenizer, position_count)

    def train(self, mode: bool = True) -> Self:
        """Keep the transformer's dropout off. The student has its own."""
        return super().train(False)

    def forward(self, batch: StudentBatch) -> Float[Tensor, "tokens size"]:
        device = self.mean.device
        tokenized = self._tokenizer.tokenize([example.words for example in batch.examples])
        pooler = WordPooler(tokenized, self.transformer.config.hidden_size, 0, device)
        piece_count = _TRAINING_PIECES_PER_BATCH if batch.targets else _PARSING_PIECES_PER_BATCH[device.type]
        for windows in iter_window_batches(tokenized, self._tokenizer, self._max_length, piece_count):
            with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
                output = self.transformer(
                    input_ids=torch.from_numpy(windows.input_ids).to(device),
                    attention_mask=torch.from_numpy(windows.attention_mask).to(device),
                    output_hidden_states=True,
                )
            pooler.add_vectors(
                windows, torch.stack([states.float() for states in output.hidden_states]).mean(0)
            )
        vectors = torch.cat([pooler.pool_vectors(view) for view in self.views], 1)
        return (vectors - self.mean) / self.deviation
