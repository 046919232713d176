"""The inner loops of the readers for vg's three encodings. All inputs are untrusted bytes."""

import numpy as np
from numba import int64

from strandwise.simd import device_function, kernel

# Protobuf wire types.
VARINT, FIXED_64, LENGTH_DELIMITED, FIXED_32 = 0, 1, 2, 5


@device_function
def _read_varint(data: np.ndarray, offset: int, stop: int) -> tuple[int, int]:
    """Return a varint and the offset after it, which exceeds `stop` if the varint is truncated."""
    value = 0
    for index in range(min(10, stop - offset)):
        value |= int64(data[offset + index] & 127) << 7 * index
        if data[offset + index] < 128:
            return value, offset + index + 1
    return 0, stop + 1


@kernel
def find_protobuf_fields(
    data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, field_key: int, fields: np.ndarray
) -> int:
    """Find the fields with the key `field_key` in the messages `data[start:start + size]`.

    `fields` is [3, capacity], and receives the message index, the value (or the payload's offset)
    and the payload's size. Returns the field count, which may exceed the capacity; or the bitwise
    complement of the offset of a malformed field.
    """
    field_count = 0
    for message in range(len(starts)):
        offset, stop = starts[message], starts[message] + sizes[message]
        while offset < stop:
            key, payload_offset = _read_varint(data, offset, stop)
            wire_type, value, size = key & 7, 0, -1
            if wire_type == VARINT:
                (value, payload_offset), size = _read_varint(data, payload_offset, stop), 0
            elif wire_type == LENGTH_DELIMITED:
                size, payload_offset = _read_varint(data, payload_offset, stop)
                value = payload_offset
            elif (wire_type == FIXED_64) | (wire_type == FIXED_32):
                size = 8 if wire_type == FIXED_64 else 4
            if not 0 <= size <= stop - payload_offset:
                return ~offset
            if key == field_key:
                if field_count < fields.shape[1]:
                    fields[0, field_count], fields[1, field_count] = message, value
                    fields[2, field_count] = size
                field_count += 1
            offset = payload_offset + size
    return field_count


@device_function(inline=False)
def _read_big_endian(data: np.ndarray, offset: int) -> int:
    """Return the 8-byte integer at `offset`, or -1 if it extends past the end."""
    if offset + 8 > len(data):
        return -1
    value = 0
    for index in range(offset, offset + 8):
        value = value << 8 | int64(data[index])
    return value


@kernel
def scan_hash_graph_nodes(data: np.ndarray, offset: int, ids: np.ndarray, spans: np.ndarray) -> int:
    """Locate the sequence, left edges and right edges in each of a HashGraph's node records.

    `spans` is [2, node, 3], and receives the offset and the size in bytes of those three arrays.
    Returns the offset after the records, or the bitwise complement of a malformed one's offset.
    """
    for node in range(len(ids)):
        ids[node] = _read_big_endian(data, offset)
        offset += 8
        for array in range(3):
            item_count, item_size = _read_big_endian(data, offset), 8 if array else 1
            if not 0 <= item_count <= (len(data) - offset - 8) // item_size:
                return ~min(offset, len(data))
            spans[0, node, array], spans[1, node, array] = offset + 8, item_count * item_size
            offset += 8 + item_count * item_size
    return offset


@kernel
def unpack_integers(data: np.ndarray, start: int, bit_width: int, values: np.ndarray) -> None:
    """Fill `values` with little-endian integers of `bit_width` bits, from `data[start:]`."""
    for index in range(len(values)):
        offset, shift = start + (index * bit_width >> 3), index * bit_width & 7
        value, bit_count = int64(data[offset]) >> shift, 8 - shift
        while bit_count < bit_width:
            offset += 1
            value |= int64(data[offset]) << bit_count
            bit_count += 8
        values[index] = value & (1 << bit_width) - 1 if bit_width < 64 else value


@kernel
def traverse_linked_lists(
    heads: np.ndarray,
    next_records: np.ndarray,
    last_record: int,
    lengths: np.ndarray,
    indices: np.ndarray,
) -> bool:
    """Follow each list from its head to record 0 or through `last_record`. Records count from 1.

    Writes each list's length to `lengths`, and the 0-based records to `indices`. Returns False if a
    record is out of range or the lists are longer than `indices`.
    """
    total = 0
    for list_index in range(len(heads)):
        record, list_start = heads[list_index], total
        while record:
            if not 0 < record <= len(next_records) or total == len(indices):
                return False
            indices[total] = record - 1
            total += 1
            record = 0 if record == last_record else next_records[record - 1]
        lengths[list_index] = total - list_start
    return True
