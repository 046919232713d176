"""The exact stage of a scan: selects and fills the tiles of `start_tracking`, block by block.

A tile is filled if it is a seed, or if a candidate path enters it. The same sweep, run in reverse
from the prefilter's regions, finds the seeds: every tile that a path may cross before it first
reaches the filter threshold. Threads take blocks in turn, each a few strips behind the previous.
"""

from typing import NamedTuple

import numpy as np

from strandwise.pair.kernels.island_table import IslandTable, has_peak, may_overflow
from strandwise.pair.kernels.start_tracking import (
    EDGE_SIZE,
    MAX_SINGLE_START_STRIPS,
    NO_START,
    TILE_SIZE,
    SweepParameters,
    SweepScratch,
    clamp_edge,
    fill_single_start_tiles,
    fill_tile,
    initialize_edge,
    is_edge_active,
    summarize_edge,
)
from strandwise.pair.kernels.striped_rows import (
    MaskedCells,
    MatrixBlock,
    MatrixEdge,
    build_profile,
    offset_edge,
    view_edge,
)
from strandwise.simd import Buffer, Lanes, device_function, kernel

STRIP, IS_ACTIVE, START_ID, MIN_SCORE, MAX_SCORE = range(5)  # the summary of a tile's right edge
SUMMARY_FIELDS = 5
# A block's progress counts its filled tiles. One of these is added when it ends.
FINISHED, ABORTED = 1 << 40, 1 << 41
MIN_STRIP_LAG = 8  # how far a thread stays behind the thread of the previous block
NEGATIVE_INFINITY = -(1 << 40)
_MAX_RUN_ROWS = MAX_SINGLE_START_STRIPS * TILE_SIZE


class SweepLayout(NamedTuple):
    """Strip s is the rows from `strip_offsets[s]`, and block b the columns from `block_offsets[b]`.

    `strip_continues` and `block_continues` say whether each is in the same record as the previous
    one. The code of column j is `test_codes[test_origin + test_step * j]`. `first_links`,
    which is indexed in the same way or is empty, and `links` list the masked rows of each column.
    """

    reference_codes: np.ndarray
    strip_offsets: np.ndarray
    strip_continues: np.ndarray
    test_codes: np.ndarray
    test_origin: int
    test_step: int
    block_offsets: np.ndarray
    block_continues: np.ndarray
    first_links: np.ndarray
    links: np.ndarray


class BlockOutput(NamedTuple):
    """The right edges and summaries of a block's filled tiles, from the top, and its progress."""

    edges: Buffer
    summaries: Buffer
    progress: Buffer


@device_function(inline=False, disable_loop_optimization=True)
def _count_single_start_strips(
    lanes: Lanes,
    parameters: SweepParameters,
    layout: SweepLayout,
    summaries: Buffer,
    summary_count: int,
    top: MatrixEdge,
    column_count: int,
) -> tuple[int, int]:
    """Return how many of the next tiles can hold only paths of one start, and a central score."""
    first_strip, start_id, shift = summaries[STRIP], summaries[START_ID], parameters.score_shift
    top_id, min_score, max_score = summarize_edge(lanes, parameters, top, 1, column_count)
    corner_key = top.scores[0]
    if top_id != start_id or corner_key & ((1 << shift) - 1) != start_id:
        return 0, 0
    min_score, max_score = min(min_score, corner_key >> shift), max(max_score, corner_key >> shift)
    strip_count = base_score = 0
    while strip_count < summary_count:
        summary, strip = summaries + strip_count * SUMMARY_FIELDS, first_strip + strip_count
        min_score = min(min_score, summary[MIN_SCORE])
        max_score = max(max_score, summary[MAX_SCORE])
        row_count = layout.strip_offsets[strip + 1] - layout.strip_offsets[strip]
        if not (
            summary[STRIP] == strip
            and summary[START_ID] == start_id
            and layout.strip_continues[strip]
            and row_count == TILE_SIZE
            # A gap across the whole tile must stay positive, or a new path could start.
            and summary[MIN_SCORE] > TILE_SIZE * parameters.costs.gap_extend
            and max_score - min_score < parameters.int16_range
        ):
            break
        strip_count, base_score = strip_count + 1, (min_score + max_score) // 2
    return strip_count, base_score


@device_function(inline=False, disable_loop_optimization=True)
def _count_unmasked_rows(masked: MaskedCells, column_count: int, row: int) -> int:
    """Return the number of rows from `row` on before the first masked cell of a block."""
    count = _MAX_RUN_ROWS
    for offset in range(column_count):
        link = masked.first_links[offset]
        while link:
            if masked.links[link] >= row:
                count = min(count, masked.links[link] - row)
            link = masked.links[link + 1]
    return count


