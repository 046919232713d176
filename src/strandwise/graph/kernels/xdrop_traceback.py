"""The traceback through one X-drop strip. Ties prefer an aligned pair, then a deletion."""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, INSERTION
from strandwise.graph.kernels.graph_arrays import GraphArrays
from strandwise.graph.kernels.hits import ALIGNED, COLUMN_SHIFT
from strandwise.graph.kernels.integer_casts import to_int64
from strandwise.graph.kernels.scoring_types import (
    SCORE_TABLE_WIDTH,
    compute_gap_cost,
    has_two_pieces,
)
from strandwise.graph.kernels.xdrop_strip import (
    END_COLUMN,
    FIRST_COLUMN,
    NODE,
    ROWS_PER_STRIP,
    SLOT_OFFSET,
    ExtensionOrigin,
    StripConstants,
    Workspace,
    find_visit,
    get_deletion_score,
    get_long_deletion_score,
    get_score,
    get_visit,
    is_origin_column,
)
from strandwise.simd import Buffer, Lanes, device_function

# The states of a traceback are the opcodes ALIGNED (for H), INSERTION and DELETION, and these two.
AT_ORIGIN, NO_STATE = 0, -1
_NO_SCORE = np.iinfo(np.int64).max


class TracebackCursor(NamedTuple):
    """A cell, a state in it, that state's stored score, and the number of operations written."""

    node: int
    column: int
    row: int
    state: int
    score: int
    operation_count: int
    insertion_length: int  # so far, in the state INSERTION, whose `score` is that at its end


@device_function
def _match_state(
    workspace: Workspace, slot: int, row: int, score: int, deletion_score: int, is_long: bool
) -> int:
    """Return ALIGNED if the cell's H is `score`, DELETION if its (long) D is `deletion_score`."""
    if get_score(workspace, slot, row) == score:
        return ALIGNED
    if is_long:
        stored = get_long_deletion_score(workspace, slot, row)
    else:
        stored = get_deletion_score(workspace, slot, row)
    return DELETION if stored == deletion_score else NO_STATE


@device_function
def _find_previous_column(
    lanes: Lanes,
    graph: GraphArrays,
    workspace: Workspace,
    visits: range,
    constants: StripConstants,
    origin: ExtensionOrigin,
    visit_index: int,
    column: int,
    row: int,
    score: int,
    deletion_score: int,
    is_long: bool,
) -> tuple[int, int, int]:
    """Return the visit, column and state before `column` that `_match_state` accepts in `row`."""
    visit = get_visit(workspace, visit_index)
    node = visit[NODE]
    at_origin = is_origin_column(origin, node, column)
    if at_origin and lanes.extract(constants.origin_scores, row) == score:
        return visit_index, column, AT_ORIGIN
    if column > visit[FIRST_COLUMN]:
        state = _match_state(
            workspace, visit[SLOT_OFFSET] + column - 1, row, score, deletion_score, is_long
        )
        return visit_index, column - 1, state
    if column == graph.starts[node]:
        for edge in range(graph.predecessor_offsets[node], graph.predecessor_offsets[node + 1]):
            index = find_visit(workspace, graph.predecessors[edge], visits.start, visits.stop)
            end = graph.starts[graph.predecessors[edge] + 1]
            if index >= 0 and get_visit(workspace, index)[END_COLUMN] == end:
                slot = get_visit(workspace, index)[SLOT_OFFSET] + end - 1
                state = _match_state(workspace, slot, row, score, deletion_score, is_long)
                if state != NO_STATE:
                    return index, end - 1, state
    return visit_index, column, NO_STATE


@device_function
def trace_strip(
    lanes: Lanes,
    graph: GraphArrays,
    score_table: Buffer,
    read_codes: Buffer,
    workspace: Workspace,
    visits: range,
    constants: StripConstants,
    origin: ExtensionOrigin,
    cursor: TracebackCursor,
    operations: Buffer,
    max_operations: int,
) -> TracebackCursor:
    """Trace back to the strip's top row or to the origin. `read_codes` starts at the top row."""
    for index in visits:
        workspace.node_visits[get_visit(workspace, index)[NODE]] = index
    node, column, row, state, score, count, insertion_length = cursor
    visit_index = to_int64(workspace.node_visits[node])
    costs, is_long = constants.costs, False
    while state != AT_ORIGIN and count + ROWS_PER_STRIP < max_operations:
        visit = get_visit(workspace, visit_index)
        if state == ALIGNED and visit[NODE] != origin.node:  # fast path: a diagonal in one node
            while row > 0 and column > visit[FIRST_COLUMN]:
                table_row = SCORE_TABLE_WIDTH * to_int64(graph.codes[column])
                diagonal = score - score_table[table_row + read_codes[row - 1]]
                if get_score(workspace, visit[SLOT_OFFSET] + column - 1, row - 1) != diagonal:
                    break
                operations[count] = column << COLUMN_SHIFT | ALIGNED
                count, row, column, score = count + 1, row - 1, column - 1, diagonal
        slot = visit[SLOT_OFFSET] + column
        if state == INSERTION:
            if row == 0:
                break
            operations[count] = column << COLUMN_SHIFT | INSERTION
            count, row, insertion_length = count + 1, row - 1, insertion_length + 1
            cost = (
                compute_gap_cost(costs, insertion_length) - insertion_length * costs.gap_extends[0]
            )
            if get_score(workspace, slot, row) - cost == score:
                state, score, insertion_length = ALIGNED, score + cost, 0
            continue
        if state == ALIGNED and row > 0:
            table_row = SCORE_TABLE_WIDTH * to_int64(graph.codes[column])
            diagonal = score - score_table[table_row + read_codes[row - 1]]
            previous_visit, previous_column, previous_state = _find_previous_column(
                lanes,
                graph,
                workspace,
                visits,
                constants,
                origin,
                visit_index,
                column,
                row - 1,
                diagonal,
                _NO_SCORE,
                False,
            )
            if previous_state != NO_STATE:
                operations[count] = column << COLUMN_SHIFT | ALIGNED
                visit_index, column, state = previous_visit, previous_column, previous_state
                count, row, score = count + 1, row - 1, diagonal
                continue
        if state == ALIGNED:
            is_deletion = get_deletion_score(workspace, slot, row) == score
            is_long = (
                has_two_pieces(costs)
                and not is_deletion
                and get_long_deletion_score(workspace, slot, row) == score
            )
            if not (is_deletion or is_long):
                if row == 0:
                    break
                state = INSERTION
                continue
        operations[count] = column << COLUMN_SHIFT | DELETION
        count += 1
        before_opening = score + (costs.gap_opens[-1] if is_long else costs.gap_opens[0])
        before_extension = score + (costs.gap_extends[-1] if is_long else costs.gap_extends[0])
        visit_index, column, state = _find_previous_column(
            lanes,
            graph,
            workspace,
            visits,
            constants,
            origin,
            visit_index,
            column,
            row,
            before_opening,
            before_extension,
            is_long,
        )
        score = before_extension if state == DELETION else before_opening
    node = get_visit(workspace, visit_index)[NODE]
    return TracebackCursor(node, column, row, state, score, count, insertion_length)
