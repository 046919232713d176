"""Ragged arrays in CSR form, and the operations on offsets and ranges that all columns share."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from strandwise.columns.kernels.ranges import copy_byte_ranges
from strandwise.io import ENCODING_ERRORS


@dataclass(frozen=True)
class RaggedArray:
    """Contiguous rows of unequal length: row n is `data[offsets[n]:offsets[n + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> Self:
        """Encode each string as one row of UTF-8 bytes."""
        encoded = [string.encode("utf-8", ENCODING_ERRORS) for string in strings]
        offsets = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), np.int64)
        return cls(np.frombuffer(bytearray().join(encoded), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        """Decode one row as UTF-8."""
        row = self.data[self.offsets[index] : self.offsets[index + 1]]
        return str(row.data, "utf-8", ENCODING_ERRORS)

    def slice(self, start: int, stop: int) -> "RaggedArray":
        """Return rows `start` to `stop`, without copying their data."""
        offsets = self.offsets[start : stop + 1]
        return RaggedArray(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Convert row lengths to CSR offsets: [2, 1] -> [0, 2, 3]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for all ranges: [7, 3], [2, 1] -> [7, 8, 3]."""
    offsets = compute_offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def expand_row_indices(offsets: np.ndarray) -> np.ndarray:
    """Convert CSR offsets to each element's row index: [0, 2, 3] -> [0, 0, 1]."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def sum_rows(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the sum of each row of a CSR array. An empty row gives 0."""
    return np.add.reduceat(np.append(values, 0), offsets[:-1]) * (np.diff(offsets) > 0)


def copy_ranges(
    source: np.ndarray,
    source_starts: np.ndarray,
    target: np.ndarray,
    target_starts: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Copy ranges between arrays of one dtype. Bounds are not checked."""
    # Copying bytes lets one compiled kernel serve every dtype.
    element_counts = source_starts, target_starts, lengths
    byte_counts = (np.multiply(x, source.itemsize, dtype=np.int64) for x in element_counts)
    copy_byte_ranges(source.view(np.uint8), target.view(np.uint8), *byte_counts)


def gather_ranges(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> RaggedArray:
    """Copy ranges of `data` into the rows of a new array."""
    offsets = compute_offsets(lengths)
    gathered = np.empty(offsets[-1], data.dtype)
    copy_ranges(data, starts, gathered, offsets, lengths)
    return RaggedArray(gathered, offsets)


def take_rows(array: RaggedArray, indices: np.ndarray) -> RaggedArray:
    """Copy the rows at `indices` into a new array."""
    starts = array.offsets.take(indices)
    return gather_ranges(array.data, starts, array.offsets[1:].take(indices) - starts)


def concatenate_ragged(arrays: list[RaggedArray]) -> RaggedArray:
    """Concatenate the rows of byte arrays."""
    data = np.concatenate([np.empty(0, np.uint8), *(array.data for array in arrays)])
    lengths = np.concatenate([np.empty(0, np.int64), *(np.diff(x.offsets) for x in arrays)])
    return RaggedArray(data, compute_offsets(lengths))
