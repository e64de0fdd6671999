"""Parsing, scoring, sampling and export with trained models."""
