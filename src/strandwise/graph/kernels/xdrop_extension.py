"""X-drop extension from an origin, strip by strip, with a checkpointed traceback.

Strips are stored until half of the workspace is used. The frontier then becomes a checkpoint and
the workspace is reused. The traceback recomputes the strips after each earlier checkpoint.
"""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import INSERTION
from strandwise.alignment.modes import GLOBAL, LOCAL
from strandwise.graph.kernels.graph_arrays import GraphArrays, get_graph_buffers
from strandwise.graph.kernels.hits import ALIGNED, COLUMN_SHIFT
from strandwise.graph.kernels.scoring_types import PADDING_CODE, KernelCosts, compute_gap_cost
from strandwise.graph.kernels.xdrop_strip import (
    END_COLUMN,
    FIRST_COLUMN,
    NODE,
    ROWS_PER_STRIP,
    SLOT_OFFSET,
    ExtensionOrigin,
    StripConstants,
    Workspace,
    WorkspaceCapacity,
    fill_strip,
    get_score,
    get_visit,
    write_frontier,
)
from strandwise.graph.kernels.xdrop_traceback import AT_ORIGIN, TracebackCursor, trace_strip
from strandwise.simd import Buffer, Lanes, Vector, device_function, kernel

UNKNOWN_SCORE = -(1 << 60)
FOUND, NOT_FOUND, WORKSPACE_FULL, OPERATIONS_FULL = range(4)
# Where an alignment of unknown score loses score, X is multiplied in the surrounding strips.
WIDENING_FACTOR = 10
WIDENED_STRIPS_BEFORE, WIDENED_STRIPS_AFTER = 3, 6

# The fields of a strip's record. All but END_VISIT describe the state before the strip.
BASE_SCORE, XDROP, BEST_SCORE, BEST_ROW, FIRST_VISIT, END_VISIT, SLOT_COUNT = range(7)
CHECKPOINT, FRONTIER_START, FRONTIER_END = range(7, 10)
STRIP_SIZE = 10


class ExtensionTasks(NamedTuple):
    """Parallel arrays. Task n aligns `read_codes[start[n]:][:length[n]]` from an origin.

    A `target_score` other than UNKNOWN_SCORE is a known optimum: the extension stops on reaching
    it, and a local one may start in any row. In rows `wide_start:wide_end`, X is `wide_xdrop`.
    """

    start: np.ndarray
    length: np.ndarray
    node: np.ndarray
    first_column: np.ndarray
    end_column: np.ndarray
    target_score: np.ndarray
    xdrop: np.ndarray
    wide_start: np.ndarray
    wide_end: np.ndarray
    wide_xdrop: np.ndarray


class _Extension(NamedTuple):
    """One task with its scoring."""

    read_codes: Buffer
    length: int
    origin: ExtensionOrigin
    target_score: int
    costs: KernelCosts
    xdrop: int
    negative_infinity: int


@device_function
def _get_strip(workspace: Workspace, index: int) -> Buffer:
    return workspace.strips + STRIP_SIZE * index


@device_function
def _starts_in_any_row(task: _Extension) -> bool:
    return task.costs.mode == LOCAL and task.target_score != UNKNOWN_SCORE


@device_function
def _compute_origin_score(task: _Extension, row: int) -> int:
    """Return H before the origin, after `row` residues of the read."""
    return 0 if _starts_in_any_row(task) else -compute_gap_cost(task.costs, row)


