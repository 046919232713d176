"""Posterior decoding, and the optimal accuracy alignment of Holmes and Durbin (1998).

With match posteriors P and a penalty for matching residue i, the alignment maximizes

    A[i, k] = max(A[i - 1, k], A[i, k - 1], A[i - 1, k - 1] + P[i, k] - penalty[i])

A overwrites P in the (rows, nodes) matrix of vectors that `forward_backward.py` describes.
"""

from typing import Any, NamedTuple

import numpy as np

from strandwise.hmm.kernels.data_layout import (
    BEGIN,
    END,
    SPECIALS_PER_ROW,
    UNMATCHED,
    PackedProfile,
    PackedTargets,
    clear_vectors,
    get_group_length,
    split_scratch,
)
from strandwise.hmm.kernels.forward_backward import run_backward, run_forward
from strandwise.simd import Lanes, device_function, kernel

# Decoding modes: domain boundaries only, in linear memory; the optimal accuracy path; or the
# posteriors along a path that the caller has stored in `DecodingOutputs.nodes`.
BOUNDARIES_ONLY, OPTIMAL_ACCURACY, GIVEN_PATH = range(3)

_MIN_MATCH_POSTERIOR = 1e-5
# The accuracy pass reuses two special states, after their posteriors have been copied out.
_MATCH_PENALTY, _MATCH_POSTERIOR = BEGIN, END


class DecodingOutputs(NamedTuple):
    """The output arrays of `decode_posteriors`. Target n's residues start at `offsets[n]`.

    Attributes:
        begins: For each residue, the posterior that a domain begins there.
        ends: For each residue, the posterior that a domain ends there.
        nodes: For each residue, its node on the path, or UNMATCHED.
        path_posteriors: For each residue, the posterior of its entry in `nodes`.
        node_usage: (targets, nodes), flattened: the expected number of matches at each node.
        mantissas: With `exponents`, each target's Forward odds.
    """

    offsets: np.ndarray
    begins: np.ndarray
    ends: np.ndarray
    nodes: np.ndarray
    path_posteriors: np.ndarray
    node_usage: np.ndarray
    mantissas: np.ndarray
    exponents: np.ndarray


@device_function
def _fill_accuracy_matrix(
    lanes: Lanes,
    node_count: int,
    row_count: int,
    states: Any,
    specials: Any,
    matrix: Any,
    flank_penalty: float,
) -> None:
    """Replace the posteriors in `matrix` by A, and leave each node's usage in `states[k, 1]`.

    A residue's match penalty is `flank_penalty` times its posterior of lying in a flank.
    """
    width = lanes.width
    clear_vectors(lanes, states, 2 * node_count)
    in_domain = lanes.splat(0)
    for i in range(row_count):
        row_specials = specials + i * SPECIALS_PER_ROW * width
        row = matrix + i * node_count * width
        in_domain += lanes.load(row_specials, BEGIN * width)
        penalty = max(1 - in_domain, 0) * flank_penalty + _MIN_MATCH_POSTERIOR
        in_domain -= lanes.load(row_specials, END * width)
        diagonal = accuracy = match_posterior = lanes.splat(0)
        for k in range(node_count):
            state = states + 2 * k * width
            posterior, above = lanes.load(row, k * width), lanes.load(state, 0)
            accuracy = max(accuracy, max(above, diagonal + (posterior - penalty)))
            diagonal = above
            match_posterior += posterior
            lanes.store(state, 0, accuracy)
            lanes.store(state, width, lanes.load(state, width) + posterior)
            lanes.store(row, k * width, accuracy)
        lanes.store(row_specials, _MATCH_PENALTY * width, penalty)
        lanes.store(row_specials, _MATCH_POSTERIOR * width, match_posterior)


@device_function
def _trace_accuracy_path(
    width: int,
    node_count: int,
    length: int,
    specials: Any,
    matrix: Any,
    nodes: Any,
    posteriors: Any,
) -> None:
    """Trace back through one lane of A. Ties go to the path whose matches come first."""
    k = node_count - 1
    for i in range(length - 1, -1, -1):
        row_specials = specials + i * SPECIALS_PER_ROW * width
        row = matrix + i * node_count * width
        previous_row = row + -node_count * width
        nodes[i], posteriors[i] = UNMATCHED, 1 - row_specials[_MATCH_POSTERIOR * width]
        if k >= 0 and row[k * width] > (previous_row[k * width] if i else 0):
            while k > 0 and row[(k - 1) * width] == row[k * width]:
                k -= 1
            diagonal = previous_row[(k - 1) * width] if i and k else 0
            nodes[i] = k
            posteriors[i] = row[k * width] - diagonal + row_specials[_MATCH_PENALTY * width]
            k -= 1


@device_function(inline=False)
def _read_path_posteriors(
    width: int, node_count: int, length: int, matrix: Any, nodes: Any, posteriors: Any
) -> None:
    """Copy one lane's posteriors along the path in `nodes`."""
    for i in range(length):
        row = matrix + i * node_count * width
        if nodes[i] == UNMATCHED:
            posteriors[i] = 1
            for k in range(node_count):
                posteriors[i] -= row[k * width]
        else:
            posteriors[i] = row[nodes[i] * width]


@kernel
def decode_posteriors(
    lanes: Lanes,
    profile: PackedProfile,
    targets: PackedTargets,
    scratch: np.ndarray,
    mode: int,
    flank_penalty: float,
    outputs: DecodingOutputs,
) -> None:
    """Fill in the Forward odds and domain boundaries of each target, and what `mode` adds."""
    float_mode = lanes.flush_denormals()
    width, node_count = lanes.width, profile.node_count
    states, counts, specials, matrix = split_scratch(
        lanes, scratch, 0, node_count, targets.max_length
    )
    row_stride, ones = 0 if mode == BOUNDARIES_ONLY else node_count, lanes.splat(1)
    for group_start in range(0, targets.group_count * width, width):
        total, exponent = run_forward(
            lanes, profile, targets, group_start, states, specials, matrix, row_stride
        )
        run_backward(
            lanes, profile, targets, group_start, states, counts, specials, matrix, row_stride,
            total, ones, ones,
        )  # fmt: skip
        lanes.store(outputs.mantissas, group_start, total)
        lanes.with_dtype(np.int32).store(outputs.exponents, group_start, exponent)
        for lane in range(width):
            offset = outputs.offsets[group_start + lane]
            for i in range(targets.lengths[group_start + lane]):
                outputs.begins[offset + i] = specials[(i * SPECIALS_PER_ROW + BEGIN) * width + lane]
                outputs.ends[offset + i] = specials[(i * SPECIALS_PER_ROW + END) * width + lane]
        if mode == OPTIMAL_ACCURACY:
            row_count = get_group_length(lanes, targets, group_start)
            _fill_accuracy_matrix(
                lanes, node_count, row_count, states, specials, matrix, flank_penalty
            )
        for lane in range(width if row_stride else 0):
            target, lane_matrix = group_start + lane, matrix + lane
            nodes = lanes.buffer(outputs.nodes) + outputs.offsets[target]
            posteriors = lanes.buffer(outputs.path_posteriors) + outputs.offsets[target]
            length = targets.lengths[target]
            if mode == GIVEN_PATH:
                _read_path_posteriors(width, node_count, length, lane_matrix, nodes, posteriors)
            else:
                _trace_accuracy_path(
                    width, node_count, length, specials + lane, lane_matrix, nodes, posteriors
                )
                for k in range(node_count):
                    outputs.node_usage[target * node_count + k] = states[(2 * k + 1) * width + lane]
    lanes.restore_denormals(float_mode)
