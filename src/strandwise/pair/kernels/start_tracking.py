"""One tile of a scan's exact stage: local alignment in which each cell carries its path's start.

The recurrence is that of `striped_rows`, on int64 keys `score << score_shift | start_id`. Later
starts have higher ids, so the maximum of two keys applies the scan's tie rule. A tile is a strip
of up to `TILE_SIZE` reference rows, which lie in the lanes, by a block of as many test columns.
A *candidate* path is one that has reached the filter threshold.
"""

from typing import Any, NamedTuple

import numpy as np

from strandwise.pair.kernels.island_table import (
    MAX_START_ID,
    IslandTable,
    get_peak_score,
    has_peak,
    record_peak,
)
from strandwise.pair.kernels.striped_rows import (
    AffineCosts,
    MaskedCells,
    MatrixBlock,
    MatrixEdge,
    RowResult,
    build_profile,
    create_row_filler,
    fill_block,
    get_padded_width,
    stripe_edge,
    unstripe_edge,
    view_edge,
)
from strandwise.simd import Buffer, Lanes, Mask, Vector, device_function

TILE_SIZE = 64
EDGE_SIZE = 2 * TILE_SIZE  # the H keys and gap keys with which a strip leaves a block
MAX_SINGLE_START_STRIPS = 32
NO_START = -1

_fill_unstriped_row = create_row_filler(1)


@device_function(disable_loop_optimization=True)
def _fill_key_row(lanes: Lanes, costs: AffineCosts, *row: Any) -> RowResult:
    if costs.merged_gaps:
        return _fill_unstriped_row(lanes, costs, True, False, *row)
    return _fill_unstriped_row(lanes, costs, False, False, *row)


class SweepParameters(NamedTuple):
    """A path that starts at row i and column j has the id `first_id + j * id_pitch + i`.

    If `is_reverse`, keys are plain scores, paths start only in seed tiles, and scores are capped
    at `filter_threshold`. Scores that span less than `int16_range` can be filled as int16.
    """

    costs: AffineCosts
    filter_threshold: int
    score_shift: int
    first_id: int
    id_pitch: int
    is_reverse: bool
    int16_range: int


class SweepScratch(NamedTuple):
    """One thread's substitution tables and buffers, for keys and for int16 scores."""

    key_table: np.ndarray
    keys: np.ndarray
    score_table: np.ndarray
    scores: np.ndarray
    test_codes: np.ndarray


@device_function(disable_loop_optimization=True)
def initialize_edge(
    lanes: Lanes,
    parameters: SweepParameters,
    first_key: int,
    key_step: int,
    count: int,
    edge: MatrixEdge,
) -> None:
    """Write an edge of empty paths, whose keys rise from `first_key` by `key_step`."""
    for start in range(0, count, lanes.width):
        keys = (lanes.iota() + start) * key_step + first_key
        lanes.store(edge.scores, start, keys)
        lanes.store(edge.gaps, start, keys - (parameters.costs.gap_open << parameters.score_shift))


@device_function(inline=False, disable_loop_optimization=True)
def summarize_edge(
    lanes: Lanes, parameters: SweepParameters, edge: MatrixEdge, start: int, count: int
) -> tuple[int, int, int]:
    """Return the start id that all entries share, or NO_START, and their score range."""
    shift = parameters.score_shift
    id_mask = (1 << shift) - 1
    min_keys = max_keys = lanes.splat(edge.scores[start])
    start_id, differing_bits = edge.scores[start] & id_mask, lanes.splat(0)
    for index in range(start, start + count, lanes.width):
        is_entry = lanes.iota() < start + count - index
        keys = lanes.select(is_entry, lanes.load(edge.scores, index), max_keys)
        gap_keys = lanes.select(is_entry, lanes.load(edge.gaps, index), max_keys)
        min_keys, max_keys = min(min_keys, gap_keys, keys), max(max_keys, keys)
        differing_bits = differing_bits | (keys ^ start_id) | (gap_keys ^ start_id)
    if lanes.any((differing_bits & id_mask) != 0):
        start_id = NO_START
    return start_id, lanes.reduce_min(min_keys) >> shift, lanes.reduce_max(max_keys) >> shift


@device_function(inline=False, disable_loop_optimization=True)
def _has_candidate_key(
    parameters: SweepParameters, islands: IslandTable, keys: Buffer, count: int
) -> bool:
    id_mask, checked_id = (1 << parameters.score_shift) - 1, NO_START
    for index in range(count):
        start_id = keys[index] & id_mask
        is_new = (keys[index] > id_mask) & (start_id != checked_id)
        if is_new & (start_id <= islands.counters[MAX_START_ID]):
            if has_peak(islands, start_id):
                return True
            checked_id = start_id
    return False


