"""Runs pipeline stages on Ray."""
