"""Corrects the copy number of short tandem repeats in the consensus, by total edit distance.

In a repeat, the heaviest path can take one route's insertion without that route's compensating
deletion, and then has a copy number that no read has.
"""

from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.poa.indel_profile import ALL_GAPS, NOT_SPANNED, IndelProfile
from strandwise.graph.kernels.poa.pileup import Pileup
from strandwise.graph.kernels.poa.tandem_repeats import MAX_SHORT_PERIOD
from strandwise.simd import device_function, kernel

_MIN_TRACT_LENGTH, _MIN_COPIES = 12, 4
_MAX_INTERVAL_LENGTH, _MAX_COPY_CHANGE = 4000, 32
_MAX_LENGTH_DIFFERENCE = 64  # beyond this, the difference stands in for the edit distance
NEIGHBORHOOD_SIZE = 5  # copy numbers, centered on the optimum
_EDIT_LIKELIHOOD, _MIN_MODE_RATIO = 0.05, 1.3
MAX_CANDIDATE_LENGTH = (
    _MAX_INTERVAL_LENGTH + (_MAX_COPY_CHANGE + NEIGHBORHOOD_SIZE) * MAX_SHORT_PERIOD
)
FRONT_SIZE = 2 * MAX_CANDIDATE_LENGTH + _MAX_LENGTH_DIFFERENCE + 3


class RepeatWorkspace(NamedTuple):
    """Uninitialized buffers."""

    candidate: np.ndarray  # [MAX_CANDIDATE_LENGTH]
    fronts: np.ndarray  # [2, FRONT_SIZE]
    cursors: np.ndarray  # [read]: the first step in the current interval
    distances: np.ndarray  # [NEIGHBORHOOD_SIZE, read]: the edit distance to each copy number


@device_function(inline=False)
def _compute_edit_distance(first: np.ndarray, second: np.ndarray, fronts: np.ndarray) -> int:
    """Return the edit distance, by diagonal transition (Ukkonen 1985).

    F(d, k), the furthest index in `first` on diagonal k = j - i with d edits, extends
    max(F(d - 1, k - 1), F(d - 1, k) + 1, F(d - 1, k + 1) + 1) along matches.
    """
    origin, distance = len(first) + 1, 0
    for slot in range(len(first) + len(second) + 3):
        fronts[0, slot] = fronts[1, slot] = -FRONT_SIZE
    fronts[1, origin] = -1
    while True:
        current, previous = fronts[distance & 1], fronts[1 - (distance & 1)]
        for diagonal in range(-min(distance, len(first)), min(distance, len(second)) + 1):
            slot, stop = origin + diagonal, min(len(first), len(second) - diagonal)
            i = min(max(previous[slot - 1], previous[slot] + 1, previous[slot + 1] + 1), stop)
            while i < stop and first[i] == second[i + diagonal]:
                i += 1
            current[slot] = i
        if current[origin + len(second) - len(first)] >= len(first):
            return distance
        distance += 1


