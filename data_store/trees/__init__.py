"""Sentences and constituency trees."""

from data_store.trees.escapes import escape, unescape
from data_store.trees.punctuation import PUNCTUATION_TAG, is_punctuation, restore_words
from data_store.trees.sentence import MAX_SENTENCE_WORDS, ROOT_HEAD, ImageReference, Sentence, Words
from data_store.trees.tree import EMPTY_TREE, NO_LABEL, Constituent, Span, Tree, format_tree

__all__ = [
    "EMPTY_TREE",
    "MAX_SENTENCE_WORDS",
    "NO_LABEL",
    "PUNCTUATION_TAG",
    "ROOT_HEAD",
    "Constituent",
    "ImageReference",
    "Sentence",
    "Span",
    "Tree",
    "Words",
    "escape",
    "format_tree",
    "is_punctuation",
    "restore_words",
    "unescape",
]
