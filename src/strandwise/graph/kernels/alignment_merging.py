"""Merges alignments of a read that share cells, taking the better one between each two such cells.

On long, nearly identical routes, such as the copies of a duplication, X-drop can prune the correct
route before the wrong one fails. An alignment from another chain then supplies the missing part.
"""

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.kernels.hits import (
    HitBatch,
    OperationScorer,
    consumes_read,
    find_shared_cell,
    score_operation,
)
from strandwise.simd import device_function, kernel


@device_function
def _score_segment(
    scorer: OperationScorer, read: np.ndarray, position: int, operations: np.ndarray
) -> int:
    total_score = gap_length = 0
    for index, operation in enumerate(operations):
        score, gap_length = score_operation(scorer, operations, index, gap_length, read, position)
        total_score, position = total_score + score, position + consumes_read(operation)
    return total_score


@device_function
def _merge_pair(
    scorer: OperationScorer,
    read: np.ndarray,
    operations: np.ndarray,
    hit: np.void,
    other: np.void,
    output_start: int,
) -> int:
    """If the hits share a cell, replace `hit` by their merge, written from `output_start` on.

    Returns the end of the written operations, which is `output_start` if they share no cell.
    """
    cursor, other_cursor = (
        (hit["operation_start"], hit["start"]),
        (other["operation_start"], other["start"]),
    )
    end, other_end = hit["operation_end"], other["operation_end"]
    output_end, read_start, total_score = output_start, 0, 0
    while True:
        is_shared, stop, other_stop = find_shared_cell(
            operations, cursor, end, other_cursor, other_end
        )
        if not is_shared and output_end == output_start:
            return output_start
        segment = operations[cursor[0] : stop[0] if is_shared else end]
        other_segment = operations[other_cursor[0] : other_stop[0] if is_shared else other_end]
        score = _score_segment(scorer, read, cursor[1], segment)
        other_score = _score_segment(scorer, read, other_cursor[1], other_segment)
        takes_other = other_score > score
        if output_end == output_start:
            read_start = other_cursor[1] if takes_other else cursor[1]
        for operation in other_segment if takes_other else segment:
            operations[output_end] = operation
            output_end += 1
        total_score += max(score, other_score)
        if not is_shared:
            hit["start"], hit["end"] = read_start, other["end"] if takes_other else hit["end"]
            hit["operation_start"], hit["operation_end"] = output_start, output_end
            hit["score"] = total_score
            return output_end
        cursor, other_cursor = stop, other_stop


@kernel
def merge_intersecting_hits(
    scorer: OperationScorer,
    reads: EncodedSequences,
    hits: HitBatch,
    operation_count: int,
    keep: np.ndarray,
) -> int:
    """Merge hits, which are sorted by read, and clear `keep` (hits,) for those that are absorbed.

    New operations are appended after the first `operation_count`. Returns their new count, or -1
    if `hits.operations` is too small.
    """
    for index, hit in enumerate(hits.rows):
        later = index + 1
        while keep[index] and later < len(keep) and hits.rows[later].read == hit.read:
            other = hits.rows[later]
            later += 1
            if not keep[later - 1] or max(hit.start, other.start) >= min(hit.end, other.end):
                continue
            max_count = hit.operation_end - hit.operation_start
            max_count += other.operation_end - other.operation_start
            if operation_count + max_count > len(hits.operations):
                return -1
            read = reads.codes[reads.starts[hit.read] :]
            end = _merge_pair(scorer, read, hits.operations, hit, other, operation_count)
            if end > operation_count:
                operation_count, keep[later - 1], later = end, False, index + 1
    return operation_count
