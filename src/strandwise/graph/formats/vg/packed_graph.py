"""Reader for libbdsg's PackedGraph: linked lists inside bit-packed, little-endian vectors.

Deleted records remain in the vectors, so nodes, edges and steps are found by following the lists.
"""

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets, gather_ranges
from strandwise.graph.formats.vg.common import ByteReader, build_graph_from_ids
from strandwise.graph.kernels.vg_decoding import traverse_linked_lists, unpack_integers
from strandwise.graph.model.sequence_graph import Graph, Paths

MAGIC = b"\xb7\x9e\xf7\x5d"
_BASES = np.frombuffer(b"ACGTN", np.uint8)
_PATH_MEMBERSHIP_VECTORS, _TRAILING_COUNTERS = 4, 6


class _PackedReader(ByteReader):
    """Reads libbdsg's containers as int64 arrays, and indexes them with bounds checks."""

    def read_vector(self) -> np.ndarray:
        length, bit_count, bit_width = self.read_uint64(), self.read_uint64(), self.read_bytes(1)[0]
        self.require_valid(0 < bit_width <= 64 and length * bit_width <= bit_count)
        start = self.skip_bytes(-(-bit_count // 64) * 8)
        values = np.empty(length, np.int64)
        unpack_integers(self.data, start, bit_width, values)
        return values

    def read_paged_vector(self) -> np.ndarray:
        """Decode differences from each page's anchor. Every fifth code is a negative difference."""
        length, page_size, anchors = self.read_uint64(), self.read_uint64(), self.read_vector()
        pages = [self.read_vector() for _ in anchors]
        self.require_valid(all(len(page) == page_size for page in pages))
        self.require_valid(length <= len(pages) * page_size)
        if not length:
            return np.zeros(0, np.int64)
        codes = np.stack(pages)
        quotients = codes // 5
        differences = np.where(codes == 5 * quotients, -quotients, codes - quotients - 1)
        return ((anchors[:, None] + differences) * (codes != 0)).ravel()[:length]

    def read_robust_paged_vector(self) -> np.ndarray:
        """Read a paged vector whose first page is stored as a plain vector."""
        return np.concatenate([self.read_vector(), self.read_paged_vector()])

    def read_deque(self) -> np.ndarray:
        start, length, ring_buffer = self.read_uint64(), self.read_uint64(), self.read_vector()
        self.require_valid(start <= len(ring_buffer) and length <= len(ring_buffer))
        return np.roll(ring_buffer, -start)[:length]

    def take_values(self, values: np.ndarray, indices: np.ndarray) -> np.ndarray:
        self.require_valid(((indices >= 0) & (indices < len(values))).all())
        return values[indices]

    def take_ranges(self, data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> RaggedArray:
        self.require_valid(((starts >= 0) & (lengths >= 0) & (lengths <= len(data) - starts)).all())
        self.require_valid(lengths.sum() <= len(data))
        return gather_ranges(data, starts, lengths)

    def traverse_lists(
        self, heads: np.ndarray, next_records: np.ndarray, last_record: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the 0-based records of the linked lists, concatenated, and each list's length."""
        lengths, records = np.empty(len(heads), np.int64), np.empty(len(next_records), np.int64)
        self.require_valid(
            traverse_linked_lists(heads.copy(), next_records.copy(), last_record, lengths, records)
        )
        return records[: lengths.sum()], lengths


def _read_paths(reader: _PackedReader) -> Paths:
    for _ in range(_PATH_MEMBERSHIP_VECTORS):
        reader.read_paged_vector()
    name_alphabet = np.frombuffer(reader.read_bytes(reader.read_uint64()), np.uint8)
    name_bytes = reader.take_values(name_alphabet, reader.read_vector())
    name_starts, name_lengths = reader.read_paged_vector(), reader.read_vector()
    is_live, _ = reader.read_vector() == 0, reader.read_vector()  # deletion and circularity flags
    first_steps, last_steps = reader.read_paged_vector(), reader.read_paged_vector()
    reader.read_vector()  # the number of deleted steps
    path_columns = name_starts, name_lengths, is_live, first_steps, last_steps
    reader.require_valid(len(set(map(len, path_columns))) == 1)
    steps = []
    for index in range(len(is_live)):
        step_links, handles = reader.read_robust_paged_vector(), reader.read_robust_paged_vector()
        if is_live[index]:
            head = first_steps[index : index + 1]
            records, _ = reader.traverse_lists(head, step_links[1::2], last_steps[index])
            steps.append(reader.take_values(handles, records))
    reader.skip_bytes(8 * _TRAILING_COUNTERS)
    names = reader.take_ranges(name_bytes, name_starts[is_live], name_lengths[is_live])
    return Paths(
        tuple(names[index] for index in range(len(names))),
        np.concatenate([np.zeros(0, np.int64), *steps]),
        compute_offsets(np.array(list(map(len, steps)), np.int64)),
    )


def read_packed_graph(content: bytearray, source: str, with_paths: bool) -> Graph:
    """Decode `content`, which starts with MAGIC. `source` names the file in error messages."""
    reader = _PackedReader(content, source, "PackedGraph")
    reader.skip_bytes(len(MAGIC) + 8)  # the maximum node ID
    min_id, edge_heads = reader.read_uint64(), reader.read_paged_vector()
    starts, lengths = reader.read_paged_vector(), reader.read_vector()
    edge_records, records_by_id = reader.read_paged_vector(), reader.read_deque()
    bases = reader.take_values(_BASES, reader.read_vector())
    id_offsets = np.flatnonzero(records_by_id)
    reader.require_valid(min_id < 2**62 or not len(id_offsets))
    ids, records = id_offsets + min(min_id, 2**62), records_by_id[id_offsets] - 1
    starts, lengths = reader.take_values(starts, records), reader.take_values(lengths, records)
    sequences = reader.take_ranges(bases, starts, lengths)
    # A node record has two edge lists, of which the first follows its reverse orientation.
    heads = reader.take_values(edge_heads, (2 * records[:, None] + [0, 1]).ravel())
    live_edges, degrees = reader.traverse_lists(heads, edge_records[1::2])
    sources = np.repeat(2 * ids[:, None] + [1, 0], degrees)
    edges = np.stack([sources, edge_records[::2][live_edges]], 1)
    paths = _read_paths(reader) if with_paths else Paths()
    return build_graph_from_ids(source, ids, sequences, edges, paths)
