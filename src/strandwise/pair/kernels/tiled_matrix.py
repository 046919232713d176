"""A large matrix as a grid of tiles, of which only the edges are stored as checkpoints.

The recurrence is that of `striped_rows`.
"""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, INSERTION
from strandwise.alignment.modes import GLOBAL, SEMIGLOBAL
from strandwise.pair.kernels.striped_rows import (
    ROW_PADDING,
    AffineCosts,
    MaskedCells,
    MatrixBlock,
    MatrixEdge,
    build_profile,
    count_states,
    fill_block,
    get_padded_width,
    stripe_edge,
    unstripe_edge,
    view_edge,
)
from strandwise.pair.kernels.traceback import TracebackState, trace_block
from strandwise.simd import Buffer, Lanes, device_function, kernel
from strandwise.simd.spin_wait import wait_for_count

NO_MIN_SCORE = -(1 << 63) + 1
LINK_FIELDS = 3  # see `MaskedCells`


class TileGrid(NamedTuple):
    """A matrix of `height` by `width` cells, in which H is at least `floor`.

    `top_edges[r, :, j]` is the edge above tile row r, and `left_edges[c, :, i]` the edge left of
    tile column c, with the corner at i = 0. Axis 1 is H and then the gap states.
    `first_links[c, i]` starts the masked cells of row i in tile column c. Without masked cells it
    is one row of zeros. `row_gains[i]` is the most that the rows after i can add to a score, and
    `column_gains` likewise; both are empty if tiles are not pruned.
    """

    costs: AffineCosts
    floor: int
    table: np.ndarray
    row_codes: np.ndarray
    column_codes: np.ndarray
    height: int
    width: int
    tile_height: int
    tile_width: int
    top_edges: np.ndarray
    left_edges: np.ndarray
    first_links: np.ndarray
    links: np.ndarray
    row_gains: np.ndarray
    column_gains: np.ndarray


@device_function
def _get_edge(lanes: Lanes, edges: np.ndarray, edge_index: int, offset: int) -> MatrixEdge:
    _, state_count, pitch = edges.shape
    return view_edge(lanes.buffer(edges) + (edge_index * state_count * pitch + offset), pitch)


@device_function(inline=False)
def _copy_values(source: Buffer, start: int, stop: int, target: Buffer) -> bool:
    has_changed = False
    for index in range(start, stop):
        has_changed |= source[index] != target[index]
        target[index] = source[index]
    return has_changed


@device_function
def _copy_edge(
    costs: AffineCosts, source: MatrixEdge, start: int, stop: int, target: MatrixEdge
) -> bool:
    """Copy entries `start` to `stop`, and return whether `target` changed."""
    has_changed = _copy_values(source.scores, start, stop, target.scores)
    if costs.long_gap_open:
        has_changed |= _copy_values(source.long_gaps, start, stop, target.long_gaps)
    return _copy_values(source.gaps, start, stop, target.gaps) | has_changed


@device_function(inline=False, disable_loop_optimization=True)
def _load_tile(
    lanes: Lanes,
    grid: TileGrid,
    tile_row: int,
    tile_column: int,
    row_stop: int,
    column_stop: int,
    keep_rows: bool,
    scratch: Buffer,
) -> tuple[MatrixBlock, MatrixEdge, MaskedCells]:
    """Set up a tile, cut off at `row_stop` and `column_stop`, and a buffer for its right edge."""
    row, column = tile_row * grid.tile_height, tile_column * grid.tile_width
    height = min(grid.tile_height, row_stop - row)
    width = min(grid.tile_width, column_stop - column)
    pitch, edge_pitch = get_padded_width(lanes, width), grid.tile_height + ROW_PADDING
    profile = scratch + 3 * edge_pitch
    cells = view_edge(profile + grid.costs.alphabet_size * pitch, pitch)
    _copy_edge(grid.costs, _get_edge(lanes, grid.top_edges, tile_row, column), 0, width, cells)
    stripe_edge(lanes, grid.costs, cells, width)
    stride = count_states(grid.costs) * pitch * keep_rows
    block = MatrixBlock(
        lanes.buffer(grid.row_codes) + row, height, profile, width, cells, stride,
        _get_edge(lanes, grid.left_edges, tile_column, row),
    )  # fmt: skip
    column_codes = lanes.buffer(grid.column_codes) + column
    build_profile(lanes, lanes.buffer(grid.table), column_codes, block, True)
    link_offset = tile_column % len(grid.first_links) * grid.height + row
    masked_score = -2 * grid.costs.gap_open - 1  # below an insertion and a deletion
    first_links = lanes.buffer(grid.first_links) + link_offset
    masked = MaskedCells(first_links, lanes.buffer(grid.links), masked_score)
    return block, view_edge(scratch, edge_pitch), masked


