"""The expectation step of Baum-Welch.

With posteriors P[i, k] = Forward[i, k] * Backward[i, k] / total and sequence weight w, the count of
residue a at node k is the sum of w * P[i, k] over all positions with x[i] = a. Backward accumulates
the transition counts (see `forward_backward.py`).
"""

from typing import Any, NamedTuple

import numpy as np

from strandwise.hmm.kernels.data_layout import (
    BEGIN,
    CODE_COUNT,
    COUNTS_PER_NODE,
    END,
    FIRST_ACTIVE_NODE,
    LAST_ACTIVE_NODE,
    ROW_CODE,
    SPECIALS_PER_ROW,
    PackedProfile,
    PackedTargets,
    clear_vectors,
    get_group_length,
    split_scratch,
)
from strandwise.hmm.kernels.forward_backward import run_backward_with_counts, run_forward
from strandwise.simd import Lanes, device_function, kernel


class CountOutputs(NamedTuple):
    """The flat output arrays of `accumulate_expected_counts`.

    Attributes:
        padded_node_count: The number of nodes plus the vector width.
        emission_counts: (workers, CODE_COUNT, padded_node_count), initially zero.
        transition_counts: (workers, nodes, COUNTS_PER_NODE).
        mantissas: With `exponents`, each target's Forward odds.
        left_flanks: With `right_flanks`, each target's expected flank length times its weight.
    """

    padded_node_count: int
    emission_counts: np.ndarray
    transition_counts: np.ndarray
    mantissas: np.ndarray
    exponents: np.ndarray
    left_flanks: np.ndarray
    right_flanks: np.ndarray


@device_function
def _count_emissions(
    lanes: Lanes, posteriors: Any, row_specials: Any, emission_counts: Any, padded_node_count: int
) -> None:
    """Add one row's posteriors to the counts of each lane's residue, by transposing blocks."""
    integers, width = lanes.with_dtype(np.int32), lanes.width
    code = integers.bitcast(lanes.load(row_specials, ROW_CODE * width))
    first_active = int(lanes.extract(lanes.load(row_specials, FIRST_ACTIVE_NODE * width), 0))
    last_active = int(lanes.extract(lanes.load(row_specials, LAST_ACTIVE_NODE * width), 0))
    block, interleaved = lanes.registers(32), lanes.registers(32)
    for first_node in range(first_active, last_active + 1, width):
        for k in range(width):
            block[k] = lanes.load(posteriors, (first_node + k) * width)
        for level in range(5):
            if 1 << level < width:
                for k in range(width // 2):
                    low, high = lanes.interleave(block[k], block[k + width // 2])
                    interleaved[2 * k], interleaved[2 * k + 1] = low, high
                for k in range(width):
                    block[k] = interleaved[k]
        is_active = integers.iota() <= last_active - first_node
        for lane in range(width):
            offset = integers.extract(code, lane) * padded_node_count + first_node
            increment = lanes.select(is_active, block[lane], 0)
            lanes.store(emission_counts, offset, lanes.load(emission_counts, offset) + increment)
        lanes.sync()


@kernel
def accumulate_expected_counts(
    lanes: Lanes,
    worker_index: int,
    worker_count: int,
    profile: PackedProfile,
    targets: PackedTargets,
    scratch: np.ndarray,
    scratch_size: int,
    sequence_weights: np.ndarray,
    min_posterior: float,
    outputs: CountOutputs,
) -> None:
    """Sum the expected emission and transition counts of the targets, times `sequence_weights`.

    A cell is skipped if its posterior is at most `min_posterior` in every lane.
    """
    float_mode = lanes.flush_denormals()
    width, node_count = lanes.width, profile.node_count
    states, counts, specials, matrix = split_scratch(
        lanes, scratch, worker_index * scratch_size, node_count, targets.max_length
    )
    padded_node_count = outputs.padded_node_count
    emission_offset = worker_index * CODE_COUNT * padded_node_count
    emission_counts = lanes.buffer(outputs.emission_counts) + emission_offset
    clear_vectors(lanes, counts, COUNTS_PER_NODE * node_count)
    for group in range(worker_index, targets.group_count, worker_count):
        group_start = group * width
        total, exponent = run_forward(
            lanes, profile, targets, group_start, states, specials, matrix, node_count
        )
        weight = lanes.load(sequence_weights, group_start)
        run_backward_with_counts(
            lanes, profile, targets, group_start, states, counts, specials, matrix, node_count,
            total, weight, weight * min_posterior,
        )  # fmt: skip
        lengths = lanes.load(targets.lengths, group_start)
        left_flank = right_flank = lanes.splat(0)
        for i in range(get_group_length(lanes, targets, group_start)):
            row_specials = specials + i * SPECIALS_PER_ROW * width
            posteriors = matrix + i * node_count * width
            _count_emissions(lanes, posteriors, row_specials, emission_counts, padded_node_count)
            left_flank += lanes.load(row_specials, BEGIN * width) * i
            right_flank += lanes.load(row_specials, END * width) * (lengths - (i + 1))
        lanes.store(outputs.mantissas, group_start, total)
        lanes.with_dtype(np.int32).store(outputs.exponents, group_start, exponent)
        lanes.store(outputs.left_flanks, group_start, left_flank)
        lanes.store(outputs.right_flanks, group_start, right_flank)
    count_size = COUNTS_PER_NODE * node_count
    transition_counts = lanes.buffer(outputs.transition_counts) + worker_index * count_size
    for index in range(count_size):
        transition_counts[index] = lanes.reduce_sum(lanes.load(counts, index * width))
    lanes.restore_denormals(float_mode)
