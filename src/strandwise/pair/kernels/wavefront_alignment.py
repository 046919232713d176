"""Wavefront alignment of a batch: chooses the cost bound and the strand, or declines a pair.

The bound starts just above the seed bound and is raised until an alignment is found (iterative
deepening). The row at which an attempt ends predicts the bound and the work that the pair needs.
"""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.modes import GLOBAL, LOCAL, OVERLAP
from strandwise.pair.kernels.full_matrix import (
    FIRST_OPERATION,
    JOB_FIELDS,
    LOSING_SCORE,
    QUERY_END,
    QUERY_START,
    RESULT_FIELDS,
    SCORE,
    TARGET_END,
    TARGET_START,
)
from strandwise.pair.kernels.seed_bound import (
    NOT_FOUND,
    Seeds,
    choose_seed_length,
    count_at_least,
    locate_seeds,
    select_diagonal,
)
from strandwise.pair.kernels.striped_rows import TABLE_WIDTH
from strandwise.pair.kernels.wavefront_fill import (
    ALIGNED,
    BOUND_EXCEEDED,
    DECLINED,
    EXTEND,
    WORK_PER_WAVEFRONT,
    WavefrontCosts,
    WavefrontPair,
    WavefrontResult,
    WavefrontStorage,
    bound_remaining_cost,
    fill_wavefronts,
)
from strandwise.pair.kernels.wavefront_traceback import trace_wavefronts
from strandwise.simd import Buffer, Lanes, device_function, kernel

RESIDUE_PADDING = 64
_ROW_FLAG, _COLUMN_FLAG = 0x40, 0x80
_ROW_SENTINEL, _COLUMN_SENTINEL = 0x20, 0x21
MIN_SLACK_GROWTH, MAX_SLACK_GROWTH, SLACK_MARGIN = 1.5, 8.0, 1.15
PREDICTION_MARGIN = 2.5


class WavefrontLimits(NamedTuple):
    """When to decline a pair. Work limits are in diagonals for each cell of the full matrix.

    `trial_work` may be spent on any pair, and `projected_work` on one that is predicted to finish.
    """

    max_absent_fraction: float
    trial_work: float
    projected_work: float


class SeedStorage(NamedTuple):
    """Scratch. `residues` holds one padded pair, and `arrays` has the shape (strands, 3, seeds)."""

    residues: np.ndarray
    slots: np.ndarray
    keys: np.ndarray
    arrays: np.ndarray


@device_function(inline=False)
def _copy_flagged(
    source: Buffer, count: int, unambiguous_codes: int, flag: int, sentinel: int, target: Buffer
) -> int:
    """Copy codes, adding `flag` to ambiguous ones, then the padding. Return the flagged count."""
    max_code, flagged_count = np.uint8(0), 0
    for index in range(count):
        target[index], max_code = source[index], max(max_code, source[index])
    if ~unambiguous_codes & ((2 << max_code) - 1):
        for index in range(count):
            if not unambiguous_codes >> source[index] & 1:
                target[index], flagged_count = source[index] | flag, flagged_count + 1
    for index in range(count, count + RESIDUE_PADDING):
        target[index] = sentinel
    return flagged_count