@device_function
def _build_strip_constants(
    lanes: Lanes, task: _Extension, workspace: Workspace, strip_index: int
) -> tuple[StripConstants, ExtensionOrigin]:
    """Return a strip's constants, and the origin if it is still within X of the best score."""
    strip, costs = _get_strip(workspace, strip_index), task.costs
    top_row, base_score, xdrop = strip_index * ROWS_PER_STRIP, strip[BASE_SCORE], strip[XDROP]
    row_count = min(task.length - top_row, ROWS_PER_STRIP)
    row, opening_cost = lanes.iota(), costs.gap_opens[0] - costs.gap_extends[0]
    row_offsets = row * costs.gap_extends[0]
    origin_score = _compute_origin_score(task, top_row) - base_score
    origin = task.origin if origin_score >= -xdrop - opening_cost else ExtensionOrigin(-1, 0, 0)
    origin_scores = lanes.splat(max(origin_score, task.negative_infinity))
    min_scores = lanes.splat(-xdrop - opening_cost)
    if _starts_in_any_row(task):
        origin_scores += row_offsets
        min_scores = max(min_scores, origin_scores - xdrop)
    else:
        origin_scores = lanes.splat(task.negative_infinity)
        for piece in range(len(costs.gap_opens)):
            gap_open, gap_extend = costs.gap_opens[piece], costs.gap_extends[piece]
            inserted = -gap_open - (top_row - 1) * gap_extend - base_score
            inserted = max(inserted, task.negative_infinity)
            origin_scores = max(origin_scores, row_offsets - row * gap_extend + inserted)
        if top_row == 0:
            origin_scores = lanes.select(row > 0, origin_scores, 0)
    if task.target_score != UNKNOWN_SCORE:  # the rest of the read has a bounded score
        max_remaining_score = (task.length - top_row) * costs.max_residue_score
        required = max(task.target_score - max_remaining_score - base_score, task.negative_infinity)
        required = min(required, -task.negative_infinity // 2)
        min_scores = max(min_scores, row_offsets + row * costs.max_residue_score + required)
    read_codes = lanes.load_unaligned(task.read_codes, top_row)
    constants = StripConstants(
        lanes.select(row < row_count, read_codes, PADDING_CODE),
        origin_scores,
        lanes.select(row > row_count, lanes.highest, min_scores),
        xdrop,
        costs,
        task.negative_infinity,
    )
    return constants, origin


@device_function(inline=False)
def _compute_strip(
    lanes: Lanes,
    graph: GraphArrays,
    score_table: Buffer,
    task: _Extension,
    workspace: Workspace,
    capacity: WorkspaceCapacity,
    strip_index: int,
) -> tuple[int, int, int]:
    """Fill a strip. Returns the best score of its last read row, its best score, and that row.

    The next strip's SLOT_COUNT is set to -1 if the workspace is full.
    """
    strip, next_strip = _get_strip(workspace, strip_index), _get_strip(workspace, strip_index + 1)
    constants, origin = _build_strip_constants(lanes, task, workspace, strip_index)
    row_maxima, visit_count, slot_count = fill_strip(
        lanes,
        graph,
        score_table,
        workspace,
        capacity,
        constants,
        origin,
        strip[FRONTIER_START],
        strip[FRONTIER_END],
        strip[FIRST_VISIT],
        strip[SLOT_COUNT],
    )
    strip[END_VISIT] = next_strip[FIRST_VISIT] = visit_count
    next_strip[SLOT_COUNT] = slot_count
    top_row = strip_index * ROWS_PER_STRIP
    row_count = min(task.length - top_row, ROWS_PER_STRIP)
    scores: Vector = row_maxima - lanes.iota() * task.costs.gap_extends[0]
    scores = lanes.select(lanes.iota() > row_count, lanes.lowest, scores)
    best_score, bottom_score = lanes.reduce_max(scores), lanes.extract(scores, row_count)
    best_row = top_row + lanes.first(scores == best_score)
    return strip[BASE_SCORE] + bottom_score, strip[BASE_SCORE] + best_score, best_row


@device_function(inline=False)
def _build_frontier(
    task: _Extension, workspace: Workspace, capacity: WorkspaceCapacity, strip_index: int
) -> bool:
    """Write a strip's frontier over the previous strip's, unless that one is a checkpoint.

    Returns False if the workspace is full.
    """
    strip, previous = _get_strip(workspace, strip_index), _get_strip(workspace, strip_index - 1)
    score_shift = (
        strip[BASE_SCORE] - previous[BASE_SCORE] + ROWS_PER_STRIP * task.costs.gap_extends[0]
    )
    follows_checkpoint = previous[CHECKPOINT] == strip_index - 1
    strip[FRONTIER_START] = previous[FRONTIER_END if follows_checkpoint else FRONTIER_START]
    strip[FRONTIER_END] = write_frontier(
        workspace,
        task.costs,
        range(previous[FIRST_VISIT], previous[END_VISIT]),
        score_shift - previous[XDROP],
        score_shift,
        task.negative_infinity,
        strip[FRONTIER_START],
        capacity.frontiers,
    )
    return strip[FRONTIER_END] >= 0


@device_function
def _widen_strips(
    workspace: Workspace, task: _Extension, strip_index: int, strip_count: int
) -> int:
    """Increase X in the strips around `strip_index`. Returns the first strip to recompute."""
    first = max(strip_index - WIDENED_STRIPS_BEFORE, _get_strip(workspace, strip_index)[CHECKPOINT])
    for index in range(first, min(strip_index + WIDENED_STRIPS_AFTER, strip_count)):
        strip = _get_strip(workspace, index)
        strip[XDROP] = max(strip[XDROP], WIDENING_FACTOR * task.xdrop)
    return first


@device_function
def _fill_strips(
    lanes: Lanes,
    graph: GraphArrays,
    score_table: Buffer,
    task: _Extension,
    workspace: Workspace,
    capacity: WorkspaceCapacity,
    cancel_flag: np.ndarray,
) -> tuple[int, int, int, int]:
    """Run the extension. Returns a status, the score, its end row, and the last strip filled."""
    strip_count, index = -(-task.length // ROWS_PER_STRIP), 0
    for field in range(STRIP_SIZE):
        if field != XDROP:
            workspace.strips[field] = 0
    while not lanes.atomic_load(cancel_flag, 0):
        strip, next_strip = _get_strip(workspace, index), _get_strip(workspace, index + 1)
        bottom_score, best_score, best_row = _compute_strip(
            lanes, graph, score_table, task, workspace, capacity, index
        )
        if next_strip[SLOT_COUNT] < 0:
            return WORKSPACE_FULL, 0, 0, index
        if best_score <= strip[BEST_SCORE]:
            best_score, best_row = strip[BEST_SCORE], strip[BEST_ROW]
        is_dead = bottom_score - strip[BASE_SCORE] < task.negative_infinity // 2
        is_losing = (
            task.target_score == UNKNOWN_SCORE
            and bottom_score < _get_strip(workspace, max(index - 1, 0))[BASE_SCORE]
        )
        if is_losing and strip[XDROP] < WIDENING_FACTOR * task.xdrop:
            index = _widen_strips(workspace, task, index, strip_count)
            if _get_strip(workspace, index)[CHECKPOINT] != index:
                _build_frontier(task, workspace, capacity, index)
            continue
        is_last = is_dead or index + 1 == strip_count
        if task.costs.mode == LOCAL:
            has_dropped = is_losing and bottom_score < best_score - strip[XDROP]
            if is_last or has_dropped or best_score >= task.target_score != UNKNOWN_SCORE:
                status = FOUND if best_score >= max(task.target_score, 1) else NOT_FOUND
                return status, best_score, best_row, index
        elif is_last:
            status = NOT_FOUND if is_dead or bottom_score < task.target_score else FOUND
            return status, bottom_score, task.length, index
        index += 1
        origin_score = _compute_origin_score(task, index * ROWS_PER_STRIP)
        next_strip[BASE_SCORE] = max(bottom_score, origin_score)
        next_strip[BEST_SCORE], next_strip[BEST_ROW] = best_score, best_row
        next_strip[CHECKPOINT] = strip[CHECKPOINT]
        if not _build_frontier(task, workspace, capacity, index):
            return WORKSPACE_FULL, 0, 0, index
        if (
            2 * next_strip[SLOT_COUNT] > capacity.slots
            or 2 * next_strip[FIRST_VISIT] > capacity.visits
        ):
            next_strip[CHECKPOINT], next_strip[SLOT_COUNT], next_strip[FIRST_VISIT] = index, 0, 0
    return NOT_FOUND, 0, 0, index


@device_function
def _find_end_cell(
    graph: GraphArrays, workspace: Workspace, visits: range, mode: int, row: int, score: int
) -> TracebackCursor:
    """Return the first cell of `row` that holds `score`; its node is -1 if there is none."""
    for index in visits:
        visit = get_visit(workspace, index)
        first, node = visit[FIRST_COLUMN], visit[NODE]
        if mode == GLOBAL:  # the graph is reversed, so a source's first column is its last
            first = graph.starts[node + 1] - graph.is_source[node]
        for column in range(first, visit[END_COLUMN]):
            if get_score(workspace, visit[SLOT_OFFSET] + column, row) == score:
                return TracebackCursor(node, column, row, ALIGNED, score, 0, 0)
    return TracebackCursor(-1, 0, 0, 0, 0, 0, 0)


@device_function
def _trace_back(
    lanes: Lanes,
    graph: GraphArrays,
    score_table: Buffer,
    task: _Extension,
    workspace: Workspace,
    capacity: WorkspaceCapacity,
    end_score: int,
    end_row: int,
    last_filled_strip: int,
    operations: Buffer,
    max_operations: int,
) -> tuple[int, int, int]:
    """Return a status, the row at the origin, and the number of operations written."""
    index = (end_row - 1) // ROWS_PER_STRIP
    checkpoint = _get_strip(workspace, last_filled_strip)[CHECKPOINT]
    row, gap_extend = end_row - index * ROWS_PER_STRIP, task.costs.gap_extends[0]
    cursor = TracebackCursor(-1, 0, 0, 0, 0, 0, 0)
    while True:
        strip = _get_strip(workspace, index)
        if strip[CHECKPOINT] != checkpoint:
            checkpoint = strip[CHECKPOINT]
            for recomputed in range(checkpoint, index + 1):
                if recomputed > checkpoint:
                    _build_frontier(task, workspace, capacity, recomputed)
                _compute_strip(lanes, graph, score_table, task, workspace, capacity, recomputed)
        visits = range(strip[FIRST_VISIT], strip[END_VISIT])
        if cursor.node < 0:
            score = end_score - strip[BASE_SCORE] + row * gap_extend
            cursor = _find_end_cell(graph, workspace, visits, task.costs.mode, row, score)
            if cursor.node < 0:
                return NOT_FOUND, 0, 0
        constants, origin = _build_strip_constants(lanes, task, workspace, index)
        node, column, row, state, score, count, insertion_length = trace_strip(
            lanes,
            graph,
            score_table,
            task.read_codes + index * ROWS_PER_STRIP,
            workspace,
            visits,
            constants,
            origin,
            cursor,
            operations,
            max_operations,
        )
        row += index * ROWS_PER_STRIP
        if state == AT_ORIGIN:
            if _starts_in_any_row(task):
                return FOUND, row, count
            if count + row > max_operations:
                return OPERATIONS_FULL, 0, 0
            for position in range(count, count + row):
                operations[position] = column << COLUMN_SHIFT | INSERTION
            return FOUND, 0, count + row
        if count + ROWS_PER_STRIP >= max_operations:
            return OPERATIONS_FULL, 0, 0
        index -= 1
        score += strip[BASE_SCORE] - _get_strip(workspace, index)[BASE_SCORE]
        score += ROWS_PER_STRIP * gap_extend
        cursor = TracebackCursor(
            node, column, ROWS_PER_STRIP, state, score, count, insertion_length
        )


@kernel
def run_extensions(
    lanes: Lanes,
    graph_arrays: GraphArrays,
    score_table: np.ndarray,
    read_codes: np.ndarray,
    tasks: ExtensionTasks,
    task_indices: np.ndarray,
    costs: KernelCosts,
    negative_infinity: int,
    workspace_arrays: Workspace,
    capacity: WorkspaceCapacity,
    cancel_flag: np.ndarray,
    outcomes: np.ndarray,
    operations: np.ndarray,
    operation_count: int,
) -> int:
    """Run the tasks at `task_indices`, appending to `operations`. Returns the new operation count.

    `score_table` includes the row offset `gap_extend`. `outcomes` is (tasks, 6): status, score,
    start row, end row, and the start and end of the operations, which run from the far end of the
    alignment to the origin.
    """
    graph, table = get_graph_buffers(lanes, graph_arrays), lanes.buffer(score_table)
    workspace = Workspace(
        lanes.buffer(workspace_arrays.cells),
        lanes.buffer(workspace_arrays.insertions),
        lanes.buffer(workspace_arrays.long_deletions),
        lanes.buffer(workspace_arrays.long_insertions),
        lanes.buffer(workspace_arrays.visits),
        lanes.buffer(workspace_arrays.node_visits),
        lanes.buffer(workspace_arrays.queue),
        lanes.buffer(workspace_arrays.frontiers),
        lanes.buffer(workspace_arrays.strips),
    )
    for index in task_indices:
        task = _Extension(
            lanes.buffer(read_codes) + tasks.start[index],
            tasks.length[index],
            ExtensionOrigin(tasks.node[index], tasks.first_column[index], tasks.end_column[index]),
            tasks.target_score[index],
            costs,
            tasks.xdrop[index],
            negative_infinity,
        )
        for strip_index in range(-(-task.length // ROWS_PER_STRIP)):
            top_row = strip_index * ROWS_PER_STRIP
            is_wide = tasks.wide_start[index] - ROWS_PER_STRIP < top_row < tasks.wide_end[index]
            strip = _get_strip(workspace, strip_index)
            strip[XDROP] = max(task.xdrop, tasks.wide_xdrop[index] * is_wide)
        status, score, end_row, last_strip = _fill_strips(
            lanes, graph, table, task, workspace, capacity, cancel_flag
        )
        start_row = count = 0
        if status == FOUND:
            score = task.target_score if costs.mode == GLOBAL else score
            status, start_row, count = _trace_back(
                lanes,
                graph,
                table,
                task,
                workspace,
                capacity,
                score,
                end_row,
                last_strip,
                lanes.buffer(operations) + operation_count,
                len(operations) - operation_count,
            )
        outcome = status, score, start_row, end_row, operation_count, operation_count + count
        for field, value in enumerate(outcome):
            outcomes[index, field] = value
        operation_count += count
    return operation_count
