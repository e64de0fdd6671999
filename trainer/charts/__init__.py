"""Dynamic programs over trees. Importing them needs only torch, NumPy and numba.

A chart indexes a span by its first and last word, inclusive, so a `[batch, words, words]` tensor has the
single words on its diagonal. A span of `split_count + 1` words has `split_count` split points.
"""
