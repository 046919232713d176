"""CIGAR strings and column counts for a batch of alignments."""

from dataclasses import dataclass

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import COUNT_FIELDS, write_cigars
from strandwise.columns.string_array import StringArray
from strandwise.simd import Lanes


@dataclass(frozen=True)
class CigarBatch:
    """One entry for each alignment. `lengths` counts columns, and `gaps` counts gap runs."""

    cigars: StringArray
    lengths: np.ndarray
    identities: np.ndarray
    mismatches: np.ndarray
    gaps: np.ndarray
    longest_gaps: np.ndarray

    @property
    def identity(self) -> np.ndarray:
        """The fraction of each alignment's columns that are identities."""
        return self.identities / np.maximum(self.lengths, 1)


def build_cigars(operations: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> CigarBatch:
    """Encode alignment n from `operations[starts[n]:stops[n]]`, the bytes `=`, `X`, `I` and `D`."""
    starts, stops = np.array(starts, np.int64), np.array(stops, np.int64)
    text = np.empty(2 * int((stops - starts).sum()), np.uint8)
    offsets = np.zeros(len(starts) + 1, np.int64)
    counts = np.empty((len(starts), COUNT_FIELDS), np.int64)
    write_cigars(Lanes(np.uint8), operations, starts, stops, text, offsets, counts)
    return CigarBatch(StringArray(text[: offsets[-1]].copy(), offsets[:-1], offsets[1:]), *counts.T)
