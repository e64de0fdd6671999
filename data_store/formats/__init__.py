"""Readers and writers for text, tables, JSON and treebanks."""
