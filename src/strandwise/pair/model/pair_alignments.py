"""The work state of a batch of pairs, which the alignment methods fill in turn."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strandwise.alignment.cigar import CigarBatch, build_cigars
from strandwise.alignment.modes import LOCAL, OVERLAP
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.string_array import StringArray
from strandwise.pair.kernels.full_matrix import FIRST_OPERATION, RESULT_FIELDS, SCORE
from strandwise.pair.model.alignment_batch import AlignedRegions, AlignmentBatch
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.padded_sequences import list_strand_indices


class TracedPath(NamedTuple):
    """An alignment, with its fields in the order of a `full_matrix` result."""

    score: int
    row_start: int
    row_end: int
    column_start: int
    column_end: int
    operations: np.ndarray


@dataclass(frozen=True)
class PairAlignments:
    """The alignments of the padded sequences `queries[n]` and `targets[n]`.

    Each `strand_count` consecutive pairs are the strands of one query. Of those, only the first
    with the highest score is certain to be traced and to have its exact score.

    Attributes:
        trace: Whether paths are computed, and not only scores.
        results: The fields that `full_matrix` names, of shape (pairs, RESULT_FIELDS).
        operation_stops: The index in `operations` at which each pair's path ends.
        is_pending: Whether each pair is still to be aligned.
        known_scores: If set, a score that each pair is known to reach, for pruning.
    """

    scheme: KernelScoring
    mode: int
    queries: EncodedSequences
    targets: EncodedSequences
    strand_count: int
    trace: bool
    results: np.ndarray
    operations: np.ndarray
    operation_stops: np.ndarray
    is_pending: np.ndarray
    known_scores: np.ndarray | None = None

    @classmethod
    def allocate(
        cls,
        scheme: KernelScoring,
        mode: int,
        queries: EncodedSequences,
        targets: EncodedSequences,
        strand_count: int = 1,
        trace: bool = True,
    ) -> "PairAlignments":
        widths = targets.lengths
        if mode in (LOCAL, OVERLAP):
            widths = np.minimum(widths, scheme.compute_max_span(queries.lengths))
        stops = np.cumsum((queries.lengths + widths) * trace)
        return cls(
            scheme, mode, queries, targets, strand_count, trace,
            results=np.zeros((queries.size, RESULT_FIELDS), np.int64),
            operations=np.empty(stops[-1] if queries.size else 0, np.uint8),
            operation_stops=stops,
            is_pending=np.ones(queries.size, bool),
        )  # fmt: skip

    @property
    def scores(self) -> np.ndarray:
        return self.results[:, SCORE]

    def select_pending(self, is_eligible: np.ndarray) -> np.ndarray:
        """Return the indices of all strands of the queries that are pending and eligible."""
        is_selected = (self.is_pending & is_eligible).reshape(-1, self.strand_count).all(1)
        return list_strand_indices(np.flatnonzero(is_selected), self.strand_count)

    def build_jobs(self, indices: np.ndarray) -> np.ndarray:
        """Return the jobs of some pairs, of shape (n, JOB_FIELDS)."""
        columns = *self.queries[1:], *self.targets[1:], self.operation_stops
        return np.column_stack([column[indices] for column in columns])

    def store_path(self, index: int, path: TracedPath) -> None:
        stop = self.operation_stops[index]
        self.results[index] = *path[:FIRST_OPERATION], stop - len(path.operations)
        if self.trace:
            self.operations[stop - len(path.operations) : stop] = path.operations

    def build_cigars(self, indices: np.ndarray) -> CigarBatch:
        starts = self.results[indices, FIRST_OPERATION]
        return build_cigars(self.operations, starts, self.operation_stops[indices])

    def build_batch(self, indices: np.ndarray, is_minus: np.ndarray) -> AlignmentBatch:
        """Return some alignments in forward-strand coordinates. The caller adds the names."""
        scores, starts, ends, target_starts, target_ends, _ = self.results[indices].T
        lengths, no_names = self.queries.lengths[indices], StringArray.from_rows([])
        starts, ends = np.where(is_minus, [lengths - ends, lengths - starts], [starts, ends])
        query = AlignedRegions(no_names, starts, ends, lengths)
        target = AlignedRegions(no_names, target_starts, target_ends, self.targets.lengths[indices])
        return AlignmentBatch(query, target, is_minus, scores, self.build_cigars(indices))
