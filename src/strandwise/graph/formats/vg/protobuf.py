"""Reader for vg's stream of Protobuf messages, which decodes one field of all messages at a time.

The `protobuf` library needs a Python object for each node, edge and step. Version 7.37 (upb) took
52 ms of CPU time to decode a graph of 24,431 nodes and one path into arrays. This module took 14 ms
to decode it and build the graph, and the ratio was 3.3 to 3.7 on three files.
"""

from typing import NamedTuple

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets, gather_ranges
from strandwise.errors import InputError
from strandwise.graph.formats.vg.common import ByteReader, build_graph_from_ids
from strandwise.graph.kernels.vg_decoding import LENGTH_DELIMITED, VARINT, find_protobuf_fields
from strandwise.graph.model.sequence_graph import Graph, Paths

_MAX_TAG_LENGTH = 25
# Field numbers in vg's schema, as MESSAGE_FIELD.
_GRAPH_NODE, _GRAPH_EDGE, _GRAPH_PATH = 1, 2, 3
_NODE_SEQUENCE, _NODE_ID = 1, 3
_EDGE_FROM, _EDGE_TO, _EDGE_FROM_START, _EDGE_TO_END, _EDGE_OVERLAP = 1, 2, 3, 4, 5
_PATH_NAME, _PATH_MAPPING = 1, 2
_MAPPING_POSITION, _MAPPING_RANK = 1, 5
_POSITION_NODE_ID, _POSITION_IS_REVERSE = 1, 4


class MessageArray(NamedTuple):
    """Messages of one type: message n is the `sizes[n]` bytes of the file from `starts[n]`."""

    reader: ByteReader
    starts: np.ndarray
    sizes: np.ndarray

    def _find_fields(self, key: int, capacity: int) -> np.ndarray:
        fields = np.empty((3, capacity), np.int64)
        count = find_protobuf_fields(self.reader.data, self.starts, self.sizes, key, fields)
        if count < 0:
            raise self.reader.make_error(~count)
        return fields[:, :count] if count <= capacity else self._find_fields(key, count)

    def _find_last_fields(self, key: int) -> np.ndarray:
        """Return the value and size of each message's last such field; zeros if it is absent."""
        message_indices, values, sizes = self._find_fields(key, len(self.starts))
        columns = np.zeros((2, len(self.starts)), np.int64)
        columns[0, message_indices], columns[1, message_indices] = values, sizes
        return columns

    def get_integers(self, field_number: int) -> np.ndarray:
        return self._find_last_fields(8 * field_number + VARINT)[0]

    def get_handles(self, id_field: int, is_reverse_field: int) -> np.ndarray:
        return 2 * self.get_integers(id_field) + (self.get_integers(is_reverse_field) != 0)

    def get_submessages(self, field_number: int) -> "MessageArray":
        starts, sizes = self._find_last_fields(8 * field_number + LENGTH_DELIMITED)
        return MessageArray(self.reader, starts, sizes)

    def get_repeated(self, field_number: int) -> tuple["MessageArray", np.ndarray]:
        """Return the items of a repeated field, and the index of each item's parent message."""
        parents, starts, sizes = self._find_fields(8 * field_number + LENGTH_DELIMITED, 0)
        return MessageArray(self.reader, starts, sizes), parents

    def get_bytes(self) -> RaggedArray:
        return gather_ranges(self.reader.data, self.starts, self.sizes)


def _read_varint(reader: ByteReader) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = reader.read_bytes(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise reader.make_error()


def split_stream(content: bytearray, source: str) -> tuple[str, MessageArray]:
    """Return the stream's type tag, which is VG if it has none, and its messages."""
    reader = ByteReader(content, source, "Protobuf")
    tag, starts, sizes = "VG", list[int](), list[int]()
    while reader.remaining_size:
        item_count = _read_varint(reader)
        reader.require_valid(0 < item_count <= reader.remaining_size or (not item_count and starts))
        for item in range(item_count):
            size = _read_varint(reader)
            start = reader.skip_bytes(size)
            if item == 0 and size <= _MAX_TAG_LENGTH and content[start : start + size].isalnum():
                tag = content[start : start + size].decode()
                if tag not in ("VG", "PackedGraph", "HashGraph"):
                    raise InputError(
                        f"{source}: vg's {tag} format is not a supported graph format; convert "
                        "the graph to GFA with vg convert -f"
                    )
            else:
                starts.append(start)
                sizes.append(size)
    return tag, MessageArray(reader, np.array(starts, np.int64), np.array(sizes, np.int64))


def _decode_paths(graphs: MessageArray) -> Paths:
    """Join the Path messages that share a name, and sort each path's steps by rank."""
    fragments, _ = graphs.get_repeated(_GRAPH_PATH)
    names, path_indices = fragments.get_submessages(_PATH_NAME).get_bytes(), dict[str, int]()
    fragment_paths = [
        path_indices.setdefault(names[i], len(path_indices)) for i in range(len(names))
    ]
    mappings, step_fragments = fragments.get_repeated(_PATH_MAPPING)
    step_paths = np.array(fragment_paths, np.int64)[step_fragments]
    positions = mappings.get_submessages(_MAPPING_POSITION)
    steps = positions.get_handles(_POSITION_NODE_ID, _POSITION_IS_REVERSE)
    ranks = mappings.get_integers(_MAPPING_RANK)
    order = np.lexsort((ranks, step_paths))
    # Messages that cover the same region of a graph repeat its steps.
    is_same_rank = (np.diff(ranks[order], prepend=0) == 0) & (ranks[order] != 0)
    order = order[~(is_same_rank & (np.diff(step_paths[order], prepend=-1) == 0))]
    step_counts = np.bincount(step_paths[order], minlength=len(path_indices))
    return Paths(tuple(path_indices), steps[order], compute_offsets(step_counts))


def decode_graph_messages(graphs: MessageArray, with_paths: bool) -> Graph:
    """Return the union of the Graph messages."""
    (nodes, _), (edges, _) = graphs.get_repeated(_GRAPH_NODE), graphs.get_repeated(_GRAPH_EDGE)
    overlaps = edges.get_integers(_EDGE_OVERLAP)
    for start in edges.starts[(overlaps < 0) | (overlaps >= 2**31)][:1]:
        raise graphs.reader.make_error(start)
    sources = edges.get_handles(_EDGE_FROM, _EDGE_FROM_START)
    return build_graph_from_ids(
        graphs.reader.source,
        nodes.get_integers(_NODE_ID),
        nodes.get_submessages(_NODE_SEQUENCE).get_bytes(),
        np.stack([sources, edges.get_handles(_EDGE_TO, _EDGE_TO_END)], 1),
        _decode_paths(graphs) if with_paths else Paths(),
        overlaps,
    )
