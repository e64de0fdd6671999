"""Decoders that extract trees from a chart."""
