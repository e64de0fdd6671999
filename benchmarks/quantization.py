"""Compare an encoder in int8 with the same encoder in floating point, on one thread.

    python benchmarks/quantization.py DATA Penn Korean [--encoder NAME] [--sentences 250]

For the first tuning sentences of each treebank, it prints the speed of both, the error of the int8 word
vectors, and the accuracy of the trees that maximize cohesion, with no training.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from measure import describe_hardware, print_table
from treebanks import TREEBANKS

from data_store.embeddings.chunks import EmbeddedChunk
from data_store.embeddings.embed import embed_sentences
from data_store.encoders.registry import resolve_encoder
from data_store.encoders.transformer import TransformerEncoder
from data_store.trees import NO_LABEL, Sentence, Tree
from evaluation.consensus.best_bracketing import find_best_bracketing
from evaluation.treebank.gold import GoldTreebank
from evaluation.treebank.scorecard import build_scorecard


def embed_timed(encoder: TransformerEncoder, sentences: list[Sentence]) -> tuple[EmbeddedChunk, int]:
    """Return the embedded sentences, and the words embedded per CPU second."""
    embed_sentences(encoder, [sentences[0].words], 0)
    start_time = time.process_time()
    chunk, _ = embed_sentences(encoder, [sentence.words for sentence in sentences], 0)
    return chunk, round(chunk.lengths.sum() / (time.process_time() - start_time))


def score_cohesion_trees(chunk: EmbeddedChunk, gold: list[Sentence]) -> float:
    trees = []
    for index, sentence in enumerate(gold):
        word_count = len(sentence.words)
        scores = chunk.cohesion[chunk.get_pair_slice(index)].reshape(word_count, word_count)
        spans = [(start, end, NO_LABEL) for start, end in find_best_bracketing(scores.astype(float)).tolist()]
        trees.append(Tree.from_spans(sentence.words, [NO_LABEL] * word_count, spans))
    treebank = GoldTreebank(gold)
    parses = [replace(sentence, tree=tree) for sentence, tree in zip(gold, trees, strict=True)]
    return build_scorecard(treebank, treebank.score(parses), [], None)["f1"]


def compute_vector_error(chunk: EmbeddedChunk, reference: EmbeddedChunk) -> float:
    """Return the root mean square difference, in standard deviations of each dimension."""
    expected = reference.vectors["mean"].astype(np.float32)
    return np.sqrt(np.mean((chunk.vectors["mean"] - expected) ** 2 / expected.var(0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("treebanks", nargs="+", choices=TREEBANKS)
    parser.add_argument("--encoder", default="xlm-roberta-base")
    parser.add_argument("--sentences", type=int, default=250)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    float_encoder, int8_encoder = (
        TransformerEncoder(resolve_encoder(arguments.encoder, ["mean"], quantize), torch.device("cpu"))
        for quantize in (False, True)
    )
    rows = []
    for name in arguments.treebanks:
        treebank = TREEBANKS[name]
        gold = treebank.select_sentences(treebank.read_gold(arguments.data), tuning=True)[
            : arguments.sentences
        ]
        float_chunk, float_speed = embed_timed(float_encoder, gold)
        int8_chunk, int8_speed = embed_timed(int8_encoder, gold)
        error = compute_vector_error(int8_chunk, float_chunk)
        f1_scores = [score_cohesion_trees(chunk, gold) for chunk in (float_chunk, int8_chunk)]
        rows.append([name, float_speed, int8_speed, int8_speed / float_speed, f"{error:.3f}", *f1_scores])
    print(describe_hardware(), end="\n\n")
    print_table(["", "float words/s", "int8 words/s", "ratio", "vector error", "float F1", "int8 F1"], rows)


if __name__ == "__main__":
    main()
