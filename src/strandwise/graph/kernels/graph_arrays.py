"""The linearized graph as kernels take it. Each column is one residue of an oriented segment."""

from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.integer_casts import to_int64
from strandwise.simd import Lanes, device_function, kernel

MAX_NODE_LENGTH = 64
COLUMN_SAMPLE_BITS = 4  # a sampled index has one entry for every 2**4 columns


class GraphArrays(NamedTuple):
    """A directed graph in near-topological order, with sorted CSR adjacency lists."""

    codes: np.ndarray  # (columns,) uint8 residue codes
    starts: np.ndarray  # (nodes + 1,): node n has columns starts[n]:starts[n + 1]
    predecessor_offsets: np.ndarray  # (nodes + 1,)
    predecessors: np.ndarray  # (edges,) int32
    successor_offsets: np.ndarray  # (nodes + 1,)
    successors: np.ndarray  # (edges,) int32
    is_source: np.ndarray  # (nodes,) uint8: 1 where a global alignment may start


class SegmentSlices(NamedTuple):
    """The map from columns back to the segments of the input graph.

    An oriented segment (a handle) is sliced at each offset where an overlapping link enters it.
    A link that overlaps its whole target is replaced by bypass links to the target's successors.
    """

    starts: np.ndarray  # (slices + 1,): slice n has columns starts[n]:starts[n + 1]
    handles: np.ndarray  # (slices,)
    offsets: np.ndarray  # (slices,) offset of the slice in its handle
    sampled_index: np.ndarray  # for `find_interval_at_column`
    bypass_keys: np.ndarray  # (bypasses,) sorted: source handle << 32 | target slice
    bypass_offsets: np.ndarray  # (bypasses + 1,) into `bypassed_handles`
    bypassed_handles: np.ndarray


@device_function
def get_graph_buffers(lanes: Lanes, graph: GraphArrays) -> GraphArrays:
    """Return `graph` with each array converted to a raw buffer."""
    return GraphArrays(
        lanes.buffer(graph.codes),
        lanes.buffer(graph.starts),
        lanes.buffer(graph.predecessor_offsets),
        lanes.buffer(graph.predecessors),
        lanes.buffer(graph.successor_offsets),
        lanes.buffer(graph.successors),
        lanes.buffer(graph.is_source),
    )


@device_function
def get_node_length(graph: GraphArrays, node: int) -> int:
    return graph.starts[node + 1] - graph.starts[node]


@device_function
def find_interval_at_column(column: int, starts: np.ndarray, sampled_index: np.ndarray) -> int:
    """Return the node or slice n with `starts[n] <= column < starts[n + 1]`."""
    interval = to_int64(sampled_index[column >> COLUMN_SAMPLE_BITS])
    while starts[interval + 1] <= column:
        interval += 1
    return interval


@kernel
def copy_slice_residues(
    residues: np.ndarray,
    segment_offsets: np.ndarray,
    complement: np.ndarray,
    slices: SegmentSlices,
    codes: np.ndarray,
) -> None:
    """Fill `codes` (columns,) from the forward `residues`, complementing reverse handles."""
    for index, handle in enumerate(slices.handles):
        start, offset = slices.starts[index], slices.offsets[index]
        length = slices.starts[index + 1] - start
        if handle & 1:
            last = segment_offsets[(handle >> 1) + 1] - 1 - offset
            for position in range(length):
                codes[start + position] = complement[residues[last - position]]
        else:
            first = segment_offsets[handle >> 1] + offset
            for position in range(length):
                codes[start + position] = residues[first + position]