@device_function(disable_loop_optimization=True)
def is_edge_active(
    parameters: SweepParameters,
    islands: IslandTable,
    edge: MatrixEdge,
    count: int,
    max_score: int,
    may_have_candidate: bool,
) -> bool:
    """Return whether the tile beyond `edge` must be filled, because a candidate path enters it."""
    if parameters.is_reverse:
        return max_score > 0
    return max_score >= parameters.filter_threshold or (
        may_have_candidate
        and (
            _has_candidate_key(parameters, islands, edge.scores, count)
            or _has_candidate_key(parameters, islands, edge.gaps, count)
        )
    )


@device_function(disable_loop_optimization=True)
def _is_dominated(keys: Vector, other_keys: Vector, id_mask: int) -> Mask:
    """Return the lanes in which `other_keys` has the same start and a higher score."""
    return (((keys ^ other_keys) & id_mask) == 0) & (keys < other_keys)


@device_function(inline=False, disable_loop_optimization=True)
def _record_column_peaks(
    lanes: Lanes,
    parameters: SweepParameters,
    islands: IslandTable,
    column_keys: Buffer,
    next_column_keys: Buffer,
    count: int,
    row: int,
    column: int,
    successor_count: int,
) -> None:
    """Record a column's cells that reach the filter threshold and may be their island's peak.

    The first `successor_count` cells are also compared with their diagonal successors.
    """
    shift = parameters.score_shift
    id_mask, min_key = (1 << shift) - 1, parameters.filter_threshold << shift
    recorded_key = 0
    for start in range(0, count, lanes.width):
        keys = lanes.load(column_keys, start)
        successors = lanes.shift_down(
            lanes.load(next_column_keys, start), lanes.load(next_column_keys, start + lanes.width)
        )
        has_successor = lanes.iota() < successor_count - start
        is_rising = _is_dominated(keys, successors, id_mask) & has_successor
        is_pending = (keys >= min_key) & (lanes.iota() < count - start) & ~is_rising
        while True:
            is_pending = is_pending & ~_is_dominated(keys, lanes.splat(recorded_key), id_mask)
            if not lanes.any(is_pending):
                break
            lane = lanes.first(is_pending)
            key = column_keys[start + lane]
            start_id = key & id_mask
            score = record_peak(lanes, islands, start_id, key >> shift, column, row + start + lane)
            recorded_key, is_pending = score << shift | start_id, is_pending & (lanes.iota() > lane)


@device_function(inline=False, disable_loop_optimization=True)
def _mask_column(
    lanes: Lanes,
    masked: MaskedCells,
    offset: int,
    row: int,
    width: int,
    substitutions: Buffer,
    copy: Buffer,
) -> Buffer:
    """Return `substitutions`, or else `copy` with the masked cells from `row` on overwritten."""
    link, result, is_copied = masked.first_links[offset], substitutions, False
    while link:
        if 0 <= masked.links[link] - row < width:
            if not is_copied:
                for start in range(0, width, lanes.width):
                    lanes.store(copy, start, lanes.load(substitutions, start))
            copy[masked.links[link] - row], result, is_copied = masked.score, copy, True
        link = masked.links[link + 1]
    return result


@device_function(inline=False, disable_loop_optimization=True)
def fill_tile(
    lanes: Lanes,
    parameters: SweepParameters,
    islands: IslandTable,
    tile: MatrixBlock,
    previous_column: MatrixEdge,
    spare_column: MatrixEdge,
    first_floor: int,
    row: int,
    column: int,
    masked: MaskedCells,
    has_masked_cells: bool,
) -> bool:
    """Fill the tile at (row, column), and return whether a cell reached the filter threshold.

    `tile` is transposed: its rows are test columns, and its left edge, which is updated in place,
    is the top of the strip. `first_floor` is the key of an empty path in the first cell.
    `masked` lists reference rows for each column of the tile.
    """
    shift, costs, top = parameters.score_shift, parameters.costs, tile.left
    id_step = 0 if parameters.is_reverse else 1
    key_costs = AffineCosts(costs.gap_open << shift, costs.gap_extend << shift, *costs[2:])
    pitch, min_key = get_padded_width(lanes, tile.width), parameters.filter_threshold << shift
    floor, corner_key = lanes.iota() * id_step + first_floor, top.scores[0]
    top.scores[0] = previous_column.scores[tile.width - 1]
    has_candidate = column_has_candidate = False
    for offset in range(tile.height):
        # Columns alternate between two buffers, so that the last one ends in `tile.cells`.
        next_column = tile.cells if (tile.height - offset) % 2 else spare_column
        substitutions, top_key = (
            tile.profile + tile.row_codes[offset] * pitch,
            top.scores[offset + 1],
        )
        if has_masked_cells:
            copy = tile.profile + costs.alphabet_size * TILE_SIZE
            substitutions = _mask_column(
                lanes, masked, offset, row, tile.width, substitutions, copy
            )
        max_keys, top.scores[offset + 1], top.gaps[offset + 1], _ = _fill_key_row(
            lanes, key_costs, substitutions, tile.width, previous_column, next_column, corner_key,
            top.gaps[offset + 1], 0, floor, id_step * lanes.width,
        )  # fmt: skip
        if column_has_candidate:
            _record_column_peaks(
                lanes, parameters, islands, previous_column.scores, next_column.scores, tile.width,
                row, column + offset - 1, tile.width - 1,
            )  # fmt: skip
        column_has_candidate = not parameters.is_reverse and lanes.any(max_keys >= min_key)
        has_candidate |= column_has_candidate
        previous_column, corner_key, floor = next_column, top_key, floor + parameters.id_pitch
    if column_has_candidate:
        keys, last_column = previous_column.scores, column + tile.height - 1
        _record_column_peaks(
            lanes, parameters, islands, keys, keys, tile.width, row, last_column, 0
        )
    for index in range(tile.width, TILE_SIZE):
        previous_column.scores[index] = previous_column.gaps[index] = 0
    return has_candidate


