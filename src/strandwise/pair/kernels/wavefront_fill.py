"""Gap-affine wavefronts (WFA; Marco-Sola et al. 2021), pruned by a lower bound as in A*.

With `match` the score of every identity, cell (i, j) has the cost `match * i - H(i, j)`. An
identity then costs 0, a substitution `match - score`, and each residue of the row sequence in a gap
or outside a local alignment costs `match` more. Costs never decrease along a diagonal k = j - i,
so it is enough to know the furthest row M[s][k] that is reached at each cost s:

    G[s][k] = max(M[s - open][k - step], G[s - extend][k - step]) + (1 if step < 0 else 0)
    M[s][k] = extend_matches(max(M[s - mismatch][k] + 1, G[s][k] for each gap state, a start))

`step` is -1 for an insertion and +1 for a deletion; two-piece costs have two states of each.
Diagonals whose cost plus the lower bound exceeds `max_cost` are trimmed from both ends of each
wavefront, which removes no cell of any alignment that costs `max_cost` or less.
"""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.modes import GLOBAL, LOCAL, OVERLAP, SEMIGLOBAL
from strandwise.pair.kernels.seed_bound import Seeds
from strandwise.pair.kernels.striped_rows import TABLE_WIDTH
from strandwise.simd import Buffer, Lanes, Vector, device_function

OPEN, EXTEND, STEP = range(3)  # the columns of `WavefrontCosts.gaps`
# The columns of the wavefront table. Diagonals from LIVE_MIN to LIVE_MAX survived trimming. Those
# from CHEAP_MIN to CHEAP_MAX may end at a substitution that costs less than `mismatch`.
START, MIN_DIAGONAL, WIDTH, LIVE_MIN, LIVE_MAX, CHEAP_MIN, CHEAP_MAX = range(7)
WAVEFRONT_FIELDS = 7
ALIGNED, BOUND_EXCEEDED, DECLINED, OUT_OF_MEMORY = range(4)
UNREACHED = -(1 << 30)
CODE_MASK = TABLE_WIDTH - 1
WORK_PER_WAVEFRONT = 48  # the fixed time of one wavefront, in units of one diagonal


class WavefrontCosts(NamedTuple):
    """A scoring scheme as costs, in multiples of `unit` score points.

    `substitutions[t, a, b]` is the cost of row code a and column code b, where t is 1 if the query
    is the column sequence. `gaps` has one row for each gap state: insertion, deletion, and the
    same for long gaps. `max_step` is the highest cost of one step of the recurrence.
    Each seed that is not matched costs at least `seed_cost`, and each change of diagonal by 1 adds
    at least `drift_cost`. `mismatch` is the highest cost of two unambiguous residues.
    """

    unit: int
    match: int
    mismatch: int
    max_substitution: int
    has_one_mismatch_cost: bool
    max_step: int
    seed_cost: int
    drift_cost: float
    bits_per_residue: int
    unambiguous_codes: int
    substitutions: np.ndarray
    gaps: np.ndarray


class WavefrontPair(NamedTuple):
    """Two sequences, with high bits set in ambiguity codes so that those never compare equal.

    `has_cheap_substitutions` is set if a pair of different bytes may cost less than `mismatch`.
    `discount` is subtracted from the seed bound, for edits that can cost less than `seed_cost`.
    """

    mode: int
    is_transposed: bool
    rows: Buffer
    row_count: int
    columns: Buffer
    column_count: int
    substitutions: Buffer
    mismatch: int
    has_cheap_substitutions: bool
    discount: int
    seeds: Seeds


class WavefrontStorage(NamedTuple):
    """All M wavefronts, and a ring of recent G wavefronts for each gap state.

    Row s + 1 of `table` (shape (costs, WAVEFRONT_FIELDS)) describes the wavefronts of cost s, and
    row 0 an empty one. M[s][k] is `offsets[START + k - MIN_DIAGONAL]`. `gap_offsets` has the shape
    (gap states, ring length, maximum width). One vector of `UNREACHED` borders each wavefront.
    """

    table: np.ndarray
    offsets: np.ndarray
    gap_offsets: np.ndarray


