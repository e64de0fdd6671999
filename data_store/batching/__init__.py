"""Batches of embedded sentences, and the order in which training reads them."""
