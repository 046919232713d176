"""Weighted counts from fixed alignments, and the sums behind sequence weights.

`rows` is (sequences, nodes) of residue codes, with PAD_CODE for a gap.
"""

import numpy as np

from strandwise.hmm.kernels.data_layout import DD, DM, II, IM, MD, MI, MM
from strandwise.simd import device_function, kernel


@kernel
def count_codes(rows: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """Add `weights[n]` to `counts[k, rows[n, k]]`; `counts` is (nodes, CODE_COUNT)."""
    for n in range(len(rows)):
        for k in range(rows.shape[1]):
            counts[k, rows[n, k]] += weights[n]


@kernel
def sum_code_values(rows: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Set `sums[n]` to the sum over k of `values[k, rows[n, k]]`."""
    for n in range(len(rows)):
        total = 0.0
        for k in range(rows.shape[1]):
            total += values[k, rows[n, k]]
        sums[n] = total


@device_function
def _count_step(
    counts: np.ndarray, source: int, target: int, inserted_count: int, weight: float
) -> None:
    """Count the transitions from the match state of row `source` to that of row `target`."""
    if target > source + 1:  # Plan 7 has no I-D transition, so an insertion here is not counted
        counts[source, MD] += weight
        for row in range(source + 1, target - 1):
            counts[row, DD] += weight
        counts[target - 1, DM] += weight
    elif inserted_count:
        counts[source, MI] += weight
        counts[source, II] += weight * (inserted_count - 1)
        counts[source, IM] += weight
    else:
        counts[source, MM] += weight


@kernel
def count_transitions(
    nodes: np.ndarray, offsets: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> None:
    """Add each state path's transitions, times its weight, to `counts`, (nodes + 1, 7).

    Path n is `nodes[offsets[n]:offsets[n + 1]]`, negative for unmatched residues. Flanks are not
    counted. Neither are the terminal deletions of a fragment, which spans under half of the nodes.
    """
    node_count = len(counts) - 1
    for n in range(len(weights)):
        first_row = previous_row = previous_index = 0
        for index in range(offsets[n], offsets[n + 1]):
            if nodes[index] >= 0:
                row = nodes[index] + 1
                if previous_row:
                    _count_step(counts, previous_row, row, index - previous_index - 1, weights[n])
                else:
                    first_row = row
                previous_row, previous_index = row, index
        if first_row and 2 * (previous_row - first_row + 1) >= node_count:
            _count_step(counts, 0, first_row, 0, weights[n])
            _count_step(counts, previous_row, node_count + 1, 0, weights[n])
