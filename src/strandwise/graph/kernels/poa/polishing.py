"""Consensus polishing by minimum total edit distance to the reads, in short windows.

Reads that agree in a homopolymer or a short repeat can take different nodes through it, so an edge
that skips a residue may outweigh each of the correct edges. In each window of the consensus path,
another read's subpath replaces the current one if its total edit distance to the reads is lower.
The result is still a path of the graph.
"""

from typing import NamedTuple

import numpy as np

from strandwise.simd import device_function, kernel

MAX_CANDIDATES = 256
_MIN_WINDOW_LENGTH, _WINDOW_END_CHOICES = 8, 8
_MAX_PATTERN_LENGTH = 62  # the bit-parallel edit distance uses one int64
_CANDIDATE_SUPPORT_DIVISOR = 3  # a candidate needs over 1/3 of the current sequence's weight
# A distinct read subsequence in a window: its first occurrence `steps[start:stop]`, its hash, its
# reads' weight, and the start of an occurrence between the window's own end nodes, or -1.
CANDIDATE_DTYPE = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "key", "weight", "subpath_start")]
)


class AlignedReads(NamedTuple):
    """A finished partial order graph, whose nodes are numbered in topological order."""

    residues: np.ndarray  # [node]
    columns: np.ndarray  # [node]: the column in the multiple alignment
    steps: np.ndarray  # read r visits the nodes `steps[offsets[r]:offsets[r + 1]]`
    offsets: np.ndarray
    weights: np.ndarray  # [step]: from the base qualities; empty if there are none


@device_function
def _hash_sequence(residues: np.ndarray, nodes: np.ndarray) -> int:
    key = 0
    for node in nodes:
        key = key * 1_000_003 + residues[node]
    return key << 8 | len(nodes)


@device_function
def _compute_edit_distance(
    residues: np.ndarray, match_masks: np.ndarray, pattern_length: int, nodes: np.ndarray
) -> int:
    """Return the global edit distance of `nodes` to a pattern, by Myers's (1999) bit vectors.

    Bit i of `match_masks[residue]` is set if the pattern has that residue at position i.
    """
    vertical_plus, vertical_minus, distance = -1, 0, pattern_length
    for node in nodes:
        matches = match_masks[residues[node]] | vertical_minus
        diagonal_zero = ((matches & vertical_plus) + vertical_plus ^ vertical_plus) | matches
        horizontal_plus = vertical_minus | ~(diagonal_zero | vertical_plus)
        horizontal_minus = vertical_plus & diagonal_zero
        distance += horizontal_plus >> pattern_length - 1 & 1
        distance -= horizontal_minus >> pattern_length - 1 & 1
        horizontal_plus = horizontal_plus << 1 | 1
        vertical_plus = horizontal_minus << 1 | ~(diagonal_zero | horizontal_plus)
        vertical_minus = horizontal_plus & diagonal_zero
    return distance


@device_function(inline=False)
def _sum_edit_distances(
    reads: AlignedReads, nodes: np.ndarray, candidates: np.ndarray, match_masks: np.ndarray
) -> int:
    """Return the total edit distance of `nodes` to the reads. `match_masks` stays zeroed."""
    total = 0
    for position in range(len(nodes)):
        match_masks[reads.residues[nodes[position]]] |= 1 << position
    for candidate in candidates:
        subpath = reads.steps[candidate.start : candidate.stop]
        distance = _compute_edit_distance(reads.residues, match_masks, len(nodes), subpath)
        total += candidate.weight * distance
    for node in nodes:
        match_masks[reads.residues[node]] = 0
    return total


@device_function
def _get_window_weight(reads: AlignedReads, start: int, stop: int) -> int:
    """Return the lowest weight of the steps from `start` to `stop`, or 1 without qualities."""
    if not len(reads.weights):
        return 1
    weight = reads.weights[start]
    for step in range(start + 1, stop):
        weight = min(weight, reads.weights[step])
    return int(weight)


