"""Renders alignments as lines of query, match marks and target."""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, IDENTITY, INSERTION, MISMATCH
from strandwise.columns.kernels.row_formatter import write_integer
from strandwise.seq.alphabet import reverse_complement
from strandwise.simd import Buffer, Lanes, device_function, kernel

LINE_WIDTH = 60
MAX_BLOCK_BYTES = 3 * LINE_WIDTH + 128
_SPACE, _NEWLINE, _DASH, _BAR, _DOT, _ZERO, _NINE, _UPPER_U, _LOWER_U = b" \n-|.09Uu"
_LABEL_WIDTH = 7
_LABELS = np.frombuffer(b"query  target ", np.uint8)
_NO_COMPLEMENT = -1
# The complement of each ASCII code: row 0 for DNA, and row 1 for RNA.
_COMPLEMENTS = np.array(
    [[ord(reverse_complement(chr(code) + base)[1]) for code in range(128)] for base in "TU"]
)


class AlignedText(NamedTuple):
    """Alignment n covers `starts[n]` to `ends[n]` of the record at `text[record_starts[n]:]`."""

    text: np.ndarray
    record_starts: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


@device_function
def _expand_cigar(cigar: np.ndarray, operations: np.ndarray) -> int:
    length = run_length = 0
    for character in cigar:
        if _ZERO <= character <= _NINE:
            run_length = 10 * run_length + character - _ZERO
        else:
            operations[length : length + run_length] = character
            length, run_length = length + run_length, 0
    return length


@device_function(inline=False)
def _write_sequence_line(
    output: Buffer,
    offset: int,
    is_target: int,
    digit_count: int,
    operations: np.ndarray,
    residues: Buffer,
    position: int,
    complement_row: int,
) -> tuple[int, int]:
    """Write residues between their coordinates, and return the new offset and position.

    With a `complement_row`, the residues are complemented and the coordinates decrease.
    """
    for index in range(_LABEL_WIDTH):
        output[offset + index] = _LABELS[_LABEL_WIDTH * is_target + index]
    offset = write_integer(output, offset + _LABEL_WIDTH, position, digit_count)
    output[offset], offset = _SPACE, offset + 1
    for operation in operations:
        if operation == (INSERTION if is_target else DELETION):
            output[offset] = _DASH
        elif complement_row == _NO_COMPLEMENT:
            output[offset], position = residues[position], position + 1
        else:
            position -= 1
            output[offset] = _COMPLEMENTS[complement_row, residues[position]]
        offset += 1
    output[offset] = _SPACE
    offset = write_integer(output, offset + 1, position)
    output[offset] = _NEWLINE
    return offset + 1, position


@device_function
def _write_match_line(output: Buffer, offset: int, operations: np.ndarray) -> int:
    """Write the marks without trailing spaces, and return the new offset."""
    end = offset
    for operation in operations:
        mark = _BAR if operation == IDENTITY else _DOT if operation == MISMATCH else _SPACE
        output[offset], offset = mark, offset + 1
        end = end if mark == _SPACE else offset
    output[end] = _NEWLINE
    return end + 1


@kernel
def render_alignments(
    lanes: Lanes,
    query: AlignedText,
    target: AlignedText,
    cigars: np.ndarray,
    cigar_ranges: np.ndarray,
    is_minus: np.ndarray,
    operations: np.ndarray,
    text: np.ndarray,
    text_offsets: np.ndarray,
) -> None:
    """Write alignment n to `text[text_offsets[n]:text_offsets[n + 1]]`.

    `cigar_ranges` has the shape (2, n). `operations` is scratch for the longest alignment.
    """
    output, offset = lanes.buffer(text), 0
    for index in range(len(is_minus)):
        length = _expand_cigar(cigars[cigar_ranges[0, index] : cigar_ranges[1, index]], operations)
        query_text = lanes.buffer(query.text) + query.record_starts[index]
        target_text = lanes.buffer(target.text) + target.record_starts[index]
        query_position, target_position = query.starts[index], target.starts[index]
        complement_row = _NO_COMPLEMENT
        if is_minus[index]:
            query_position, complement_row = query.ends[index], 0
            for position in range(query.starts[index], query_position):
                complement_row |= query_text[position] in (_UPPER_U, _LOWER_U)
        max_position = max(query.ends[index], target.ends[index])
        digit_count = write_integer(output, offset, max_position) - offset
        for start in range(0, length, LINE_WIDTH):
            line = operations[start : min(start + LINE_WIDTH, length)]
            offset, query_position = _write_sequence_line(
                output, offset, 0, digit_count, line, query_text, query_position, complement_row
            )
            for _ in range(_LABEL_WIDTH + digit_count + 1):
                output[offset], offset = _SPACE, offset + 1
            offset = _write_match_line(output, offset, line)
            offset, target_position = _write_sequence_line(
                output, offset, 1, digit_count, line, target_text, target_position, _NO_COMPLEMENT
            )
            output[offset], offset = _NEWLINE, offset + 1
        text_offsets[index + 1] = offset
