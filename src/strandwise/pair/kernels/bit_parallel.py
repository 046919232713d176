"""Edit distance by Myers's (1999) bit-vector algorithm, in Ukkonen's band, with traceback.

    D(i, j) = min(D(i - 1, j - 1) + (query[i] != target[j]), D(i - 1, j) + 1, D(i, j - 1) + 1)

A column of 64 rows is two words, which mark the vertical differences of +1 and of -1. The matrix
is filled in strips of 64 rows for each lane. Lane l runs `SKEW * l` columns behind lane 0, so the
horizontal difference that it needs from lane l - 1 is ready. The first strip is padded at the top.
The differences along the top of each strip are stored, and the traceback refills a narrow window
of each strip from them. Cells outside the band are upper bounds.
"""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, IDENTITY, INSERTION, MISMATCH
from strandwise.alignment.modes import GLOBAL
from strandwise.pair.kernels.full_matrix import (
    FIRST_OPERATION,
    JOB_FIELDS,
    QUERY_END,
    QUERY_START,
    RESULT_FIELDS,
    SCORE,
    TARGET_END,
    TARGET_START,
)
from strandwise.simd import Buffer, Lanes, device_function, kernel

WORD_BITS = 64
SKEW = 2
INITIAL_BAND_MARGIN, BAND_GROWTH = 128, 4
FINISHED, OUT_OF_MEMORY, CANCELLED = range(3)


class BitParallelScratch(NamedTuple):
    """For W lanes, an alphabet of A codes, n rows and m columns.

    `match_masks` (uint64, (A + 1) * W) marks the rows equal to each code; code A is no residue.
    `codes` (uint8, m + 2 * SKEW * W) and `differences` (int8, the same size) hold one row.
    `checkpoints` (int8) holds the band of each strip's top row, and `corners` (n / 64 + 1) the
    distance at its first column. `trace` (uint64) holds two vectors for each column of a window.
    """

    match_masks: np.ndarray
    codes: np.ndarray
    differences: np.ndarray
    checkpoints: np.ndarray
    corners: np.ndarray
    trace: np.ndarray


class BandedPair(NamedTuple):
    """The band holds the diagonals (column - row) from `min_diagonal` to `max_diagonal`."""

    is_global: bool
    query: Buffer
    row_count: int
    target: Buffer
    column_count: int
    min_diagonal: int
    max_diagonal: int


@device_function
def _get_strip_layout(lanes: Lanes, pair: BandedPair) -> tuple[int, int]:
    """Return the number of strips, and the most columns that one of them has."""
    height = WORD_BITS * lanes.width
    pitch = min(pair.column_count, pair.max_diagonal - pair.min_diagonal + height)
    return (pair.row_count + height - 1) // height, pitch


@device_function
def _get_strip_bounds(lanes: Lanes, pair: BandedPair, strip: int) -> tuple[int, int, int]:
    """Return a strip's first row, which is negative if it is padded, and its range of columns."""
    height = WORD_BITS * lanes.width
    top = pair.row_count - (_get_strip_layout(lanes, pair)[0] - strip) * height
    start = min(max(top + pair.min_diagonal, 0), pair.column_count)
    return top, start, min(top + height + pair.max_diagonal, pair.column_count)


@device_function(inline=False, disable_loop_optimization=True)
def _build_match_masks(lanes: Lanes, pair: BandedPair, top: int, masks: np.ndarray) -> None:
    """Padding rows copy the row above them: they match everything, except in global mode."""
    null_start = len(masks) - lanes.width
    for lane in range(lanes.width):
        padding_count = min(max(-top - lane * WORD_BITS, 0), WORD_BITS)
        masks[null_start + lane] = -1 if padding_count == WORD_BITS else (1 << padding_count) - 1
    padding = lanes.splat(0) if pair.is_global else lanes.load(masks, null_start)
    for start in range(0, null_start, lanes.width):
        lanes.store(masks, start, padding)
    for bit in range(max(-top, 0), WORD_BITS * lanes.width):
        index = np.uint64(pair.query[top + bit] * lanes.width + (bit >> 6))
        masks[index] |= np.uint64(1) << np.uint64(bit & 63)


