"""Streaming reader for GFA 1.x and rGFA."""

import io
import logging
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets, gather_ranges, take_rows
from strandwise.errors import InputError
from strandwise.graph.kernels import gfa_parser as gfa_parser
from strandwise.graph.kernels.name_table import NameTable, grow_table
from strandwise.graph.model.sequence_graph import (
    MAX_NODE_COUNT,
    EdgeRecords,
    GfaAnnotations,
    Graph,
    Links,
    Paths,
    RgfaTags,
    Walk,
    compute_link_keys,
)
from strandwise.io.files import ENCODING_ERRORS
from strandwise.parallel import Progress
from strandwise.simd import Lanes

CHUNK_BYTES = 1 << 20
_PADDING_BYTES = 256  # after the text, so that vector loads stay inside the buffer
_RENUMBER_BLOCK_SIZE = 1 << 20

_ERROR_MESSAGES = {
    gfa_parser.GFA_VERSION_2: "GFA 2 is not supported; convert the file to GFA 1",
    gfa_parser.MISSING_FIELDS: "{record_type} line has too few fields; check for truncation",
    gfa_parser.MISSING_SEQUENCE: "segment {name} has no sequence; export the graph with sequences",
    gfa_parser.INVALID_ORIENTATION: "the orientations must be + or -; correct the line",
    gfa_parser.INVALID_OVERLAP: "the overlap must be * or a length such as 20M; correct the line",
    gfa_parser.GAPPED_OVERLAP: "the overlap has insertions or deletions; "
    "remove the graph's overlaps first, for example with GetBlunted",
    gfa_parser.INVALID_DISTANCE: "the jump distance must be * or an integer; correct the line",
    gfa_parser.INVALID_STEP: "steps must have the form a+,b- in a P line and >a<b in a W line; "
    "correct the line",
}


_logger = logging.getLogger("strandwise")


