"""Viterbi traceback and stochastic traceback (Durbin et al. 1998), one lane at a time.

Only M is stored, as a (rows, nodes) matrix of vectors. The predecessor of a match is found by
recomputing the terms of its recurrence in `forward_backward.py`: the begin state, a match in the
previous row followed by deletions, or a match at the previous node followed by insertions.
`specials` and `matrix` point to one lane, whose elements are `width` apart.
"""

from typing import Any

import numpy as np

from strandwise.hmm.kernels.data_layout import (
    BEGIN,
    CODE_COUNT,
    DELETE_EXTEND,
    DELETE_OPEN,
    END,
    ENTRY,
    EXIT,
    INSERT_EXTEND,
    INSERT_OPEN,
    ROW_SCALE,
    SPECIALS_PER_ROW,
    UNMATCHED,
    WEIGHTS_PER_NODE,
    PackedProfile,
    PackedTargets,
    clear_vectors,
    split_scratch,
)
from strandwise.hmm.kernels.forward_backward import run_forward, run_viterbi
from strandwise.hmm.kernels.optimal_accuracy import DecodingOutputs
from strandwise.simd import Lanes, device_function, kernel


@device_function
def _get_special(width: int, specials: Any, row: int, field: int) -> Any:
    return specials[(row * SPECIALS_PER_ROW + field) * width]


@device_function
def _get_weight(profile: PackedProfile, node: int, field: int) -> Any:
    return profile.weights[node * WEIGHTS_PER_NODE + field]


@device_function(inline=False)
def _find_previous_match(
    width: int, profile: PackedProfile, specials: Any, matrix: Any, i: int, k: int, threshold: float
) -> Any:
    """Return the (row, node) of the match before (i, k); node UNMATCHED is the begin state.

    This is the predecessor at which the cumulative weight exceeds `threshold`. If none does, as
    with an infinite threshold, it is the predecessor of greatest weight.
    """
    node_count = profile.node_count
    best_weight = np.float64(
        _get_special(width, specials, i, BEGIN) * _get_weight(profile, k, ENTRY)
    )
    best_cell, threshold = (i, UNMATCHED), threshold - best_weight
    if i == 0 or k == 0 or threshold < 0:
        return best_cell
    scale = gap_weight = np.float64(_get_special(width, specials, i, ROW_SCALE))
    for node in range(k - 1, -1, -1):  # the diagonal, then deletions of increasing length
        weight = matrix[((i - 1) * node_count + node) * width] * gap_weight
        if node < k - 1:
            weight *= _get_weight(profile, node, DELETE_OPEN)
            gap_weight *= _get_weight(profile, node, DELETE_EXTEND)
        threshold -= weight
        if threshold < 0:
            return i - 1, node
        if weight > best_weight:
            best_weight, best_cell = weight, (i - 1, node)
    gap_weight = scale * _get_weight(profile, k - 1, INSERT_OPEN)
    for row in range(i - 2, -1, -1):  # insertions of increasing length
        gap_weight *= _get_special(width, specials, row + 1, ROW_SCALE)
        weight = matrix[(row * node_count + k - 1) * width] * gap_weight
        threshold -= weight
        if threshold < 0:
            return row, k - 1
        if weight > best_weight:
            best_weight, best_cell = weight, (row, k - 1)
        gap_weight *= _get_weight(profile, k - 1, INSERT_EXTEND)
    return best_cell


@device_function(inline=False)
def _find_last_match(
    width: int,
    profile: PackedProfile,
    targets: PackedTargets,
    target: int,
    specials: Any,
    matrix: Any,
) -> Any:
    """Return the (row, node) at which the Viterbi path leaves the model for the last time."""
    length, best_weight, best_cell = targets.lengths[target], 0.0, (0, UNMATCHED)
    loop_weight = 1.0
    for i in range(length - 1, -1, -1):
        final_weight = targets.no_flank[target] if i == length - 1 else targets.flank_exit[target]
        flank_weight = loop_weight * final_weight
        if _get_special(width, specials, i, END) * flank_weight > best_weight:
            for k in range(profile.node_count):
                match = matrix[(i * profile.node_count + k) * width]
                weight = match * _get_weight(profile, k, EXIT) * flank_weight
                if weight > best_weight:
                    best_weight, best_cell = weight, (i, k)
        loop_weight *= targets.flank_loop[target] * _get_special(width, specials, i, ROW_SCALE)
    return best_cell


@kernel
def trace_viterbi_paths(
    lanes: Lanes,
    profile: PackedProfile,
    targets: PackedTargets,
    scratch: np.ndarray,
    outputs: DecodingOutputs,
) -> None:
    """Write the matches of each best path to `outputs.nodes`, which must be all UNMATCHED."""
    float_mode = lanes.flush_denormals()
    width, node_count = lanes.width, profile.node_count
    states, _, specials, matrix = split_scratch(lanes, scratch, 0, node_count, targets.max_length)
    for group_start in range(0, targets.group_count * width, width):
        run_viterbi(lanes, profile, targets, group_start, states, specials, matrix, node_count)
        for lane in range(width):
            target, lane_specials, lane_matrix = group_start + lane, specials + lane, matrix + lane
            i, k = _find_last_match(width, profile, targets, target, lane_specials, lane_matrix)
            while k != UNMATCHED:
                outputs.nodes[outputs.offsets[target] + i] = k
                i, k = _find_previous_match(
                    width, profile, lane_specials, lane_matrix, i, k, np.inf
                )
    lanes.restore_denormals(float_mode)


