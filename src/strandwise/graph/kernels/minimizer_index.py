"""The minimizer index as kernels take it, and the kernels that build it."""

from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.graph_arrays import GraphArrays, get_node_length
from strandwise.graph.kernels.minimizers import (
    AMBIGUOUS_BASE,
    WINDOW_SIZE,
    compute_index_key,
    find_minimizers,
)
from strandwise.simd import Lanes, kernel

NO_COLUMN = 0xFFFFFFFF  # separates runs of columns
LINEAR_SCAN_LENGTH = 4  # this many entries may be read from any bucket; `entries` is padded for it
COMPONENT_SPACING = 1 << 20  # between the coordinates of unconnected parts of the graph


class MinimizerIndex(NamedTuple):
    """The column at which each minimizer ends, and a linear coordinate for chaining."""

    entries: np.ndarray  # sorted uint64: key << 32 | column
    bucket_offsets: np.ndarray  # the first entry for each value of key >> bucket_shift
    bucket_shift: int
    code_bases: np.ndarray  # (alphabet size,) 0 to 3, or AMBIGUOUS_BASE
    node_starts: np.ndarray  # (nodes + 1,)
    sampled_node_index: np.ndarray  # for `find_interval_at_column`
    node_coordinates: np.ndarray  # (nodes,) the longest walk to the node, without back edges


@kernel
def collect_index_entries(
    lanes: Lanes,
    graph_codes: np.ndarray,
    code_bases: np.ndarray,
    columns: np.ndarray,
    last_keys: np.ndarray,
    bases: np.ndarray,
    scratch: np.ndarray,
    entries: np.ndarray,
) -> int:
    """Write an entry for each minimizer along `columns`, and return their count.

    `last_keys` (graph columns,) holds 16 bits of each column's latest key, which filters out most
    duplicates. `bases`, `entries` and the 3 rows of `scratch` are sized for `find_minimizers`.
    """
    for index, column in enumerate(columns):
        bases[index] = AMBIGUOUS_BASE if column == NO_COLUMN else code_bases[graph_codes[column]]
    hashes, ends = lanes.buffer(scratch[0]), lanes.buffer(scratch[2])
    minimizer_count = find_minimizers(
        lanes, lanes.buffer(bases), len(columns), hashes, lanes.buffer(scratch[1]), ends
    )
    entry_count = 0
    for index in range(minimizer_count):
        key, column = compute_index_key(hashes[WINDOW_SIZE + ends[index]]), columns[ends[index]]
        if last_keys[column] != key >> 16 | 1:
            last_keys[column] = key >> 16 | 1
            entries[entry_count] = np.uint64(key) << np.uint64(32) | np.uint64(column)
            entry_count += 1
    return entry_count


@kernel
def compute_node_coordinates(graph: GraphArrays, coordinates: np.ndarray) -> None:
    """C[n] = max of C[p] + length(p) over predecessors p < n; without any, beyond all earlier C."""
    max_coordinate = 0
    for node in range(len(coordinates)):
        coordinate = -1
        for edge in range(graph.predecessor_offsets[node], graph.predecessor_offsets[node + 1]):
            predecessor = graph.predecessors[edge]
            if predecessor < node:
                end = coordinates[predecessor] + get_node_length(graph, predecessor)
                coordinate = max(coordinate, end)
        coordinates[node] = max_coordinate + COMPONENT_SPACING if coordinate < 0 else coordinate
        max_coordinate = max(max_coordinate, coordinates[node])
