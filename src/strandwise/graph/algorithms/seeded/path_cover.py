"""The walks along which minimizers are taken: the haplotypes, then covers of the remaining edges.

Haplotypes mostly repeat each other, so a node is visited again only in a new context.
"""

from collections.abc import Iterator

import numpy as np

from strandwise.graph.kernels.graph_arrays import MAX_NODE_LENGTH, GraphArrays
from strandwise.graph.kernels.minimizers import WINDOW_OVERHANG
from strandwise.graph.kernels.path_cover import (
    CHUNK_STEPS,
    CONTEXTS_PER_NODE,
    CoverState,
    cover_edges,
    expand_handles,
    list_new_columns,
)
from strandwise.graph.model.linearized_graph import LinearizedGraph
from strandwise.graph.model.sequence_graph import Graph
from strandwise.simd import Lanes

COVER_COUNT = 3  # each cover takes different branches, so variants occur in several combinations


def _iter_haplotype_walks(graph: Graph, linearized: LinearizedGraph) -> Iterator[np.ndarray]:
    """Yield both strands of the concatenated paths, as nodes. A false join only adds seeds."""
    slices, steps = linearized.slices, graph.paths.steps
    if graph.links.overlaps.any():  # a step would not be a range of whole nodes
        return
    first_nodes = np.searchsorted(linearized.arrays.starts, slices.starts).astype(np.int32)
    node_ranges = np.zeros((2 * len(graph), 2), np.int32)
    node_ranges[slices.handles, 0] = first_nodes[:-1]
    node_ranges[slices.handles, 1] = first_nodes[1:]
    node_counts = node_ranges[:, 1] - node_ranges[:, 0]
    for start in range(0, len(steps), CHUNK_STEPS):
        forward = steps[start : start + CHUNK_STEPS + WINDOW_OVERHANG]
        for handles in (forward.copy(), forward[::-1] ^ 1):
            walk = np.empty(node_counts[handles].sum(), np.int32)
            expand_handles(handles, node_ranges, walk)
            yield walk


def _iter_cover_walks(graph: GraphArrays, is_edge_covered: np.ndarray) -> Iterator[np.ndarray]:
    for cover, edge_mask in enumerate([is_edge_covered.copy() for _ in range(COVER_COUNT)]):
        node = 0
        while node < len(graph.is_source):
            walk = np.empty(CHUNK_STEPS + 4 * WINDOW_OVERHANG, np.int32)
            node, count = cover_edges(Lanes(np.uint32), graph, edge_mask, cover << 32, node, walk)
            yield walk[:count]


def iter_column_runs(graph: Graph, linearized: LinearizedGraph) -> Iterator[np.ndarray]:
    """Yield runs of columns, separated by NO_COLUMN, that contain every window of the walks."""
    arrays, lanes = linearized.arrays, Lanes(np.uint32)
    state = CoverState(
        np.zeros(CONTEXTS_PER_NODE * linearized.node_count, np.int32),
        np.zeros(len(arrays.successors), bool),
    )
    columns = np.empty((CHUNK_STEPS + WINDOW_OVERHANG) * (MAX_NODE_LENGTH + 1), np.uint32)
    # The covers are generated lazily, so they see the edges that the haplotypes have covered.
    cover_walks = _iter_cover_walks(arrays, state.is_edge_covered)
    for walks in (_iter_haplotype_walks(graph, linearized), cover_walks):
        for walk in walks:
            for start in range(0, len(walk), CHUNK_STEPS):
                chunk = walk[start : start + CHUNK_STEPS + WINDOW_OVERHANG]
                yield columns[: list_new_columns(lanes, arrays, chunk, state, columns)]
