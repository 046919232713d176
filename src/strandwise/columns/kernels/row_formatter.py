"""Kernels that write integers and rows of fields as text."""

import numpy as np

from strandwise.simd import Buffer, Lanes, device_function, kernel

INTEGER_FIELD = -1  # in place of a field's stop offset

_MINUS, _ZERO, _SPACE = b"-0 "


@device_function
def write_integer(text: Buffer, position: int, value: int, width: int = 0) -> int:
    """Write `value` in decimal at `position`, right-aligned to `width`, and return its end."""
    magnitude, length, power = np.uint64(abs(value)), 1 + (value < 0), np.uint64(10)
    while magnitude >= power:
        length, power = length + 1, power * np.uint64(10)
    for _ in range(width - length):
        text[position], position = _SPACE, position + 1
    for index in range(position + length - 1, position - 1, -1):
        text[index] = _ZERO + np.int64(magnitude % np.uint64(10))
        magnitude //= np.uint64(10)
    if value < 0:
        text[position] = _MINUS
    return position + length


@device_function
def _write_bytes(
    lanes: Lanes, text: Buffer, position: int, pool: np.ndarray, start: int, stop: int
) -> int:
    for offset in range(0, stop - start, lanes.width):
        lanes.store_unaligned(text, position + offset, lanes.load_unaligned(pool, start + offset))
    return position + stop - start


@device_function
def _write_spaces(lanes: Lanes, text: Buffer, position: int, count: int) -> int:
    for offset in range(0, count, lanes.width):
        lanes.store_unaligned(text, position + offset, lanes.splat(_SPACE))
    return position + max(count, 0)


@kernel(disable_loop_optimization=True)
def write_rows(
    lanes: Lanes,
    pool: np.ndarray,
    literal_offsets: np.ndarray,
    widths: np.ndarray,
    fields: np.ndarray,
    output: np.ndarray,
    row_ends: np.ndarray,
) -> None:
    """Write each row as literal 0, field 0, literal 1, ..., the last literal.

    Whole vectors are copied, so `pool` and `output` need one vector of padding.

    Args:
        pool: The bytes of the literals and of all text fields.
        literal_offsets: Shape (column_count + 2,), offsets into `pool`.
        widths: Shape (column_count,), minimum widths in characters; negative aligns left.
        fields: Shape (column_count, 2, row_count): a start and a stop in `pool`, or an integer
            and INTEGER_FIELD.
        output: Receives the text.
        row_ends: Shape (row_count,), receives the end of each row in `output`.
    """
    text, position = lanes.buffer(output), 0
    for row in range(len(row_ends)):
        position = _write_bytes(lanes, text, position, pool, 0, literal_offsets[1])
        for column, width in enumerate(widths):
            start, stop = fields[column, 0, row], fields[column, 1, row]
            if stop == INTEGER_FIELD:
                position = write_integer(text, position, start, width)
            elif width == 0:
                position = _write_bytes(lanes, text, position, pool, start, stop)
            else:
                padding = abs(width)
                for index in range(start, stop):
                    padding -= pool[index] >> 6 != 2  # UTF-8 continuation bytes have no width
                position = _write_spaces(lanes, text, position, padding * (width > 0))
                position = _write_bytes(lanes, text, position, pool, start, stop)
                position = _write_spaces(lanes, text, position, padding * (width < 0))
            start, stop = literal_offsets[column + 1], literal_offsets[column + 2]
            position = _write_bytes(lanes, text, position, pool, start, stop)
        row_ends[row] = position