class WavefrontResult(NamedTuple):
    """If `status` is ALIGNED, the best alignment ends at (row, column) with `cell_cost` there.

    Otherwise `row` is the furthest row that was reached. `work` counts the diagonals computed.
    """

    status: int
    work: int
    row: int
    column: int
    cell_cost: int


@device_function
def get_wavefront(lanes: Lanes, storage: WavefrontStorage, cost: int) -> Buffer:
    return lanes.buffer(storage.table) + max(cost + 1, 0) * WAVEFRONT_FIELDS


@device_function
def get_substitution_cost(pair: WavefrontPair, row: int, column: int) -> int:
    row_code, column_code = pair.rows[row] & CODE_MASK, pair.columns[column] & CODE_MASK
    return pair.substitutions[row_code * TABLE_WIDTH + column_code]


@device_function
def bound_remaining_cost(
    costs: WavefrontCosts, pair: WavefrontPair, row: int, diagonal: int
) -> int:
    """Return a lower bound on the cost from a cell to the end, even if a gap is open there."""
    distance = diagonal - (pair.column_count - pair.row_count)
    if distance <= 0:
        distance, cost_per_diagonal = -distance * (pair.mode == GLOBAL), costs.gaps[-1, EXTEND]
    elif pair.mode in (LOCAL, OVERLAP):
        cost_per_diagonal = costs.match
    else:
        cost_per_diagonal = costs.gaps[-2, EXTEND]
    next_seed = np.uint32(row + pair.seeds.length - 1) // np.uint32(pair.seeds.length)
    seed_bound = costs.seed_cost * pair.seeds.absent_counts[next_seed] - pair.discount
    return max(seed_bound + int(costs.drift_cost * distance), cost_per_diagonal * distance)


@device_function(disable_loop_optimization=True)
def _skip_equal_bytes(byte_lanes: Lanes, pair: WavefrontPair, row: int, diagonal: int) -> int:
    """Return the first row from `row` on where the bytes differ. The two paddings differ too."""
    while True:
        row_codes = byte_lanes.load_unaligned(pair.rows, row)
        column_codes = byte_lanes.load_unaligned(pair.columns, row + diagonal)
        run_length = byte_lanes.first(row_codes != column_codes)
        if run_length < byte_lanes.width:
            return row + run_length
        row += byte_lanes.width


@device_function(inline=False, disable_loop_optimization=True)
def _extend_matches(
    byte_lanes: Lanes, pair: WavefrontPair, offsets: Buffer, low: int, high: int
) -> tuple[int, int]:
    """Advance `offsets[k]` over identities for k in [low, high].

    Returns the furthest row and the number of residues skipped.
    """
    furthest_row = skipped_count = 0
    for diagonal in range(low, high + 1):
        start = offsets[diagonal]
        if start >= 0:
            offsets[diagonal] = row = _skip_equal_bytes(byte_lanes, pair, start, diagonal)
            furthest_row, skipped_count = max(furthest_row, row), skipped_count + row - start
    return furthest_row, skipped_count


@device_function(inline=False, disable_loop_optimization=True)
def _extend_over_ambiguity_codes(
    byte_lanes: Lanes, pair: WavefrontPair, wavefront: Buffer, offsets: Buffer, low: int, high: int
) -> int:
    """Advance over different bytes that cost 0, set the CHEAP range, and return the last row."""
    furthest_row = 0
    for diagonal in range(low, high + 1):
        row = np.int64(offsets[diagonal])
        while 0 <= row < min(pair.row_count, pair.column_count - diagonal):
            cost = get_substitution_cost(pair, row, row + diagonal)
            if cost:
                if cost < pair.mismatch:
                    wavefront[CHEAP_MIN] = min(wavefront[CHEAP_MIN], diagonal)
                    wavefront[CHEAP_MAX] = diagonal
                break
            offsets[diagonal] = row = _skip_equal_bytes(byte_lanes, pair, row + 1, diagonal)
            furthest_row = max(furthest_row, row)
    return furthest_row


