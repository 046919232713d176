"""State paths through a model, and the alignment columns that they imply."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.hmm.kernels.data_layout import PAD_CODE, UNMATCHED
from strandwise.hmm.kernels.msa_columns import assign_columns, list_insertions, scatter_symbols

_IDENTITY_TRANSLATION = np.tile(np.arange(256, dtype=np.uint8), (2, 1))


@dataclass(frozen=True)
class StatePaths:
    """The paths of concatenated sequences.

    Attributes:
        nodes: For each residue, its node, or a negative value (see `kernels/msa_columns.py`).
        posterior_codes: For each residue, the posterior of that assignment in tenths, 0 to 10.
        bits: For each sequence, its Forward score.
    """

    nodes: np.ndarray
    posterior_codes: np.ndarray
    bits: np.ndarray

    @classmethod
    def create_unmatched(cls, sequences: EncodedSequences) -> Self:
        """Return paths on which every residue of the compact `sequences` is in a flank."""
        residue_count = len(sequences.codes)
        nodes = np.full(residue_count, UNMATCHED, np.int32)
        return cls(nodes, np.full(residue_count, 10, np.uint8), np.zeros(sequences.size))

    def update(self, sequences: EncodedSequences, indices: np.ndarray, paths: "StatePaths") -> None:
        """Overwrite the entries of `sequences.take(indices)` with `paths`."""
        subset = sequences.take(indices)
        subset.scatter(paths.nodes, self.nodes)
        subset.scatter(paths.posterior_codes, self.posterior_codes)
        self.bits[indices] = paths.bits * (subset.lengths > 0)


def encode_posteriors(posteriors: np.ndarray) -> np.ndarray:
    """Round probabilities to the `posterior_codes` of `StatePaths`."""
    return (np.clip(posteriors, 0, 1) * 10 + 0.5).astype(np.uint8)


def extract_match_columns(
    sequences: EncodedSequences, nodes: np.ndarray, node_count: int
) -> np.ndarray:
    """Return the codes of compact `sequences` as (sequences, nodes), PAD_CODE for a deletion."""
    rows = np.full((sequences.size, node_count + 1), PAD_CODE, np.uint8)
    columns = np.where(nodes < 0, np.int32(node_count), nodes)  # insertions go to a spare column
    offsets = compute_offsets(sequences.lengths)
    scatter_symbols(offsets, columns, nodes, sequences.codes, _IDENTITY_TRANSLATION, rows)
    return rows[:, :node_count].copy()


class ColumnLayout:
    """The positions of the match and insert columns of a multiple alignment.

    Args:
        nodes: The `nodes` of its `StatePaths`.
        offsets: Sequence n has entries `offsets[n]:offsets[n + 1]` of `nodes`.
        node_count: The length of the model.
    """

    def __init__(self, nodes: np.ndarray, offsets: np.ndarray, node_count: int) -> None:
        self.nodes, self.offsets = nodes, offsets
        slot_widths = np.zeros(node_count + 1, np.int64)
        list_insertions(nodes, offsets, 0, slot_widths, np.empty((0, 3), np.int64))
        self._slot_starts = compute_offsets(slot_widths + 1)
        self.is_match_column = np.zeros(self._slot_starts[-1] - 1, bool)
        self.is_match_column[self._slot_starts[1:-1] - 1] = True

    def compute_columns(self, start: int, stop: int) -> np.ndarray:
        """Return the column of each residue of sequences `start:stop`."""
        offsets = self.offsets[start : stop + 1]
        columns = np.empty(offsets[-1] - offsets[0], np.int32)
        assign_columns(self.nodes, offsets, self._slot_starts, columns)
        return columns
