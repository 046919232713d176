"""Kernels on ranges of a byte array."""

import numpy as np

from strandwise.simd import device_function, kernel

_SPACE, _NO_BREAK_SPACE = ord(" "), tuple("\xa0".encode())


@kernel
def copy_byte_ranges(
    source: np.ndarray,
    target: np.ndarray,
    source_starts: np.ndarray,
    target_starts: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """For each n, copy `lengths[n]` bytes from `source_starts[n]` to `target_starts[n]`."""
    for n in range(len(lengths)):
        for offset in range(lengths[n]):
            byte = source[np.uint64(source_starts[n] + offset)]
            target[np.uint64(target_starts[n] + offset)] = byte


@device_function
def _is_whitespace(data: np.ndarray, index: int, start: int, stop: int) -> bool:
    """Test for ASCII whitespace, or either byte of a UTF-8 no-break space in `data[start:stop]`."""
    lead = index - (data[index] == _NO_BREAK_SPACE[1])
    is_no_break = start <= lead < stop - 1 and (data[lead], data[lead + 1]) == _NO_BREAK_SPACE
    return data[index] <= _SPACE or is_no_break


@kernel
def find_first_words(data: np.ndarray, bounds: np.ndarray) -> None:
    """Split each row of text after its first word, stripping whitespace from both parts.

    Args:
        data: UTF-8 bytes.
        bounds: Shape (4, row_count). On entry, rows 0 and 3 are each text's start and stop. On
            exit, rows 0 and 1 delimit its first word, and rows 2 and 3 the remainder.
    """
    for row in range(bounds.shape[1]):
        index = start = bounds[0, row]
        stripped_stop = stop = bounds[3, row]
        while index < stripped_stop and _is_whitespace(data, stripped_stop - 1, start, stop):
            stripped_stop -= 1
        for bound in range(3):
            in_word = bound == 1
            while index < stripped_stop and _is_whitespace(data, index, start, stop) != in_word:
                index += 1
            bounds[bound, row] = index
        bounds[3, row] = stripped_stop