@device_function
def _find_longest_tract(sequence: np.ndarray) -> tuple[int, int, int]:
    """Return the start, length and shortest period of the longest perfect tandem repeat."""
    best_start = best_length = best_period = 0
    for period in range(1, min(MAX_SHORT_PERIOD, len(sequence) // _MIN_COPIES) + 1):
        length = period
        for position in range(period, len(sequence)):
            length = length + 1 if sequence[position] == sequence[position - period] else period
            if length > best_length and length >= _MIN_COPIES * period:
                best_start, best_length, best_period = position + 1 - length, length, period
    return best_start, best_length, best_period


@device_function(inline=False)
def _sum_distances(
    pileup: Pileup,
    differences: np.ndarray,
    sequence: np.ndarray,
    tract_start: int,
    period: int,
    change: int,
    workspace: RepeatWorkspace,
    row: int,
) -> int:
    """Return the reads' total edit distance to `sequence` with `change` more residues of repeat.

    Each read's distance is stored in `workspace.distances[row]`.
    """
    candidate, total = workspace.candidate[: len(sequence) + change], 0
    for index in range(len(candidate)):
        source = index if index < tract_start else index - change
        if tract_start <= index < tract_start + change:
            source = tract_start + (index - tract_start) % period
        candidate[index] = sequence[source]
    for read, difference in enumerate(differences):
        workspace.distances[row, read] = 0
        if difference == NOT_SPANNED:
            continue
        distance = abs(difference - change)
        if distance <= _MAX_LENGTH_DIFFERENCE:
            start = workspace.cursors[read]
            stop = min(start + max(len(sequence) + difference, 0), pileup.offsets[read + 1])
            distance = _compute_edit_distance(
                pileup.residues[start:stop], candidate, workspace.fronts
            )
        workspace.distances[row, read] = distance
        total += distance
    return total


@device_function
def _choose_mode(distances: np.ndarray) -> int:
    """Return -1 or 1 if that neighbor has clearly more posterior mass than the central copy number.

    Between two alleles, the total distance can be lowest at a copy number that neither has.
    """
    center = NEIGHBORHOOD_SIZE // 2
    lower = middle = upper = 0.0
    for read in range(distances.shape[1]):
        minimum, total = min(distances[:, read]), 0.0
        for distance in distances[:, read]:
            total += _EDIT_LIKELIHOOD ** (distance - minimum)
        lower += _EDIT_LIKELIHOOD ** (distances[center - 1, read] - minimum) / total
        middle += _EDIT_LIKELIHOOD ** (distances[center, read] - minimum) / total
        upper += _EDIT_LIKELIHOOD ** (distances[center + 1, read] - minimum) / total
    if max(lower, upper) < _MIN_MODE_RATIO * middle:
        return 0
    return 1 if upper > lower else -1


@kernel
def find_repeat_corrections(
    pileup: Pileup, profile: IndelProfile, workspace: RepeatWorkspace, corrections: np.ndarray
) -> int:
    """Hill-climb the copy number of each interval's longest tract, and count the changed tracts.

    `corrections` ([interval, 3]) receives their start, period, and change in copy number.
    """
    correction_count, cursors = 0, workspace.cursors
    for read in range(len(cursors)):
        cursors[read] = pileup.offsets[read]
    for interval in range(len(profile.depths)):
        start, stop = profile.starts[interval], profile.starts[interval + 1]
        if not _MIN_TRACT_LENGTH <= stop - start <= _MAX_INTERVAL_LENGTH:
            continue
        sequence, differences = (
            pileup.consensus[start:stop],
            profile.differences[ALL_GAPS, interval],
        )
        tract_start, tract_length, period = _find_longest_tract(sequence)
        if tract_length < _MIN_TRACT_LENGTH or period == 1:
            continue
        for read in range(len(cursors) if start else 0):
            while (
                cursors[read] < pileup.offsets[read + 1] and pileup.positions[cursors[read]] < start
            ):
                cursors[read] += 1
        best_change = 0
        best_total = _sum_distances(
            pileup, differences, sequence, tract_start, period, 0, workspace, 0
        )
        for direction in (1, -1):
            for size in range(1, min(_MAX_COPY_CHANGE, tract_length // period)):
                change = direction * size * period
                total = _sum_distances(
                    pileup, differences, sequence, tract_start, period, change, workspace, 0
                )
                if total >= best_total:
                    break
                best_change, best_total = direction * size, total
        if best_change + tract_length // period > NEIGHBORHOOD_SIZE // 2:
            for index in range(NEIGHBORHOOD_SIZE):
                change = (best_change + index - NEIGHBORHOOD_SIZE // 2) * period
                _sum_distances(
                    pileup, differences, sequence, tract_start, period, change, workspace, index
                )
            best_change += _choose_mode(workspace.distances)
        if best_change:
            row = corrections[correction_count]
            row[0], row[1], row[2] = start + tract_start, period, best_change
            correction_count += 1
    return correction_count
