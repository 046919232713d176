"""Alignments in column coordinates, and the kernels that inspect them.

An operation is `column << COLUMN_SHIFT | opcode`. The opcode is the CIGAR byte M, I or D. An
insertion has the column of an adjacent operation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.kernels.scoring_types import SCORE_TABLE_WIDTH, KernelCosts, compute_gap_cost
from strandwise.simd import device_function, kernel

ALIGNED = ord("M")  # resolved to = or X only on output
COLUMN_SHIFT = 8
OPCODE_MASK = (1 << COLUMN_SHIFT) - 1

_HIT_FIELDS = (
    *("read", "start", "end", "score", "operation_start", "operation_end"),
    *("mapping_quality", "is_optimal", "is_tangle_artifact"),
)
HIT_DTYPE = np.dtype([(name, np.int64) for name in _HIT_FIELDS])


class HitBatch(NamedTuple):
    """Each row aligns `start:end` of a read by `operations[operation_start:operation_end]`."""

    rows: np.ndarray  # (hits,) HIT_DTYPE
    operations: np.ndarray  # int64

    @property
    def is_aligned(self) -> np.ndarray:
        return self.rows["operation_end"] > self.rows["operation_start"]

    def take(self, indices: np.ndarray) -> "HitBatch":
        return HitBatch(self.rows[indices], self.operations)

    def get_first_columns(self) -> np.ndarray:
        return self.operations[self.rows["operation_start"]] >> COLUMN_SHIFT

    def get_last_columns(self) -> np.ndarray:
        return self.operations[self.rows["operation_end"] - 1] >> COLUMN_SHIFT


def concatenate_hits(batches: Sequence[HitBatch]) -> HitBatch:
    """Concatenate the rows of `batches` over one array of operations."""
    if len(batches) == 1:
        return batches[0]
    rows, offset = [np.zeros(0, HIT_DTYPE)], 0
    for batch in batches:
        rows.append(batch.rows.copy())
        rows[-1]["operation_start"] += offset
        rows[-1]["operation_end"] += offset
        offset += len(batch.operations)
    operations = np.concatenate([np.zeros(0, np.int64), *(batch.operations for batch in batches)])
    return HitBatch(np.concatenate(rows), operations)


class OperationScorer(NamedTuple):
    """The inputs for rescoring an alignment."""

    graph_codes: np.ndarray
    score_table: np.ndarray  # int64
    costs: KernelCosts


@device_function
def consumes_read(operation: int) -> bool:
    return operation & OPCODE_MASK != DELETION


@device_function
def score_operation(
    scorer: OperationScorer,
    operations: np.ndarray,
    index: int,
    gap_length: int,
    read: np.ndarray,
    position: int,
) -> tuple[int, int]:
    """Return the score of `operations[index]`, and the length of the gap that it ends, or 0.

    `gap_length` is that of the previous operation, and `read[position]` is the next residue.
    """
    opcode = operations[index] & OPCODE_MASK
    if opcode == ALIGNED:
        graph_code = scorer.graph_codes[operations[index] >> COLUMN_SHIFT]
        return scorer.score_table[SCORE_TABLE_WIDTH * graph_code + read[position]], 0
    if gap_length and operations[index - 1] & OPCODE_MASK != opcode:
        gap_length = 0
    old_cost = compute_gap_cost(scorer.costs, gap_length)
    return old_cost - compute_gap_cost(scorer.costs, gap_length + 1), gap_length + 1


@device_function
def find_shared_cell(
    operations: np.ndarray,
    cursor: tuple[int, int],
    end: int,
    other_cursor: tuple[int, int],
    other_end: int,
) -> tuple[bool, tuple[int, int], tuple[int, int]]:
    """Advance two alignments past the next read residue that both align to the same column.

    A cursor is an operation index and a read position. Returns whether there is such a residue,
    and the two new cursors.
    """
    (index, position), (other_index, other_position) = cursor, other_cursor
    is_shared = False
    while index < end and other_index < other_end and not is_shared:
        operation, other_operation = operations[index], operations[other_index]
        is_shared = (
            position == other_position
            and operation == other_operation
            and operation & OPCODE_MASK == ALIGNED
        )
        is_behind = position < other_position or not consumes_read(operation)
        if is_shared or is_behind:
            index, position = index + 1, position + consumes_read(operation)
        if is_shared or not is_behind:
            other_index += 1
            other_position += consumes_read(other_operation)
    return is_shared, (index, position), (other_index, other_position)


@kernel
def mark_intersecting_hits(
    operations: np.ndarray, rows: np.ndarray, other_rows: np.ndarray, intersects: np.ndarray
) -> None:
    """Set `intersects[n]` if `rows[n]` and `other_rows[n]` align a residue to the same column."""
    for index, hit in enumerate(rows):
        other = other_rows[index]
        if not intersects[index]:
            intersects[index], _, _ = find_shared_cell(
                operations,
                (hit.operation_start, hit.start),
                hit.operation_end,
                (other.operation_start, other.start),
                other.operation_end,
            )


@kernel
def score_outside_tangles(
    scorer: OperationScorer,
    is_tangle_column: np.ndarray,
    reads: EncodedSequences,
    hits: HitBatch,
    scores: np.ndarray,
) -> None:
    """Write the best score of a tangle-free segment of each hit, or -1 if it enters no tangle."""
    for index, hit in enumerate(hits.rows):
        position = reads.starts[hit.read] + hit.start
        score = best_score = 0
        gap_length, enters_tangle = 0, False
        for offset in range(hit.operation_start, hit.operation_end):
            operation_score, gap_length = score_operation(
                scorer, hits.operations, offset, gap_length, reads.codes, position
            )
            score, operation = score + operation_score, hits.operations[offset]
            if is_tangle_column[operation >> COLUMN_SHIFT]:
                score, enters_tangle = 0, True
            score = max(score, 0)
            best_score = max(best_score, score)
            position += consumes_read(operation)
        scores[index] = best_score if enters_tangle else -1


@kernel
def mark_missed_anchors(
    hits: HitBatch,
    anchor_positions: np.ndarray,
    anchor_columns: np.ndarray,
    max_distance: int,
    is_missed: np.ndarray,
) -> None:
    """Set `is_missed[n]` if hit n passes more than `max_distance` columns from anchor n."""
    for index, hit in enumerate(hits.rows):
        cursor, position = hit.operation_end, hit.end  # the anchor is usually near the end
        while cursor > hit.operation_start and position > anchor_positions[index]:
            cursor -= 1
            position -= consumes_read(hits.operations[cursor])
        is_missed[index] = (
            cursor == hit.operation_end
            or position != anchor_positions[index]
            or abs((hits.operations[cursor] >> COLUMN_SHIFT) - anchor_columns[index]) > max_distance
        )


@kernel
def assign_primary_hits(rows: np.ndarray, primaries: np.ndarray) -> None:
    """Write for each hit the first primary hit that covers half of it, or else its own index.

    `rows` are sorted by read, then by descending score.
    """
    first_of_read = 0
    for index, hit in enumerate(rows):
        if hit.read != rows[first_of_read].read:
            first_of_read = index
        primaries[index] = index
        for other in range(index - 1, first_of_read - 1, -1):
            overlap = min(hit.end, rows[other].end) - max(hit.start, rows[other].start)
            if primaries[other] == other and 2 * overlap >= hit.end - hit.start:
                primaries[index] = other


@kernel
def reverse_operations(hits: HitBatch) -> None:
    """Reverse the operations of each hit in place."""
    for hit in hits.rows:
        operations = hits.operations[hit.operation_start : hit.operation_end]
        for index in range(len(operations) // 2):
            operations[index], operations[-1 - index] = operations[-1 - index], operations[index]


@kernel
def mirror_columns(operations: np.ndarray, last_column: int) -> None:
    """Replace each column c by `last_column - c`, in place."""
    for index in range(len(operations)):
        column = last_column - (operations[index] >> COLUMN_SHIFT)
        operations[index] = column << COLUMN_SHIFT | operations[index] & OPCODE_MASK
