"""The Numba extension: types, the decorators and the kernel cache."""
