"""Traceback through a block whose rows were all stored.

The tie rule, from the end backwards: a residue pair if it explains the score, else a vertical gap
(an insertion), else a horizontal gap (a deletion). Each gap is as short as possible.
"""

from typing import Any, NamedTuple

from strandwise.alignment.kernels.cigar_encoding import DELETION, IDENTITY, INSERTION, MISMATCH
from strandwise.pair.kernels.striped_rows import (
    AffineCosts,
    MaskedCells,
    MatrixBlock,
    get_padded_width,
    get_striped_index,
)
from strandwise.simd import Buffer, Lanes, device_function

# IN_MERGED_GAP is a gap that may continue in either direction.
IN_CELL, IN_MERGED_GAP, IN_VERTICAL_GAP, IN_HORIZONTAL_GAP = range(4)


class TracebackState(NamedTuple):
    """A path that is traced back to (row, column), and written from `operation_index` on.

    `score` is H there, or H at the end of the current gap, of which `gap_length` is traced.
    """

    row: int
    column: int
    score: int
    state: int
    operation_index: int
    gap_length: int


@device_function
def _get_cell_score(lanes: Lanes, block: MatrixBlock, row: int, column: int) -> int:
    if column == 0:
        return block.left.scores[row]
    return block.cells.scores[row * block.stride + get_striped_index(lanes, column - 1)]


@device_function
def _is_masked(masked: MaskedCells, row: int, column: int) -> bool:
    link = masked.first_links[row]
    while link and masked.links[link] != column:
        link = masked.links[link + 1]
    return link != 0


@device_function(inline=False, disable_loop_optimization=True)
def trace_block(
    lanes: Lanes,
    costs: AffineCosts,
    block: MatrixBlock,
    column_codes: Buffer,
    floor: int,
    end: TracebackState,
    operations: Buffer,
    masked: Any,
) -> TracebackState:
    """Write operations backwards from `end`, to the block's edge or to a score of `floor`."""
    row, column, score, state, index, gap_length = end
    pitch = get_padded_width(lanes, block.width)
    while row > 0 and column > 0 and score != floor:
        index, striped_index = index - 1, get_striped_index(lanes, column - 1)
        if state == IN_CELL:
            code = block.row_codes[row - 1]
            diagonal_score = score - block.profile[code * pitch + striped_index]
            is_pair = _get_cell_score(lanes, block, row - 1, column - 1) == diagonal_score
            if masked is not None:
                is_pair = is_pair and not _is_masked(masked, row - 1, column - 1)
            if is_pair:
                is_identity = (code == column_codes[column - 1]) & (costs.unambiguous_codes >> code)
                operations[index] = IDENTITY if is_identity else MISMATCH
                row, column, score = row - 1, column - 1, diagonal_score
                continue
        if state <= IN_MERGED_GAP:
            above = (row - 1) * block.stride + striped_index
            is_vertical = block.cells.gaps[above] == score + gap_length * costs.gap_extend
            if costs.long_gap_open:
                is_vertical |= block.cells.long_gaps[above] == score
            state = IN_VERTICAL_GAP if is_vertical else IN_HORIZONTAL_GAP
        if state == IN_VERTICAL_GAP:
            operations[index], row = INSERTION, row - 1
        else:
            operations[index], column = DELETION, column - 1
        gap_cost = costs.gap_open + gap_length * costs.gap_extend
        if costs.long_gap_open:
            gap_cost = min(gap_cost, costs.long_gap_open + gap_length * costs.long_gap_extend)
        if _get_cell_score(lanes, block, row, column) == score + gap_cost:
            score, state, gap_length = score + gap_cost, IN_CELL, 0
        else:
            state, gap_length = IN_MERGED_GAP if costs.merged_gaps else state, gap_length + 1
    return TracebackState(row, column, score, state, index, gap_length)
