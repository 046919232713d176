"""Heaviest bundle consensus (Lee 2003): the path that leaves each node by its heaviest edge."""

import numpy as np
from numba import int64

from strandwise.graph.kernels.poa.graph_update import NODE_COUNT, SOURCE_NODE, PoaGraph
from strandwise.simd import device_function, kernel

# A node's best extension in one direction: the next node (0 to stop), the weight of the edge to
# it, and the total weight and edge count of the whole extension.
EXTENSION_DTYPE = np.dtype(
    [("next_node", np.uint32), ("weight", np.uint32), ("total", np.int64), ("length", np.int64)]
)
# An overhang is kept if it has this length, and this fraction of the reads that stop.
_MIN_OVERHANG_LENGTH, _OVERHANG_SUPPORT_DIVISOR = 30, 3


@device_function
def _relax_edge(extensions: np.ndarray, node: int, neighbor: int, weight: int) -> None:
    """Extend `node` to `neighbor` if that edge is the heaviest. Ties go to the larger total."""
    extension, total = extensions[node], extensions[neighbor].total + weight
    if weight > extension.weight or (weight == extension.weight and total > extension.total):
        extension.next_node, extension.weight, extension.total = neighbor, weight, total
        extension.length = extensions[neighbor].length + 1


@device_function
def _stop_if_unsupported(
    extensions: np.ndarray, node: int, stop_count: int, read_weight: int
) -> None:
    """Stop at `node` if more reads stop than continue, unless they continue as a long overhang."""
    extension = extensions[node]
    has_support = (
        2 * extension.weight > 3 * read_weight
        and extension.weight * _OVERHANG_SUPPORT_DIVISOR >= stop_count
    )
    is_overhang = has_support and extension.length >= _MIN_OVERHANG_LENGTH
    if stop_count > extension.weight and not is_overhang:
        extension.next_node, extension.length = SOURCE_NODE, 0
        extension.weight = extension.total = stop_count


@kernel
def find_heaviest_path(
    graph: PoaGraph,
    free_ends: bool,
    read_weight: int,
    backward: np.ndarray,
    forward: np.ndarray,
    path: np.ndarray,
) -> int:
    """Write the consensus path's nodes to `path`, and return their number.

        total(v) = weight(v, u) + total(u), where (v, u) is the heaviest edge of v

    This is computed in both directions, in the zeroed arrays `backward` and `forward` ([node], of
    EXTENSION_DTYPE). The path extends both ways from the best-supported node of the heaviest
    backward extension. Without `free_ends` it reaches a source and a sink, and the caller trims it.
    `read_weight` is the typical contribution of one read to an edge's weight.
    """
    heaviest_end = SOURCE_NODE
    for node in graph.order[1 : graph.counts[NODE_COUNT]]:
        edge_index, start_count = graph.nodes[node].first_edge, 0
        while edge_index:
            edge = graph.edges[edge_index]
            if edge.source == SOURCE_NODE:
                start_count = int64(edge.weight)
            else:
                _relax_edge(backward, node, edge.source, edge.weight)
            edge_index = edge.next_edge
        if free_ends:
            _stop_if_unsupported(backward, node, start_count, read_weight)
        if backward[node].total > backward[heaviest_end].total or heaviest_end == SOURCE_NODE:
            heaviest_end = int64(node)
    for rank in range(graph.counts[NODE_COUNT] - 1, 0, -1):
        node = graph.order[rank]
        if free_ends:
            _stop_if_unsupported(forward, node, graph.nodes[node].end_count, read_weight)
        edge_index = graph.nodes[node].first_edge
        while edge_index:
            edge = graph.edges[edge_index]
            _relax_edge(forward, edge.source, node, edge.weight)
            edge_index = edge.next_edge
    seed = node = heaviest_end
    while node != SOURCE_NODE:
        if backward[node].weight >= backward[seed].weight:
            seed = node
        node = int64(backward[node].next_node)
    node, length = seed, backward[seed].length + 1
    for index in range(length - 1, -1, -1):
        path[index], node = node, int64(backward[node].next_node)
    node = int64(forward[seed].next_node)
    while node != SOURCE_NODE:
        path[length], node = node, int64(forward[node].next_node)
        length += 1
    return length