@device_function(inline=False, disable_loop_optimization=True)
def _fill_strips(
    lanes: Lanes,
    parameters: SweepParameters,
    layout: SweepLayout,
    islands: IslandTable,
    scratch: SweepScratch,
    block: int,
    strip: int,
    is_seed: bool,
    left_tiles: BlockOutput,
    left_count: int,
    top: MatrixEdge,
    has_top: bool,
    right: MatrixEdge,
) -> tuple[int, bool]:
    """Fill tiles from `strip` down. Return their count, and whether one has a candidate path.

    `left_tiles` are the next `left_count` filled tiles of the previous block.
    """
    row, column = layout.strip_offsets[strip], layout.block_offsets[block]
    row_count = layout.strip_offsets[strip + 1] - row
    column_count = layout.block_offsets[block + 1] - column
    reference_codes, keys = lanes.buffer(layout.reference_codes) + row, lanes.buffer(scratch.keys)
    id_step = 1 - parameters.is_reverse
    corner_key = parameters.first_id + column * parameters.id_pitch + row * id_step
    if parameters.is_reverse and not is_seed:
        corner_key = NEGATIVE_INFINITY
    left, start_id = view_edge(left_tiles.edges, TILE_SIZE), NO_START
    if left_count and left_tiles.summaries[STRIP] == strip:
        start_id = left_tiles.summaries[START_ID]
    else:
        left = view_edge(keys + 4 * TILE_SIZE, TILE_SIZE)
        initialize_edge(lanes, parameters, corner_key + id_step, id_step, TILE_SIZE, left)
    masked_key = -(2 * parameters.costs.gap_open + 1) << parameters.score_shift
    first_links = lanes.buffer(layout.first_links) + (layout.test_origin + column)
    masked, unmasked_rows = (
        MaskedCells(first_links, lanes.buffer(layout.links), masked_key),
        _MAX_RUN_ROWS,
    )
    if len(layout.first_links):
        unmasked_rows = _count_unmasked_rows(masked, column_count, row)
    if not has_top:
        initialize_edge(lanes, parameters, corner_key, parameters.id_pitch, column_count + 1, top)
    elif start_id != NO_START:
        max_count = min(left_count, unmasked_rows // TILE_SIZE)
        strip_count, base_score = _count_single_start_strips(
            lanes, parameters, layout, left_tiles.summaries, max_count, top, column_count
        )
        if strip_count:
            fill_single_start_tiles(
                lanes, parameters, islands, scratch, reference_codes, column_count, strip_count,
                left.scores, right.scores, top, start_id, base_score, row, column,
            )  # fmt: skip
            return strip_count, has_peak(islands, start_id)
    if parameters.is_reverse:
        clamp_edge(lanes, left, TILE_SIZE, corner_key, parameters.filter_threshold)
        clamp_edge(lanes, top, column_count + 1, corner_key, parameters.filter_threshold)
    spare, profile = view_edge(keys + 6 * TILE_SIZE, TILE_SIZE), keys + 8 * TILE_SIZE
    test_codes = lanes.buffer(scratch.test_codes)
    tile = MatrixBlock(test_codes, column_count, profile, row_count, right, 0, top)
    build_profile(lanes, lanes.buffer(scratch.key_table), reference_codes, tile, False)
    floor = corner_key + parameters.id_pitch + id_step
    return 1, fill_tile(
        lanes,
        parameters,
        islands,
        tile,
        left,
        spare,
        floor,
        row,
        column,
        masked,
        unmasked_rows < row_count,
    )


@device_function
def _get_strip(output: BlockOutput, tile_index: int) -> int:
    return output.summaries[tile_index * SUMMARY_FIELDS + STRIP]


@device_function(inline=False, disable_loop_optimization=True)
def _sweep_block(
    lanes: Lanes,
    parameters: SweepParameters,
    layout: SweepLayout,
    islands: IslandTable,
    scratch: SweepScratch,
    block: int,
    seeds: Buffer,
    seed_count: int,
    previous: BlockOutput,
    output: BlockOutput,
) -> int:
    """Fill the required tiles of `block` from the top. Return FINISHED or ABORTED."""
    strip_count, column = len(layout.strip_offsets) - 1, layout.block_offsets[block]
    column_count, first_tile = layout.block_offsets[block + 1] - column, block * strip_count
    top = view_edge(lanes.buffer(scratch.keys), 2 * TILE_SIZE)
    left_index = active_index = seed_index = filled_count = 0
    last_strip, is_top_active = -2, False
    while True:
        progress = lanes.atomic_load(previous.progress, 0)
        if progress >= ABORTED or may_overflow(islands, TILE_SIZE * TILE_SIZE):
            return ABORTED
        left_count = progress % FINISHED * layout.block_continues[block]
        # The next strip is the first that is a seed, or is active on its left or top edge.
        while active_index < left_count and not (
            previous.summaries[active_index * SUMMARY_FIELDS + IS_ACTIVE]
            and _get_strip(previous, active_index) > last_strip
        ):
            active_index += 1
        while seed_index < seed_count and seeds[seed_index] - first_tile <= last_strip:
            seed_index += 1
        strip = seed_strip = (
            seeds[seed_index] - first_tile if seed_index < seed_count else strip_count
        )
        if active_index < left_count:
            strip = min(strip, _get_strip(previous, active_index))
        if is_top_active and layout.strip_continues[last_strip + 1]:
            strip = last_strip + 1
        last_left_strip = _get_strip(previous, left_count - 1) if left_count else -1
        if progress < FINISHED and last_left_strip < strip + MIN_STRIP_LAG:
            lanes.pause()
            continue
        if strip >= strip_count:
            return FINISHED
        if not filled_count:
            for offset in range(column_count):
                index = layout.test_origin + layout.test_step * (column + offset)
                scratch.test_codes[offset] = layout.test_codes[index]
        while left_index < left_count and _get_strip(previous, left_index) < strip:
            left_index += 1
        left_summaries = previous.summaries + left_index * SUMMARY_FIELDS
        left = BlockOutput(
            previous.edges + left_index * EDGE_SIZE, left_summaries, previous.progress
        )
        right = view_edge(output.edges + filled_count * EDGE_SIZE, TILE_SIZE)
        has_top = last_strip == strip - 1 and layout.strip_continues[strip]
        tile_count, has_candidate = _fill_strips(
            lanes, parameters, layout, islands, scratch, block, strip, strip == seed_strip, left,
            left_count - left_index, top, has_top, right,
        )  # fmt: skip
        has_candidate |= has_top and is_top_active
        has_candidate |= left_index < left_count and left_summaries[IS_ACTIVE] > 0
        row_count = layout.strip_offsets[strip + 1] - layout.strip_offsets[strip]
        for tile in range(tile_count):
            summary = output.summaries + (filled_count + tile) * SUMMARY_FIELDS
            edge = offset_edge(right, tile * EDGE_SIZE)
            start_id, min_score, max_score = summarize_edge(lanes, parameters, edge, 0, row_count)
            summary[STRIP], summary[MIN_SCORE], summary[MAX_SCORE] = (
                strip + tile,
                min_score,
                max_score,
            )
            summary[START_ID] = NO_START if parameters.is_reverse else start_id
            summary[IS_ACTIVE] = is_edge_active(
                parameters, islands, edge, row_count, max_score, has_candidate
            )
        lanes.atomic_add(output.progress, 0, tile_count)
        last_strip, filled_count = strip + tile_count - 1, filled_count + tile_count
        top.gaps[0] = top.scores[0]
        max_score = summarize_edge(lanes, parameters, top, 0, column_count + 1)[2]
        has_candidate |= top.scores[0] >> parameters.score_shift > 0
        is_top_active = is_edge_active(
            parameters, islands, top, column_count + 1, max_score, has_candidate
        )


@device_function
def _get_block_output(
    lanes: Lanes, edges: np.ndarray, summaries: np.ndarray, ring_index: int, progress: Buffer
) -> BlockOutput:
    tile = ring_index % len(summaries) * summaries.shape[1]
    first_summary = lanes.buffer(summaries) + tile * SUMMARY_FIELDS
    return BlockOutput(lanes.buffer(edges) + tile * EDGE_SIZE, first_summary, progress)


@kernel(disable_loop_optimization=True)
def sweep_blocks(
    lanes: Lanes,
    parameters: SweepParameters,
    layout: SweepLayout,
    islands: IslandTable,
    scratch: SweepScratch,
    thread_index: int,
    thread_count: int,
    edges: np.ndarray,
    summaries: np.ndarray,
    ring_index: int,
    first_block: int,
    progress: np.ndarray,
    seeds: np.ndarray,
    max_tiles: int,
    filled_tiles: np.ndarray,
) -> int:
    """Sweep from `first_block` until the blocks end, `max_tiles` are filled, or `islands` is full.

    `progress[n]` belongs to block `first_block + n - 1`, whose output is at `ring_index + n` in the
    rings `edges` (slots, strips + 1, EDGE_SIZE) and `summaries` (slots, strips + 1,
    SUMMARY_FIELDS). `seeds` are sorted tile indices, `block * strips + strip`. Returns the number
    of filled tiles, which a reverse sweep also lists in `filled_tiles`.
    """
    strip_count = len(layout.strip_offsets) - 1
    seed_start = filled_count = 0
    for offset in range(thread_index, len(progress) - 1, thread_count):
        block, counters = first_block + offset, lanes.buffer(progress) + offset
        while seed_start < len(seeds) and seeds[seed_start] < block * strip_count:
            seed_start += 1
        seed_stop = seed_start
        while seed_stop < len(seeds) and seeds[seed_stop] < (block + 1) * strip_count:
            seed_stop += 1
        if seed_stop == seed_start and thread_count == 1 and counters[0] == FINISHED:
            counters[1] = FINISHED
            continue
        previous = _get_block_output(lanes, edges, summaries, ring_index + offset, counters)
        output = _get_block_output(lanes, edges, summaries, ring_index + offset + 1, counters + 1)
        status = ABORTED
        if filled_count < max_tiles:
            status = _sweep_block(
                lanes, parameters, layout, islands, scratch, block,
                lanes.buffer(seeds) + seed_start, seed_stop - seed_start, previous, output,
            )  # fmt: skip
        tile_count = lanes.atomic_add(output.progress, 0, status)
        if status == ABORTED:
            break
        if parameters.is_reverse:
            for tile in range(tile_count):
                filled_tiles[filled_count + tile] = block * strip_count + _get_strip(output, tile)
        filled_count += tile_count
    return filled_count
