"""Traceback through stored M wavefronts, with the tie rule of the matrix traceback.

A cell has cost s or less exactly if the wavefront of cost s reaches it, so the same comparisons
as in `traceback` can be made without the matrix.
"""

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, IDENTITY, INSERTION, MISMATCH
from strandwise.alignment.modes import GLOBAL, LOCAL, SEMIGLOBAL
from strandwise.pair.kernels.wavefront_fill import (
    EXTEND,
    MIN_DIAGONAL,
    OPEN,
    START,
    WIDTH,
    WavefrontCosts,
    WavefrontPair,
    WavefrontResult,
    WavefrontStorage,
    get_substitution_cost,
    get_wavefront,
)
from strandwise.simd import Buffer, Lanes, device_function

_VERTICAL, _HORIZONTAL = range(2)  # the parity of a row of `WavefrontCosts.gaps`


@device_function
def _is_reached(lanes: Lanes, storage: WavefrontStorage, cost: int, row: int, column: int) -> bool:
    wavefront = get_wavefront(lanes, storage, cost)
    index = column - row - wavefront[MIN_DIAGONAL]
    return 0 <= index < wavefront[WIDTH] and storage.offsets[wavefront[START] + index] >= row


@device_function(inline=False, disable_loop_optimization=True)
def _find_gap(
    lanes: Lanes,
    gaps: np.ndarray,
    storage: WavefrontStorage,
    direction: int,
    cost: int,
    row: int,
    column: int,
) -> tuple[int, int]:
    """Return the length and cost of the shortest gap that explains a cell's cost, or (0, 0)."""
    for length in range(1, (row if direction == _VERTICAL else column) + 1):
        source = (row - length, column) if direction == _VERTICAL else (row, column - length)
        can_be_longer = False
        for state in range(direction, len(gaps), 2):
            gap_cost = gaps[state, OPEN] + (length - 1) * gaps[state, EXTEND]
            if _is_reached(lanes, storage, cost - gap_cost, *source):
                return length, gap_cost
            open_gap_cost = cost - length * gaps[state, EXTEND]
            can_be_longer |= _is_reached(lanes, storage, open_gap_cost, *source)
        if not can_be_longer:
            break
    return 0, 0


@device_function(inline=False, disable_loop_optimization=True)
def trace_wavefronts(
    lanes: Lanes,
    costs: WavefrontCosts,
    pair: WavefrontPair,
    storage: WavefrontStorage,
    end: WavefrontResult,
    operations: Buffer,
    index: int,
) -> tuple[int, int, int]:
    """Write operations backwards from `index`. Return the start's row and column, and its index."""
    row, column, cost = end.row, end.column, end.cell_cost
    insertion_direction = _HORIZONTAL if pair.is_transposed else _VERTICAL
    while row and column and not (pair.mode == LOCAL and cost == costs.match * row):
        if pair.rows[row - 1] == pair.columns[column - 1]:
            row, column, index = row - 1, column - 1, index - 1
            operations[index] = IDENTITY
            continue
        step_cost = get_substitution_cost(pair, row - 1, column - 1)
        if not step_cost or _is_reached(lanes, storage, cost - step_cost, row - 1, column - 1):
            row, column, cost, index = row - 1, column - 1, cost - step_cost, index - 1
            operations[index] = MISMATCH
            continue
        direction = insertion_direction
        length, step_cost = _find_gap(lanes, costs.gaps, storage, direction, cost, row, column)
        if not length:
            direction = 1 - direction
            length, step_cost = _find_gap(lanes, costs.gaps, storage, direction, cost, row, column)
        for _ in range(length):
            index -= 1
            operations[index] = INSERTION if direction == insertion_direction else DELETION
        row, column = (row - length, column) if direction == _VERTICAL else (row, column - length)
        cost -= step_cost
    while row and pair.mode in (SEMIGLOBAL, GLOBAL):
        operations[index - 1], index, row = INSERTION, index - 1, row - 1
    while column and pair.mode == GLOBAL:
        operations[index - 1], index, column = DELETION, index - 1, column - 1
    return row, column, index