@device_function(disable_loop_optimization=True)
def _apply_cheap_substitutions(
    lanes: Lanes, pair: WavefrontPair, storage: WavefrontStorage, cost: int, offsets: Buffer
) -> None:
    """Take the steps whose substitution costs less than `pair.mismatch`."""
    for step_cost in range(1, pair.mismatch):
        source = get_wavefront(lanes, storage, cost - step_cost)
        source_offsets = lanes.buffer(storage.offsets) + (source[START] - source[MIN_DIAGONAL])
        for diagonal in range(source[CHEAP_MIN], source[CHEAP_MAX] + 1):
            row = source_offsets[diagonal]
            is_inside = 0 <= row < min(pair.row_count, pair.column_count - diagonal)
            if is_inside and get_substitution_cost(pair, row, row + diagonal) == step_cost:
                offsets[diagonal] = max(offsets[diagonal], row + 1)


@device_function
def _load_offsets(lanes: Lanes, offsets: Buffer, index: int, width: int) -> Vector:
    """Load from any `index` of a wavefront. Diagonals outside it are `UNREACHED`."""
    return lanes.load_unaligned(offsets, max(-lanes.width, min(index, width)))


@device_function
def _get_gap_offsets(lanes: Lanes, storage: WavefrontStorage, state: int, cost: int) -> Buffer:
    _, ring_length, pitch = storage.gap_offsets.shape
    slot = state * ring_length + (cost & (ring_length - 1))
    return lanes.buffer(storage.gap_offsets) + (slot * pitch + lanes.width)


@device_function(disable_loop_optimization=True)
def _compute_wavefront(
    lanes: Lanes,
    costs: WavefrontCosts,
    pair: WavefrontPair,
    storage: WavefrontStorage,
    cost: int,
    start_row: int,
    start_low: int,
    start_high: int,
) -> None:
    """Evaluate the recurrence before extension. Diagonals [start_low, start_high] may start."""
    all_offsets, wavefront = lanes.buffer(storage.offsets), get_wavefront(lanes, storage, cost)
    offsets, low, width = all_offsets + wavefront[START], wavefront[MIN_DIAGONAL], wavefront[WIDTH]
    source = get_wavefront(lanes, storage, cost - pair.mismatch)
    source_offsets, shift = all_offsets + source[START], low - source[MIN_DIAGONAL]
    source_width = source[WIDTH]
    for index in range(0, width, lanes.width):
        rows = _load_offsets(lanes, source_offsets, index + shift, source_width) + 1
        diagonals = lanes.iota() + (low + index)
        can_start = (diagonals >= start_low) & (diagonals <= start_high)
        lanes.store(offsets, index, max(rows, lanes.select(can_start, start_row, UNREACHED)))
    for state in range(len(costs.gaps)):
        step, extend_cost = costs.gaps[state, STEP], costs.gaps[state, EXTEND]
        source = get_wavefront(lanes, storage, cost - costs.gaps[state, OPEN])
        source_offsets, shift = all_offsets + source[START], low - step - source[MIN_DIAGONAL]
        previous = get_wavefront(lanes, storage, cost - extend_cost)
        previous_offsets = _get_gap_offsets(lanes, storage, state, cost - extend_cost)
        previous_shift, previous_width = low - step - previous[MIN_DIAGONAL], previous[WIDTH]
        gap_offsets, source_width = _get_gap_offsets(lanes, storage, state, cost), source[WIDTH]
        for index in range(0, width, lanes.width):
            opened = _load_offsets(lanes, source_offsets, index + shift, source_width)
            extended = _load_offsets(
                lanes, previous_offsets, index + previous_shift, previous_width
            )
            rows = max(opened, extended) + int(step < 0)
            lanes.store(gap_offsets, index, rows)
            last_rows = min(pair.column_count - (lanes.iota() + (low + index)), pair.row_count)
            lanes.store(offsets, index, min(max(lanes.load(offsets, index), rows), last_rows))
        lanes.store_unaligned(gap_offsets, width, lanes.splat(UNREACHED))
    lanes.store_unaligned(offsets, width, lanes.splat(UNREACHED))
    lanes.store(offsets, (width + lanes.width - 1) & -lanes.width, lanes.splat(UNREACHED))


