"""A scan's reference: all strands of all records, concatenated and cut into strips."""

import functools
from dataclasses import dataclass

import numpy as np

from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import RaggedArray, expand_ranges
from strandwise.pair.kernels.start_tracking import TILE_SIZE
from strandwise.pair.model.padded_sequences import build_strands, pad_codes


def sort_unique(values: np.ndarray) -> np.ndarray:
    """`np.unique` by sorting, which is many times faster for integers."""
    values = np.sort(values)
    return values[np.diff(values, prepend=values[:1] - 1) > 0]


def split_into_tiles(record_starts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut concatenated records into ranges of at most TILE_SIZE residues.

    Returns each range's start, and whether it continues the record of the previous range.
    """
    starts = sort_unique(record_starts[record_starts < length])
    tile_counts = -(-np.diff(starts, append=length) // TILE_SIZE)
    tile_indices = expand_ranges(0 * tile_counts, tile_counts)
    return starts.repeat(tile_counts) + tile_indices * TILE_SIZE, tile_indices > 0


@dataclass(frozen=True)
class ScanReference:
    """Sequence `record * strand_count + is_minus` of `sequences` is that strand of that record.

    `length` is the number of rows of the scan's matrix, and no path scores above `max_score`.
    """

    sequences: EncodedSequences
    strand_count: int
    length: int
    max_score: int

    @classmethod
    def from_codes(cls, scoring: Scoring, codes: RaggedArray, strand_count: int) -> "ScanReference":
        sequences = build_strands(scoring, codes, strand_count)
        max_score = int(sequences.lengths.max(initial=0)) * scoring.max_score
        return cls(sequences, strand_count, strand_count * len(codes.data), max_score)

    @functools.cached_property
    def strips(self) -> tuple[np.ndarray, np.ndarray]:
        """`strip_offsets` and `strip_continues` of a `SweepLayout`."""
        starts, continues = split_into_tiles(self.sequences.starts, self.length)
        return np.append(starts, self.length), np.append(continues, False)

    @functools.cached_property
    def reversed_layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The codes and `strips` in reverse order."""
        offsets, continues = self.strips
        codes = pad_codes(self.sequences.codes[: self.length][::-1])
        return codes, self.length - offsets[::-1], continues[::-1].copy()

    @functools.cached_property
    def _sequences_by_start(self) -> np.ndarray:
        indices = np.flatnonzero(self.sequences.lengths)
        return indices[np.argsort(self.sequences.starts[indices])]

    def find_sequences(self, rows: np.ndarray) -> np.ndarray:
        """Return the index of the sequence that contains each row."""
        order = self._sequences_by_start
        return order[np.searchsorted(self.sequences.starts[order], rows, "right") - 1]
