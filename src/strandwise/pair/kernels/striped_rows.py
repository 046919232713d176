"""Gotoh's recurrence for one block of a matrix, row by row, with adjacent columns in the lanes.

    F(i, j) = max(F(i - 1, j) - gap_extend, H(i - 1, j) - gap_open)
    V(i, j) = max(H(i - 1, j - 1) + substitution(i, j), F(i, j), floor)
    E(i, j) = max over k < j of V(i, k) - gap_open - (j - k - 1) * gap_extend
    H(i, j) = max(V(i, j), E(i, j))

Two-piece gap costs add a second F to V and a second E to H, with their own penalties.

Adding j * gap_extend to column j turns E into a prefix maximum (Khajeh-Saeed et al. 2010). A prefix
maximum across lanes is slow, so rows are striped as in Farrar (2007): in each group of
`STRIPE_COUNT` vectors, a lane holds that many adjacent columns, which share one cross-lane step.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from strandwise.alignment.kernels.affine_cell import advance_gap
from strandwise.simd import Buffer, Lanes, Vector, device_function

# A substitution table has TABLE_WIDTH rows of TABLE_WIDTH scores, and then the score of padding.
TABLE_WIDTH = 32
PADDING_SCORE_INDEX = TABLE_WIDTH * TABLE_WIDTH
STRIPE_COUNT = 4
ROW_PADDING = 64 * STRIPE_COUNT  # the columns in one group of the widest vectors

RowResult = tuple[Vector, int, int, int]


class AffineCosts(NamedTuple):
    """The scalar parameters of a scheme. Penalties are positive.

    With `merged_gaps`, a gap may change direction without a second opening penalty. Bit c of
    `unambiguous_codes` is set if code c can form an identity. A score within `overflow_margin` of
    the element type's maximum counts as an overflow. `long_gap_open` is 0 unless gap costs have a
    second piece.
    """

    gap_open: int
    gap_extend: int
    merged_gaps: int
    alphabet_size: int
    unambiguous_codes: int
    overflow_margin: int
    long_gap_open: int
    long_gap_extend: int


class MatrixEdge(NamedTuple):
    """H along one side of a block, and the gap states that cross that side.

    `long_gaps` is accessed only with two-piece gap costs.
    """

    scores: Buffer
    gaps: Buffer
    long_gaps: Buffer


class MatrixBlock(NamedTuple):
    """`height` row codes against a profile of `width` columns.

    `cells` starts with the striped top edge, and row r is stored `r * stride` elements later, so a
    stride of 0 keeps only the last row. Entry r of `left` is beside row r; entry 0 is the corner.
    """

    row_codes: Buffer
    height: int
    profile: Buffer
    width: int
    cells: MatrixEdge
    stride: int
    left: MatrixEdge


class MaskedCells(NamedTuple):
    """The cells that Waterman-Eggert excludes, whose substitution score becomes `score`.

    `first_links[row]` starts a list of (column, next link, saved score) in `links`; 0 ends it.
    """

    first_links: Buffer
    links: Buffer
    score: int


@device_function(disable_loop_optimization=True)
def get_padded_width(lanes: Lanes, width: int) -> int:
    """Round `width` up to whole groups of stripes."""
    return (width + STRIPE_COUNT * lanes.width - 1) & -(STRIPE_COUNT * lanes.width)


@device_function(disable_loop_optimization=True)
def count_states(costs: AffineCosts) -> int:
    """Return the number of arrays of a `MatrixEdge` that are in use."""
    return 3 if costs.long_gap_open else 2


@device_function(disable_loop_optimization=True)
def view_edge(buffer: Buffer, pitch: int) -> MatrixEdge:
    """View an edge whose arrays start `pitch` elements apart."""
    return MatrixEdge(buffer, buffer + pitch, buffer + 2 * pitch)


@device_function(disable_loop_optimization=True)
def offset_edge(edge: MatrixEdge, offset: int) -> MatrixEdge:
    return MatrixEdge(edge.scores + offset, edge.gaps + offset, edge.long_gaps + offset)


@device_function(disable_loop_optimization=True)
def get_striped_index(lanes: Lanes, column: int) -> int:
    """Return the index of `column` in a striped row."""
    offset = column & (STRIPE_COUNT * lanes.width - 1)
    return column - offset + offset % STRIPE_COUNT * lanes.width + offset // STRIPE_COUNT


@device_function(inline=False, disable_loop_optimization=True)
def _transpose_groups(lanes: Lanes, row: Buffer, width: int, factor: int) -> None:
    """In each group of four vectors, rotate the bits of every index left by log2(`factor`)."""
    step = lanes.width
    for start in range(0, width, STRIPE_COUNT * step):
        a, b = lanes.load(row, start), lanes.load(row, start + step)
        c, d = lanes.load(row, start + 2 * step), lanes.load(row, start + 3 * step)
        applied_factor = 1
        while applied_factor < factor:
            (a, b), (c, d) = lanes.interleave(a, c), lanes.interleave(b, d)
            applied_factor *= 2
        lanes.store(row, start, a)
        lanes.store(row, start + step, b)
        lanes.store(row, start + 2 * step, c)
        lanes.store(row, start + 3 * step, d)


@device_function(inline=False, disable_loop_optimization=True)
def _stripe_row(lanes: Lanes, row: Buffer, width: int, padding_score: int) -> None:
    for start in range(width & -lanes.width, get_padded_width(lanes, width), lanes.width):
        is_column = lanes.iota() < width - start
        lanes.store(row, start, lanes.select(is_column, lanes.load(row, start), padding_score))
    _transpose_groups(lanes, row, width, lanes.width)


@device_function(disable_loop_optimization=True)
def stripe_edge(lanes: Lanes, costs: AffineCosts, edge: MatrixEdge, width: int) -> None:
    """Convert an edge to striped order, padded with a score below that of its last column."""
    lanes.sync()
    padding_score = edge.scores[width - 1] - 1
    _stripe_row(lanes, edge.scores, width, padding_score)
    _stripe_row(lanes, edge.gaps, width, padding_score)
    if costs.long_gap_open:
        _stripe_row(lanes, edge.long_gaps, width, padding_score)


@device_function(disable_loop_optimization=True)
def unstripe_edge(lanes: Lanes, costs: AffineCosts, edge: MatrixEdge, width: int) -> None:
    _transpose_groups(lanes, edge.scores, width, STRIPE_COUNT)
    _transpose_groups(lanes, edge.gaps, width, STRIPE_COUNT)
    if costs.long_gap_open:
        _transpose_groups(lanes, edge.long_gaps, width, STRIPE_COUNT)
    lanes.sync()


@device_function(inline=False)
def _count_profile_rows(row_codes: Buffer, height: int) -> int:
    """Return the highest code plus 1. Rare codes come last, and usually need no profile row."""
    max_code = np.uint8(0)
    for row in range(height):
        max_code = max(max_code, row_codes[row])
    return int(max_code) + 1


@device_function(inline=False, disable_loop_optimization=True)
def build_profile(
    lanes: Lanes, table: Buffer, column_codes: Buffer, block: MatrixBlock, is_striped: bool
) -> None:
    """Write each row code's scores against the columns to `block.profile`.

    The profile has the shape (codes, padded width), and its padding columns score below 0.
    """
    profile, width = block.profile, block.width
    pitch = get_padded_width(lanes, width)
    code_count = _count_profile_rows(block.row_codes, block.height)
    for start in range(0, pitch, lanes.width):
        is_column = lanes.iota() < min(width - start, lanes.width)
        codes = lanes.load_unaligned(column_codes, start)
        lanes.store(profile, start, lanes.select(is_column, codes, -1))
    if is_striped:
        _transpose_groups(lanes, profile, width, lanes.width)
    for start in range(0, pitch, lanes.width):
        codes = lanes.load(profile, start)
        for row_code in range(code_count):
            scores = lanes.lookup(table, row_code * TABLE_WIDTH, max(codes, 0))
            scores = lanes.select(codes >= 0, scores, table[PADDING_SCORE_INDEX])
            lanes.store(profile, row_code * pitch + start, scores)


@device_function(disable_loop_optimization=True)
def _scan_lanes(
    lanes: Lanes, lane_maxima: Vector, carry: Vector, group_penalty: int
) -> tuple[Vector, Vector, Vector]:
    """Return the inclusive and exclusive prefix maxima of a group, and the next group's carry."""
    prefix = lanes.prefix_max(lane_maxima)
    inclusive = max(prefix, carry)
    next_carry = max(carry, lanes.splat_last(prefix)) - group_penalty
    return inclusive, lanes.shift_up(inclusive, carry), next_carry


