"""Implementations of the inside and outside passes for each device."""
