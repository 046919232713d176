"""Kernels for the walks along which a graph's minimizers are taken."""

from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.graph_arrays import GraphArrays, get_graph_buffers, get_node_length
from strandwise.graph.kernels.minimizer_index import NO_COLUMN
from strandwise.graph.kernels.minimizers import WINDOW_OVERHANG
from strandwise.simd import Buffer, Lanes, device_function, kernel

CHUNK_STEPS = 1 << 16
CONTEXTS_PER_NODE = 4
WALK_SEPARATOR = -1
_HASH_MULTIPLIER = 0x5851F42D4C957F2D


class CoverState(NamedTuple):
    """What the walks so far have covered."""

    context_hashes: np.ndarray  # (nodes, CONTEXTS_PER_NODE) of each node's latest contexts
    is_edge_covered: np.ndarray  # (edges,) in the order of `GraphArrays.successors`


@kernel
def expand_handles(handles: np.ndarray, node_ranges: np.ndarray, walk: np.ndarray) -> None:
    """Write the nodes of each handle to `walk`. `node_ranges` is (all handles, 2)."""
    count = 0
    for handle in handles:
        for node in range(node_ranges[handle, 0], node_ranges[handle, 1]):
            walk[count] = node
            count += 1


@device_function
def _choose_edge(offsets: Buffer, node: int, salt: int) -> int:
    """Return a pseudorandom edge of `node`."""
    degree = offsets[node + 1] - offsets[node]
    return offsets[node] + ((node + salt) * _HASH_MULTIPLIER >> 40 & 0xFFFF) % degree


@kernel
def cover_edges(
    lanes: Lanes,
    graph_arrays: GraphArrays,
    is_edge_covered: np.ndarray,
    salt: int,
    start_node: int,
    walk: np.ndarray,
) -> tuple[int, int]:
    """Write walks over the uncovered edges, each flanked by one minimizer window of bases.

    Stops after about CHUNK_STEPS steps. Returns the node to resume from, and the step count.
    """
    graph, count = get_graph_buffers(lanes, graph_arrays), 0
    predecessor_offsets, successor_offsets = graph.predecessor_offsets, graph.successor_offsets
    while start_node < len(graph_arrays.is_source) and count < CHUNK_STEPS:
        edges = range(successor_offsets[start_node], successor_offsets[start_node + 1])
        needs_walk = not len(edges)
        for edge in edges:
            needs_walk |= not is_edge_covered[edge]
        if not needs_walk:
            start_node += 1
            continue
        salt += 1
        node, flank_length, first = start_node, get_node_length(graph, start_node), count
        while (
            flank_length < WINDOW_OVERHANG
            and predecessor_offsets[node] < predecessor_offsets[node + 1]
        ):
            node = walk[count] = graph.predecessors[_choose_edge(predecessor_offsets, node, salt)]
            flank_length, count = flank_length + get_node_length(graph, node), count + 1
        for step in range((count - first) // 2):
            left, right = first + step, count - 1 - step
            walk[left], walk[right] = walk[right], walk[left]
        node = walk[count] = start_node
        flank_length, count = 0, count + 1
        while successor_offsets[node] < successor_offsets[node + 1]:
            edge = _choose_edge(successor_offsets, node, salt + count)
            for other_edge in range(successor_offsets[node], successor_offsets[node + 1]):
                if is_edge_covered[edge] and not is_edge_covered[other_edge]:
                    edge = other_edge
            if not is_edge_covered[edge] and count < CHUNK_STEPS + 2 * WINDOW_OVERHANG:
                is_edge_covered[edge], flank_length = True, 0
            elif flank_length >= WINDOW_OVERHANG:
                break
            node = walk[count] = graph.successors[edge]
            flank_length, count = flank_length + get_node_length(graph, node), count + 1
        walk[count] = WALK_SEPARATOR
        count += 1
        start_node += not len(edges)
    return start_node, count


@kernel
def list_new_columns(
    lanes: Lanes,
    graph_arrays: GraphArrays,
    steps: np.ndarray,
    state: CoverState,
    columns: np.ndarray,
) -> int:
    """Write the columns of each node of `steps` that has a new context, and of that context.

    A node's context is the following nodes that its minimizer windows reach. Runs are separated by
    NO_COLUMN. Returns the number of columns written.
    """
    graph, walk = get_graph_buffers(lanes, graph_arrays), lanes.buffer(steps)
    written_end = count = 0  # the steps before `written_end` have been written or skipped
    for step in range(len(steps)):
        node = walk[step]
        if node == WALK_SEPARATOR:
            continue
        end, context_length, context_hash = step + 1, 0, 1
        while context_length < WINDOW_OVERHANG and end < len(steps) and walk[end] != WALK_SEPARATOR:
            context_hash = (context_hash + walk[end]) * _HASH_MULTIPLIER
            context_length += get_node_length(graph, walk[end])
            end += 1
        context_hash = context_hash >> 32 | 1
        recent_hashes = lanes.buffer(state.context_hashes) + CONTEXTS_PER_NODE * np.int64(node)
        is_new = True
        for index in range(CONTEXTS_PER_NODE):
            is_new &= recent_hashes[index] != context_hash
        if not is_new:
            continue
        for index in range(CONTEXTS_PER_NODE - 1, 0, -1):
            recent_hashes[index] = recent_hashes[index - 1]
        recent_hashes[0] = context_hash
        for edge in range(graph.successor_offsets[node], graph.successor_offsets[node + 1]):
            is_taken = end > step + 1 and graph.successors[edge] == walk[step + 1]
            state.is_edge_covered[edge] |= is_taken
        if written_end < step:
            columns[count], written_end, count = NO_COLUMN, step, count + 1
        for index in range(written_end, end):
            for column in range(graph.starts[walk[index]], graph.starts[walk[index] + 1]):
                columns[count], count = column, count + 1
        written_end = max(written_end, end)
    return count