@device_function(disable_loop_optimization=True)
def _fill_strip(
    lanes: Lanes,
    scratch: BitParallelScratch,
    target: Buffer,
    width: int,
    top_differences: Buffer,
    bottom_differences: Buffer,
    keep_trace: bool,
) -> None:
    """Fill `width` columns, whose left edge rises by 1 in each row that is not padding.

    With `keep_trace`, store for each step the rows whose diagonal difference is 0 and those whose
    vertical difference is +1. Otherwise store `bottom_differences`.
    """
    masks, delay = lanes.buffer(scratch.match_masks), SKEW * (lanes.width - 1)
    codes, null_code = (
        lanes.buffer(scratch.codes) + delay,
        len(scratch.match_masks) // lanes.width - 1,
    )
    for column in range(delay):
        codes[-1 - column] = codes[width + column] = null_code
    for column in range(width):
        codes[column] = target[column]
    zero = lanes.splat(0)
    vertical_plus, vertical_minus = ~lanes.load(masks, null_code * lanes.width), zero
    plus_out = minus_out = delayed_plus = delayed_minus = zero
    for step in range(width + delay):
        matches = lanes.load(masks, codes[step] * lanes.width)
        for lane in range(1, lanes.width):
            lane_matches = lanes.load(masks, codes[step - SKEW * lane] * lanes.width)
            matches = lanes.select(lanes.iota() == lane, lane_matches, matches)
        difference = top_differences[step]
        plus_in = lanes.shift_up(delayed_plus, lanes.splat(int(difference > 0)))
        minus_in = lanes.shift_up(delayed_minus, lanes.splat(int(difference < 0)))
        carried = matches | minus_in
        diagonal_zero = (((carried & vertical_plus) + vertical_plus) ^ vertical_plus) | carried
        diagonal_zero = diagonal_zero | vertical_minus
        plus = vertical_minus | ~(diagonal_zero | vertical_plus)
        minus = vertical_plus & diagonal_zero
        delayed_plus, delayed_minus = plus_out, minus_out
        plus_out, minus_out = plus >> (WORD_BITS - 1), minus >> (WORD_BITS - 1)
        plus, minus = plus << 1 | plus_in, minus << 1 | minus_in
        vertical_plus, vertical_minus = minus | ~(diagonal_zero | plus), plus & diagonal_zero
        if keep_trace:
            lanes.store(scratch.trace, 2 * step * lanes.width, diagonal_zero)
            lanes.store(scratch.trace, (2 * step + 1) * lanes.width, vertical_plus)
        elif step >= delay:
            bottom_differences[step - delay] = lanes.extract(plus_out - minus_out, lanes.width - 1)


@device_function(inline=False)
def _sum_differences(differences: Buffer, start: int, stop: int) -> int:
    total = 0
    for column in range(start, stop):
        total += differences[column]
    return total


@device_function(inline=False)
def _fill_band(
    lanes: Lanes, pair: BandedPair, scratch: BitParallelScratch, cancel_flag: np.ndarray
) -> tuple[int, int]:
    """Store the checkpoints, and return the distance and its earliest end column."""
    differences, (strip_count, pitch) = (
        lanes.buffer(scratch.differences),
        _get_strip_layout(lanes, pair),
    )
    for column in range(pair.column_count):
        differences[column] = pair.is_global
    distance = previous_start = 0
    for strip in range(strip_count):
        if cancel_flag[0]:
            break
        top, start, stop = _get_strip_bounds(lanes, pair, strip)
        distance += _sum_differences(differences, previous_start, start)
        scratch.corners[strip], checkpoint = (
            distance,
            lanes.buffer(scratch.checkpoints) + strip * pitch,
        )
        for column in range(stop - start):
            checkpoint[column] = differences[start + column]
        _build_match_masks(lanes, pair, top, scratch.match_masks)
        _fill_strip(
            lanes,
            scratch,
            pair.target + start,
            stop - start,
            checkpoint,
            differences + start,
            False,
        )
        distance, previous_start = distance + WORD_BITS * lanes.width + min(top, 0), start
    if pair.is_global:
        distance += _sum_differences(differences, previous_start, pair.column_count)
        return distance, pair.column_count
    best_distance, best_column = distance, 0
    for column in range(pair.column_count):
        distance += differences[column]
        if distance < best_distance:
            best_distance, best_column = distance, column + 1
    return best_distance, best_column


