"""Penn-style bracketed trees and their dialects. docs/treebanks.md describes them."""

from data_store.formats.brackets.reader import read_brackets, read_labeled_brackets, read_unlabeled_brackets
from data_store.formats.brackets.segments import detect_brackets

__all__ = ["detect_brackets", "read_brackets", "read_labeled_brackets", "read_unlabeled_brackets"]
