"""The score pass: Gotoh's recurrence on a graph (Lee, Grasso and Sharlow 2002), without traceback.

For read row i and column j, with p ranging over the columns that precede j:

    D(i, j) = max over p of max(D(i, p) - gap_extend, H(i, p) - gap_open)
    I(i, j) = max(I(i - 1, j) - gap_extend, H(i - 1, j) - gap_open)
    H(i, j) = max(max over p of H(i - 1, p) + s(i, j), D(i, j), I(i, j), floor)

Two-piece gap costs add a second D and a second I.

One strip of rows of one column is held in registers. On a cycle, the sections whose input has
increased are swept again until a fixed point is reached. That is exact: every score is that of a
real alignment, and a full cycle within one row always loses score. Strips bound the number of
sweeps, because an alignment can take only a few back edges within a strip.

A tile, which is one strip of one block, is pruned if no score that enters it reaches the job's
minimum for that strip. Its cells then count as `floor`, which can only lower other cells.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from strandwise.alignment.modes import GLOBAL, LOCAL, SEMIGLOBAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.kernels.best_nodes import BEST_NODE_COUNT, select_best_nodes
from strandwise.graph.kernels.block_schedule import (
    CROSSES_BLOCKS,
    FEEDS_CYCLE,
    STARTS_COMPONENT,
    ScheduleArrays,
)
from strandwise.graph.kernels.column_update import (
    GapVectors,
    StripRegisters,
    build_inter_sequence_layout,
    build_intra_sequence_layout,
)
from strandwise.graph.kernels.graph_arrays import GraphArrays, get_graph_buffers
from strandwise.graph.kernels.integer_casts import to_int64
from strandwise.graph.kernels.scoring_types import SCORE_TABLE_WIDTH, KernelCosts, has_two_pieces
from strandwise.simd import Buffer, Lanes, Vector, device_function, kernel

MAX_TIGHT_LOOP_NODES = 8  # a shorter loop is iterated immediately, not in the next sweep
MIN_GPU_TILE = 16  # no CPU has as many columns in registers


class ScoreJobs(NamedTuple):
    """A job is one read, or one read in each lane. Reads end in the last row of the last strip."""

    strip_offsets: np.ndarray  # (jobs + 1,)
    codes: np.ndarray  # (strips, depth, lanes) read residues
    first_rows: np.ndarray  # (jobs, lanes) the row number of the first vector; padding is below 1
    min_secondary_scores: np.ndarray  # (jobs, lanes) a lower score is listed only if it is the best
    min_live_scores: np.ndarray  # (strips, lanes) a lower H above a strip cannot matter
    is_candidate: np.ndarray  # (jobs, blocks) uint8: 0 for a block whose tiles are all pruned


class ScratchLayout(NamedTuple):
    """Problem sizes, and element offsets into a worker's scratch, which starts with the slots."""

    job_count: int
    block_count: int
    node_count: int
    strip_slot_count: int
    max_block_columns: int
    alphabet_size: int
    boundary_rows_offset: int
    node_scores_offset: int
    profile_offset: int
    size: int


class ScoreRange(NamedTuple):
    """The position of the scores within the range of the lane type."""

    floor: int
    zero: int
    secondary_margin: int


class _Tile(NamedTuple):
    """One strip of one block. The boundary rows hold H and each I for each column."""

    first_node: int
    end_node: int
    top_row: Buffer
    bottom_row: Buffer
    strip_slots: Buffer
    full_slots: Buffer
    full_slot_stride: int
    first_row: Vector


