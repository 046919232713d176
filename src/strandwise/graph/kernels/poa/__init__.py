"""Kernels for partial order alignment (Lee, Grasso and Sharlow 2002)."""
