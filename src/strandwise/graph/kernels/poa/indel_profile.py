"""Each read's length difference from the consensus, in intervals that never split a repeat.

An indel in a tandem repeat can be aligned to any copy, so only its interval is well defined.
"""

from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.poa.pileup import INSERTED, Pileup
from strandwise.simd import device_function, kernel

# The two length measures. Isolated one-residue errors do not blur the second.
ALL_GAPS, LONG_GAPS = range(2)
INSERTION, DELETION = range(2)
NOT_SPANNED = int(np.iinfo(np.int32).min)
_MIN_INTERVAL_LENGTH = 6
_MIN_BOUNDARY_DEPTH_FRACTION = 0.8


class IndelProfile(NamedTuple):
    """The intervals of the consensus, and the reads' indels in them."""

    starts: np.ndarray  # [interval + 1]: consensus positions
    homopolymer_loads: np.ndarray  # [interval]: the sum of (length - 2)^2 over runs of 3 or more
    differences: np.ndarray  # [measure, interval, read]: read minus consensus, or NOT_SPANNED
    event_counts: np.ndarray  # [interval, gap of 1 or of more residues, insertion or deletion]
    depths: np.ndarray  # [interval]: the number of reads that span it


@device_function
def _find_span(pileup: Pileup, read: int) -> tuple[int, int]:
    """Return the first consensus position of a read, and the position after its last."""
    start, stop = pileup.offsets[read], pileup.offsets[read + 1]
    while start < stop and pileup.positions[start] == INSERTED:
        start += 1
    while start < stop and pileup.positions[stop - 1] == INSERTED:
        stop -= 1
    if start == stop:
        return 0, 0
    return int(pileup.positions[start]), int(pileup.positions[stop - 1]) + 1


@kernel
def choose_intervals(
    pileup: Pileup,
    counters: np.ndarray,
    starts: np.ndarray,
    intervals: np.ndarray,
) -> int:
    """Split the consensus into intervals, and return their number.

    An interval starts outside tandem repeats, at a position that few reads delete. `starts`
    receives those positions and then the length, and `intervals` each position's interval. The
    zeroed workspace is `counters` ([2, position + 1]).
    """
    depths, span_changes = counters[0], counters[1]
    length = len(pileup.consensus)
    for position in pileup.positions:
        depths[position] += 1  # INSERTED counts in the spare last entry
    for read in range(len(pileup.offsets) - 1):
        start, stop = _find_span(pileup, read)
        span_changes[start] += 1
        span_changes[stop] -= 1
    interval = span_count = starts[0] = 0
    for position in range(length):
        span_count += span_changes[position]
        is_distant = min(position - starts[interval], length - position) >= _MIN_INTERVAL_LENGTH
        is_solid = depths[position] >= _MIN_BOUNDARY_DEPTH_FRACTION * span_count
        if is_distant and is_solid and not pileup.repeat_counts[position]:
            interval += 1
            starts[interval] = position
        intervals[position] = interval
    starts[interval + 1] = length
    return interval + 1


@device_function
def _add_gap(profile: IndelProfile, interval: int, read: int, length: int) -> None:
    if profile.differences[ALL_GAPS, interval, read] != NOT_SPANNED:
        is_long = abs(length) > 1
        profile.differences[ALL_GAPS, interval, read] += length
        profile.differences[LONG_GAPS, interval, read] += length * is_long
        profile.event_counts[interval, int(is_long), INSERTION if length > 0 else DELETION] += 1


@kernel
def measure_indels(
    pileup: Pileup, intervals: np.ndarray, free_ends: bool, profile: IndelProfile
) -> None:
    """Fill the zeroed `profile`, whose `starts` are set. `intervals` is each position's interval.

    A one-residue gap beside a masked residue is ignored. Without `free_ends`, every read spans
    every interval, and its overhangs are gaps.
    """
    consensus, interval_count, run_length = pileup.consensus, len(profile.depths), 1
    for position in range(1, len(consensus)):
        run_length = run_length + 1 if consensus[position] == consensus[position - 1] else 1
        profile.homopolymer_loads[intervals[position]] += max(2 * run_length - 5, 0)
    for read in range(len(pileup.offsets) - 1):
        start, stop = pileup.offsets[read], pileup.offsets[read + 1]
        first_interval, stop_interval = 0, interval_count if start < stop else 0
        if free_ends:
            span_start, span_stop = _find_span(pileup, read)
            first_interval = intervals[span_start] + 1
            stop_interval = intervals[max(span_stop - 1, 0)]
        for interval in range(interval_count):
            if first_interval <= interval < stop_interval:
                profile.depths[interval] += 1
            else:
                profile.differences[ALL_GAPS, interval, read] = NOT_SPANNED
                profile.differences[LONG_GAPS, interval, read] = NOT_SPANNED
        previous_step, previous_position = start - 1, -1
        for step in range(start, stop + 1):
            position = pileup.positions[step] if step < stop else len(consensus)
            if position == INSERTED:
                continue
            length = (step - previous_step) - (position - previous_position)
            if abs(length) == 1 and start < step < stop:
                length *= not (pileup.is_masked[step] or pileup.is_masked[step - 1])
            if length:
                _add_gap(profile, intervals[max(previous_position, 0)], read, length)
            previous_step, previous_position = step, position