def create_row_filler(stripe_count: int) -> Callable[..., RowResult]:
    """Return a device function that fills one row, stored in `stripe_count` stripes.

    Pass it constants for `merged_gaps` and `has_long_gaps`, so that its loop has no branch.
    """

    @device_function(disable_loop_optimization=True)
    def fill_row(
        lanes: Lanes,
        costs: AffineCosts,
        merged_gaps: bool,
        has_long_gaps: bool,
        substitutions: Buffer,
        width: int,
        previous_row: MatrixEdge,
        next_row: MatrixEdge,
        corner_score: int,
        left_gap: int,
        left_long_gap: int,
        floor: Vector,
        floor_step: int,
    ) -> RowResult:
        """H is at least `floor`, which rises by `floor_step` after each group of stripes.

        Returns a vector that contains the row's highest H. If `stripe_count` divides `width`, the
        other results are H in the last column and the two gap states that leave it.
        """
        gap_open, gap_extend = costs.gap_open, costs.gap_extend
        long_open, long_extend = costs.long_gap_open, costs.long_gap_extend
        group_width, first_columns = stripe_count * lanes.width, lanes.iota() * stripe_count
        carry, long_carry = lanes.splat(left_gap), lanes.splat(left_long_gap)
        previous_group = lanes.splat(corner_score)
        max_scores = scores = gaps = long_gaps = lanes.splat(lanes.lowest)
        partial_scores, vertical_gaps = lanes.registers(stripe_count), lanes.registers(stripe_count)
        prefixes, long_prefixes = lanes.registers(stripe_count), lanes.registers(stripe_count)
        for start in range(0, width, group_width):
            last_stripe = lanes.load(previous_row.scores, start + group_width - lanes.width)
            diagonal, previous_group = lanes.shift_up(last_stripe, previous_group), last_stripe
            prefix = long_prefix = lanes.splat(lanes.lowest)
            for stripe in range(stripe_count):
                index, ramp = start + stripe * lanes.width, (first_columns + stripe) * gap_extend
                vertical_gaps[stripe] = lanes.load(previous_row.gaps, index)
                paired = diagonal + lanes.load(substitutions, index)
                partial = max(paired, max(vertical_gaps[stripe], floor))
                if has_long_gaps:
                    partial = max(partial, lanes.load(previous_row.long_gaps, index))
                    long_offset = (first_columns + stripe + 1) * long_extend - long_open
                    long_prefixes[stripe] = long_prefix = max(long_prefix, partial + long_offset)
                opened = partial + (ramp - (gap_open - gap_extend))
                if merged_gaps:
                    opened = max(opened, vertical_gaps[stripe] + ramp)
                prefixes[stripe] = prefix = max(prefix, opened)
                partial_scores[stripe], diagonal = partial, lanes.load(previous_row.scores, index)
            inclusive, exclusive, carry = _scan_lanes(
                lanes, prefix, carry, group_width * gap_extend
            )
            long_inclusive, long_exclusive, long_carry = _scan_lanes(  # dead code for one piece
                lanes, long_prefix, long_carry, group_width * long_extend
            )
            for stripe in range(stripe_count):
                index, is_last = start + stripe * lanes.width, stripe == stripe_count - 1
                gaps = inclusive if is_last else max(exclusive, prefixes[stripe])
                gaps = gaps - (first_columns + stripe) * gap_extend
                scores = max(partial_scores[stripe], gaps)
                if has_long_gaps:
                    long_gaps = (
                        long_inclusive if is_last else max(long_exclusive, long_prefixes[stripe])
                    )
                    long_gaps = long_gaps - (first_columns + stripe) * long_extend
                    scores, above = (
                        max(scores, long_gaps),
                        lanes.load(previous_row.long_gaps, index),
                    )
                    below = advance_gap(above, scores - long_open, lanes.splat(long_extend))
                    lanes.store(next_row.long_gaps, index, below)
                below = advance_gap(
                    vertical_gaps[stripe], scores - gap_open, lanes.splat(gap_extend)
                )
                lanes.store(next_row.scores, index, scores)
                lanes.store(next_row.gaps, index, gaps - gap_extend if merged_gaps else below)
                max_scores = max(max_scores, scores)
            floor = floor + floor_step
        last_lane = (width - 1) // stripe_count & (lanes.width - 1)
        return (
            max_scores,
            lanes.extract(scores, last_lane),
            lanes.extract(gaps, last_lane) - gap_extend,
            lanes.extract(long_gaps, last_lane) - long_extend,
        )

    return fill_row


