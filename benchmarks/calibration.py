"""Score cohesion alone after calibration, with the estimated branching direction and with fixed ones.

    python benchmarks/calibration.py TREEBANK... [--encoders NAME...] [--words 3000]

Each TREEBANK is a file of trees or dependencies, in a language that the encoders know. Calibration reads
all of its words, and evenly spaced sentences are scored.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from accuracy_tables import decode_cohesion
from measure import print_table

from data_store.encoders.calibration import Calibration
from data_store.encoders.cohesion import compute_cohesion
from data_store.encoders.registry import resolve_encoder
from data_store.encoders.transformer import TransformerEncoder
from data_store.formats.corpus import read_trees
from data_store.trees import Sentence
from evaluation.treebank.gold import GoldTreebank
from trainer.training.calibration import calibrate_cohesion
from trainer.training.cohesion_weights import interpolate_weights

FIXED_DIRECTIONS = (-1, 0, 1)


def compute_recall(sentences: Sequence[Sentence], attention: torch.Tensor, calibration: Calibration) -> float:
    lengths = np.array([len(sentence.words) for sentence in sentences])
    evidence = calibration.get_evidence([sentence.words for sentence in sentences])
    parts = compute_cohesion(attention, lengths, evidence).split((lengths**2).tolist())
    parses = [
        decode_cohesion(sentence, scores.cpu().numpy())
        for sentence, scores in zip(sentences, parts, strict=True)
    ]
    return GoldTreebank(sentences).score(parses).compute_metrics()["recall"]


def measure_treebank(encoder: TransformerEncoder, path: Path, word_count: int) -> list[object]:
    """Return the estimated direction, the recall with it, and the recall with each fixed direction."""
    gold = read_trees([path])
    calibration = calibrate_cohesion(encoder, [sentence.words for sentence in gold])
    scorable = [gold[index] for index in GoldTreebank(gold).indices]
    sample = scorable[:: math.ceil(sum(len(sentence.words) for sentence in scorable) / word_count)]
    tokenized = encoder.tokenizer.tokenize([sentence.words for sentence in sample])
    (attention,) = encoder.run_model(tokenized, torch.tensor([calibration.head_weights])).attention
    recalls = []
    for direction in (calibration.direction, *FIXED_DIRECTIONS):
        weights = interpolate_weights(direction, knows_language=True)
        recalls.append(
            compute_recall(sample, attention, calibration.model_copy(update={"term_weights": weights}))
        )
    return [f"{calibration.direction:.2f}", *recalls]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("treebanks", type=Path, nargs="+")
    parser.add_argument("--encoders", nargs="+", default=["xlm-roberta-base"])
    parser.add_argument("--words", type=int, default=3_000, help="the most words to score in each treebank")
    options = parser.parse_args()
    rows = []
    for name in options.encoders:
        encoder = TransformerEncoder(resolve_encoder(name, ("mean",), quantize=True))
        for path in options.treebanks:
            rows.append([name, path.name, *measure_treebank(encoder, path, options.words)])
            print(*rows[-1], file=sys.stderr)
    print_table(
        ["Encoder", "Treebank", "Direction", "Recall", *(f"At {value}" for value in FIXED_DIRECTIONS)], rows
    )


if __name__ == "__main__":
    main()