def _read_line_chunks(
    head: bytes, stream: io.BufferedReader, chunk_bytes: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield a reused buffer and the number of bytes at its start that form complete lines."""
    buffer, carried_size = bytearray(head) + bytes(chunk_bytes + _PADDING_BYTES), len(head)
    while True:
        if 2 * carried_size > len(buffer) - _PADDING_BYTES:
            buffer = buffer + bytes(len(buffer))
        size = carried_size + stream.readinto(memoryview(buffer)[carried_size:-_PADDING_BYTES])
        if size == carried_size:
            buffer[size : size + 2] = b"\n\n"
            yield np.frombuffer(buffer, np.uint8), size + 1
            return
        # A carriage return in the last byte may be the first half of CRLF.
        lines_end = (buffer.rfind(b"\n", 0, size) + 1) or (buffer.rfind(b"\r", 0, size - 1) + 1)
        yield np.frombuffer(buffer, np.uint8), lines_end
        carried_size = size - lines_end
        buffer[:carried_size] = buffer[lines_end:size]


def _allocate_chunk(size: int) -> gfa_parser.ParsedChunk:
    """Allocate for the worst case of `size` bytes of text. Untouched pages use no memory."""
    return gfa_parser.ParsedChunk(
        segments=np.empty((size // 6 + 1, 3), np.int64),
        residues=np.empty(size + _PADDING_BYTES, np.uint8),
        links=np.empty((size // 10 + 1, 3), np.int32),
        paths=np.empty((size // 4 + 1, 4), np.int64),
        steps=np.empty(size // 2 + 1, np.int32),
        rgfa_tags=np.empty((size // 12 + 1, 4), np.int64),
        annotations=np.empty((size // 2 + 1, 5), np.int64),
        annotation_bytes=np.empty(size + 1, np.uint8),
        counters=np.zeros(gfa_parser.LINE_NUMBER + 1, np.int64),
    )


def _split_fields(line: np.ndarray) -> list[str]:
    text = re.split("[\r\n]", str(line.data, "utf-8", ENCODING_ERRORS))[0].lstrip(" \t")
    fields = text.split("\t" if text[1:2] == "\t" else None)
    return [field.strip(" ") for field in fields if field.strip(" ")]


class _GfaReader:
    """Accumulates parsed chunks, then resolves segment names and builds the graph."""

    def __init__(self, source: str, with_paths: bool) -> None:
        self.source, self.with_paths = source, with_paths
        self.name_table = NameTable.allocate()
        self.chunk = _allocate_chunk(0)
        self.line_number = 1
        # A bytearray grows in place; concatenating arrays at the end would double peak memory.
        self.buffers = [bytearray() for _ in self.chunk[: gfa_parser.POSITION]]
        self.path_names: list[str] = []
        self.walks: dict[int, Walk] = {}

    def make_error(self, line_number: int, message: str) -> InputError:
        return InputError(f"{self.source}, line {line_number}: {message}")

    def parse_chunk(self, text: np.ndarray, size: int) -> None:
        if len(self.chunk.residues) < size + _PADDING_BYTES:
            self.chunk = _allocate_chunk(len(text))
        counters = self.chunk.counters
        counters[:], counters[gfa_parser.LINE_NUMBER] = 0, self.line_number
        while status := gfa_parser.parse_lines(
            Lanes(np.uint8), text, size, self.with_paths, self.name_table, self.chunk
        ):
            line_number = counters[gfa_parser.LINE_NUMBER]
            if status != gfa_parser.NAME_TABLE_FULL:
                fields = _split_fields(text[counters[gfa_parser.POSITION] :][:1000])
                record_type, name, *_ = *fields, "", ""
                message = _ERROR_MESSAGES[status].format(record_type=record_type, name=name)
                raise self.make_error(line_number, message)
            if self.name_table.size[0] > MAX_NODE_COUNT // 2:
                raise self.make_error(line_number, "more than 2^29 segments; split the graph")
            self.name_table = grow_table(self.name_table)
        self.line_number = counters[gfa_parser.LINE_NUMBER]
        for buffer, rows, row_count in zip(self.buffers, self.chunk, counters, strict=False):
            buffer += rows[:row_count].data
        for start, stop, _, line_number in self.chunk.paths[: counters[gfa_parser.PATHS]].tolist():
            self.add_path_name(_split_fields(text[start:stop]), line_number)

    def add_path_name(self, fields: list[str], line_number: int) -> None:
        """Record the fields that precede the steps of a P or W line."""
        if fields[0] == "P":
            self.path_names.append("".join(fields[1:2]))
            return
        if len(fields) != 6 or not all(re.fullmatch(r"\*|[0-9]{1,18}", x) for x in fields[4:]):
            message = "a W line needs sample, haplotype, contig, start, end and walk; correct it"
            raise self.make_error(line_number, message)
        start, end = (None if field == "*" else int(field) for field in fields[4:])
        walk = self.walks[len(self.path_names)] = Walk(fields[1], fields[2], fields[3], start, end)
        self.path_names.append(walk.name)

    def resolve_names(self, segments: np.ndarray, names: RaggedArray) -> np.ndarray:
        """Return the node index of each name ID. Every segment must have exactly one S line."""
        nodes, indices = np.full(len(names), -1, np.int32), np.arange(len(segments))
        nodes[segments[::-1, 0]] = indices[::-1]
        for name_id, _, line_number in segments[nodes[segments[:, 0]] != indices][:1]:
            first_line = segments[nodes[name_id], 2]
            message = f"segment {names[name_id]} is also on line {first_line}; rename one"
            raise self.make_error(line_number, message)
        line_numbers = self.name_table.line_numbers[: len(names)]  # 0 for an SN field
        for name_id in np.flatnonzero((nodes < 0) & (line_numbers > 0))[:1]:
            message = f"segment {names[name_id]} has no S line; add it, or check for truncation"
            raise self.make_error(line_numbers[name_id], message)
        return nodes

    def check_sequences(
        self, sequences: RaggedArray, segments: np.ndarray, names: RaggedArray
    ) -> None:
        """Reject the placeholder `*`, except as a stop codon in a protein's partial order graph."""
        is_placeholder = (sequences.data[sequences.offsets[:-1]] == ord("*")) & (
            segments[:, 1] == 1
        )
        if not is_placeholder.any():
            return
        if len(sequences.data) > len(segments) or set(sequences.data.tobytes()) <= set(b"ACGTUN*"):
            name_id, _, line_number = segments[is_placeholder.argmax()]
            message = _ERROR_MESSAGES[gfa_parser.MISSING_SEQUENCE].format(name=names[name_id])
            raise self.make_error(line_number, message)

    def build_graph(self) -> Graph:
        segments, residues, links, paths, steps, rgfa_tags, annotations, annotation_bytes = (
            np.frombuffer(buffer, template.dtype).reshape(-1, *template.shape[1:])
            for buffer, template in zip(self.buffers, self.chunk, strict=False)
        )
        name_offsets = self.name_table.offsets[: self.name_table.size[0] + 1].copy()
        names = RaggedArray(self.name_table.data[: name_offsets[-1]].copy(), name_offsets)
        nodes, node_count = self.resolve_names(segments, names), len(segments)
        if not node_count:
            raise InputError(f"{self.source}: no segments (S lines); expected a GFA or .vg graph")
        sequences = RaggedArray(residues, compute_offsets(segments[:, 1]))
        self.check_sequences(sequences, segments, names)
        stable_coordinates = (
            _build_rgfa_tags(rgfa_tags, nodes, names, node_count) if len(rgfa_tags) else None
        )
        if not np.array_equal(nodes, np.arange(node_count)):
            names = take_rows(names, segments[:, 0])
            handles = np.stack([2 * nodes, 2 * nodes + 1], 1).ravel()
            links[:, :2] = handles[links[:, :2]]
            for block in np.array_split(steps, len(steps) // _RENUMBER_BLOCK_SIZE + 1):
                block[:] = handles.take(block)
        graph = Graph(
            names,
            sequences,
            Links.from_edges(node_count, *links.T),
            Paths(tuple(self.path_names), steps, compute_offsets(paths[:, 2]), self.walks),
            stable_coordinates,
            self.source,
        )
        if links[:, 2].any():
            _report_conflicting_overlaps(graph, links)
        if len(annotations):
            graph = _attach_annotations(graph, annotations, annotation_bytes, nodes, paths[:, 3])
        return graph


def _report_conflicting_overlaps(graph: Graph, links: np.ndarray) -> None:
    """Warn of a link with two overlaps. A GAF path cannot distinguish them, so one is used."""
    keys = compute_link_keys(links[:, 0], links[:, 1])
    _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    used_overlaps = links[first_rows[inverse], 2]
    conflicts = np.flatnonzero(links[:, 2] != used_overlaps)
    if len(conflicts):
        source, target, overlap = links[conflicts[0]].tolist()
        _logger.warning(
            "%s: %d link(s) repeat with a different overlap; for %s%s, %dM is used and not %dM",
            *(
                graph.source,
                len(conflicts),
                graph.format_handle(source),
                graph.format_handle(target),
            ),
            *(used_overlaps[conflicts[0]], overlap),
        )


def _build_rgfa_tags(
    rows: np.ndarray, nodes: np.ndarray, names: RaggedArray, node_count: int
) -> RgfaTags:
    name_ids, sequence_indices = np.unique(rows[:, 1], return_inverse=True)
    columns = np.full((3, node_count), -1, np.int64)
    columns[:, nodes[rows[:, 0]]] = sequence_indices, rows[:, 2], rows[:, 3]
    return RgfaTags(tuple(names[name_id][len("\tSN:Z:") :] for name_id in name_ids), *columns)


def _attach_annotations(
    graph: Graph,
    rows: np.ndarray,
    text: np.ndarray,
    nodes: np.ndarray,
    path_line_numbers: np.ndarray,
) -> Graph:
    """Add the jumps, tags and other lines. `nodes` maps the parser's name IDs to node indices."""
    offsets = compute_offsets(rows[:, 4])

    def select_rows(annotation_type: int) -> tuple[np.ndarray, RaggedArray]:
        indices = np.flatnonzero(rows[:, 0] == annotation_type)
        return rows[indices, 1:4], gather_ranges(text, offsets[indices], rows[indices, 4])

    def select_edges(annotation_type: int) -> EdgeRecords:
        keys, tags = select_rows(annotation_type)
        sources, targets = (2 * nodes[keys[:, :2] >> 1] + (keys[:, :2] & 1)).T
        return EdgeRecords(sources, targets, keys[:, 2], tags)

    keys, segment_tags = select_rows(gfa_parser.SEGMENT_TAGS)
    tag_lengths = np.zeros(len(graph), np.int64)
    tag_lengths[nodes[keys[:, 0]]] = np.diff(segment_tags.offsets)
    keys, path_fields = select_rows(gfa_parser.PATH_FIELDS)
    path_indices = np.searchsorted(path_line_numbers, keys[:, 0]).tolist()
    annotations = GfaAnnotations(
        header_tags=select_rows(gfa_parser.HEADER_TAGS)[1].data.tobytes(),
        segment_tags=RaggedArray(segment_tags.data, compute_offsets(tag_lengths)),
        tagged_links=select_edges(gfa_parser.LINK_TAGS),
        path_fields={path_index: path_fields[row] for row, path_index in enumerate(path_indices)},
        other_lines=select_rows(gfa_parser.OTHER_LINE)[1].data.tobytes()[1:],
    )
    keys, _ = select_rows(gfa_parser.PATH_JUMP)
    jump_steps = graph.paths.offsets[np.searchsorted(path_line_numbers, keys[:, 0])] + keys[:, 1]
    return replace(
        graph,
        paths=replace(graph.paths, jump_steps=jump_steps),
        jumps=select_edges(gfa_parser.JUMP),
        annotations=annotations,
    )


def read_gfa(
    head: bytes,
    stream: io.BufferedReader,
    source: str,
    with_paths: bool = True,
    chunk_bytes: int = CHUNK_BYTES,
) -> Graph:
    """Parse the GFA text that consists of `head`, already read, and the rest of `stream`.

    `source` names the file in error messages.
    """
    reader = _GfaReader(source, with_paths)
    with Progress("reading the graph", unit="bytes") as progress:
        for text, size in _read_line_chunks(head, stream, chunk_bytes):
            reader.parse_chunk(text, size)
            progress.advance(size)
    return reader.build_graph()