@device_function
def _collect_candidates(
    reads: AlignedReads, window: np.ndarray, cursors: np.ndarray, candidates: np.ndarray
) -> int:
    """Tally the reads' subsequences in the columns of `window`. Return the number of distinct ones.

    `cursors[read]` is an index into `steps` that advances from one window to the next.
    """
    candidate_count, steps, columns = 0, reads.steps, reads.columns
    first_node, last_node = window[0], window[-1]
    min_length, max_length = len(window) // 2, min(2 * len(window) + 2, _MAX_PATTERN_LENGTH)
    for read in range(len(cursors)):
        start, read_start, read_stop = cursors[read], reads.offsets[read], reads.offsets[read + 1]
        if read_start == read_stop:
            continue
        if steps[read_start] > first_node or steps[read_stop - 1] < last_node:
            continue
        while columns[steps[start]] < columns[first_node]:
            start += 1
        cursors[read] = stop = start
        while stop < read_stop and columns[steps[stop]] <= columns[last_node]:
            stop += 1
        if not min_length <= stop - start <= max_length:  # a structural variant
            continue
        key, index = _hash_sequence(reads.residues, steps[start:stop]), 0
        while index < candidate_count and candidates[index].key != key:
            index += 1
        if index == len(candidates):
            continue
        candidate = candidates[index]
        if index == candidate_count:
            candidate.start, candidate.stop, candidate.key = start, stop, key
            candidate.weight, candidate.subpath_start = 0, -1
            candidate_count += 1
        candidate.weight += _get_window_weight(reads, start, stop)
        if steps[start] == first_node and steps[stop - 1] == last_node:
            candidate.subpath_start = start
    return candidate_count


@device_function
def _choose_window_end(
    residues: np.ndarray, node_depths: np.ndarray, path: np.ndarray, start: int
) -> int:
    """Return the path index of a nearby node of high depth, outside a homopolymer if possible."""
    end, best_score = len(path) - 1, -1
    stop = min(start + _MAX_PATTERN_LENGTH // 2, len(path) - 1)
    for index in range(start + _MIN_WINDOW_LENGTH, stop):
        residue = residues[path[index]]
        run_ends = (residues[path[index - 1]] != residue) + (residues[path[index + 1]] != residue)
        score = node_depths[path[index]] * run_ends * run_ends
        if score > best_score:
            end, best_score = index, score
        if index >= start + _MIN_WINDOW_LENGTH + _WINDOW_END_CHOICES and best_score > 0:
            break
    return end


@kernel
def polish_path(
    reads: AlignedReads,
    node_depths: np.ndarray,
    path: np.ndarray,
    cursors: np.ndarray,
    candidate_buffer: np.ndarray,
    match_masks: np.ndarray,
    polished_path: np.ndarray,
) -> int:
    """Write the polished `path` to `polished_path` ([node]), and return its length.

    `node_depths` is each node's read count. The workspace is `cursors` (a copy of the reads' start
    offsets), `candidate_buffer` ([MAX_CANDIDATES]) and `match_masks` (256 zeros).
    """
    start, length, polished_path[0] = 0, 1, path[0]
    while start < len(path) - 1:
        end = _choose_window_end(reads.residues, node_depths, path, start)
        window = path[start : end + 1]
        candidates = candidate_buffer[
            : _collect_candidates(reads, window, cursors, candidate_buffer)
        ]
        key, support, min_distance = _hash_sequence(reads.residues, window), 0, -1
        for candidate in candidates:
            support += candidate.weight * (candidate.key == key)
        for candidate in candidates:
            has_support = candidate.weight * _CANDIDATE_SUPPORT_DIVISOR > support
            if candidate.key != key and candidate.subpath_start >= 0 and has_support:
                if min_distance < 0:
                    min_distance = _sum_edit_distances(reads, window, candidates, match_masks)
                subpath = reads.steps[candidate.subpath_start :][: candidate.stop - candidate.start]
                distance = _sum_edit_distances(reads, subpath, candidates, match_masks)
                if distance < min_distance:
                    window, min_distance = subpath, distance
        for node in window[1:]:
            polished_path[length] = node
            length += 1
        start = end
    return length