@device_function(disable_loop_optimization=True)
def _get_source_range(
    lanes: Lanes, costs: WavefrontCosts, pair: WavefrontPair, storage: WavefrontStorage, cost: int
) -> tuple[int, int]:
    """Return the lowest and highest diagonal that a step from an earlier wavefront can reach."""
    source = get_wavefront(lanes, storage, cost - pair.mismatch)
    low, high = source[LIVE_MIN] + 0, source[LIVE_MAX] + 0  # widens to int64
    for state in range(len(costs.gaps)):
        for field in (OPEN, EXTEND):
            source = get_wavefront(lanes, storage, cost - costs.gaps[state, field])
            low = min(low, source[LIVE_MIN] + costs.gaps[state, STEP])
            high = max(high, source[LIVE_MAX] + costs.gaps[state, STEP])
    for step_cost in range(1, pair.mismatch * pair.has_cheap_substitutions):
        source = get_wavefront(lanes, storage, cost - step_cost)
        low, high = min(low, source[CHEAP_MIN]), max(high, source[CHEAP_MAX])
    return low, high


@device_function
def _get_start_range(
    costs: WavefrontCosts, pair: WavefrontPair, cost: int, max_cost: int, low: int, high: int
) -> tuple[int, int, int]:
    """Return the row and the diagonals, within [low, high], of the starts that cost `cost`."""
    row = 0
    if cost:
        if pair.mode in (SEMIGLOBAL, GLOBAL) or cost % costs.match:
            return 0, 0, -1
        row = cost // costs.match
        high = high if pair.mode == LOCAL else min(high, -row)
    if row > pair.row_count:
        return 0, 0, -1
    low, high = max(low, -row), min(high, pair.column_count - row)
    if low > high or cost + bound_remaining_cost(costs, pair, row, low) > max_cost:
        return 0, 0, -1
    # The bound does not decrease with the diagonal: find the last start that it admits.
    admitted = low
    while admitted < high:
        middle = (admitted + high + 1) >> 1
        if cost + bound_remaining_cost(costs, pair, row, middle) > max_cost:
            high = middle - 1
        else:
            admitted = middle
    return row, low, high


@device_function(disable_loop_optimization=True)
def _trim_wavefront(
    costs: WavefrontCosts, pair: WavefrontPair, offsets: Buffer, low: int, high: int, budget: int
) -> tuple[int, int]:
    """Drop the outer diagonals whose remaining cost must exceed `budget`."""
    while low <= high and (
        offsets[low] < 0 or bound_remaining_cost(costs, pair, offsets[low], low) > budget
    ):
        low += 1
    while low < high and (
        offsets[high] < 0 or bound_remaining_cost(costs, pair, offsets[high], high) > budget
    ):
        high -= 1
    return low, high


@device_function
def _is_end(pair: WavefrontPair, row: int, column: int) -> bool:
    is_last_row, is_last_column = row == pair.row_count, column == pair.column_count
    if pair.mode == GLOBAL:
        return is_last_row and is_last_column
    return is_last_row or pair.mode == LOCAL or (pair.mode == OVERLAP and is_last_column)


@device_function
def _describe_wavefront(wavefront: Buffer, start: int, low: int, width: int) -> None:
    wavefront[START], wavefront[MIN_DIAGONAL], wavefront[WIDTH] = start, low, width
    wavefront[LIVE_MIN] = wavefront[CHEAP_MIN] = -UNREACHED
    wavefront[LIVE_MAX] = wavefront[CHEAP_MAX] = UNREACHED