@kernel
def pack_reads(
    reads: EncodedSequences,
    strip_offsets: np.ndarray,
    depth: int,
    intra_sequence: bool,
    codes: np.ndarray,
) -> None:
    """Transpose `reads` into `codes` (strips * depth, lanes), each ending in its job's last row."""
    width = codes.shape[1]
    for read, length in enumerate(reads.lengths):
        job = read if intra_sequence else read // width
        first_vector, end_vector = strip_offsets[job] * depth, strip_offsets[job + 1] * depth
        for position in range(length):
            code = reads.codes[reads.starts[read] + position]
            if intra_sequence:
                padding = (end_vector - first_vector) * width - length
                strip, row = divmod(padding + position, depth * width)
                codes[first_vector + strip * depth + row % depth, row // depth] = code
            else:
                codes[end_vector - length + position, read % width] = code


class _ColumnCursor(NamedTuple):
    """Pointers to one column's graph code, and to its entries in a tile's boundary rows."""

    code: Buffer
    top: Buffer
    bottom: Buffer


@device_function
def _compute_left_boundary(
    lanes: Lanes, row: Vector, costs: KernelCosts, score_range: ScoreRange
) -> Vector:
    """Return H before the first column of a source, where `row` residues have been inserted."""
    inserted = max(
        lanes.splat(score_range.zero - costs.gap_opens[0]) - (row - 1) * costs.gap_extends[0],
        lanes.splat(score_range.zero - costs.gap_opens[-1]) - (row - 1) * costs.gap_extends[-1],
    )
    padding = score_range.floor if costs.mode == GLOBAL else score_range.zero
    return lanes.select(row > 0, inserted, lanes.select(row == 0, score_range.zero, padding))


@device_function
def _get_slot(schedule: ScheduleArrays, tile: _Tile, node: int, slot_size: int) -> Buffer:
    if schedule.flags[node] & CROSSES_BLOCKS:
        return tile.full_slots + schedule.slots[node] * tile.full_slot_stride
    return tile.strip_slots + schedule.slots[node] * slot_size


@device_function
def _mark_stale_sections(
    graph: GraphArrays,
    schedule: ScheduleArrays,
    tile: _Tile,
    node: int,
    swept_end: int,
    restart_node: int,
    is_stale: Buffer,
) -> tuple[int, int]:
    """Mark the swept sections that follow `node`. Returns the next node and the restart node."""
    next_node = node + 1
    for edge in range(graph.successor_offsets[node], graph.successor_offsets[node + 1]):
        successor = graph.successors[edge]
        section = schedule.sections[successor]
        if successor < swept_end and (successor <= node or section != schedule.sections[node]):
            section_start = schedule.section_starts[section]
            is_stale[section_start - tile.first_node] = 1
            if section_start < node - MAX_TIGHT_LOOP_NODES:
                restart_node = min(restart_node, section_start)
            else:
                next_node = min(next_node, section_start)
    return next_node, restart_node


@functools.cache
def build_score_kernel(intra_sequence: bool, depth: int) -> Callable[..., None]:
    """Return the score kernel for one lane layout and a strip of `depth` vectors."""
    build_layout = build_intra_sequence_layout if intra_sequence else build_inter_sequence_layout
    update_column, load_per_read, store_per_read, reduce_per_read = build_layout(depth)

    @device_function
    def get_slot_size(lanes: Lanes, costs: KernelCosts) -> int:
        """A slot has H and D of each row, the corner (H above the strip), then any long D."""
        return ((1 + len(costs.gap_opens)) * depth + 1) * lanes.width

    @device_function
    def build_profile(
        lanes: Lanes, score_table: Buffer, alphabet_size: int, codes: Buffer, profile: Buffer
    ) -> None:
        """Fill `profile` (alphabet_size, depth, lanes) with the strip's substitution scores."""
        for index in range(alphabet_size * depth):
            graph_code, read_codes = index // depth, lanes.load(codes, index % depth * lanes.width)
            scores = lanes.lookup(score_table, graph_code * SCORE_TABLE_WIDTH, read_codes)
            lanes.store(profile, index * lanes.width, scores)

    @device_function
    def store_slot(
        lanes: Lanes, slot: Buffer, strip: StripRegisters, gaps: GapVectors, corner: Vector
    ) -> None:
        for row in range(depth):
            lanes.store(slot, 2 * row * lanes.width, strip.scores[row])
            lanes.store(slot, (2 * row + 1) * lanes.width, strip.deletions[row])
            if gaps.has_two_pieces:
                lanes.store(slot, (2 * depth + 1 + row) * lanes.width, strip.long_deletions[row])
        lanes.store(slot, 2 * depth * lanes.width, corner)

    @device_function
    def exceeds_slot(lanes: Lanes, slot: Buffer, strip: StripRegisters, gaps: GapVectors) -> bool:
        exceeds = lanes.iota() < 0
        for row in range(depth):
            exceeds |= strip.scores[row] > lanes.load(slot, 2 * row * lanes.width)
            exceeds |= strip.deletions[row] > lanes.load(slot, (2 * row + 1) * lanes.width)
            if gaps.has_two_pieces:
                deletion = lanes.load(slot, (2 * depth + 1 + row) * lanes.width)
                exceeds |= strip.long_deletions[row] > deletion
        return lanes.any(exceeds)

    @device_function
    def merge_slot(
        lanes: Lanes, slot: Buffer, strip: StripRegisters, gaps: GapVectors, corner: Vector
    ) -> Vector:
        """Take the elementwise maximum of `strip` and `slot`. Returns the merged corner."""
        for row in range(depth):
            strip.scores[row] = max(strip.scores[row], lanes.load(slot, 2 * row * lanes.width))
            deletion = lanes.load(slot, (2 * row + 1) * lanes.width)
            strip.deletions[row] = max(strip.deletions[row], deletion)
            if gaps.has_two_pieces:
                deletion = lanes.load(slot, (2 * depth + 1 + row) * lanes.width)
                strip.long_deletions[row] = max(strip.long_deletions[row], deletion)
        return max(corner, lanes.load(slot, 2 * depth * lanes.width))

    @device_function
    def advance_cursor(
        lanes: Lanes, cursor: _ColumnCursor, gaps: GapVectors, column_count: int
    ) -> _ColumnCursor:
        row_width = 3 if gaps.has_two_pieces else 2
        offset = row_width * column_count * (1 if intra_sequence else lanes.width)
        return _ColumnCursor(
            cursor.code + column_count, cursor.top + offset, cursor.bottom + offset
        )

    @device_function
    def fill_column(
        lanes: Lanes,
        cursor: _ColumnCursor,
        profile: Buffer,
        gaps: GapVectors,
        strip: StripRegisters,
        corner: Vector,
        max_score: Vector,
    ) -> tuple[_ColumnCursor, Vector, Vector]:
        """Return the next column's cursor and corner, and the maximum H so far."""
        column_profile = profile + depth * lanes.width * to_int64(cursor.code[0])
        insertions = (
            load_per_read(lanes, cursor.top, 1),
            load_per_read(lanes, cursor.top, 2 if gaps.has_two_pieces else 1),
        )
        insertions, max_score = update_column(
            lanes, strip, gaps, column_profile, corner, insertions, max_score
        )
        corner = load_per_read(lanes, cursor.top, 0)
        store_per_read(lanes, cursor.bottom, 0, strip.scores[depth - 1])
        store_per_read(lanes, cursor.bottom, 1, insertions[0])
        if gaps.has_two_pieces:
            store_per_read(lanes, cursor.bottom, 2, insertions[1])
        return advance_cursor(lanes, cursor, gaps, 1), corner, max_score

    @device_function
    def fill_node(
        lanes: Lanes,
        cursor: _ColumnCursor,
        column_count: int,
        profile: Buffer,
        gaps: GapVectors,
        strip: StripRegisters,
        corner: Vector,
    ) -> tuple[Vector, Vector]:
        """Fill a node's columns. Return the corner after the last one, and the maximum H."""
        peak, remaining = gaps.floor, np.int32(column_count)
        # Unrolling by two removes the register moves that rotate H, which a GPU has to execute.
        while lanes.tile >= MIN_GPU_TILE and not intra_sequence and remaining >= 2:
            cursor, corner, peak = fill_column(lanes, cursor, profile, gaps, strip, corner, peak)
            cursor, corner, peak = fill_column(lanes, cursor, profile, gaps, strip, corner, peak)
            remaining = np.int32(remaining - 2)
        while remaining > 0:
            cursor, corner, peak = fill_column(lanes, cursor, profile, gaps, strip, corner, peak)
            remaining = np.int32(remaining - 1)
        return corner, peak

    @device_function
    def fill_tile(
        lanes: Lanes,
        graph: GraphArrays,
        schedule: ScheduleArrays,
        tile: _Tile,
        profile: Buffer,
        costs: KernelCosts,
        score_range: ScoreRange,
        strip: StripRegisters,
        node_scores: Buffer,
        is_stale: Buffer,
    ) -> None:
        """Sweep the tile to a fixed point, and raise `node_scores` to each node's maximum H."""
        floor = lanes.splat(score_range.floor)
        gaps = GapVectors(
            lanes.splat(costs.gap_opens[0]),
            lanes.splat(costs.gap_extends[0]),
            lanes.splat(costs.gap_opens[-1]),
            lanes.splat(costs.gap_extends[-1]),
            floor,
            has_two_pieces(costs),
        )
        slot_size, first_column = get_slot_size(lanes, costs), graph.starts[tile.first_node]
        corner = floor
        node = swept_end = tile.first_node  # the nodes before `swept_end` have been swept
        register_node = -1  # the node whose last column is in `strip`
        restart_node = tile.end_node  # the first stale node before `node`
        while node < tile.end_node or restart_node < tile.end_node:
            if restart_node < node and (
                node == tile.end_node or schedule.flags[node] & STARTS_COMPONENT
            ):
                node, restart_node = restart_node, tile.end_node
            is_first_visit = node == swept_end
            if not is_first_visit and schedule.section_starts[schedule.sections[node]] == node:
                if not is_stale[node - tile.first_node]:
                    node = schedule.section_starts[schedule.sections[node] + 1]
                    continue
                is_stale[node - tile.first_node] = 0
            edges = range(graph.predecessor_offsets[node], graph.predecessor_offsets[node + 1])
            follows_registers = False
            for edge in edges:
                follows_registers |= graph.predecessors[edge] == register_node
            if not follows_registers:
                register_node, corner = -1, floor
                for row in range(depth):
                    strip.scores[row] = strip.deletions[row] = strip.long_deletions[row] = floor
                is_free_start = costs.mode == SEMIGLOBAL and not len(edges)
                if is_free_start or (costs.mode == GLOBAL and graph.is_source[node]):
                    corner = _compute_left_boundary(lanes, tile.first_row - 1, costs, score_range)
                    if intra_sequence:
                        corner = lanes.splat(lanes.extract(corner, 0))
                    for row in range(depth):
                        left = _compute_left_boundary(
                            lanes, tile.first_row + row, costs, score_range
                        )
                        strip.scores[row] = left
                        strip.deletions[row] = max(left - gaps.open, floor)
                        strip.long_deletions[row] = max(left - gaps.long_open, floor)
            for edge in edges:
                predecessor = graph.predecessors[edge]
                if predecessor != register_node and predecessor < swept_end:
                    slot = _get_slot(schedule, tile, predecessor, slot_size)
                    corner = merge_slot(lanes, slot, strip, gaps, corner)

            start, end = graph.starts[node], graph.starts[node + 1]
            cursor = _ColumnCursor(graph.codes + first_column, tile.top_row, tile.bottom_row)
            cursor = advance_cursor(lanes, cursor, gaps, start - first_column)
            corner, max_score = fill_node(lanes, cursor, end - start, profile, gaps, strip, corner)
            max_score = reduce_per_read(lanes, max_score)
            max_score = max(max_score, load_per_read(lanes, node_scores, node))
            store_per_read(lanes, node_scores, node, max_score)

            register_node, next_node = node, node + 1
            swept_end += is_first_visit
            if schedule.slots[node] >= 0:
                slot = _get_slot(schedule, tile, node, slot_size)
                if schedule.flags[node] & FEEDS_CYCLE and (
                    is_first_visit or exceeds_slot(lanes, slot, strip, gaps)
                ):
                    next_node, restart_node = _mark_stale_sections(
                        graph, schedule, tile, node, swept_end, restart_node, is_stale
                    )
                    lanes.sync()
                store_slot(lanes, slot, strip, gaps, corner)
            node = next_node

    @device_function
    def score_last_row(
        lanes: Lanes,
        graph: GraphArrays,
        nodes: range,
        last_row: Buffer,
        costs: KernelCosts,
        floor: Vector,
        node_scores: Buffer,
    ) -> None:
        """Set `node_scores` to the best H in `last_row`; in global mode, only at a sink's end."""
        first_column = graph.starts[nodes.start]
        for node in nodes:
            start, end = graph.starts[node], graph.starts[node + 1]
            if costs.mode == GLOBAL:
                start = end - (graph.successor_offsets[node] == graph.successor_offsets[node + 1])
            max_score = floor
            for column in range(start - first_column, end - first_column):
                score = load_per_read(lanes, last_row, (1 + len(costs.gap_opens)) * column)
                max_score = max(max_score, score)
            store_per_read(lanes, node_scores, node, max_score)

    @device_function
    def fill_boundary_row(
        lanes: Lanes,
        row: Buffer,
        column_count: int,
        score: Vector,
        floor: Vector,
        costs: KernelCosts,
    ) -> None:
        """Set H to `score` in every column, with the insertions that open from it."""
        row_width = 1 + len(costs.gap_opens)
        for piece, gap_open in enumerate(costs.gap_opens):
            insertion = max(score, floor + gap_open) - gap_open
            for column in range(column_count):
                store_per_read(lanes, row, row_width * column, score)
                store_per_read(lanes, row, row_width * column + 1 + piece, insertion)

    @device_function
    def has_live_input(
        lanes: Lanes,
        schedule: ScheduleArrays,
        tile: _Tile,
        block: int,
        top_column_count: int,
        min_score: Vector,
        costs: KernelCosts,
    ) -> bool:
        """Return whether an H above the tile or in its entry columns reaches `min_score`."""
        for column in range(top_column_count):
            score = load_per_read(lanes, tile.top_row, (1 + len(costs.gap_opens)) * column)
            if lanes.any(score >= min_score):
                return True
        for entry in range(schedule.entry_offsets[block], schedule.entry_offsets[block + 1]):
            slot = _get_slot(schedule, tile, schedule.entry_nodes[entry], 0)
            for row in range(depth + 1):  # the last is the corner
                if lanes.any(lanes.load(slot, 2 * row * lanes.width) >= min_score):
                    return True
        return False

    @device_function
    def clear_exit_slots(
        lanes: Lanes, schedule: ScheduleArrays, tile: _Tile, block: int, size: int, floor: Vector
    ) -> None:
        for index in range(schedule.exit_offsets[block], schedule.exit_offsets[block + 1]):
            slot = _get_slot(schedule, tile, schedule.exit_nodes[index], 0)
            for offset in range(0, size, lanes.width):
                lanes.store(slot, offset, floor)

    @kernel
    def score_reads(
        lanes: Lanes,
        worker_index: int,
        worker_count: int,
        graph_arrays: GraphArrays,
        schedule_arrays: ScheduleArrays,
        jobs: ScoreJobs,
        score_table: np.ndarray,
        costs: KernelCosts,
        score_range: ScoreRange,
        layout: ScratchLayout,
        scratch: np.ndarray,
        is_stale: np.ndarray,
        cancel_flag: np.ndarray,
        best_nodes: np.ndarray,
    ) -> None:
        """Run every `worker_count`-th job. See the module docstring for the recurrence.

        `scratch` is (workers, layout.size), `is_stale` is (workers, layout.max_block_columns) and
        zeroed, and the output `best_nodes` is (reads, BEST_NODE_COUNT, 2).
        """
        graph = get_graph_buffers(lanes, graph_arrays)
        schedule = ScheduleArrays(
            lanes.buffer(schedule_arrays.block_starts),
            lanes.buffer(schedule_arrays.flags),
            lanes.buffer(schedule_arrays.slots),
            lanes.buffer(schedule_arrays.section_starts),
            lanes.buffer(schedule_arrays.sections),
            lanes.buffer(schedule_arrays.entry_offsets),
            lanes.buffer(schedule_arrays.entry_nodes),
            lanes.buffer(schedule_arrays.exit_offsets),
            lanes.buffer(schedule_arrays.exit_nodes),
        )
        strip = StripRegisters(
            lanes.registers(depth), lanes.registers(depth), lanes.registers(depth)
        )
        reads_per_job = 1 if intra_sequence else lanes.width
        rows_per_strip = depth * lanes.width // reads_per_job
        slots, slot_size = (
            lanes.buffer(scratch) + worker_index * layout.size,
            get_slot_size(lanes, costs),
        )
        node_scores, profile = slots + layout.node_scores_offset, slots + layout.profile_offset
        floor = lanes.splat(score_range.floor)
        top_score = floor if costs.mode == GLOBAL else lanes.splat(score_range.zero)
        row_width = 1 + len(costs.gap_opens)
        for job in range(worker_index, layout.job_count, worker_count):
            first_strip = lanes.buffer(jobs.strip_offsets)[job]
            strip_count = lanes.buffer(jobs.strip_offsets)[job + 1] - first_strip
            for index in range(0, layout.node_count * reads_per_job, lanes.width):
                lanes.store(node_scores, index, floor)
            for block in range(layout.block_count):
                first_node = schedule.block_starts[block]
                end_node = schedule.block_starts[block + 1]
                top_row = slots + layout.boundary_rows_offset
                bottom_row = top_row + row_width * reads_per_job * layout.max_block_columns
                column_count = graph.starts[end_node] - graph.starts[first_node]
                is_candidate = lanes.buffer(jobs.is_candidate)[job * layout.block_count + block] > 0
                was_pruned = not is_candidate  # the previous tile, so `top_row` is out of date
                if is_candidate:
                    fill_boundary_row(lanes, top_row, column_count, top_score, floor, costs)
                for strip_index in range(strip_count):
                    if lanes.atomic_load(cancel_flag, 0):
                        return
                    lanes.sync()
                    first_row = lanes.load(jobs.first_rows, job * lanes.width)
                    tile = _Tile(
                        first_node,
                        end_node,
                        top_row,
                        bottom_row,
                        slots,
                        slots + (layout.strip_slot_count + strip_index) * slot_size,
                        strip_count * slot_size,
                        first_row + strip_index * rows_per_strip,
                    )
                    vector_offset = (first_strip + strip_index) * lanes.width
                    min_score = lanes.load(jobs.min_live_scores, vector_offset)
                    top_count = 0 if was_pruned else column_count
                    if not is_candidate or not (
                        lanes.any(min_score <= floor)
                        or has_live_input(lanes, schedule, tile, block, top_count, min_score, costs)
                    ):
                        clear_exit_slots(lanes, schedule, tile, block, slot_size, floor)
                        was_pruned = True
                        continue
                    if was_pruned:
                        fill_boundary_row(lanes, top_row, column_count, floor, floor, costs)
                        was_pruned = False
                    codes = lanes.buffer(jobs.codes) + vector_offset * depth
                    build_profile(
                        lanes, lanes.buffer(score_table), layout.alphabet_size, codes, profile
                    )
                    fill_tile(
                        lanes,
                        graph,
                        schedule,
                        tile,
                        profile,
                        costs,
                        score_range,
                        strip,
                        node_scores,
                        lanes.buffer(is_stale) + worker_index * layout.max_block_columns,
                    )
                    top_row, bottom_row = bottom_row, top_row
                lanes.sync()
                if costs.mode != LOCAL and is_candidate:
                    if was_pruned:
                        fill_boundary_row(lanes, top_row, column_count, floor, floor, costs)
                        lanes.sync()
                    nodes = range(first_node, end_node)
                    score_last_row(lanes, graph, nodes, top_row, costs, floor, node_scores)
            lanes.sync()
            best_score = floor
            for index in range(0, layout.node_count * reads_per_job, lanes.width):
                best_score = max(best_score, lanes.load(node_scores, index))
            best_score = reduce_per_read(lanes, best_score)
            min_secondary = lanes.load(jobs.min_secondary_scores, job * lanes.width)
            margin = score_range.secondary_margin
            within_margin = max(best_score, floor + margin) - margin
            select_best_nodes(
                lanes,
                graph,
                layout.node_count,
                node_scores,
                reads_per_job,
                max(within_margin, min(best_score, min_secondary), floor + 1),
                score_range.zero,
                lanes.buffer(best_nodes) + 2 * BEST_NODE_COUNT * reads_per_job * job,
            )

    return score_reads