_fill_striped_row = create_row_filler(STRIPE_COUNT)


@device_function(disable_loop_optimization=True)
def _find_first_column(lanes: Lanes, row: Buffer, max_score: int) -> int:
    """Return the first column, counted from 1, that holds a striped row's `max_score`."""
    start = 0
    while True:
        lane_maxima = lanes.load(row, start)
        for stripe in range(1, STRIPE_COUNT):
            lane_maxima = max(lane_maxima, lanes.load(row, start + stripe * lanes.width))
        if lanes.any(lane_maxima == max_score):
            lane, stripe = lanes.first(lane_maxima == max_score), 0
            lanes.sync()
            while row[start + stripe * lanes.width + lane] != max_score:
                stripe += 1
            return start + lane * STRIPE_COUNT + stripe + 1
        start += STRIPE_COUNT * lanes.width


@device_function(disable_loop_optimization=True)
def _mask_profile_row(
    lanes: Lanes, masked: MaskedCells, row: int, substitutions: Buffer, width: int, restore: bool
) -> None:
    """Overwrite the scores of a row's masked cells, saving them in the links, or `restore` them."""
    link = masked.first_links[row]
    while link:
        if masked.links[link] < width:
            index = get_striped_index(lanes, masked.links[link])
            if restore:
                substitutions[index] = masked.links[link + 2]
            else:
                masked.links[link + 2], substitutions[index] = substitutions[index], masked.score
        link = masked.links[link + 1]


