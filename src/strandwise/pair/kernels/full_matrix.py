"""Alignment of pairs whose whole matrix is stored. Query residues are rows, and target columns.

The recurrence is that of `striped_rows`.
"""

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, INSERTION, write_cigar
from strandwise.alignment.modes import GLOBAL, LOCAL, OVERLAP, SEMIGLOBAL
from strandwise.pair.kernels.striped_rows import (
    AffineCosts,
    MatrixBlock,
    MatrixEdge,
    build_profile,
    count_states,
    fill_block,
    get_padded_width,
    get_striped_index,
    stripe_edge,
    view_edge,
)
from strandwise.pair.kernels.traceback import IN_CELL, TracebackState, trace_block
from strandwise.simd import Buffer, Lanes, device_function, kernel

# A job is the query's start and length, the target's start and length, and the index at which
# its operations end.
JOB_FIELDS = 5
SCORE, QUERY_START, QUERY_END, TARGET_START, TARGET_END, FIRST_OPERATION = range(6)
RESULT_FIELDS = 6
LOSING_SCORE = -(1 << 62)  # of a strand that is known to be the worse one


@device_function
def _initialize_edge(
    lanes: Lanes, costs: AffineCosts, is_free: bool, distance: int, count: int, edge: MatrixEdge
) -> None:
    """Write a matrix border whose entry n lies `distance + n` residues from the corner."""
    gap_open, gap_extend = (0, 0) if is_free else (costs.gap_open, costs.gap_extend)
    for start in range(0, count, lanes.width):
        extension_counts = lanes.iota() + (distance + start - 1)
        scores = -gap_open - extension_counts * gap_extend
        if costs.long_gap_open:
            scores = max(scores, -costs.long_gap_open - extension_counts * costs.long_gap_extend)
            lanes.store(edge.long_gaps, start, scores - costs.long_gap_open)
        lanes.store(edge.scores, start, scores)
        lanes.store(edge.gaps, start, scores - costs.gap_open)


@device_function(inline=False, disable_loop_optimization=True)
def _align_pair(
    lanes: Lanes,
    costs: AffineCosts,
    mode: int,
    trace: bool,
    table: Buffer,
    query: Buffer,
    height: int,
    target: Buffer,
    width: int,
    scratch: Buffer,
    operations: Buffer,
    index: int,
    result: Buffer,
) -> None:
    """Write `result`. With `trace`, also write operations backwards from `index`."""
    pitch, edge_pitch = get_padded_width(lanes, width), get_padded_width(lanes, height + 1)
    left, right = view_edge(scratch, edge_pitch), view_edge(scratch + 3 * edge_pitch, edge_pitch)
    profile = scratch + 6 * edge_pitch
    cells = view_edge(profile + costs.alphabet_size * pitch, pitch)
    stride = count_states(costs) * pitch if trace else 0
    block = MatrixBlock(query, height, profile, width, cells, stride, left)
    _initialize_edge(lanes, costs, mode != GLOBAL, 1, width, cells)
    _initialize_edge(lanes, costs, mode in (LOCAL, OVERLAP), 0, height + 1, left)
    lanes.sync()
    left.scores[0] = 0
    floor, max_score = (0, 0) if mode == LOCAL else (lanes.lowest, lanes.highest)
    score = row = column = 0
    if width:
        stripe_edge(lanes, costs, cells, width)
        build_profile(lanes, table, target, block, True)
        score, row, column = fill_block(lanes, costs, block, right, floor, max_score, None)
    lanes.sync()
    if mode != LOCAL:
        score, row, column = left.scores[height], height, 0
        if mode == OVERLAP:
            row = 0
            for end_row in range(1, height if width else 0):
                if right.scores[end_row] > score:
                    score, row, column = right.scores[end_row], end_row, width
        for end_column in range(max(width, 1) if mode == GLOBAL else 1, width + 1):
            end_score = cells.scores[height * stride + get_striped_index(lanes, end_column - 1)]
            if mode == GLOBAL or end_score > score:
                score, row, column = end_score, height, end_column
    result[SCORE], result[QUERY_END], result[TARGET_END] = score, row, column
    if trace and score < lanes.highest - costs.overflow_margin:
        end = TracebackState(row, column, score, IN_CELL, index, 0)
        start = trace_block(lanes, costs, block, target, floor, end, operations, None)
        row, column, index = start.row, start.column, start.operation_index
        while row and mode in (SEMIGLOBAL, GLOBAL):
            operations[index - 1], index, row = INSERTION, index - 1, row - 1
        while column and mode == GLOBAL:
            operations[index - 1], index, column = DELETION, index - 1, column - 1
    result[QUERY_START], result[TARGET_START], result[FIRST_OPERATION] = row, column, index
    lanes.sync()


@kernel(disable_loop_optimization=True)
def align_batch(
    lanes: Lanes,
    worker_index: int,
    worker_count: int,
    costs: AffineCosts,
    mode: int,
    trace: bool,
    table: np.ndarray,
    queries: np.ndarray,
    targets: np.ndarray,
    jobs: np.ndarray,
    job_count: int,
    scratch: np.ndarray,
    scratch_size: int,
    operations: np.ndarray,
    results: np.ndarray,
) -> None:
    """Align `jobs` (job_count * JOB_FIELDS) into `results` (job_count * RESULT_FIELDS).

    Each worker has `scratch_size` elements of `scratch`. A score within `overflow_margin` of the
    element type's maximum is invalid.
    """
    for job_index in range(worker_index, job_count, worker_count):
        job = lanes.buffer(jobs) + job_index * JOB_FIELDS
        worker_scratch = lanes.buffer(scratch) + worker_index * scratch_size
        _align_pair(
            lanes, costs, mode, trace, lanes.buffer(table), lanes.buffer(queries) + job[0], job[1],
            lanes.buffer(targets) + job[2], job[3], worker_scratch,
            lanes.buffer(operations), job[4], lanes.buffer(results) + job_index * RESULT_FIELDS,
        )  # fmt: skip


@kernel(disable_loop_optimization=True)
def align_single_pair(
    lanes: Lanes,
    costs: tuple[int, ...],
    mode: int,
    strand_count: int,
    table: np.ndarray,
    height: int,
    width: int,
    text: np.ndarray,
    scratch: np.ndarray,
    results: np.ndarray,
) -> tuple[int, int]:
    """Align one pair with few arguments, and return the better strand and its CIGAR's length.

    `text` (4 * (height + width) bytes) holds each strand of the query and then the target, and
    receives the CIGAR. `results` (3 * RESULT_FIELDS) receives each strand's result and then the
    CIGAR's counts. `costs` is an `AffineCosts` as a plain tuple, which Numba dispatches faster.
    """
    codes, fields, max_length = lanes.buffer(text), lanes.buffer(results), height + width
    trace = strand_count > 0  # always true; a literal would compile `_align_pair` again
    for strand in range(strand_count):
        _align_pair(
            lanes, AffineCosts(*costs), mode, trace, lanes.buffer(table), codes + strand * height,
            height, codes + strand_count * height, width, lanes.buffer(scratch), codes,
            (3 + strand) * max_length, fields + strand * RESULT_FIELDS,
        )  # fmt: skip
    strand = int(strand_count == 2 and fields[RESULT_FIELDS + SCORE] > fields[SCORE])
    start = fields[strand * RESULT_FIELDS + FIRST_OPERATION]
    length = (3 + strand) * max_length - start
    return strand, write_cigar(codes + start, length, codes, fields + 2 * RESULT_FIELDS)
