"""Compiled code shared by `pair` and `graph`."""
