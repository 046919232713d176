"""Compiled kernels and their argument types."""