@kernel
def compute_edge_bound(
    grid: TileGrid, mode: int, is_top: bool, edge_index: int, start: int, stop: int
) -> int:
    """Return the highest final score that a path through part of a top or left edge can reach.

    `start` and `stop` count columns or rows, from the matrix's border at 0.
    """
    costs, bound = grid.costs, NO_MIN_SCORE
    gap_extend = costs.long_gap_extend if costs.long_gap_open else costs.gap_extend
    for position in range(start, stop):
        if is_top:
            row, column = min(edge_index * grid.tile_height, grid.height), position
            score = grid.top_edges[edge_index, 0, position - 1]
        else:
            row, column = position, min(edge_index * grid.tile_width, grid.width)
            score = grid.left_edges[edge_index, 0, position]
        excess_rows = (grid.height - row) - (grid.width - column)
        gap_length = (
            abs(excess_rows) if mode == GLOBAL else max(excess_rows, 0) * (mode == SEMIGLOBAL)
        )
        gain = min(grid.row_gains[row], grid.column_gains[column])
        bound = max(bound, score + gain - gap_length * gap_extend)
    return bound


@device_function(inline=False)
def _can_reach_score(
    grid: TileGrid, mode: int, min_score: int, is_stale: np.ndarray, tile_row: int, tile_column: int
) -> bool:
    """Return whether a path through a tile may end with `min_score` or more."""
    if min_score == NO_MIN_SCORE:
        return True
    row, column = tile_row * grid.tile_height, tile_column * grid.tile_width
    if grid.floor == 0 and min(grid.row_gains[row], grid.column_gains[column]) >= min_score:
        return True  # a local path may start here
    if tile_row and tile_column:
        above, left = tile_row - 1, tile_column - 1
        if is_stale[above, left] and is_stale[above, tile_column] and is_stale[tile_row, left]:
            return False
    last_row = min(row + grid.tile_height, grid.height)
    last_column = min(column + grid.tile_width, grid.width)
    return (
        compute_edge_bound(grid, mode, True, tile_row, column + 1, last_column + 1) >= min_score
        or compute_edge_bound(grid, mode, False, tile_column, row, last_row + 1) >= min_score
    )


@device_function(inline=False)
def _clear_tile(grid: TileGrid, is_stale: np.ndarray, tile_row: int, tile_column: int) -> None:
    """Reset a skipped local tile's outgoing edges, which masking may have made too high."""
    row, column = tile_row * grid.tile_height, tile_column * grid.tile_width
    for state in range(grid.top_edges.shape[1]):
        grid.top_edges[tile_row + 1, state, column : column + grid.tile_width] = 0
        grid.left_edges[tile_column + 1, state, row + 1 : row + 1 + grid.tile_height] = 0
    is_stale[tile_row + 1, tile_column] = is_stale[tile_row, tile_column + 1] = True
    is_stale[tile_row + 1, tile_column + 1] = True


