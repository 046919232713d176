"""One strip of an X-drop extension: Gotoh's recurrence on the cells near each row's best.

A strip is one vector of `STRIP_LANES` cells on every machine, so that pruning does not depend on
the vector width. Lane 0 repeats the last row of the previous strip. A cell holds
`score - base_score + gap_extend * row`. Subtracting the best score of the top row keeps values
small, and the row offset makes insertions extend for free, so one prefix maximum finds them all.
With two-piece gap costs, the second piece has its own "long" deletion and insertion states.

Nodes are visited in graph order, and again whenever a cycle increases their input.
"""

from typing import NamedTuple

from strandwise.alignment.kernels.affine_cell import advance_gap
from strandwise.graph.kernels.graph_arrays import MAX_NODE_LENGTH, GraphArrays
from strandwise.graph.kernels.integer_casts import to_int64
from strandwise.graph.kernels.scoring_types import SCORE_TABLE_WIDTH, KernelCosts, has_two_pieces
from strandwise.simd import Buffer, Lanes, Vector, device_function

STRIP_LANES = 32
ROWS_PER_STRIP = STRIP_LANES - 1

# The fields of a visit, which is the state of one node in one strip.
NODE = 0
FIRST_COLUMN, END_COLUMN = 1, 2  # the computed columns
SLOT_OFFSET = 3  # column c is in slot SLOT_OFFSET + c; the slot before the node holds its input
HAS_INPUT, IS_QUEUED = 4, 5
TOP_OFFSET, TOP_FIRST_COLUMN, TOP_END_COLUMN = 6, 7, 8  # the node's run in the frontier
VISIT_SIZE = 9

_RUN_HEADER_SIZE = 3


class Workspace(NamedTuple):
    """The scratch buffers of an extension."""

    cells: Buffer  # (slots, 2, STRIP_LANES): H and the deletion score
    insertions: Buffer  # (slots,) the insertion score in the last row
    long_deletions: Buffer  # (slots, STRIP_LANES); empty with one piece
    long_insertions: Buffer  # (slots,); likewise
    visits: Buffer  # (visits, VISIT_SIZE)
    node_visits: Buffer  # (nodes,) never cleared: valid only if that visit's NODE agrees
    queue: Buffer  # (visits,) nodes in descending order
    frontiers: Buffer  # runs of a last row: first column, end column, node, then H and each I
    strips: Buffer  # (strips + 1, STRIP_SIZE), see xdrop_extension.py


class WorkspaceCapacity(NamedTuple):
    slots: int
    visits: int
    frontiers: int


class ExtensionOrigin(NamedTuple):
    """The columns of one node at which an alignment may start. Node -1 stands for none."""

    node: int
    first_column: int
    end_column: int


class StripConstants(NamedTuple):
    """A column is live if a cell is within `xdrop` of its row's best and reaches `min_scores`."""

    read_codes: Vector  # in each row, the residue that the next row consumes
    origin_scores: Vector  # H before the origin
    min_scores: Vector
    xdrop: int
    costs: KernelCosts
    negative_infinity: int


@device_function
def get_score(workspace: Workspace, slot: int, row: int) -> int:
    return to_int64(workspace.cells[2 * STRIP_LANES * slot + row])


@device_function
def get_deletion_score(workspace: Workspace, slot: int, row: int) -> int:
    return to_int64(workspace.cells[2 * STRIP_LANES * slot + STRIP_LANES + row])


@device_function
def get_long_deletion_score(workspace: Workspace, slot: int, row: int) -> int:
    return to_int64(workspace.long_deletions[STRIP_LANES * slot + row])


@device_function
def get_visit(workspace: Workspace, index: int) -> Buffer:
    return workspace.visits + VISIT_SIZE * index


@device_function
def find_visit(workspace: Workspace, node: int, first_visit: int, end_visit: int) -> int:
    """Return the index of the visit of `node` in `first_visit:end_visit`, or -1."""
    index = to_int64(workspace.node_visits[node])
    if first_visit <= index < end_visit and get_visit(workspace, index)[NODE] == node:
        return index
    return -1


