"""Test data: corpora from a known grammar, and small untrained encoders.

The grammar is recursive and ambiguous, and has both left- and right-branching rules.
"""

import random
from dataclasses import dataclass, replace

from data_store.io.images import resolve_images
from data_store.trees import ROOT_HEAD, ImageReference, Sentence, Tree, format_tree

RULES = {
    "S": [(1.0, "NP VP")],
    "NP": [(0.3, "Name"), (0.45, "Det Noun"), (0.25, "NP PP")],
    "VP": [(0.3, "Intr"), (0.35, "Verb NP"), (0.15, "Aux Intr"), (0.2, "VP PP")],
    "PP": [(0.3, "Adv"), (0.3, "Prep NP"), (0.4, "NP Post")],
}
HEAD_FINAL_RULES = {"NP VP", "Det Noun", "NP Post"}
WORDS = {
    "Det": "the a every some",
    "Noun": "dog cat bird fish child teacher house garden",
    "Name": "kim lee sam pat",
    "Verb": "sees likes chases finds",
    "Intr": "sleep sing run wait",
    "Aux": "will can must",
    "Prep": "near with under",
    "Post": "ago away",
    "Adv": "often today again",
}


@dataclass
class _Leaf:
    word: str
    tag: str
    head: int = ROOT_HEAD


class _TooLongError(Exception):
    pass


class _Derivation:
    """One top-down sample from the grammar."""

    def __init__(self, rng, max_length):
        self._rng = rng
        self._max_length = max_length
        self.leaves = []
        self.spans = []

    def expand(self, symbol, depth=0):
        """Generate the words under `symbol`, and return the index of their head word."""
        if symbol in WORDS:
            self.leaves.append(_Leaf(self._rng.choice(WORDS[symbol].split()), symbol))
            if len(self.leaves) > self._max_length:
                raise _TooLongError
            return len(self.leaves) - 1

        start = len(self.leaves)
        weights, right_sides = zip(*RULES[symbol], strict=True)
        (right_side,) = self._rng.choices(right_sides, weights)
        if depth > self._max_length:
            raise _TooLongError
        child_heads = [self.expand(child, depth + 1) for child in right_side.split()]
        if len(child_heads) == 1:
            return child_heads[0]
        head, dependent = reversed(child_heads) if right_side in HEAD_FINAL_RULES else child_heads
        self.leaves[dependent].head = head
        self.spans.append((start, len(self.leaves), symbol))
        return head


def generate_toy_corpus(sentence_count, seed=0, max_length=16):
    """Sample sentences of at most `max_length` words, with their trees and dependency heads."""
    rng = random.Random(seed)
    sentences = []
    while len(sentences) < sentence_count:
        derivation = _Derivation(rng, max_length)
        try:
            derivation.expand("S")
        except _TooLongError:
            continue
        words = tuple(leaf.word for leaf in derivation.leaves)
        tags = tuple(leaf.tag for leaf in derivation.leaves)
        heads = tuple(leaf.head for leaf in derivation.leaves)
        tree = Tree.from_spans(words, tags, derivation.spans)
        sentences.append(Sentence(tree.words, "toy", len(sentences) + 1, tree, heads=heads))
    return sentences


def attach_images(sentences, image_directory):
    """Give each sentence an image in which each of its nouns is a square of a fixed colour and position."""
    from PIL import Image

    rng = random.Random(0)
    colours_by_noun = {noun: tuple(rng.randrange(256) for _ in range(3)) for noun in WORDS["Noun"].split()}
    captions = []
    for sentence_index, sentence in enumerate(sentences):
        image = Image.new("RGB", (3, 3))
        for noun_index, (noun, colour) in enumerate(colours_by_noun.items()):
            if noun in sentence.words:
                image.putpixel(divmod(noun_index, 3), colour)
        file_name = f"{sentence_index}.png"
        image.resize((12, 12), Image.Resampling.NEAREST).save(image_directory / file_name)
        captions.append(replace(sentence, image=ImageReference(file_name)))
    return resolve_images(captions, image_directory)


def write_text(path, sentences):
    path.write_text("".join(" ".join(sentence.words) + "\n" for sentence in sentences))
    return path


def write_trees(path, sentences):
    path.write_text("".join(format_tree(sentence.tree) + "\n" for sentence in sentences))
    return path


def write_vectors(path, dimension=12):
    """Write a .vec file in which the words of each class form a cluster."""
    rng = random.Random(0)
    lines = []
    for words in WORDS.values():
        centroid = [rng.gauss(0, 1) for _ in range(dimension)]
        for word in words.split():
            components = [f"{rng.gauss(mean, 0.3):.4f}" for mean in centroid]
            lines.append(" ".join([word, *components]))
    path.write_text(f"{len(lines)} {dimension}\n" + "\n".join(lines) + "\n")
    return path


def write_vision_model(model_directory):
    """Write an untrained ViT."""
    import torch
    import transformers

    config = transformers.ViTConfig(
        image_size=12,
        patch_size=12,
        hidden_size=48,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
    )
    torch.manual_seed(0)
    transformers.ViTModel(config).save_pretrained(model_directory)
    transformers.ViTImageProcessorPil(size={"height": 12, "width": 12}).save_pretrained(model_directory)
    return model_directory


def build_wordpiece_tokenizer():
    """Return a BERT tokenizer whose pieces are the single letters and half of the toy words."""
    import transformers

    letters = "abcdefghijklmnopqrstuvwxyz'.,"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    pieces += [f"##{letter}" for letter in letters]
    pieces += [word for word in " ".join(WORDS.values()).split()[::2] if word not in pieces]
    return transformers.BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)})


def write_transformer(model_directory, max_length=24, layer_count=2, tokenizer=None, **config_options):
    """Write an untrained BERT, by default with the tokenizer of `build_wordpiece_tokenizer`."""
    import torch
    import transformers

    tokenizer = tokenizer or build_wordpiece_tokenizer()
    tokenizer.save_pretrained(model_directory)
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        max_position_embeddings=max_length,
        hidden_size=16,
        num_hidden_layers=layer_count,
        num_attention_heads=2,
        intermediate_size=16,
        initializer_range=0.3,
        **config_options,
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(model_directory)
    return model_directory