@kernel(disable_loop_optimization=True)
def fill_tiles(
    lanes: Lanes,
    grid: TileGrid,
    mode: int,
    min_score: int,
    thread_index: int,
    thread_count: int,
    is_stale: np.ndarray,
    best_cells: np.ndarray,
    finished_counts: np.ndarray,
    cancel_flag: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill the stale tiles, and the tiles whose edges change as a result.

    A tile stays stale if no path through it can reach `min_score` at an end that `mode` allows.
    For R by C tiles, `is_stale` has the shape (R + 1, C + 1). `best_cells` (R, C, 3) receives each
    tile's best (score, row, column) in local mode. Threads take tile rows in turn, and
    `finished_counts[r]` counts the finished tiles of row r. Entry R is set on overflow.
    """
    tile_row_count, tile_column_count = best_cells.shape[:2]
    max_score = 0 if grid.floor == 0 else lanes.highest
    counts, cancel = lanes.buffer(finished_counts), lanes.buffer(cancel_flag)
    overflow_flag = counts + tile_row_count
    for tile_row in range(thread_index, tile_row_count, thread_count):
        for tile_column in range(tile_column_count):
            if tile_row:
                counter = counts + (tile_row - 1)
                wait_for_count(lanes, counter, tile_column + 1, cancel, overflow_flag)
            if lanes.atomic_load(cancel, 0) or lanes.atomic_load(overflow_flag, 0):
                return
            best_cell = best_cells[tile_row, tile_column]
            was_stale = is_stale[tile_row, tile_column]
            if was_stale and _can_reach_score(
                grid, mode, min_score, is_stale, tile_row, tile_column
            ):
                is_stale[tile_row, tile_column] = False
                row, column = tile_row * grid.tile_height, tile_column * grid.tile_width
                block, right, masked = _load_tile(
                    lanes, grid, tile_row, tile_column, grid.height, grid.width, False,
                    lanes.buffer(scratch),
                )  # fmt: skip
                score, best_row, best_column = fill_block(
                    lanes, grid.costs, block, right, grid.floor, max_score, masked
                )
                unstripe_edge(lanes, grid.costs, block.cells, block.width)
                best_cell[0], best_cell[1], best_cell[2] = (
                    score,
                    row + best_row,
                    column + best_column,
                )
                next_left = _get_edge(lanes, grid.left_edges, tile_column + 1, row)
                if tile_row == 0:
                    next_left.scores[0] = right.scores[0]
                if _copy_edge(grid.costs, right, 1, block.height + 1, next_left):
                    is_stale[tile_row, tile_column + 1] = True
                    is_stale[tile_row + 1, tile_column + 1] = True
                next_top = _get_edge(lanes, grid.top_edges, tile_row + 1, column)
                if _copy_edge(grid.costs, block.cells, 0, block.width, next_top):
                    is_stale[tile_row + 1, tile_column] = True
                if best_row and score >= lanes.highest - grid.costs.overflow_margin:
                    lanes.atomic_add(overflow_flag, 0, 1)
            elif was_stale and best_cell[0] and len(grid.links) > LINK_FIELDS:
                _clear_tile(grid, is_stale, tile_row, tile_column)
                best_cell[0] = 0
            lanes.atomic_add(counts, tile_row, 1)


@device_function
def _translate_state(state: TracebackState, row_offset: int, column_offset: int) -> TracebackState:
    return TracebackState(state.row + row_offset, state.column + column_offset, *state[2:])


@kernel(disable_loop_optimization=True)
def trace_tiles(
    lanes: Lanes, grid: TileGrid, state: TracebackState, operations: np.ndarray, scratch: np.ndarray
) -> TracebackState:
    """Trace back to the grid's edge or to the path's start, refilling each tile on the way."""
    while state.row > 0 and state.column > 0 and state.score != grid.floor:
        tile_row = (state.row - 1) // grid.tile_height
        tile_column = (state.column - 1) // grid.tile_width
        row, column = tile_row * grid.tile_height, tile_column * grid.tile_width
        block, right, masked = _load_tile(
            lanes, grid, tile_row, tile_column, state.row, state.column, True, lanes.buffer(scratch)
        )
        fill_block(lanes, grid.costs, block, right, grid.floor, np.int64(lanes.highest), masked)
        state = trace_block(
            lanes, grid.costs, block, lanes.buffer(grid.column_codes) + column, grid.floor,
            _translate_state(state, -row, -column), lanes.buffer(operations), masked,
        )  # fmt: skip
        state = _translate_state(state, row, column)
    return state


@kernel
def mask_path(
    grid: TileGrid, row: int, column: int, operations: np.ndarray, link: int, is_stale: np.ndarray
) -> int:
    """Mask the residue pairs of a path from (row, column), and mark their tiles as stale.

    New links are written to `grid.links` from index `link` on. Returns the next free index.
    """
    for operation in operations:
        if operation not in (INSERTION, DELETION):
            tile_column, grid.links[link] = divmod(column, grid.tile_width)
            grid.links[link + 1] = grid.first_links[tile_column, row]
            grid.first_links[tile_column, row], link = link, link + LINK_FIELDS
            is_stale[row // grid.tile_height, tile_column] = True
        row, column = row + (operation != DELETION), column + (operation != INSERTION)
    return link