@device_function(inline=False)
def _trace_band(
    lanes: Lanes,
    pair: BandedPair,
    scratch: BitParallelScratch,
    distance: int,
    column: int,
    operations: Buffer,
    index: int,
) -> tuple[int, int]:
    """Write operations backwards from `index`. Return the start column and the first index."""
    (strip_count, pitch), row = _get_strip_layout(lanes, pair), pair.row_count
    for strip in range(strip_count - 1, -1, -1):
        top, start, _ = _get_strip_bounds(lanes, pair, strip)
        checkpoint = lanes.buffer(scratch.checkpoints) + (strip * pitch - start)
        # The window starts at the first cell of the top row from which the path can come.
        top_distance, height = scratch.corners[strip], row - max(top, 0)
        while top_distance + max(column - start - height, 0) > distance:
            top_distance, start = top_distance + checkpoint[start], start + 1
        _build_match_masks(lanes, pair, top, scratch.match_masks)
        window = checkpoint + start
        _fill_strip(lanes, scratch, pair.target + start, column - start, window, window, True)
        while row > max(top, 0):
            operation, (lane, bit) = INSERTION, divmod(row - 1 - top, WORD_BITS)
            if column > start:
                word = 2 * (column - 1 - start + SKEW * lane) * lanes.width + lane
                if pair.query[row - 1] == pair.target[column - 1]:
                    operation = IDENTITY
                elif not np.int64(scratch.trace[word]) >> bit & 1:
                    operation = MISMATCH
                elif not np.int64(scratch.trace[word + lanes.width]) >> bit & 1:
                    operation = DELETION
            row, column = row - (operation != DELETION), column - (operation != INSERTION)
            index, distance = index - 1, distance - (operation != IDENTITY)
            operations[index] = operation
    while column and pair.is_global:
        operations[index - 1], index, column = DELETION, index - 1, column - 1
    return column, index


@device_function
def _get_banded_pair(
    mode: int, queries: Buffer, targets: Buffer, job: Buffer, margin: int
) -> BandedPair:
    """The band spans both corners and `margin` further diagonals on each side."""
    low, high = min(job[3] - job[1], 0) - margin, max(job[3] - job[1], 0) + margin
    return BandedPair(mode == GLOBAL, queries + job[0], job[1], targets + job[2], job[3], low, high)


@kernel
def align_bit_parallel(
    lanes: Lanes,
    mode: int,
    strand_count: int,
    queries: np.ndarray,
    targets: np.ndarray,
    jobs: np.ndarray,
    scratch: BitParallelScratch,
    operations: np.ndarray,
    results: np.ndarray,
    cancel_flag: np.ndarray,
) -> tuple[int, int, int]:
    """Trace the best of each `strand_count` consecutive jobs. `lanes` are uint64.

    `jobs` and `results` are laid out as in `full_matrix`, and scores are negated distances.
    Returns a status, the first unfinished job, and the checkpoint bytes that it needs.
    """
    query_codes, target_codes = lanes.buffer(queries), lanes.buffer(targets)
    for first_job in range(0, len(jobs), strand_count):
        group_jobs = lanes.buffer(jobs) + first_job * JOB_FIELDS
        group_results = lanes.buffer(results) + first_job * RESULT_FIELDS
        max_length, length_difference = (
            max(group_jobs[1], group_jobs[3]),
            abs(group_jobs[1] - group_jobs[3]),
        )
        margin = INITIAL_BAND_MARGIN
        if mode != GLOBAL or max_length <= length_difference + BAND_GROWTH * margin:
            margin = max_length
        while True:
            distance, end_column, best_strand = 2 * max_length, 0, 0
            for strand in range(strand_count - 1, -1, -1):
                job = group_jobs + strand * JOB_FIELDS
                pair = _get_banded_pair(mode, query_codes, target_codes, job, margin)
                strip_count, pitch = _get_strip_layout(lanes, pair)
                checkpoint_bytes = strip_count * pitch + SKEW * lanes.width
                if checkpoint_bytes > len(scratch.checkpoints):
                    return OUT_OF_MEMORY, first_job, checkpoint_bytes
                strand_distance, column = _fill_band(lanes, pair, scratch, cancel_flag)
                group_results[strand * RESULT_FIELDS + SCORE] = -strand_distance
                if strand_distance <= distance:
                    distance, end_column, best_strand = strand_distance, column, strand
            if cancel_flag[0]:
                return CANCELLED, first_job, 0
            # A path that leaves the band costs at least length_difference + 2 * (margin + 1).
            required_margin = (distance - length_difference) // 2
            if required_margin <= margin:
                break
            margin = (
                required_margin
                if required_margin < 2 * BAND_GROWTH * margin
                else BAND_GROWTH * margin
            )
        job, result = (
            group_jobs + best_strand * JOB_FIELDS,
            group_results + best_strand * RESULT_FIELDS,
        )
        pair = _get_banded_pair(mode, query_codes, target_codes, job, margin)
        if best_strand:
            _fill_band(lanes, pair, scratch, cancel_flag)
            if cancel_flag[0]:
                return CANCELLED, first_job, 0
        result[QUERY_START], result[QUERY_END], result[TARGET_END] = 0, pair.row_count, end_column
        result[TARGET_START], result[FIRST_OPERATION] = _trace_band(
            lanes, pair, scratch, distance, end_column, lanes.buffer(operations), job[4]
        )
    return FINISHED, len(jobs), 0
