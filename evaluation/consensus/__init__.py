"""Merge the trees of an ensemble's members (seeds or other parsers) into one tree per sentence."""
