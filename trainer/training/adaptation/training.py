"""Build the `Trainer` that adapts a run's encoder, and return its result as an `Adapter`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from data_store.devices import flush_denormals, get_default_device
from data_store.encoders.adapter import Adapter
from data_store.encoders.new_pieces import NewPieces
from data_store.encoders.tokenization import PieceTokenizer
from data_store.encoders.windows import WindowBatch, iter_window_batches
from data_store.trees import Words
from trainer.runs.run import Run
from trainer.training.adaptation.masking import MaskedBatch, MaskedTextLoader
from trainer.training.adaptation.model import AdaptedLanguageModel
from trainer.training.adaptation.pretrained import PretrainedLanguageModel, load_language_model
from trainer.training.adaptation.vocabulary import (
    compute_context_features,
    initialize_new_embeddings,
    learn_new_pieces,
)
from trainer.training.checkpointer import Checkpointer
from trainer.training.learning_rates import schedule_learning_rates
from trainer.training.metrics_logger import ProgressLogger
from trainer.training.objective import Loss, Objective
from trainer.training.strategies import Strategy
from trainer.training.trainer import Trainer, TrainerConfig

_CHECKPOINT_INTERVAL = 50
_MAX_GRADIENT_NORM = 5.0
_ADAM_BETAS = (0.8, 0.98)
_WARMUP_FRACTION = 0.03
_DECAY_FRACTION = 0.4


class MaskedPieceObjective(Objective):
    score_name = "log probability per masked piece"

    def compute_loss(self, module: nn.Module, inputs: MaskedBatch) -> Loss:
        return Loss(module(inputs))

    def describe_divergence(self, module: nn.Module, inputs: MaskedBatch) -> str:
        return "the encoder's adaptation diverged; turn it off with --set adapt=false"


def train_adapter(
    run: Run, sentences: Sequence[Words], strategy: Strategy, checkpoint_directory: Path
) -> Adapter:
    """Train on `sentences` from the last checkpoint, on the default device. Every rank calls this."""
    identity = run.manifest.encoder
    settings = run.manifest.settings.encoder
    pretrained_tokenizer = PieceTokenizer(identity)
    pretrained = load_language_model(identity, pretrained_tokenizer)
    vocabulary = learn_new_pieces(sentences, pretrained_tokenizer, first_id=len(pretrained.embeddings))
    tokenizer = pretrained_tokenizer.extend(vocabulary)
    tokenized = tokenizer.tokenize(sentences)
    batches = list(
        iter_window_batches(tokenized, tokenizer, pretrained.max_length, settings.adapt_batch_pieces)
    )
    data_loader = MaskedTextLoader(tokenized, batches)

    device = get_default_device()
    model = _build_model(pretrained, pretrained_tokenizer, vocabulary, batches).to(device)
    (sample,) = next(data_loader.iter_validation_batches(rank=0, world_size=1)).micro_batches
    model.center_states(MaskedBatch(*(tensor.to(device) for tensor in sample.inputs)))
    trainer = Trainer(
        module=model,
        objective=MaskedPieceObjective(),
        data_loader=data_loader,
        optimizer=torch.optim.Adam(model.get_parameter_groups(), betas=_ADAM_BETAS, fused=True),
        strategy=strategy,
        checkpointer=Checkpointer(checkpoint_directory),
        metrics_logger=ProgressLogger(
            run.get_tensorboard_directory().with_name("adaptation"),
            run.get_stage_progress_path("adapt"),
            settings.adapt_steps,
        ),
        config=TrainerConfig(
            max_steps=settings.adapt_steps,
            validation_interval=_CHECKPOINT_INTERVAL,
            max_gradient_norm=_MAX_GRADIENT_NORM,
            constant_buffers=True,
        ),
    )
    schedule_learning_rates(trainer, _WARMUP_FRACTION, _DECAY_FRACTION)
    with flush_denormals():
        state = trainer.train()
    embeddings, updates = model.export_weights(state.parameters)
    return Adapter(vocabulary, pretrained.embedding_name, model.piece_ids.cpu(), embeddings, updates)


def _build_model(
    pretrained: PretrainedLanguageModel,
    tokenizer: PieceTokenizer,
    vocabulary: NewPieces,
    batches: Sequence[WindowBatch],
) -> AdaptedLanguageModel:
    """Return the untrained model over the pieces of `batches` and all new pieces, on the CPU."""
    assert tokenizer.mask_id is not None
    spellings = vocabulary.list_spellings()
    new_ids = vocabulary.first_id + np.arange(len(spellings))
    sequence = np.concatenate([batch.input_ids[batch.attention_mask == 1] for batch in batches])
    piece_ids = np.unique(np.concatenate([sequence, new_ids, [tokenizer.mask_id, tokenizer.padding_id]]))
    is_new = piece_ids >= vocabulary.first_id
    rows = np.searchsorted(piece_ids, sequence)
    counts = np.bincount(rows, minlength=len(piece_ids))

    frequency_ranks = np.argsort(-counts, kind="stable").argsort()
    new_embeddings = initialize_new_embeddings(
        spellings, frequency_ranks[is_new], tokenizer, pretrained.embeddings
    )
    embeddings = torch.cat([pretrained.embeddings[piece_ids[~is_new]], new_embeddings])
    features = compute_context_features(rows, len(piece_ids))
    is_special = np.isin(piece_ids, [*tokenizer.prefix_ids, *tokenizer.suffix_ids])
    features[torch.from_numpy(is_special)] = 0
    counts[is_special] = 0
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return AdaptedLanguageModel(
            pretrained.network,
            torch.from_numpy(piece_ids),
            embeddings,
            features,
            torch.from_numpy(counts),
            tokenizer.mask_id,
        )