@device_function
def _draw_uniform(rng_state: int) -> Any:
    """Return the next state of Knuth's linear congruential generator, and a number in [0, 1)."""
    rng_state = rng_state * 6364136223846793005 + 1442695040888963407
    return rng_state, (rng_state >> 33 & 0x7FFFFFFF) / 2.0**31


@device_function(inline=False)
def _sample_domain_end(
    width: int,
    profile: PackedProfile,
    specials: Any,
    matrix: Any,
    last_row: int,
    flank_loop: float,
    threshold: float,
) -> Any:
    """Return the (row <= `last_row`, node) where the summed exit weights pass `threshold`."""
    for i in range(last_row, -1, -1):
        if threshold < _get_special(width, specials, i, END):
            for k in range(profile.node_count):
                match = matrix[(i * profile.node_count + k) * width]
                threshold -= match * _get_weight(profile, k, EXIT)
                if threshold < 0:
                    return i, k
            break
        threshold -= _get_special(width, specials, i, END)
        threshold /= flank_loop * _get_special(width, specials, i, ROW_SCALE)
    return 0, UNMATCHED


@device_function(inline=False)
def _sample_path(
    lanes: Lanes,
    profile: PackedProfile,
    targets: PackedTargets,
    target: int,
    specials: Any,
    matrix: Any,
    total: float,
    rng_state: int,
    excess_odds: np.ndarray,
    domain_sums: Any,
    residue_sums: Any,
) -> int:
    """Sample one path, add its domains' null2 odds to `residue_sums` and return `rng_state`."""
    width, flank_exit, flank_loop = (
        lanes.width,
        targets.flank_exit[target],
        targets.flank_loop[target],
    )
    codes = lanes.buffer(targets.codes) + targets.starts[target]
    last_row = targets.lengths[target] - 1
    while last_row >= 0:
        rng_state, uniform = _draw_uniform(rng_state)
        threshold = uniform * total / flank_exit
        i, k = _sample_domain_end(width, profile, specials, matrix, last_row, flank_loop, threshold)
        if k == UNMATCHED:
            break
        clear_vectors(lanes, domain_sums, CODE_COUNT // width)
        last_row, next_match_row = i, i + 1
        while k != UNMATCHED:
            # As in HMMER, residues inserted after a match count towards its node.
            for code in range(0, CODE_COUNT, width):
                increment = lanes.load(excess_odds, k * CODE_COUNT + code) * (next_match_row - i)
                lanes.store(domain_sums, code, lanes.load(domain_sums, code) + increment)
            rng_state, uniform = _draw_uniform(rng_state)
            match = matrix[(i * profile.node_count + k) * width]
            incoming = match / profile.odds[k * CODE_COUNT + codes[i]]
            next_match_row = i
            i, k = _find_previous_match(width, profile, specials, matrix, i, k, uniform * incoming)
        for row in range(i + 1, last_row + 1):
            residue_sums[row] += domain_sums[codes[row]] / (last_row + 1 - i)
        last_row = i - 1
        scale = _get_special(width, specials, i, ROW_SCALE)
        total = _get_special(width, specials, i, BEGIN) / (scale * profile.repeat_weight)
    return rng_state


@kernel
def sample_null2_odds(
    lanes: Lanes,
    profile: PackedProfile,
    targets: PackedTargets,
    scratch: np.ndarray,
    sample_count: int,
    excess_odds: np.ndarray,
    offsets: np.ndarray,
    residue_sums: np.ndarray,
    mantissas: np.ndarray,
) -> None:
    """Estimate HMMER's null2 model of a local profile by stochastic traceback.

    `excess_odds` is (nodes, CODE_COUNT), flattened: the match odds minus 1. For each sampled
    domain, its mean over the domain's nodes is added to `residue_sums[offsets[target] + i]` for
    each residue i of the domain.
    """
    float_mode = lanes.flush_denormals()
    width, node_count = lanes.width, profile.node_count
    states, _, specials, matrix = split_scratch(lanes, scratch, 0, node_count, targets.max_length)
    for group_start in range(0, targets.group_count * width, width):
        total, _ = run_forward(
            lanes, profile, targets, group_start, states, specials, matrix, node_count
        )
        lanes.store(mantissas, group_start, total)
        for lane in range(width):
            target, rng_state = group_start + lane, 0
            target_sums = lanes.buffer(residue_sums) + offsets[target]
            for _sample in range(sample_count):
                rng_state = _sample_path(
                    lanes, profile, targets, target, specials + lane, matrix + lane,
                    mantissas[target], rng_state, excess_odds, states, target_sums,
                )  # fmt: skip
    lanes.restore_denormals(float_mode)
