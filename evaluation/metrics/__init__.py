"""Bracket and agreement metrics, computed from counts."""
