"""Train `dmv` on WSJ-15k, and score its heads on the Penn Treebank sample's sentences of up to ten words.

    python benchmarks/short_attachment.py DATA WORK [default,model=dmv,drop_punctuation=penn] [--seeds N]

Each configuration is a preset and then any settings, as for word_grammars.py. Runs are kept in WORK.
"""

import argparse
from pathlib import Path
from statistics import fmean

from measure import print_table
from word_grammars import PENN, prepare_configuration

from data_store.embeddings.chunks import get_modelled_words
from data_store.embeddings.embed import embed_sentences
from data_store.encoders.null import NullEncoder
from data_store.formats.corpus import read_trees
from data_store.trees import Sentence
from evaluation.treebank.attachment import compute_attachment_scores
from evaluation.treebank.gold import GoldTreebank
from trainer.inference.ensemble import EnsembleParser
from trainer.runs.run import Run
from trainer.training.seeds import train_seed

DEPENDENCIES = "noncommercial/en_ptb_sample.dp.gz"
DEFAULT_CONFIGURATION = "default,model=dmv,drop_punctuation=penn"
MAX_LENGTH = 10


def parse_sentences(run: Run, seed: int, sentences: list[Sentence]) -> list[Sentence]:
    drop_punctuation = run.manifest.settings.encoder.drop_punctuation
    modelled_words = [get_modelled_words(sentence.words, drop_punctuation) for sentence in sentences]
    chunk, _ = embed_sentences(NullEncoder(), modelled_words, 0)
    parses = EnsembleParser(run, [seed]).parse([sentence.words for sentence in sentences], chunk, None)
    return [Sentence(parse.tree.words, "parses", 0, tree=parse.tree, heads=parse.heads) for parse in parses]


def score_part(run: Run, gold: GoldTreebank) -> list[object]:
    """Return the row of one part of the treebank."""
    seed_scores = [
        compute_attachment_scores(gold, parse_sentences(run, seed, gold.sentences))["attachment"]
        for seed in range(run.manifest.seeds)
    ]
    directed = [scores["directed"] for scores in seed_scores]
    return [
        len(gold.sentences),
        ", ".join(f"{score:.1f}" for score in directed),
        fmean(directed),
        fmean(scores["undirected"] for scores in seed_scores),
        *seed_scores[0]["baselines"]["head_is_next_word"].values(),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of evaluation corpora")
    parser.add_argument("work", type=Path, help="the directory for runs")
    parser.add_argument("configurations", nargs="*", default=[DEFAULT_CONFIGURATION])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="score only the sentences used for tuning")
    options = parser.parse_args()

    treebank = read_trees([options.data / DEPENDENCIES])
    parts = {"all": treebank, "outside tuning": PENN.select_sentences(treebank, tuning=False)}
    if options.tuning:
        parts = {"tuning": PENN.select_sentences(treebank, tuning=True)}
    rows = []
    for configuration in options.configurations:
        run = prepare_configuration(configuration, options)
        for seed in sorted(set(range(options.seeds)) - set(run.list_trained_seeds())):
            train_seed(run, seed)
        for name, sentences in parts.items():
            rows.append(
                [configuration, name, *score_part(run, GoldTreebank(sentences, max_length=MAX_LENGTH))]
            )
    header = ["", "part", "sentences", "seeds", "directed", "undirected", "next word", "undirected"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
