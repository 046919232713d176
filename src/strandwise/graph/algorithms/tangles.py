"""Tangles: regions of a graph that branch so densely that their walks spell almost any sequence."""

import numpy as np

from strandwise.columns.ragged_array import expand_row_indices
from strandwise.graph.kernels.graph_arrays import MAX_NODE_LENGTH
from strandwise.graph.kernels.topological_order import sort_topologically
from strandwise.graph.kernels.walk_counts import count_discounted_walks
from strandwise.graph.model.linearized_graph import LinearizedGraph, build_adjacency

# A walk counts exp(-MAX_WALK_ENTROPY * length), so the count through a node is large only where the
# number of walks grows by more than this many nats per column. Smoothed HLA graphs stay below it.
MAX_WALK_ENTROPY = 0.2
MIN_TANGLE_WALK_COUNT = 1e4


def find_tangles(graph: LinearizedGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes that lie in tangles, in ascending order, and the tangle ID of each.

    A tangle is a connected set of nodes, cyclic or not, through which the discounted walk count is
    at least `MIN_TANGLE_WALK_COUNT`.
    """
    arrays = graph.arrays
    lengths = np.arange(MAX_NODE_LENGTH + 1, dtype=np.float32)
    discounts = np.exp(-MAX_WALK_ENTROPY * lengths)[np.diff(arrays.starts)]
    max_count = 2 * MIN_TANGLE_WALK_COUNT  # limits how far a tangle's count spreads beyond it
    incoming, outgoing = np.ones((2, graph.node_count), np.float32)
    for offsets, neighbors, step, counts in (
        (arrays.predecessor_offsets, arrays.predecessors, 1, incoming),
        (arrays.successor_offsets, arrays.successors, -1, outgoing),
    ):
        count_discounted_walks(
            offsets, neighbors, discounts, graph.components, step, max_count, counts
        )
    nodes = np.flatnonzero(incoming * discounts * outgoing >= MIN_TANGLE_WALK_COUNT)
    tangle_ids = np.zeros(len(nodes), np.int32)
    if len(nodes):
        subgraph, _ = graph.extract_subgraph(nodes)
        ends = expand_row_indices(subgraph.successor_offsets), subgraph.successors
        undirected = build_adjacency(len(nodes), np.concatenate(ends), np.concatenate(ends[::-1]))
        order, component_starts = sort_topologically(*undirected)
        tangle_ids[order] = component_starts
    return nodes, tangle_ids
