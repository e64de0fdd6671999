"""Decide, without annotation, whether an encoder models a corpus poorly."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn.functional import cross_entropy, linear

from data_store.devices import get_default_device
from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.tokenization import PieceTokenizer
from data_store.encoders.windows import iter_window_batches
from data_store.trees import Words

if TYPE_CHECKING:
    from trainer.training.adaptation.pretrained import PretrainedLanguageModel

_FREQUENT_WORD_COUNT = 100
_SAMPLE_PIECE_COUNT = 500
_PIECES_PER_BATCH = 256
_MASK_INTERVAL = 5
_MAX_UNKNOWN_FRACTION = 0.2
_MAX_FRAGMENTATION = 0.3
_MAX_RELATIVE_LOSS = 0.75


def describe_poor_modelling(identity: EncoderIdentity, sentences: Sequence[Words]) -> str | None:
    """Return the evidence that the encoder needs adaptation, or None if it needs none or cannot have it."""
    tokenizer = PieceTokenizer(identity)
    # This spares most corpora the seconds that it takes to import transformers and run the model.
    if measure_fragmentation(sentences, tokenizer) <= _MAX_FRAGMENTATION:
        return None
    from trainer.training.adaptation.pretrained import NotAdaptableError, load_language_model

    try:
        pretrained = load_language_model(identity, tokenizer)
    except NotAdaptableError:
        return None
    if not pretrained.has_trained_head:
        return None
    # The model predicts unknown pieces with ease, so its loss would hide them.
    unknown_fraction = tokenizer.count_unknown_words(tokenizer.tokenize(sentences)) / sum(map(len, sentences))
    if unknown_fraction > _MAX_UNKNOWN_FRACTION:
        return f"{unknown_fraction:.0%} of the words have characters that it does not know"
    relative_loss = measure_relative_loss(sentences, tokenizer, pretrained)
    if relative_loss > _MAX_RELATIVE_LOSS:
        return f"its loss on masked pieces is {relative_loss:.2f} times that of a model without context"
    return None


def measure_fragmentation(sentences: Sequence[Words], tokenizer: PieceTokenizer) -> float:
    """Return the fraction of the most frequent words that are not one known piece. Case is ignored."""
    word_counts = Counter(word.lower() for words in sentences for word in words if word.isalpha())
    frequent_words = [[word] for word, _ in word_counts.most_common(_FREQUENT_WORD_COUNT)]
    word_pieces = tokenizer.tokenize(frequent_words).list_word_pieces()
    fragmented_count = sum(len(pieces) > 1 or tokenizer.unknown_id in pieces for pieces in word_pieces)
    return fragmented_count / max(1, len(word_pieces))


@torch.no_grad()
def measure_relative_loss(
    sentences: Sequence[Words], tokenizer: PieceTokenizer, pretrained: "PretrainedLanguageModel"
) -> float:
    """Return the model's loss on masked pieces of a sample, divided by that of a unigram model.

    Both models choose among the pieces of `sentences`. At 1, the context is of no use to the encoder.
    """
    assert tokenizer.mask_id is not None
    device = get_default_device()
    piece_ids, counts = np.unique(tokenizer.tokenize(sentences).piece_ids, return_counts=True)
    stride = max(1, counts.sum() // _SAMPLE_PIECE_COUNT)
    sample = tokenizer.tokenize(sentences[::stride])
    network = pretrained.network.to(device)
    output_layer = pretrained.output_layer
    weight = output_layer.weight[piece_ids].to(device)
    bias = None if output_layer.bias is None else output_layer.bias[piece_ids].to(device)
    model_loss = 0.0
    unigram_loss = 0.0
    for batch in iter_window_batches(sample, tokenizer, pretrained.max_length, _PIECES_PER_BATCH):
        is_masked = batch.is_kept & (batch.piece_indices % _MASK_INTERVAL == 0)
        inputs = pretrained.embeddings[np.where(is_masked, tokenizer.mask_id, batch.input_ids)].to(device)
        attention_mask = torch.from_numpy(batch.attention_mask).to(device)
        states = network(inputs_embeds=inputs, attention_mask=attention_mask).logits[is_masked]
        targets = np.searchsorted(piece_ids, batch.input_ids[is_masked])
        logits = linear(states, weight, bias).cpu()
        model_loss += cross_entropy(logits, torch.from_numpy(targets), reduction="sum").item()
        unigram_loss -= np.log(counts[targets] / counts.sum()).sum()
    return model_loss / unigram_loss
