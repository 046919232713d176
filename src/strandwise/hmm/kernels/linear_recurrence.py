"""A first-order linear recurrence, which NumPy cannot vectorize."""

import numpy as np

from strandwise.simd import kernel


@kernel
def accumulate_backward(values: np.ndarray, factors: np.ndarray) -> None:
    """Apply `values[n] += factors[n] * values[n + 1]` in place, for n in decreasing order."""
    for index in range(len(values) - 2, -1, -1):
        values[index] += factors[index] * values[index + 1]
