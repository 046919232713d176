"""Statistics of each pair of alignment columns: complementarity and covariation."""

import math

import numpy as np

from strandwise.simd import device_function, kernel

BASE_COUNT = 4  # A, C, G and U
MISSING = 4  # a gap or an ambiguous base
STATE_COUNT = 5

# The statistics, in the order of the last axis of the output.
(
    CANONICAL,  # the weighted fraction of rows with AU, GC or GU
    WOBBLE,  # with GU
    STRONG,  # with GC
    MISMATCHED,  # with two bases that cannot pair
    HALF_MISSING,  # with exactly one base
    COVARIATION,  # the mean Hamming distance of two rows' pairs, or 0 unless both are canonical
    MUTUAL_INFORMATION,  # in nats, times the fraction of rows with both bases
    EXCESS_CANONICAL,  # CANONICAL, minus its expectation if the columns were independent
    COMPENSATORY_CHANGES,  # the number of tree edges on which both bases change and still pair
    CONSISTENT_CHANGES,  # on which one base changes and they still pair
    BREAKING_CHANGES,  # with a canonical pair at only one end
    STATISTIC_COUNT,
) = range(12)

_A, _C, _G, _U = range(BASE_COUNT)
_CANONICAL_PAIRS = np.array([(_A, _U), (_U, _A), (_C, _G), (_G, _C), (_G, _U), (_U, _G)])
IS_CANONICAL = np.zeros((STATE_COUNT, STATE_COUNT), np.int64)
IS_CANONICAL[tuple(_CANONICAL_PAIRS.T)] = 1


@device_function
def _summarize_joint_frequencies(joint: np.ndarray, output: np.ndarray) -> None:
    """Write the frequency statistics of one column pair. Row and column 5 of `joint` are zero."""
    present = 0.0
    for a in range(BASE_COUNT):
        output[HALF_MISSING] += joint[a, MISSING] + joint[MISSING, a]
        for b in range(BASE_COUNT):
            joint[a, STATE_COUNT] += joint[a, b]
            joint[STATE_COUNT, b] += joint[a, b]
            present += joint[a, b]
    for a in range(BASE_COUNT):
        for b in range(BASE_COUNT):
            expected = joint[a, STATE_COUNT] * joint[STATE_COUNT, b] / max(present, 1e-9)
            output[CANONICAL if IS_CANONICAL[a, b] else MISMATCHED] += joint[a, b]
            output[EXCESS_CANONICAL] += IS_CANONICAL[a, b] * (joint[a, b] - expected)
            if joint[a, b] > 0:
                output[MUTUAL_INFORMATION] += joint[a, b] * math.log(joint[a, b] / expected)
    output[WOBBLE] = joint[_G, _U] + joint[_U, _G]
    output[STRONG] = joint[_G, _C] + joint[_C, _G]
    for first in _CANONICAL_PAIRS:
        for second in _CANONICAL_PAIRS:
            distance = (first[0] != second[0]) + (first[1] != second[1])
            output[COVARIATION] += (
                distance * joint[first[0], first[1]] * joint[second[0], second[1]]
            )


@kernel
def compute_pair_statistics(
    columns: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    first_column: int,
    joint: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Compute the statistics of `first_column` with each later column.

    The covariation is that of RNAalifold (Hofacker, Fekete and Stadler, 2002).

    Args:
        columns: Shape (column_count, row_count), states below STATE_COUNT.
        weights: Shape (row_count,), summing to 1.
        edges: Shape (edge_count, 2), the rows that each edge of a tree of the rows connects.
        joint: Shape (STATE_COUNT + 1, STATE_COUNT + 1), scratch for frequencies and marginals.
        statistics: Shape (column_count, STATISTIC_COUNT), zero on entry.
    """
    left = columns[first_column]
    for second_column in range(first_column + 1, len(columns)):
        right, output = columns[second_column], statistics[second_column]
        joint[:] = 0
        for row in range(len(weights)):
            joint[left[row], right[row]] += weights[row]
        _summarize_joint_frequencies(joint, output)
        compensatory = consistent = breaking = 0
        for edge in range(len(edges)):
            x, y = edges[edge, 0], edges[edge, 1]
            pair_count = IS_CANONICAL[left[x], right[x]] + IS_CANONICAL[left[y], right[y]]
            change_count = (left[x] != left[y]) + (right[x] != right[y])
            compensatory += (pair_count == 2) & (change_count == 2)
            consistent += (pair_count == 2) & (change_count == 1)
            breaking += (pair_count == 1) & (max(left[x], left[y], right[x], right[y]) < MISSING)
        output[COMPENSATORY_CHANGES] = compensatory
        output[CONSISTENT_CHANGES] = consistent
        output[BREAKING_CHANGES] = breaking
