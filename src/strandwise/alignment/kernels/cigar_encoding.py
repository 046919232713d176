"""Run-length encoding of edit operations, stored one byte for each alignment column."""

import numpy as np

from strandwise.columns.kernels.row_formatter import write_integer
from strandwise.simd import Buffer, Lanes, device_function, kernel

IDENTITY, MISMATCH, INSERTION, DELETION = b"=XID"
COUNT_FIELDS = 5  # columns, identities, mismatches, gaps, and the longest gap's length


@device_function(inline=False)
def write_cigar(operations: Buffer, length: int, text: Buffer, counts: Buffer) -> int:
    """Encode `operations[:length]` into `text`, and return the byte count (at most 2 * length).

    `counts` receives `COUNT_FIELDS` values.
    """
    identity_count = mismatch_count = gap_count = max_gap_length = text_length = start = 0
    while start < length:
        operation, stop = operations[start], start + 1
        while stop < length and operations[stop] == operation:
            stop += 1
        run_length, start = stop - start, stop
        text_length = write_integer(text, text_length, run_length) + 1
        text[text_length - 1] = operation
        if operation == IDENTITY:
            identity_count += run_length
        elif operation == MISMATCH:
            mismatch_count += run_length
        else:
            gap_count, max_gap_length = gap_count + 1, max(max_gap_length, run_length)
    counts[0], counts[1], counts[2] = length, identity_count, mismatch_count
    counts[3], counts[4] = gap_count, max_gap_length
    return text_length


@kernel
def write_cigars(
    lanes: Lanes,
    operations: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    text: np.ndarray,
    text_offsets: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Encode `operations[starts[n]:stops[n]]` for each n into consecutive parts of `text`.

    `text_offsets` has shape (n + 1,) and starts with 0; `counts` has shape (n, COUNT_FIELDS).
    """
    for index in range(len(starts)):
        text_offsets[index + 1] = text_offsets[index] + write_cigar(
            lanes.buffer(operations) + starts[index],
            stops[index] - starts[index],
            lanes.buffer(text) + text_offsets[index],
            lanes.buffer(counts) + COUNT_FIELDS * index,
        )