@device_function
def is_origin_column(origin: ExtensionOrigin, node: int, column: int) -> bool:
    return node == origin.node and origin.first_column <= column < origin.end_column


@device_function
def _enqueue_node(queue: Buffer, size: int, node: int) -> int:
    """Insert into the descending queue, usually near its end. Returns the new size."""
    index = size
    while index > 0 and queue[index - 1] < node:
        queue[index] = queue[index - 1]
        index -= 1
    queue[index] = node
    return size + 1


@device_function
def _create_visit(
    graph: GraphArrays, workspace: Workspace, node: int, index: int, slot_count: int
) -> int:
    """Initialize visit `index` with no computed columns. Returns the new slot count."""
    visit, start, end = get_visit(workspace, index), graph.starts[node], graph.starts[node + 1]
    workspace.node_visits[node] = index
    visit[NODE], visit[FIRST_COLUMN], visit[END_COLUMN] = node, end, start
    visit[SLOT_OFFSET] = slot_count + 1 - start
    visit[HAS_INPUT] = visit[TOP_OFFSET] = visit[TOP_FIRST_COLUMN] = visit[TOP_END_COLUMN] = 0
    visit[IS_QUEUED] = 1
    return slot_count + 1 + end - start


@device_function
def _fill_visit(
    lanes: Lanes,
    graph: GraphArrays,
    score_table: Buffer,
    workspace: Workspace,
    visit: Buffer,
    constants: StripConstants,
    origin: ExtensionOrigin,
    row_maxima: Vector,
) -> tuple[Vector, Vector, Vector, Vector, bool]:
    """Compute a node's live columns. Returns `row_maxima` and the last column's states."""
    node, slot_offset = visit[NODE], visit[SLOT_OFFSET]
    top_first, top_end = visit[TOP_FIRST_COLUMN], visit[TOP_END_COLUMN]
    column, end = visit[FIRST_COLUMN], graph.starts[node + 1]
    costs = constants.costs
    scores = deletions = long_deletions = lanes.splat(constants.negative_infinity)
    if visit[HAS_INPUT]:
        column = graph.starts[node]
        input_index = 2 * STRIP_LANES * (slot_offset + column - 1)
        scores = lanes.load(workspace.cells, input_index)
        deletions = lanes.load(workspace.cells, input_index + STRIP_LANES)
        if has_two_pieces(costs):
            long_deletions = lanes.load(workspace.long_deletions, input_index // 2)
    visit[FIRST_COLUMN] = column
    required_end = visit[END_COLUMN]
    top_width = 1 + len(costs.gap_opens)
    top_row = workspace.frontiers + (visit[TOP_OFFSET] - top_width * top_first)
    opening_cost = lanes.splat(costs.gap_opens[0] - costs.gap_extends[0])
    long_opening_cost = lanes.splat(costs.gap_opens[-1] - costs.gap_extends[-1])
    long_gains = lanes.iota() * (costs.gap_extends[0] - costs.gap_extends[-1])  # from row 0
    is_live = True
    while column < end and (is_live or column < required_end):
        top_score = top_insertion = top_long_insertion = constants.negative_infinity
        if top_first <= column < top_end:
            top_score, top_insertion = top_row[top_width * column], top_row[top_width * column + 1]
            top_long_insertion = top_row[top_width * column + top_width - 1]
        if is_origin_column(origin, node, column):
            scores = max(scores, constants.origin_scores)
        table_row = SCORE_TABLE_WIDTH * to_int64(graph.codes[column])
        substitutions = lanes.lookup(score_table, table_row, constants.read_codes)
        deletions = advance_gap(deletions, scores - costs.gap_opens[0], costs.gap_extends[0])
        opened = scores - costs.gap_opens[-1]
        long_deletions = advance_gap(long_deletions, opened, costs.gap_extends[-1])
        aligned = lanes.shift_up(scores + substitutions, lanes.splat(top_score))
        # An insertion after a deletion is omitted, because the opposite order has the same score.
        insertions = lanes.prefix_max(aligned) - opening_cost
        scores = max(max(aligned, max(deletions, top_insertion)), insertions)
        slot = slot_offset + column
        if has_two_pieces(costs):
            long_insertions = lanes.prefix_max(aligned - long_gains) - long_opening_cost
            long_insertions = max(long_insertions, top_long_insertion) + long_gains
            scores = max(scores, long_deletions, long_insertions)
            lanes.store(workspace.long_deletions, STRIP_LANES * slot, long_deletions)
            workspace.long_insertions[slot] = lanes.extract(long_insertions, ROWS_PER_STRIP)
        lanes.store(workspace.cells, 2 * STRIP_LANES * slot, scores)
        lanes.store(workspace.cells, 2 * STRIP_LANES * slot + STRIP_LANES, deletions)
        workspace.insertions[slot] = lanes.extract(max(insertions, top_insertion), ROWS_PER_STRIP)
        is_live = lanes.any(scores >= max(row_maxima - constants.xdrop, constants.min_scores))
        row_maxima = max(row_maxima, scores)
        column += 1
    visit[END_COLUMN] = column
    return row_maxima, scores, deletions, long_deletions, is_live


@device_function
def fill_strip(
    lanes: Lanes,
    graph: GraphArrays,
    score_table: Buffer,
    workspace: Workspace,
    capacity: WorkspaceCapacity,
    constants: StripConstants,
    origin: ExtensionOrigin,
    frontier_start: int,
    frontier_end: int,
    first_visit: int,
    slot_count: int,
) -> tuple[Vector, int, int]:
    """Fill the strip below `workspace.frontiers[frontier_start:frontier_end]`.

    Returns the maximum of each row, the new visit count, and the new slot count, which is -1 if
    the workspace is full.
    """
    visit_count, queue_size, run = first_visit, 0, frontier_start
    row_maxima = lanes.splat(constants.negative_infinity)
    while run < frontier_end:
        if (
            visit_count + 2 > capacity.visits
            or slot_count + 2 * (MAX_NODE_LENGTH + 1) > capacity.slots
        ):
            return row_maxima, visit_count, -1
        first, end = workspace.frontiers[run], workspace.frontiers[run + 1]
        node, visit = workspace.frontiers[run + 2], get_visit(workspace, visit_count)
        slot_count = _create_visit(graph, workspace, node, visit_count, slot_count)
        visit[FIRST_COLUMN] = visit[TOP_FIRST_COLUMN] = first
        visit[END_COLUMN] = visit[TOP_END_COLUMN] = end
        visit[TOP_OFFSET] = run + _RUN_HEADER_SIZE
        run += _RUN_HEADER_SIZE + (1 + len(constants.costs.gap_opens)) * (end - first)
        visit_count += 1
    for index in range(visit_count - 1, first_visit - 1, -1):
        queue_size = _enqueue_node(workspace.queue, queue_size, get_visit(workspace, index)[NODE])
    if origin.node >= 0:
        index = find_visit(workspace, origin.node, first_visit, visit_count)
        if index < 0:
            slot_count = _create_visit(graph, workspace, origin.node, visit_count, slot_count)
            queue_size = _enqueue_node(workspace.queue, queue_size, origin.node)
            index, visit_count = visit_count, visit_count + 1
        visit = get_visit(workspace, index)
        visit[FIRST_COLUMN] = min(visit[FIRST_COLUMN], origin.first_column)
        visit[END_COLUMN] = max(visit[END_COLUMN], origin.end_column)

    while queue_size:
        queue_size -= 1
        node = workspace.queue[queue_size]
        visit = get_visit(workspace, to_int64(workspace.node_visits[node]))
        visit[IS_QUEUED] = 0
        row_maxima, scores, deletions, long_deletions, is_live = _fill_visit(
            lanes, graph, score_table, workspace, visit, constants, origin, row_maxima
        )
        if visit[END_COLUMN] < graph.starts[node + 1]:
            continue
        for edge in range(graph.successor_offsets[node], graph.successor_offsets[node + 1]):
            successor = to_int64(graph.successors[edge])
            index = find_visit(workspace, successor, first_visit, visit_count)
            if index < 0:
                if not is_live:
                    continue
                if (
                    visit_count == capacity.visits
                    or slot_count + MAX_NODE_LENGTH + 1 > capacity.slots
                ):
                    return row_maxima, visit_count, -1
                slot_count = _create_visit(graph, workspace, successor, visit_count, slot_count)
                queue_size = _enqueue_node(workspace.queue, queue_size, successor)
                index, visit_count = visit_count, visit_count + 1
            visit = get_visit(workspace, index)
            input_index = 2 * STRIP_LANES * (visit[SLOT_OFFSET] + graph.starts[successor] - 1)
            old_scores = old_deletions = old_long_deletions = lanes.splat(
                constants.negative_infinity
            )
            if visit[HAS_INPUT]:
                old_scores = lanes.load(workspace.cells, input_index)
                old_deletions = lanes.load(workspace.cells, input_index + STRIP_LANES)
                if has_two_pieces(constants.costs):
                    old_long_deletions = lanes.load(workspace.long_deletions, input_index // 2)
            if not visit[IS_QUEUED]:
                has_increased = (scores > old_scores) | (deletions > old_deletions)
                if has_two_pieces(constants.costs):
                    has_increased |= long_deletions > old_long_deletions
                if not lanes.any(has_increased):
                    continue
                queue_size = _enqueue_node(workspace.queue, queue_size, successor)
            lanes.store(workspace.cells, input_index, max(scores, old_scores))
            lanes.store(workspace.cells, input_index + STRIP_LANES, max(deletions, old_deletions))
            if has_two_pieces(constants.costs):
                merged = max(long_deletions, old_long_deletions)
                lanes.store(workspace.long_deletions, input_index // 2, merged)
            visit[HAS_INPUT] = visit[IS_QUEUED] = 1
    return row_maxima, visit_count, slot_count


@device_function
def write_frontier(
    workspace: Workspace,
    costs: KernelCosts,
    visits: range,
    min_score: int,
    score_shift: int,
    negative_infinity: int,
    offset: int,
    capacity: int,
) -> int:
    """Copy the runs of a strip's last row that reach `min_score` to `frontiers[offset:]`.

    `score_shift` is subtracted from each score. Returns the end offset, or -1 beyond `capacity`.
    """
    frontiers, width = workspace.frontiers, 1 + len(costs.gap_opens)
    for index in visits:
        visit = get_visit(workspace, index)
        first, end, slot_offset = visit[FIRST_COLUMN], visit[END_COLUMN], visit[SLOT_OFFSET]
        while first < end and get_score(workspace, slot_offset + first, ROWS_PER_STRIP) < min_score:
            first += 1
        if first >= end:
            continue
        while get_score(workspace, slot_offset + end - 1, ROWS_PER_STRIP) < min_score:
            end -= 1
        if offset + _RUN_HEADER_SIZE + width * (end - first) > capacity:
            return -1
        frontiers[offset], frontiers[offset + 1], frontiers[offset + 2] = first, end, visit[NODE]
        offset += _RUN_HEADER_SIZE
        for slot in range(slot_offset + first, slot_offset + end):
            score = get_score(workspace, slot, ROWS_PER_STRIP)
            frontiers[offset] = max(score - score_shift, negative_infinity)
            frontiers[offset + 1] = max(workspace.insertions[slot] - score_shift, negative_infinity)
            if has_two_pieces(costs):
                score = workspace.long_insertions[slot]
                frontiers[offset + 2] = max(score - score_shift, negative_infinity)
            offset += width
    return offset
