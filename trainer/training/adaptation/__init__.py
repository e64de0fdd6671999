"""Adapt a transformer to a corpus by masked-language-model training. docs/encoders.md has the method."""