@device_function(inline=False)
def _prepare_pair(
    lanes: Lanes,
    costs: WavefrontCosts,
    mode: int,
    queries: Buffer,
    targets: Buffer,
    job: Buffer,
    scratch: SeedStorage,
    strand: int,
    find_seeds: bool,
) -> WavefrontPair:
    """Copy a pair to `scratch`. In symmetric modes the shorter sequence gives the rows."""
    rows, row_count, columns, column_count = queries + job[0], job[1], targets + job[2], job[3]
    is_transposed = mode in (LOCAL, OVERLAP) and row_count > column_count
    if is_transposed:
        rows, row_count, columns, column_count = columns, column_count, rows, row_count
    seed_length, pitch = choose_seed_length(column_count, costs.bits_per_residue), len(scratch.keys)
    arrays = lanes.buffer(scratch.arrays) + 3 * strand * pitch
    seeds = Seeds(seed_length, row_count // seed_length, arrays, arrays + pitch, arrays + 2 * pitch)
    codes = costs.unambiguous_codes
    if find_seeds:
        locate_seeds(
            rows, columns, column_count, costs.bits_per_residue, codes, scratch.slots,
            scratch.keys, seeds,
        )  # fmt: skip
    row_copy = lanes.buffer(scratch.residues)
    column_copy = row_copy + (row_count + RESIDUE_PADDING)
    flagged_rows = _copy_flagged(rows, row_count, codes, _ROW_FLAG, _ROW_SENTINEL, row_copy)
    flagged_columns = _copy_flagged(
        columns, column_count, codes, _COLUMN_FLAG, _COLUMN_SENTINEL, column_copy
    )
    is_ambiguous = flagged_rows + flagged_columns > 0
    # A seed may be lost at no cost to an open gap, to the unaligned end, or to an ambiguity code.
    discount = costs.seed_cost * (2 + flagged_columns)
    return WavefrontPair(
        mode, is_transposed, row_copy, row_count, column_copy, column_count,
        lanes.buffer(costs.substitutions) + is_transposed * TABLE_WIDTH**2,
        costs.max_substitution if is_ambiguous else costs.mismatch,
        is_ambiguous or not costs.has_one_mismatch_cost, discount, seeds,
    )  # fmt: skip


@device_function
def _bound_total_cost(costs: WavefrontCosts, pair: WavefrontPair) -> int:
    """Return a lower bound on the cost of any alignment. An unaligned start may skip one seed."""
    skipped_cost = costs.seed_cost * (pair.mode in (LOCAL, OVERLAP))
    return max(bound_remaining_cost(costs, pair, 0, 0) - skipped_cost, 0)


@device_function(inline=False)
def _bound_start_diagonals(
    costs: WavefrontCosts, pair: WavefrontPair, max_cost: int
) -> tuple[int, int]:
    """Return the range of diagonals on which an alignment of `max_cost` or less can start.

    It matches at least `matched_count` seeds, all within `drift` diagonals of its start.
    """
    if pair.mode == GLOBAL:
        return 0, 0
    seeds, low, high = pair.seeds, -pair.row_count - pair.seeds.length, pair.column_count
    slack = max_cost - costs.seed_cost * (seeds.absent_counts[0] - 1) + pair.discount
    found_count = count_at_least(seeds.min_diagonals, seeds.seed_count, NOT_FOUND + 1)
    matched_count = found_count - slack // costs.seed_cost
    if matched_count < 1:
        return low, high
    drift = int(min(max_cost / costs.gaps[-1, EXTEND], slack / max(costs.drift_cost, 1e-9))) + 1
    low_rank = found_count - matched_count + 1
    return (
        select_diagonal(seeds.min_diagonals, seeds.seed_count, low_rank, low, high) - drift,
        select_diagonal(seeds.max_diagonals, seeds.seed_count, matched_count, low, high) + drift,
    )


@device_function(inline=False)
def _deepen(
    lanes: Lanes,
    byte_lanes: Lanes,
    costs: WavefrontCosts,
    limits: WavefrontLimits,
    pair: WavefrontPair,
    storage: WavefrontStorage,
    cost_limit: int,
) -> WavefrontResult:
    """Raise the cost bound until an alignment is found, `cost_limit` fails, or work runs out."""
    min_cost, cell_count = _bound_total_cost(costs, pair), pair.row_count * pair.column_count
    if min_cost > cost_limit:
        return WavefrontResult(BOUND_EXCEEDED, 0, 0, 0, 0)
    if pair.seeds.absent_counts[0] > limits.max_absent_fraction * pair.seeds.seed_count:
        return WavefrontResult(DECLINED, 0, 0, 0, 0)
    slack, total_work, previous_row = 4.0 * costs.max_step + min_cost / 16, 0, 0
    # Most edits break a seed, so the seed bound also predicts the cost and the work.
    predicted_cost = 1.4 * min_cost + slack
    predicted_work = predicted_cost * (WORK_PER_WAVEFRONT + predicted_cost / 12)
    trial_work = limits.trial_work * cell_count
    if PREDICTION_MARGIN * predicted_work <= limits.projected_work * cell_count:
        trial_work = max(trial_work, PREDICTION_MARGIN * predicted_work)
    max_work = trial_work
    while True:
        max_cost = min(min_cost + int(slack), cost_limit)
        low, high = _bound_start_diagonals(costs, pair, max_cost)
        result = fill_wavefronts(
            lanes, byte_lanes, costs, pair, storage, low, high, max_cost, int(max_work - total_work)
        )
        if result.status != BOUND_EXCEEDED or max_cost == cost_limit:
            return result
        # The rows reached grow in proportion to the slack, and the work with its square.
        growth = max(SLACK_MARGIN * pair.row_count / (result.row + 1), MIN_SLACK_GROWTH)
        total_work += result.work
        projected_work = total_work + result.work * growth**2
        if growth > MAX_SLACK_GROWTH:
            growth = min(growth / 4, MAX_SLACK_GROWTH)
        is_advancing = result.row > 1.2 * previous_row
        if is_advancing and projected_work <= limits.projected_work * cell_count:
            max_work = max(trial_work, 1.5 * projected_work)
        elif total_work + result.work * growth > trial_work:
            return WavefrontResult(DECLINED, total_work, 0, 0, 0)
        else:
            max_work = trial_work
        slack, previous_row = slack * growth, result.row


@kernel
def align_by_wavefronts(
    lanes: Lanes,
    byte_lanes: Lanes,
    costs: WavefrontCosts,
    limits: WavefrontLimits,
    mode: int,
    strand_count: int,
    queries: np.ndarray,
    targets: np.ndarray,
    jobs: np.ndarray,
    scratch: SeedStorage,
    storage: WavefrontStorage,
    operations: np.ndarray,
    results: np.ndarray,
    statuses: np.ndarray,
) -> None:
    """Align the best of each `strand_count` consecutive jobs, and set that group's status.

    `jobs` and `results` are laid out as in `full_matrix`. The other strand of an ALIGNED group gets
    LOSING_SCORE, or its own score if it was aligned first.
    """
    query_codes, target_codes = lanes.buffer(queries), lanes.buffer(targets)
    for group in range(len(statuses)):
        group_jobs = lanes.buffer(jobs) + group * strand_count * JOB_FIELDS
        group_results = lanes.buffer(results) + group * strand_count * RESULT_FIELDS
        first_strand, lowest_bound = 0, -1
        for strand in range(strand_count):
            pair = _prepare_pair(
                lanes, costs, mode, query_codes, target_codes, group_jobs + strand * JOB_FIELDS,
                scratch, strand, True,
            )  # fmt: skip
            bound = _bound_total_cost(costs, pair)
            if lowest_bound < 0 or bound < lowest_bound:
                first_strand, lowest_bound = strand, bound
            group_results[strand * RESULT_FIELDS + SCORE] = LOSING_SCORE
        # A local or overlap alignment must score above 0, or it is the empty one.
        perfect_cost = costs.match * pair.row_count
        cost_limit = perfect_cost - 1 if mode in (LOCAL, OVERLAP) else -NOT_FOUND
        statuses[group] = DECLINED
        for turn in range(strand_count):
            strand = first_strand ^ turn
            job, result = group_jobs + strand * JOB_FIELDS, group_results + strand * RESULT_FIELDS
            if strand_count > 1:
                pair = _prepare_pair(
                    lanes, costs, mode, query_codes, target_codes, job, scratch, strand, False
                )
            end = _deepen(lanes, byte_lanes, costs, limits, pair, storage, cost_limit)
            if end.status == BOUND_EXCEEDED:
                continue
            statuses[group] = end.status
            if end.status != ALIGNED:
                break
            row, column, result[FIRST_OPERATION] = trace_wavefronts(
                lanes, costs, pair, storage, end, lanes.buffer(operations), job[4]
            )
            spans = (row, end.row, column, end.column)
            if pair.is_transposed:
                spans = (column, end.column, row, end.row)
            result[QUERY_START], result[QUERY_END], result[TARGET_START], result[TARGET_END] = spans
            score = costs.match * end.row - end.cell_cost
            result[SCORE], cost_limit = score * costs.unit, perfect_cost - score - (strand == 0)
