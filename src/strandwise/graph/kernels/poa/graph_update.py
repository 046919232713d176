"""The mutable partial order graph: one residue per node, maintained in topological order.

Nodes that are aligned to each other form a column and have consecutive ranks, and every edge leads
to a later column. Node 0 is a source that precedes the first residue of every read. Incoming edges
form a linked list, which edge index 0 terminates.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import int64

from strandwise.simd import device_function, kernel

SOURCE_NODE = 0
NODE_COUNT, EDGE_COUNT = range(2)  # indices into `PoaGraph.counts`
NODE_DTYPE = np.dtype(
    [
        ("residue", np.uint32),
        ("first_edge", np.uint32),  # head of the list of incoming edges
        ("rank", np.uint32),  # index in the topological order
        ("column", np.uint32),  # the oldest node of the column, which has its lowest rank
        ("end_count", np.uint32),  # the number, or total weight, of the reads that end here
        ("position", np.int32),  # approximate coordinate on the first read
    ]
)
EDGE_DTYPE = np.dtype([("source", np.uint32), ("next_edge", np.uint32), ("weight", np.uint32)])


class PoaGraph(NamedTuple):
    """Preallocated node and edge arrays, of which `counts` entries are in use."""

    nodes: np.ndarray
    edges: np.ndarray
    order: np.ndarray  # the node of each rank
    counts: np.ndarray

    @classmethod
    def allocate(cls, residue_count: int) -> Self:
        """Allocate for the worst case of reads that share no node. Untouched pages are free."""
        capacity = residue_count + 1
        nodes, order = np.empty(capacity, NODE_DTYPE), np.empty(capacity, np.uint32)
        nodes[SOURCE_NODE] = order[0] = 0
        return cls(nodes, np.empty(capacity, EDGE_DTYPE), order, np.ones(2, np.int64))


@device_function
def _increment_edge(graph: PoaGraph, source: int, target: int, weight: int) -> None:
    """Add to an edge's weight. A new edge is appended, so the oldest edge stays first."""
    edge_index, last_index = graph.nodes[target].first_edge, np.uint32(0)
    while edge_index and graph.edges[edge_index].source != source:
        edge_index, last_index = graph.edges[edge_index].next_edge, edge_index
    if edge_index:
        graph.edges[edge_index].weight += weight
        return
    edge = graph.edges[graph.counts[EDGE_COUNT]]
    edge.source, edge.next_edge, edge.weight = source, 0, weight
    if last_index:
        graph.edges[last_index].next_edge = graph.counts[EDGE_COUNT]
    else:
        graph.nodes[target].first_edge = graph.counts[EDGE_COUNT]
    graph.counts[EDGE_COUNT] += 1


@device_function
def _get_column_rank(graph: PoaGraph, node: int) -> int:
    """Return the lowest rank in the column of `node`."""
    return int64(graph.nodes[graph.nodes[node].column].rank)


@device_function
def _find_in_column(graph: PoaGraph, node: int, residue: int, ranked_count: int) -> tuple[int, int]:
    """Return the node with `residue` in `node`'s column, or 0, and the rank after the column."""
    rank, matching_node = _get_column_rank(graph, node), 0
    while rank < ranked_count and graph.nodes[graph.order[rank]].column == graph.nodes[node].column:
        if graph.nodes[graph.order[rank]].residue == residue:
            matching_node = int64(graph.order[rank])
        rank += 1
    return matching_node, rank


@device_function
def _merge_new_nodes(graph: PoaGraph, ranked_count: int) -> None:
    """Merge the nodes from index `ranked_count` into the order, in place and from the back.

    On entry, the `rank` of each new node is the old rank before which it must be inserted.
    """
    old_rank = ranked_count
    for new_node in range(graph.counts[NODE_COUNT] - 1, ranked_count - 1, -1):
        insertion_rank, shift = int64(graph.nodes[new_node].rank), new_node - ranked_count + 1
        while old_rank > insertion_rank:
            old_rank -= 1
            moved = graph.order[np.uint64(old_rank + shift)] = graph.order[np.uint64(old_rank)]
            graph.nodes[moved].rank = old_rank + shift
        graph.order[old_rank + shift - 1] = new_node
        graph.nodes[new_node].rank = old_rank + shift - 1


@device_function(inline=False)
def add_aligned_read(graph: PoaGraph, residues: np.ndarray, path: np.ndarray) -> None:
    """Add a read's nodes and edges to the graph.

    On entry `path[i]` is the node that `residues[i]` is aligned to, or 0 for an insertion. On
    return it is the node that holds that residue.
    """
    ranked_count = graph.counts[NODE_COUNT]
    insertion_rank, position, previous_node = ranked_count, 0, SOURCE_NODE
    for index in range(len(path)):
        if path[index]:
            insertion_rank = _get_column_rank(graph, path[index])
            position = graph.nodes[path[index]].position - index
            break
    for index in range(len(path)):
        aligned_node, node = path[index], 0
        if aligned_node:
            position = graph.nodes[aligned_node].position
            node, insertion_rank = _find_in_column(
                graph, aligned_node, residues[index], ranked_count
            )
        if not node:
            node = graph.counts[NODE_COUNT]
            graph.counts[NODE_COUNT] += 1
            record = graph.nodes[node]
            record.residue, record.first_edge, record.end_count = residues[index], 0, 0
            record.rank, record.position = insertion_rank, position
            record.column = graph.nodes[aligned_node].column if aligned_node else node
        _increment_edge(graph, previous_node, node, 1)
        path[index] = previous_node = node
        position += 1
    graph.nodes[previous_node].end_count += 1
    _merge_new_nodes(graph, ranked_count)


@kernel
def reweight_edges(
    graph: PoaGraph, paths: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> None:
    """Replace read counts by quality weights. A read adds the lower weight of an edge's two ends.

    Read r visits the nodes `paths[offsets[r]:offsets[r + 1]]`; `weights` is parallel to `paths`.
    """
    for edge_index in range(graph.counts[EDGE_COUNT]):
        graph.edges[edge_index].weight = 0
    for node in range(graph.counts[NODE_COUNT]):
        graph.nodes[node].end_count = 0
    for read in range(len(offsets) - 1):
        start, stop, previous_node = offsets[read], offsets[read + 1], SOURCE_NODE
        for step in range(start, stop):
            weight = min(weights[step], weights[max(step - 1, start)])
            _increment_edge(graph, previous_node, int64(paths[step]), int64(weight))
            previous_node = int64(paths[step])
        if start < stop:
            graph.nodes[previous_node].end_count += weights[stop - 1]
