"""Local scores of one row sequence against a different column sequence in every lane.

This is the inter-sequence layout of SWIPE (Rognes 2011), with the recurrence of `affine_cell`.
A pass holds `lanes.tile` columns in registers and runs down all rows. Scores are stored plus
`zero`, a large negative offset, so that narrow lanes use their whole range without saturating.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from strandwise.alignment.kernels.affine_cell import advance_gap, update_local_cell
from strandwise.pair.kernels.striped_rows import PADDING_SCORE_INDEX, TABLE_WIDTH
from strandwise.simd import Buffer, Lanes, Registers, Vector, device_function, kernel

PADDING_CODE = 32
RESTART_FLAG = 64  # added to the first code of a pass in which a lane starts a new sequence
COARSE_TILE = 8
BLOCK_HEIGHT = 4  # the rows whose substitution scores one `lookup_four` returns


class LaneScoring(NamedTuple):
    """`profile_rows` is the number of row codes. Scores that enter a pass are cut to `ceiling`."""

    gap_open: int
    gap_extend: int
    profile_rows: int
    zero: int
    ceiling: int


class PassJob(NamedTuple):
    """`height` rows against `pass_count` passes of packed columns.

    From `output_start` on, the maximum is written for each band of `band_height` rows and each
    group of `group_size` passes. With a group size of 1 it is the maximum since the lane's restart.
    With `has_open_top`, paths enter from above with the ceiling as their score.
    """

    first_row: int
    height: int
    band_height: int
    has_open_top: int
    first_pass: int
    pass_count: int
    group_size: int
    output_start: int


JOB_FIELDS = len(PassJob._fields)


@device_function
def _build_profile(
    lanes: Lanes, table: Buffer, profile_rows: int, column_codes: Buffer, profile: Buffer
) -> None:
    """Write a profile of shape (profile_rows, tile, lanes)."""
    for column in range(lanes.tile):
        codes = lanes.load(column_codes, column * lanes.width) & (RESTART_FLAG - 1)
        is_residue, indices = codes < PADDING_CODE, codes & (TABLE_WIDTH - 1)
        padding_scores = lanes.splat(table[PADDING_SCORE_INDEX])
        for row_code in range(profile_rows):
            scores = lanes.lookup(table, row_code * TABLE_WIDTH, indices)
            scores = lanes.select(is_residue, scores, padding_scores)
            lanes.store(profile, (row_code * lanes.tile + column) * lanes.width, scores)


@device_function
def _update_merged_cell(
    diagonal: Vector,
    substitution: Vector,
    horizontal_gap: Vector,
    vertical_gap: Vector,
    gap_open: Vector,
    gap_extend: Vector,
    zero: Vector,
) -> tuple[Vector, Vector, Vector]:
    """`update_local_cell` with one gap state, which continues in either direction."""
    paired, gap = max(diagonal + substitution, zero), max(horizontal_gap, vertical_gap)
    next_gap = advance_gap(gap, paired - gap_open, gap_extend)
    return max(paired, gap), next_gap, next_gap


class _BlockState(NamedTuple):
    """H and E of each row of a block, and the diagonal H and F of each column of the pass."""

    scores: Registers
    horizontal_gaps: Registers
    diagonals: Registers
    vertical_gaps: Registers


def _create_block_filler(update_cell: Callable[..., Any]) -> Callable[..., Vector]:
    """Return the GPU's inner loop, in which BLOCK_HEIGHT rows share each table look-up."""

    @device_function
    def fill_quarter(
        lanes: Lanes,
        quarter: int,
        scoring: LaneScoring,
        table_rows: tuple[Buffer, tuple[int, ...]],
        column_codes: Buffer,
        state: _BlockState,
        max_scores: Vector,
    ) -> Vector:
        """Fill a quarter of the columns. NVVM would not unroll a loop over all of them."""
        gap_open, gap_extend = lanes.splat(scoring.gap_open), lanes.splat(scoring.gap_extend)
        zero, (table, starts) = lanes.splat(scoring.zero), table_rows
        scores, horizontal_gaps, diagonals, vertical_gaps = state
        for offset in range(lanes.tile // 4):
            column = quarter * (lanes.tile // 4) + offset
            codes = lanes.load(column_codes, column * lanes.width)
            substitutions = lanes.lookup_four(table, starts, codes)
            for row in range(BLOCK_HEIGHT):
                diagonal, diagonals[column] = diagonals[column], scores[row]
                scores[row], horizontal_gaps[row], vertical_gaps[column] = update_cell(
                    diagonal, substitutions[row], horizontal_gaps[row], vertical_gaps[column],
                    gap_open, gap_extend, zero,
                )  # fmt: skip
                max_scores = max(max_scores, scores[row])
        return max_scores

    @device_function
    def fill_block(
        lanes: Lanes,
        scoring: LaneScoring,
        row_codes: Buffer,
        table: Buffer,
        edges: Buffer,
        ceiling: Vector,
        column_codes: Buffer,
        diagonals: Registers,
        vertical_gaps: Registers,
        max_scores: Vector,
    ) -> Vector:
        """Fill the BLOCK_HEIGHT rows that start at `row_codes` and `edges`."""
        scores, horizontal_gaps = lanes.registers(BLOCK_HEIGHT), lanes.registers(BLOCK_HEIGHT)
        for row in range(BLOCK_HEIGHT):
            scores[row] = min(lanes.load(edges, 2 * row * lanes.width), ceiling)
            horizontal_gaps[row] = min(lanes.load(edges, (2 * row + 1) * lanes.width), ceiling)
        state = _BlockState(scores, horizontal_gaps, diagonals, vertical_gaps)
        starts = (
            row_codes[0] * TABLE_WIDTH, row_codes[1] * TABLE_WIDTH,
            row_codes[2] * TABLE_WIDTH, row_codes[3] * TABLE_WIDTH,
        )  # fmt: skip
        table_rows = table, starts
        max_scores = fill_quarter(lanes, 0, scoring, table_rows, column_codes, state, max_scores)
        max_scores = fill_quarter(lanes, 1, scoring, table_rows, column_codes, state, max_scores)
        max_scores = fill_quarter(lanes, 2, scoring, table_rows, column_codes, state, max_scores)
        max_scores = fill_quarter(lanes, 3, scoring, table_rows, column_codes, state, max_scores)
        for row in range(BLOCK_HEIGHT):
            lanes.store(edges, 2 * row * lanes.width, scores[row])
            lanes.store(edges, (2 * row + 1) * lanes.width, horizontal_gaps[row])
        return max_scores

    return fill_block


def _create_exact_filler(merged_gaps: bool, use_profile: bool) -> Callable[..., Vector]:
    update_cell = _update_merged_cell if merged_gaps else update_local_cell
    fill_block = _create_block_filler(update_cell)

    @device_function
    def fill_exact_rows(
        lanes: Lanes,
        scoring: LaneScoring,
        row_codes: Buffer,
        start: int,
        stop: int,
        profile: Buffer,
        edges: Buffer,
        ceiling: Vector,
        column_codes: Buffer,
        diagonals: Registers,
        vertical_gaps: Registers,
        max_scores: Vector,
    ) -> Vector:
        """Fill rows `start` to `stop` of a pass. `edges` holds H and E for each row, in place."""
        gap_open, gap_extend = lanes.splat(scoring.gap_open), lanes.splat(scoring.gap_extend)
        zero, pitch = lanes.splat(scoring.zero), lanes.tile * lanes.width
        if not use_profile:
            block_codes, block_edges = row_codes + start, edges + 2 * start * lanes.width
            remaining_rows = np.int32(stop - start)
            while remaining_rows >= BLOCK_HEIGHT:
                max_scores = fill_block(
                    lanes, scoring, block_codes, profile, block_edges, ceiling,
                    column_codes, diagonals, vertical_gaps, max_scores,
                )  # fmt: skip
                block_codes += BLOCK_HEIGHT
                block_edges += 2 * BLOCK_HEIGHT * lanes.width
                remaining_rows = np.int32(remaining_rows - BLOCK_HEIGHT)
            start = stop - int(remaining_rows)
        for row in range(start, stop):
            substitutions = profile + row_codes[row] * (pitch if use_profile else TABLE_WIDTH)
            edge = edges + 2 * row * lanes.width
            score = min(lanes.load(edge, 0), ceiling)
            horizontal_gap = min(lanes.load(edge, lanes.width), ceiling)
            for column in range(lanes.tile):
                if use_profile:
                    substitution = lanes.load(substitutions, column * lanes.width)
                else:
                    codes = lanes.load(column_codes, column * lanes.width)
                    substitution = lanes.lookup(substitutions, 0, codes)
                diagonal, diagonals[column] = diagonals[column], score
                score, horizontal_gap, vertical_gaps[column] = update_cell(
                    diagonal, substitution, horizontal_gap, vertical_gaps[column],
                    gap_open, gap_extend, zero,
                )  # fmt: skip
                max_scores = max(max_scores, score)
            lanes.store(edge, 0, score)
            lanes.store(edge, lanes.width, horizontal_gap)
        return max_scores

    return fill_exact_rows


@device_function
def _fill_coarse_rows(
    lanes: Lanes,
    scoring: LaneScoring,
    row_codes: Buffer,
    start: int,
    stop: int,
    profile: Buffer,
    edges: Buffer,
    ceiling: Vector,
    column_codes: Buffer,
    diagonals: Registers,
    vertical_gaps: Registers,
    max_scores: Vector,
) -> Vector:
    """Compute an upper bound with half the instructions, for a tile of `COARSE_TILE` columns.

    The cells of one row of a pass share one gap state: a gap that opens in any of them may close
    in any other for the cost of one residue.
    """
    paired = lanes.registers()
    opening_score = lanes.splat(max(-scoring.gap_open, lanes.lowest))
    crossing_score = lanes.splat(max(-scoring.gap_extend * lanes.tile, lanes.lowest))
    for row in range(start, stop):
        substitutions = profile + row_codes[row] * lanes.tile * lanes.width
        edge = edges + 2 * row * lanes.width
        for column in range(lanes.tile):
            paired[column] = diagonals[column] + lanes.load(substitutions, column * lanes.width)
        row_max = max(
            max(max(paired[0], paired[1]), max(paired[2], paired[3])),
            max(max(paired[4], paired[5]), max(paired[6], paired[7])),
        )
        opened, max_scores = lanes.add_saturating(row_max, opening_score), max(max_scores, row_max)
        diagonals[0] = min(lanes.load(edge, 0), ceiling)
        horizontal_gap = min(lanes.load(edge, lanes.width), ceiling)
        gap = max(opened, max(vertical_gaps[0], max(horizontal_gap, scoring.zero)))
        gap = min(gap, scoring.ceiling)
        for column in range(1, lanes.tile):
            diagonals[column] = max(paired[column - 1], gap)
        vertical_gaps[0] = max(opened, gap - scoring.gap_extend)
        crossed = lanes.add_saturating(horizontal_gap, crossing_score)
        lanes.store(edge, 0, max(paired[lanes.tile - 1], gap))
        lanes.store(edge, lanes.width, max(opened, crossed))
    return max_scores


@functools.cache
def get_scoring_kernel(
    merged_gaps: bool, use_profile: bool, is_coarse: bool = False
) -> Callable[..., None]:
    """Return the kernel for one variant of the recurrence.

    Without `use_profile`, each cell looks up its score, which must fit in int8. Code 31 is then
    padding, and the profile's single row holds the column codes. `is_coarse` selects the upper
    bound of `_fill_coarse_rows`, which needs a profile.
    """
    fill_rows = _fill_coarse_rows if is_coarse else _create_exact_filler(merged_gaps, use_profile)

    @kernel(disable_loop_optimization=True)
    def score_passes(
        lanes: Lanes,
        worker_index: int,
        worker_count: int,
        scoring: LaneScoring,
        table: np.ndarray,
        row_codes: np.ndarray,
        packed_columns: np.ndarray,
        jobs: np.ndarray,
        job_count: int,
        scratch: np.ndarray,
        scratch_size: int,
        maxima: np.ndarray,
    ) -> None:
        """Run `jobs` (job_count * JOB_FIELDS) on `packed_columns` (passes * tile * lanes).

        A job's `maxima` have the shape (groups, bands, lanes). Each worker has `scratch_size`
        elements of `scratch`, which must hold `profile_rows * tile + 2 * height` vectors.
        """
        pass_size = lanes.tile * lanes.width
        profile = lanes.buffer(scratch) + worker_index * scratch_size
        edges = profile + scoring.profile_rows * pass_size
        column_codes = profile
        if not use_profile:
            profile = lanes.buffer(table)
        diagonals, vertical_gaps = lanes.registers(), lanes.registers()
        for job_index in range(worker_index, job_count, worker_count):
            row = lanes.buffer(jobs) + job_index * JOB_FIELDS
            job = PassJob(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7])
            job_rows = lanes.buffer(row_codes) + job.first_row
            group_pitch = (job.height + job.band_height - 1) // job.band_height * lanes.width
            for vector in range(2 * job.height):
                lanes.store(edges, vector * lanes.width, lanes.splat(scoring.ceiling))
            output = lanes.buffer(maxima) + job.output_start
            for pass_index in range(job.pass_count):
                codes = lanes.buffer(packed_columns) + (job.first_pass + pass_index) * pass_size
                if use_profile:
                    _build_profile(lanes, lanes.buffer(table), scoring.profile_rows, codes, profile)
                else:
                    for column in range(lanes.tile):
                        code = lanes.load(codes, column * lanes.width) & (RESTART_FLAG - 1)
                        lanes.store(column_codes, column * lanes.width, min(code, TABLE_WIDTH - 1))
                is_restart = lanes.load(codes, 0) >= RESTART_FLAG
                ceiling = lanes.select(is_restart, scoring.zero, scoring.ceiling)
                for column in range(lanes.tile):
                    top = lanes.splat(scoring.ceiling if job.has_open_top else scoring.zero)
                    diagonals[column] = vertical_gaps[column] = top
                previous_output, group = output, pass_index // job.group_size
                output = lanes.buffer(maxima) + (job.output_start + group * group_pitch)
                continues_group = pass_index > 0 and (
                    job.group_size == 1 or pass_index % job.group_size > 0
                )
                carried_limit = lanes.select(
                    is_restart, scoring.zero, lanes.highest if continues_group else scoring.zero
                )
                index = 0
                for start in range(0, job.height, job.band_height):
                    carried = min(lanes.load(previous_output, index), carried_limit)
                    max_scores = fill_rows(
                        lanes, scoring, job_rows, start, min(start + job.band_height, job.height),
                        profile, edges, ceiling, column_codes, diagonals, vertical_gaps,
                        max(carried, scoring.zero),
                    )  # fmt: skip
                    lanes.store(output, index, max_scores)
                    index += lanes.width

    return score_passes
