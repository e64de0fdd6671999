"""A treebank's sentence in the form that is searched and drawn."""

from dataclasses import replace

from data_store.trees import NO_LABEL, Sentence
from data_store.trees.projection import complete_tree
from evaluation.consensus.parse import Parse


def convert_sentence(sentence: Sentence) -> Parse:
    """Return the annotation of `sentence` as a parse without support.

    A phrase that is derived from dependencies is labelled with its head word's tag and a P: `NOUNP`.
    """
    tree = complete_tree(sentence)
    heads = sentence.heads
    identifier = sentence.identifier or ""
    if heads is None or not sentence.from_dependencies:
        return Parse(tree, (), identifier, heads)

    tag_columns = zip(sentence.get_column("UPOS"), sentence.get_column("XPOS"), tree.tags, strict=True)
    tags = tuple(upos or xpos or tag for upos, xpos, tag in tag_columns)
    constituents = []
    for start, end, _ in tree.constituents:
        head_tags = (tags[position] for position in range(start, end) if not start <= heads[position] < end)
        constituents.append((start, end, f"{next(head_tags, NO_LABEL)}P"))
    relations = tuple(relation or "" for relation in sentence.get_column("DEPREL"))
    tree = replace(tree, tags=tags, constituents=tuple(constituents))
    return Parse(tree, (), identifier, heads, relations if any(relations) else None)
