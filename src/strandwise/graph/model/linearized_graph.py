"""A graph as alignment sees it: directed, in near-topological order, with a column per residue."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from strandwise.columns.ragged_array import compute_offsets, expand_ranges, expand_row_indices
from strandwise.graph.kernels.graph_arrays import COLUMN_SAMPLE_BITS, GraphArrays, SegmentSlices


def build_sampled_index(starts: np.ndarray) -> np.ndarray:
    """Return the interval of `starts` that contains every `2**COLUMN_SAMPLE_BITS`-th column."""
    sample_counts = np.diff(-(-starts >> COLUMN_SAMPLE_BITS))
    return np.repeat(np.arange(len(sample_counts), dtype=np.int32), sample_counts)


def build_adjacency(
    node_count: int, sources: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Convert an edge list to CSR offsets and sorted targets."""
    keys = sources.astype(np.int64) << 32 | targets
    keys.sort()
    return compute_offsets(np.bincount(sources, minlength=node_count)), keys.astype(np.int32)


def build_graph_arrays(
    codes: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    is_source: np.ndarray,
) -> GraphArrays:
    """Build the kernel's graph from the edges `sources[n]` -> `targets[n]`."""
    predecessors = build_adjacency(len(is_source), targets, sources)
    successors = build_adjacency(len(is_source), sources, targets)
    return GraphArrays(codes, starts, *predecessors, *successors, is_source)


@dataclass(frozen=True, eq=False)
class LinearizedGraph:
    """Both orientations of every segment, so that one pass covers both strands and inversions.

    Attributes:
        arrays: The nodes, which are unbranched runs of at most `MAX_NODE_LENGTH` columns.
        components: For each node, the first node of its strongly connected component.
        slices: The map from columns to the segments of the input graph.
    """

    arrays: GraphArrays
    components: np.ndarray
    slices: SegmentSlices

    @property
    def column_count(self) -> int:
        return len(self.arrays.codes)

    @property
    def node_count(self) -> int:
        return len(self.components)

    @cached_property
    def reversed_arrays(self) -> GraphArrays:
        """The graph with its columns and edges reversed, for extending towards a read's start."""
        arrays, last_node = self.arrays, np.int32(self.node_count - 1)
        return GraphArrays(
            arrays.codes[::-1].copy(),
            self.column_count - arrays.starts[::-1],
            len(arrays.successors) - arrays.successor_offsets[::-1],
            last_node - arrays.successors[::-1],
            len(arrays.predecessors) - arrays.predecessor_offsets[::-1],
            last_node - arrays.predecessors[::-1],
            arrays.is_source[::-1].copy(),
        )

    def get_node_lengths(self, nodes: np.ndarray) -> np.ndarray:
        return self.arrays.starts[nodes + 1] - self.arrays.starts[nodes]

    def find_nodes(self, columns: np.ndarray) -> np.ndarray:
        """Return the node that contains each column."""
        return np.searchsorted(self.arrays.starts, columns, "right") - 1

    def extract_subgraph(self, nodes: np.ndarray) -> tuple[GraphArrays, np.ndarray]:
        """Return the subgraph of the ascending `nodes`, and supersets of its strong components."""
        arrays, lengths = self.arrays, self.get_node_lengths(nodes)
        degrees = arrays.successor_offsets[nodes + 1] - arrays.successor_offsets[nodes]
        targets = arrays.successors[expand_ranges(arrays.successor_offsets[nodes], degrees)]
        is_inside = np.isin(targets, nodes)
        subgraph = build_graph_arrays(
            arrays.codes[expand_ranges(arrays.starts[nodes], lengths)],
            compute_offsets(lengths),
            expand_row_indices(compute_offsets(degrees))[is_inside],
            np.searchsorted(nodes, targets[is_inside]),
            arrays.is_source[nodes],
        )
        return subgraph, np.searchsorted(nodes, self.components[nodes]).astype(np.int32)

    def isolate_nodes(self, nodes: np.ndarray) -> "LinearizedGraph":
        """Return the graph without the edges of `nodes`. Node and column indices do not change."""
        arrays = self.arrays
        sources, targets = expand_row_indices(arrays.successor_offsets), arrays.successors
        keep = ~(np.isin(sources, nodes) | np.isin(targets, nodes))
        arrays = build_graph_arrays(
            arrays.codes, arrays.starts, sources[keep], targets[keep], arrays.is_source
        )
        return LinearizedGraph(arrays, self.components, self.slices)