@device_function(disable_loop_optimization=True)
def _fill_rows(
    lanes: Lanes,
    costs: AffineCosts,
    merged_gaps: bool,
    has_long_gaps: bool,
    block: MatrixBlock,
    right: MatrixEdge,
    floor: int,
    max_score: int,
    masked: Any,
) -> tuple[int, int, int]:
    pitch, cells, left = get_padded_width(lanes, block.width), block.cells, block.left
    best_row = best_column = 0
    lanes.sync()
    corner_score = left.scores[0]
    right.scores[0] = cells.scores[get_striped_index(lanes, block.width - 1)]
    for row in range(block.height):
        substitutions = block.profile + block.row_codes[row] * pitch
        previous_row = offset_edge(cells, row * block.stride)
        next_row = offset_edge(previous_row, block.stride)
        next_corner_score, left_gap = left.scores[row + 1], left.gaps[row + 1]
        if masked is not None:
            _mask_profile_row(lanes, masked, row, substitutions, block.width, False)
        left_long_gap = left.long_gaps[row + 1] if has_long_gaps else left_gap
        row_maxima, right.scores[row + 1], right.gaps[row + 1], right_long_gap = _fill_striped_row(
            lanes, costs, merged_gaps, has_long_gaps, substitutions, block.width, previous_row,
            next_row, corner_score, left_gap, left_long_gap, lanes.splat(floor), 0,
        )  # fmt: skip
        if has_long_gaps:
            right.long_gaps[row + 1] = right_long_gap
        if floor and block.width % STRIPE_COUNT:  # an overlap alignment may end in the last column
            lanes.sync()
            right.scores[row + 1] = next_row.scores[get_striped_index(lanes, block.width - 1)]
        if masked is not None:
            _mask_profile_row(lanes, masked, row, substitutions, block.width, True)
        corner_score = next_corner_score
        if lanes.any(row_maxima > max_score):
            max_score, best_row = lanes.reduce_max(row_maxima), row + 1
            if max_score >= lanes.highest - costs.overflow_margin:
                return max_score, best_row, 0
            if not block.stride:
                best_column = _find_first_column(lanes, cells.scores, max_score)
    if best_row and block.stride:
        best_column = _find_first_column(lanes, cells.scores + best_row * block.stride, max_score)
    lanes.sync()
    return max_score, best_row, best_column


@device_function(inline=False, disable_loop_optimization=True)
def fill_block(
    lanes: Lanes,
    costs: AffineCosts,
    block: MatrixBlock,
    right: MatrixEdge,
    floor: int,
    max_score: int,
    masked: Any,
) -> tuple[int, int, int]:
    """Fill `block` and its `right` edge, which may alias the left one. `masked` may be None.

    Returns (score, row, column), counted from 1, of the first cell in row-major order with the
    highest score above `max_score`; the row is 0 if there is none. An overflow ends the fill.
    """
    if costs.long_gap_open:
        return _fill_rows(lanes, costs, False, True, block, right, floor, max_score, masked)
    if costs.merged_gaps:
        return _fill_rows(lanes, costs, True, False, block, right, floor, max_score, masked)
    return _fill_rows(lanes, costs, False, False, block, right, floor, max_score, masked)
