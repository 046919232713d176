"""Arrays that start on a vector boundary."""

import math

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 128


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `np.empty`. NumPy requests huge pages for large arrays."""
    byte_count = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(
        dtype
    ).itemsize
    raw = np.empty(byte_count + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + byte_count].view(dtype).reshape(shape)


def aligned_full(shape: int | tuple[int, ...], value: float, dtype: DTypeLike) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.fill(value)
    return array
