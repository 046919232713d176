"""Sequence graphs and the data derived from them."""
