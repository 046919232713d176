"""Reader for libbdsg's HashGraph: one record for each node, in big-endian 64-bit integers."""

import numpy as np

from strandwise.columns.ragged_array import compute_offsets, gather_ranges
from strandwise.graph.formats.vg.common import ByteReader, build_graph_from_ids
from strandwise.graph.kernels.vg_decoding import scan_hash_graph_nodes
from strandwise.graph.model.sequence_graph import Graph, Paths
from strandwise.io import ENCODING_ERRORS

MAGIC = b"(MO8"
_MIN_NODE_RECORD_BYTES = 32


def _read_paths(reader: ByteReader) -> Paths:
    names, steps, step_counts = [], bytearray(), []
    for _ in range(reader.read_uint64("big")):
        reader.skip_bytes(1 + 8)  # the circularity flag and the path ID
        names.append(reader.read_bytes(reader.read_uint64("big")).decode("utf-8", ENCODING_ERRORS))
        step_counts.append(reader.read_uint64("big"))
        steps += reader.read_bytes(8 * step_counts[-1])
    offsets = compute_offsets(np.array(step_counts, np.int64))
    return Paths(tuple(names), np.frombuffer(steps, ">i8"), offsets)


def read_hash_graph(content: bytearray, source: str, with_paths: bool) -> Graph:
    """Decode `content`, which starts with MAGIC. `source` names the file in error messages."""
    reader = ByteReader(content, source, "HashGraph")
    reader.skip_bytes(len(MAGIC) + 3 * 8)  # the maximum and minimum node ID, and the next path ID
    node_count = reader.read_uint64("big")
    reader.require_valid(node_count * _MIN_NODE_RECORD_BYTES <= reader.remaining_size)
    ids, spans = np.empty(node_count, np.int64), np.empty((2, node_count, 3), np.int64)
    reader.offset = scan_hash_graph_nodes(reader.data, reader.offset, ids, spans)
    if reader.offset < 0:
        raise reader.make_error(~reader.offset)
    starts, sizes = spans
    sequences = gather_ranges(reader.data, starts[:, 0], sizes[:, 0])
    target_bytes = gather_ranges(reader.data, starts[:, 1:].ravel(), sizes[:, 1:].ravel()).data
    sources = np.repeat(2 * ids[:, None] + [1, 0], sizes[:, 1:].ravel() // 8)
    edges = np.stack([sources, target_bytes.view(">i8")], 1)
    paths = _read_paths(reader)
    return build_graph_from_ids(source, ids, sequences, edges, paths if with_paths else Paths())
