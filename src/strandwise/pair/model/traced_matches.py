"""Scan matches with their paths, in the coordinates of the scan's matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, INSERTION
from strandwise.columns.ragged_array import (
    RaggedArray,
    concatenate_ragged,
    expand_row_indices,
    take_rows,
)
from strandwise.pair.kernels.tiled_matrix import LINK_FIELDS

ROW_START, ROW_END, COLUMN_START, COLUMN_END, SCORE = range(5)  # the columns of a match array
MATCH_FIELDS = 5


class TracedMatches(NamedTuple):
    """Row n of `operations` is the path of `matches[n]`, with a reference strand as the query."""

    matches: np.ndarray
    operations: RaggedArray

    @classmethod
    def concatenate(cls, parts: Sequence["TracedMatches"]) -> "TracedMatches":
        arrays = [np.empty((0, MATCH_FIELDS), np.int64), *(part.matches for part in parts)]
        return cls(np.concatenate(arrays), concatenate_ragged([part.operations for part in parts]))

    @property
    def size(self) -> int:
        return len(self.matches)

    def take(self, indices: np.ndarray) -> "TracedMatches":
        """Select matches by indices or by a mask."""
        indices = np.arange(self.size)[indices]
        return TracedMatches(self.matches[indices], take_rows(self.operations, indices))

    def shift_columns(self, offsets: np.ndarray | int) -> "TracedMatches":
        matches = self.matches.copy()
        matches[:, COLUMN_START] += offsets
        matches[:, COLUMN_END] += offsets
        return self._replace(matches=matches)

    def list_pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the match index, the row and the column of every aligned residue pair."""
        operations, offsets = self.operations.data, self.operations.offsets
        indices, is_pair = (
            expand_row_indices(offsets),
            (operations != DELETION) & (operations != INSERTION),
        )
        coordinates = []
        for field, gap in ((ROW_START, DELETION), (COLUMN_START, INSERTION)):
            consumed = np.concatenate([[0], np.cumsum(operations != gap)])
            origins = self.matches[:, field] - consumed[offsets[:-1]]
            coordinates.append((origins[indices] + consumed[:-1])[is_pair])
        return indices[is_pair], coordinates[0], coordinates[1]


def build_masked_lists(
    list_indices: np.ndarray, positions: np.ndarray, list_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `first_links` and `links` of `MaskedCells`, with each position in its list."""
    order = np.argsort(list_indices, kind="stable")
    list_indices, link_offsets = list_indices[order], np.arange(1, len(order) + 1) * LINK_FIELDS
    is_first = np.diff(list_indices, prepend=-1) > 0
    first_links, links = (
        np.zeros(list_count, np.int32),
        np.zeros((len(order) + 1, LINK_FIELDS), np.int32),
    )
    first_links[list_indices[is_first]] = link_offsets[is_first]
    links[1:, 0], links[1:-1, 1] = positions[order], (link_offsets * ~is_first)[1:]
    return first_links, links.reshape(-1)