@device_function(disable_loop_optimization=True)
def _convert_to_scores(
    lanes: Lanes, keys: Buffer, scores: Buffer, count: int, shift: int, base_score: int
) -> None:
    for start in range(0, count, lanes.width):
        lanes.store(scores, start, (lanes.load(keys, start) >> shift) - base_score)


@device_function(disable_loop_optimization=True)
def _convert_to_keys(
    lanes: Lanes, scores: Buffer, keys: Buffer, count: int, shift: int, base_key: int
) -> None:
    for start in range(0, count, lanes.width):
        lanes.store(keys, start, (lanes.load(scores, start) << shift) + base_key)


@device_function(inline=False, disable_loop_optimization=True)
def fill_single_start_tiles(
    lanes: Lanes,
    parameters: SweepParameters,
    islands: IslandTable,
    scratch: SweepScratch,
    reference_codes: Buffer,
    column_count: int,
    strip_count: int,
    left_edges: Buffer,
    right_edges: Buffer,
    top: MatrixEdge,
    start_id: int,
    base_score: int,
    row: int,
    column: int,
) -> None:
    """Fill `strip_count` whole tiles of one block, in which every path has `start_id`.

    They need no keys, so they are filled as int16 scores relative to `base_score`.
    """
    score_lanes, shift = lanes.with_dtype(np.int16), parameters.score_shift
    width, buffer = strip_count * TILE_SIZE, lanes.buffer(scratch.scores)
    pitch, base_key = get_padded_width(score_lanes, width), base_score << shift | start_id
    side, cells = view_edge(buffer, 2 * TILE_SIZE), view_edge(buffer + 4 * TILE_SIZE, pitch)
    for strip in range(strip_count):
        keys, start = view_edge(left_edges + strip * EDGE_SIZE, TILE_SIZE), strip * TILE_SIZE
        _convert_to_scores(lanes, keys.scores, cells.scores + start, TILE_SIZE, shift, base_score)
        _convert_to_scores(lanes, keys.gaps, cells.gaps + start, TILE_SIZE, shift, base_score)
    _convert_to_scores(lanes, top.scores, side.scores, column_count + 1, shift, base_score)
    _convert_to_scores(lanes, top.gaps, side.gaps, column_count + 1, shift, base_score)
    stripe_edge(score_lanes, parameters.costs, cells, width)
    test_codes, profile = lanes.buffer(scratch.test_codes), cells.gaps + pitch
    block = MatrixBlock(test_codes, column_count, profile, width, cells, 0, side)
    build_profile(score_lanes, lanes.buffer(scratch.score_table), reference_codes, block, True)
    peak_score = max(get_peak_score(islands, start_id), parameters.filter_threshold)
    max_score = max(min(peak_score - 1 - base_score, score_lanes.highest), score_lanes.lowest)
    score, best_column, best_row = fill_block(
        score_lanes, parameters.costs, block, side, np.int64(score_lanes.lowest), max_score, None
    )
    unstripe_edge(score_lanes, parameters.costs, cells, width)
    if best_column:
        best_column, best_row = column + best_column - 1, row + best_row - 1
        record_peak(lanes, islands, start_id, score + base_score, best_column, best_row)
    for strip in range(strip_count):
        keys, start = view_edge(right_edges + strip * EDGE_SIZE, TILE_SIZE), strip * TILE_SIZE
        _convert_to_keys(lanes, cells.scores + start, keys.scores, TILE_SIZE, shift, base_key)
        _convert_to_keys(lanes, cells.gaps + start, keys.gaps, TILE_SIZE, shift, base_key)
    _convert_to_keys(lanes, side.scores, top.scores, column_count + 1, shift, base_key)
    _convert_to_keys(lanes, side.gaps, top.gaps, column_count + 1, shift, base_key)


@device_function(disable_loop_optimization=True)
def clamp_edge(lanes: Lanes, edge: MatrixEdge, count: int, min_score: int, max_score: int) -> None:
    for start in range(0, count, lanes.width):
        scores = min(lanes.load(edge.scores, start), max_score)
        lanes.store(edge.scores, start, max(scores, min_score))
        lanes.store(edge.gaps, start, min(lanes.load(edge.gaps, start), max_score))
