"""Kernels that copy, split, parse and format columns."""
