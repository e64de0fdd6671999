"""Flat trees, in which a head word and all its dependents make one phrase."""

from dataclasses import replace
from itertools import compress

from data_store.errors import TreequorumError
from data_store.trees import ROOT_HEAD
from data_store.trees.punctuation import find_marks
from evaluation.consensus.parse import Parse


def flatten_parse(parse: Parse) -> Parse:
    """Drop each phrase that lacks a dependent of one of its words. Punctuation is not counted as one.

    A binary tree adds a head's dependents one at a time, and only the last of those spans is complete.
    """
    if parse.heads is None:
        raise TreequorumError("--flatten needs heads, and this parser does not predict them")
    is_mark = find_marks(parse.tree.words)
    first_dependents = list(range(len(parse.heads)))
    last_dependents = list(range(len(parse.heads)))
    for position, head in enumerate(parse.heads):
        if head != ROOT_HEAD and not is_mark[position]:
            first_dependents[head] = min(first_dependents[head], position)
            last_dependents[head] = max(last_dependents[head], position)
    is_complete = [
        start <= min(first_dependents[start:end]) and max(last_dependents[start:end]) < end
        for start, end, _ in parse.tree.constituents
    ]
    tree = replace(parse.tree, constituents=tuple(compress(parse.tree.constituents, is_complete)))
    return replace(parse, tree=tree, support=tuple(compress(parse.support, is_complete)))