@device_function(inline=False, disable_loop_optimization=True)
def fill_wavefronts(
    lanes: Lanes,
    byte_lanes: Lanes,
    costs: WavefrontCosts,
    pair: WavefrontPair,
    storage: WavefrontStorage,
    min_start_diagonal: int,
    max_start_diagonal: int,
    max_cost: int,
    max_work: int,
) -> WavefrontResult:
    """Find the best alignment if it costs `max_cost` or less. `lanes` are int32.

    The cost of an alignment includes the rows after its end. Ties go to the earliest query end,
    then the earliest target end.
    """
    all_offsets, unreached = lanes.buffer(storage.offsets), lanes.splat(UNREACHED)
    for vector in range(2):
        lanes.store(all_offsets, vector * lanes.width, unreached)
        for state in range(len(costs.gaps)):
            for slot in range(storage.gap_offsets.shape[1]):
                gap_offsets = _get_gap_offsets(lanes, storage, state, slot)
                lanes.store(gap_offsets + -lanes.width, vector * lanes.width, unreached)
    _describe_wavefront(get_wavefront(lanes, storage, -1), lanes.width, 0, 0)
    used_count, work, furthest_row, last_live_cost = 2 * lanes.width, 0, 0, 0
    best_key, best_end = (max_cost + 1, -1, -1), (-1, -1, -1)
    # A start further down skips at most one more seed than it pays for.
    start_bound = costs.seed_cost * (pair.seeds.absent_counts[0] - 1) - pair.discount
    last_start_cost = 0
    if pair.mode in (LOCAL, OVERLAP):
        skipped_fraction = costs.seed_cost / (pair.seeds.length * costs.match)
        last_start_cost = int((max_cost - start_bound) / max(1 - skipped_fraction, 1e-3)) + 1
    cost = 0
    while cost <= max_cost and cost <= max(last_live_cost + costs.max_step, last_start_cost):
        low, high = _get_source_range(lanes, costs, pair, storage, cost)
        start_row, start_low, start_high = _get_start_range(
            costs, pair, cost, max_cost, min_start_diagonal, max_start_diagonal
        )
        if start_low <= start_high:
            low, high = min(low, start_low), max(high, start_high)
        low, high = max(low, -pair.row_count), min(high, pair.column_count)
        width = max(high - low + 1, 0)
        size = (width + 2 * lanes.width - 1) & -lanes.width
        work += width + WORK_PER_WAVEFRONT
        if work > max_work:
            return WavefrontResult(DECLINED, work, furthest_row, 0, 0)
        capacity = min(len(storage.offsets) - used_count, storage.gap_offsets.shape[2])
        if size + lanes.width > capacity or cost + 2 > len(storage.table):
            return WavefrontResult(OUT_OF_MEMORY, work, furthest_row, 0, 0)
        wavefront, offsets = get_wavefront(lanes, storage, cost), all_offsets + (used_count - low)
        _describe_wavefront(wavefront, used_count, low, width)
        _compute_wavefront(lanes, costs, pair, storage, cost, start_row, start_low, start_high)
        used_count += size
        if pair.has_cheap_substitutions:
            _apply_cheap_substitutions(lanes, pair, storage, cost, offsets)
        last_row, skipped_count = _extend_matches(byte_lanes, pair, offsets, low, high)
        work += skipped_count // (2 * byte_lanes.width)
        if pair.has_cheap_substitutions:
            row = _extend_over_ambiguity_codes(byte_lanes, pair, wavefront, offsets, low, high)
            last_row, work = max(last_row, row), work + width
        furthest_row = max(furthest_row, last_row)
        low, high = _trim_wavefront(costs, pair, offsets, low, high, max_cost - cost)
        wavefront[CHEAP_MIN] = max(wavefront[CHEAP_MIN], low)
        wavefront[CHEAP_MAX] = min(wavefront[CHEAP_MAX], high)
        if wavefront[CHEAP_MIN] > wavefront[CHEAP_MAX]:
            wavefront[CHEAP_MIN], wavefront[CHEAP_MAX] = -UNREACHED, UNREACHED
        if low <= high:
            wavefront[LIVE_MIN], wavefront[LIVE_MAX], last_live_cost = low, high, cost
        can_end = last_row == pair.row_count or pair.mode in (LOCAL, OVERLAP)
        if can_end and cost + costs.match * (pair.row_count - last_row) <= max_cost:
            for diagonal in range(low, high + 1):
                row = offsets[diagonal] + 0  # widens to int64
                column, total_cost = row + diagonal, cost + costs.match * (pair.row_count - row)
                if row >= 0 and total_cost <= max_cost and _is_end(pair, row, column):
                    first, second = (column, row) if pair.is_transposed else (row, column)
                    if (total_cost, first, second) < best_key:
                        best_key, best_end = (total_cost, first, second), (row, column, cost)
                        max_cost = total_cost
        cost += 1
    if best_end[0] < 0:
        return WavefrontResult(BOUND_EXCEEDED, work, furthest_row, 0, 0)
    return WavefrontResult(ALIGNED, work, *best_end)
