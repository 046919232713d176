"""Kernels of the partition function. They hold no energy parameter."""
