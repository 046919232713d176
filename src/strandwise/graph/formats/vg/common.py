"""A bounds-checked byte reader, and graph construction from vg's integer node IDs."""

from dataclasses import replace
from typing import Literal

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, take_rows
from strandwise.errors import InputError
from strandwise.graph.model.sequence_graph import Graph, Links, Paths, format_node_ids

_UPPER_CASE = np.frombuffer(bytes(range(256)).upper(), np.uint8)


class ByteReader:
    """Reads a file's content sequentially. Every size is checked against the remaining bytes."""

    def __init__(self, content: bytearray, source: str, encoding: str) -> None:
        self.content, self.data = content, np.frombuffer(content, np.uint8)
        self.source, self.encoding, self.offset = source, encoding, 0

    @property
    def remaining_size(self) -> int:
        return len(self.content) - self.offset

    def make_error(self, offset: int | None = None) -> InputError:
        """Return the error for malformed content at `offset`, by default the current offset."""
        return InputError(
            f"{self.source}, byte {self.offset if offset is None else offset:,}: this .vg file "
            f"({self.encoding}) is truncated or corrupt; copy or write it again"
        )

    def require_valid(self, condition: object) -> None:
        if not condition:
            raise self.make_error()

    def skip_bytes(self, size: int) -> int:
        """Advance by `size` bytes, and return the previous offset."""
        self.require_valid(size <= self.remaining_size)
        self.offset += size
        return self.offset - size

    def read_bytes(self, size: int) -> bytearray:
        return self.content[self.skip_bytes(size) : self.offset]

    def read_uint64(self, byte_order: Literal["big", "little"] = "little") -> int:
        return int.from_bytes(self.read_bytes(8), byte_order)


def build_graph_from_ids(
    source: str,
    ids: np.ndarray,
    sequences: RaggedArray,
    edges: np.ndarray,
    paths: Paths,
    overlaps: np.ndarray | None = None,
) -> Graph:
    """Build a graph with its nodes sorted by ID.

    `edges` ([edge, 2]) and the steps of `paths` hold `2 * ID + is_reverse`.
    """

    def make_error(message: str) -> InputError:
        return InputError(f"{source}: {message}; check the file with vg validate")

    if not len(ids):
        raise InputError(f"{source}: no nodes; expected a GFA or .vg graph")
    if not 0 <= ids.min() <= ids.max() < 2**62:
        raise make_error("a node ID is outside the range 0 to 2^62")
    unique_ids, first_records, nodes = np.unique(ids, return_index=True, return_inverse=True)
    if len(unique_ids) < len(ids):
        # A Protobuf graph is the union of its messages, which may repeat a node.
        for record in np.flatnonzero(first_records[nodes] != np.arange(len(ids))).tolist():
            if sequences[record] != sequences[first_records[nodes[record]]]:
                raise make_error(f"node {ids[record]} has two different sequences")
    sequences = take_rows(sequences, first_records)
    for node in np.flatnonzero(np.diff(sequences.offsets) == 0)[:1]:
        raise make_error(f"node {unique_ids[node]} has no sequence")
    is_dense = unique_ids[-1] - unique_ids[0] < len(unique_ids)

    def renumber_handles(handles: np.ndarray, referrer: str) -> np.ndarray:
        node_ids = handles >> 1
        indices = node_ids - unique_ids[0] if is_dense else np.searchsorted(unique_ids, node_ids)
        for node_id in node_ids[unique_ids.take(indices, mode="clip") != node_ids][:1]:
            raise make_error(f"{referrer} refers to node {node_id}, which is missing")
        return (2 * indices + (handles & 1)).astype(np.int32)

    edges = renumber_handles(edges, "an edge")
    return Graph(
        format_node_ids(unique_ids),
        RaggedArray(_UPPER_CASE[sequences.data], sequences.offsets),
        Links.from_edges(len(unique_ids), edges[:, 0], edges[:, 1], overlaps),
        replace(paths, steps=renumber_handles(paths.steps, "a path")),
        source=source,
    )
