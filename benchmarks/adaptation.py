"""Print the values by which `encoder.adapt: auto` decides, for each treebank, as a Markdown table.

python benchmarks/adaptation.py DATA [--encoder NAME]
"""

import argparse
from pathlib import Path

from treebanks import TREEBANKS

from data_store.encoders.registry import resolve_encoder
from data_store.encoders.tokenization import PieceTokenizer
from trainer.config.schema import EncoderSettings
from trainer.training.adaptation.assessment import measure_fragmentation, measure_relative_loss
from trainer.training.adaptation.pretrained import load_language_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=EncoderSettings().name)
    parser.add_argument("--treebanks", default=",".join(TREEBANKS))
    arguments = parser.parse_args()

    identity = resolve_encoder(arguments.encoder, ())
    tokenizer = PieceTokenizer(identity)
    pretrained = load_language_model(identity, tokenizer)
    print("| Corpus | Frequent words split | Words unknown | Relative loss |\n|---|---|---|---|")
    for name in arguments.treebanks.split(","):
        sentences = [sentence.words for sentence in TREEBANKS[name].read_training_text(arguments.data)]
        fragmentation = measure_fragmentation(sentences, tokenizer)
        unknown_fraction = tokenizer.count_unknown_words(tokenizer.tokenize(sentences)) / sum(
            map(len, sentences)
        )
        relative_loss = measure_relative_loss(sentences, tokenizer, pretrained)
        print(f"| {name} | {fragmentation:.0%} | {unknown_fraction:.0%} | {relative_loss:.2f} |", flush=True)


if __name__ == "__main__":
    main()
