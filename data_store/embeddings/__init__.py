"""Embedded sentences, and the HDF5 store that holds them."""
