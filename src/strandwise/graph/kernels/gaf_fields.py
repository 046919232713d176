"""Converts hits from column coordinates to the paths, CIGAR operations and cs strings of GAF."""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, IDENTITY, INSERTION, MISMATCH
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.kernels.row_formatter import write_integer
from strandwise.graph.kernels.graph_arrays import SegmentSlices, find_interval_at_column
from strandwise.graph.kernels.hits import ALIGNED, COLUMN_SHIFT, OPCODE_MASK, HitBatch
from strandwise.simd import Buffer, Lanes, device_function, kernel

_CS_MATCH, _CS_SUBSTITUTION, _CS_INSERTION, _CS_DELETION = b":*+-"
FORWARD_STEP, REVERSE_STEP = b"><"

# The rows of a table of path coordinates.
PATH_LENGTH, PATH_START, PATH_END = range(3)


@kernel
def trace_segment_paths(
    slices: SegmentSlices,
    segment_offsets: np.ndarray,
    hits: HitBatch,
    handles: np.ndarray,
    handle_offsets: np.ndarray,
    coordinates: np.ndarray,
) -> None:
    """Write the path of hit n to `handles[handle_offsets[n]:handle_offsets[n + 1]]`.

    `coordinates` is (3, hits) and zeroed: PATH_LENGTH, PATH_START and PATH_END.
    """
    count = 0
    for index, hit in enumerate(hits.rows):
        handle = next_column = slice_end = -1
        column_count = 0
        suffix_length = 0  # of the current handle, after the current slice
        for offset in range(hit.operation_start, hit.operation_end):
            if hits.operations[offset] & OPCODE_MASK == INSERTION:
                continue
            column = hits.operations[offset] >> COLUMN_SHIFT
            if column != next_column or column == slice_end:
                current = find_interval_at_column(column, slices.starts, slices.sampled_index)
                slice_start, slice_end = slices.starts[current], slices.starts[current + 1]
                if handle < 0:
                    coordinates[PATH_START, index] = slices.offsets[current] + column - slice_start
                elif not suffix_length and len(slices.bypass_keys):
                    key = np.int64(handle) << 32 | current
                    bypass = np.searchsorted(slices.bypass_keys, key)
                    if bypass < len(slices.bypass_keys) and slices.bypass_keys[bypass] == key:
                        offsets = slices.bypass_offsets
                        for step in range(offsets[bypass], offsets[bypass + 1]):
                            handles[count] = slices.bypassed_handles[step]
                            count += 1
                if not suffix_length:
                    handle = handles[count] = slices.handles[current]
                    count += 1
                length = segment_offsets[(handle >> 1) + 1] - segment_offsets[handle >> 1]
                suffix_length = length - slices.offsets[current] - (slice_end - slice_start)
            next_column, column_count = column + 1, column_count + 1
        handle_offsets[index + 1] = count
        path_end = coordinates[PATH_END, index] = coordinates[PATH_START, index] + column_count
        coordinates[PATH_LENGTH, index] = path_end + slice_end - next_column + suffix_length


@kernel
def write_path_text(
    handles: np.ndarray, name_bytes: np.ndarray, name_offsets: np.ndarray, text: np.ndarray
) -> None:
    """Write `>name` or `<name` for each handle."""
    length = 0
    for handle in handles:
        text[length] = REVERSE_STEP if handle & 1 else FORWARD_STEP
        length += 1
        for offset in range(name_offsets[handle >> 1], name_offsets[(handle >> 1) + 1]):
            text[length] = name_bytes[offset]
            length += 1


class ResidueTables(NamedTuple):
    graph_codes: np.ndarray  # (columns,)
    symbols: np.ndarray  # (alphabet size,) ASCII
    is_unambiguous: np.ndarray  # (alphabet size,)


@device_function
def _write_match_run(text: Buffer, offset: int, run_length: int) -> int:
    if not run_length:
        return offset
    text[offset] = _CS_MATCH
    return write_integer(text, offset + 1, run_length)


@kernel
def write_differences(
    lanes: Lanes,
    tables: ResidueTables,
    reads: EncodedSequences,
    hits: HitBatch,
    cigar_bytes: np.ndarray,
    cs_bytes: np.ndarray,
    cs_offsets: np.ndarray,
) -> None:
    """Write =, X, I or D for each operation to `cigar_bytes`, and each hit's short cs string.

    `cs_bytes` needs 3 bytes for each operation, and `cs_offsets` is (hits + 1,).
    """
    graph_codes, symbols = lanes.buffer(tables.graph_codes), lanes.buffer(tables.symbols)
    is_unambiguous, operations = lanes.buffer(tables.is_unambiguous), lanes.buffer(hits.operations)
    text, cigar, offset = lanes.buffer(cs_bytes), lanes.buffer(cigar_bytes), 0
    for hit_index, hit in enumerate(hits.rows):
        read = lanes.buffer(reads.codes) + (reads.starts[hit.read] + hit.start)
        run_length, previous_opcode = 0, ALIGNED
        for index in range(hit.operation_start, hit.operation_end):
            opcode = operations[index] & OPCODE_MASK
            code = graph_codes[operations[index] >> COLUMN_SHIFT]
            if opcode == ALIGNED and code == read[0] and is_unambiguous[code]:
                cigar[index], run_length = IDENTITY, run_length + 1
            else:
                offset, run_length = _write_match_run(text, offset, run_length), 0
                if opcode == ALIGNED:
                    cigar[index], text[offset] = MISMATCH, _CS_SUBSTITUTION
                    text[offset + 1], text[offset + 2] = symbols[code], symbols[read[0]]
                    offset += 3
                else:
                    cigar[index] = opcode
                    if opcode != previous_opcode:
                        text[offset] = _CS_INSERTION if opcode == INSERTION else _CS_DELETION
                        offset += 1
                    text[offset] = symbols[read[0] if opcode == INSERTION else code]
                    offset += 1
            read, previous_opcode = read + np.int64(opcode != DELETION), opcode
        offset = cs_offsets[hit_index + 1] = _write_match_run(text, offset, run_length)
