"""The memory layout of one sequence's matrices, and the relocation of the bytecode to it.

A matrix is stored by column j, then plane l, then row k. A row holds lanes i = 0..k, padded to
whole vectors. Row and plane offsets are the same in every column, so a smaller plane has the layout
of a prefix of a larger one.
"""

from typing import NamedTuple

import numpy as np

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function, kernel
from strandwise.rna.kernels.bytecode_format import (
    CODE_COUNT,
    FIRST_MATRIX_REGION,
    PADDING,
    PROFILE_REGION,
    SERIES_REGION,
    TABLE_REGION,
)
from strandwise.simd import Buffer, Lanes

# A row or plane is stored only if its base can pair with the partner code. ANY_BASE keeps all.
ANY_BASE, PARTNER_CODE_COUNT = CODE_COUNT, CODE_COUNT + 1
# Table groups and column shapes. For planes, value + 1 is the variant with paired rows only.
ROWS, PLANES, VECTORS = 0, 1, 3
SEGMENTS, TRIANGLE, SQUARE, ALL_PLANES, PAIRED_PLANES, ONE_PLANE = 0, 1, 2, 3, 5, 7
# A table term is a weight times the position, a nearby base code, or that code times the stride.
INDEX, BASE, BASE_IN_STRIDES = range(3)


class LayoutSpec(NamedTuple):
    """The parts of a `Program` that determine the layout, as arrays."""

    words: np.ndarray
    shapes: np.ndarray  # the column shape of each matrix
    ring_sizes: np.ndarray  # the columns in each matrix's ring buffer, or 0 to store all
    sources: np.ndarray  # per table: a matrix, matrix count + (group, partner code), or -1
    terms: np.ndarray  # (table, kind, offset, weight) rows, for the tables with source -1
    is_stored: np.ndarray  # by partner code and base
    constants: np.ndarray
    profiles: np.ndarray
    series_count: int
    input_matrix_count: int
    has_vector_lists: int
    min_pair_span: int


class OffsetTables(NamedTuple):
    """One sequence's offsets: tables of `stride` elements, with position 0 at PADDING."""

    length: int
    stride: int
    ends: Buffer  # by group and partner code: the end offset of each row or plane
    columns: Buffer  # by matrix: the start offset of each column
    regions: Buffer  # the start offset of each region, then the end of the last


def count_offset_words(spec: LayoutSpec, stride: int) -> int:
    return (
        (VECTORS * PARTNER_CODE_COUNT + len(spec.shapes)) * stride
        + FIRST_MATRIX_REGION
        + len(spec.shapes)
        + 1
    )


@device_function
def view_offset_tables(spec: LayoutSpec, words: Buffer, length: int, stride: int) -> OffsetTables:
    """Return the `OffsetTables` stored in `words`, which has `count_offset_words` elements."""
    columns = words + VECTORS * PARTNER_CODE_COUNT * stride
    return OffsetTables(length, stride, words, columns, columns + len(spec.shapes) * stride)


@device_function
def _round_up_to_vectors(lanes: Lanes, count: int) -> int:
    return (count + lanes.width - 1) // lanes.width * lanes.width


@device_function
def get_column_offset(offsets: OffsetTables, matrix: int, j: int) -> int:
    """Return the offset in the cell array of column `j` of `matrix`."""
    start = offsets.regions[FIRST_MATRIX_REGION + matrix]
    return start + offsets.columns[matrix * offsets.stride + PADDING + j]


@device_function
def _get_end_offset(offsets: OffsetTables, group: int, partner_code: int, index: int) -> int:
    return offsets.ends[(group * PARTNER_CODE_COUNT + partner_code) * offsets.stride + index]


@device_function
def _get_block_size(
    lanes: Lanes, spec: LayoutSpec, offsets: OffsetTables, group: int, index: int, base: int
) -> int:
    """Return the cell count of the row or plane, by `group`, at the padded position `index`."""
    if group == ROWS:
        return _round_up_to_vectors(lanes, index - PADDING + 1)
    if group == PLANES:
        return _get_end_offset(offsets, ROWS, ANY_BASE, index - 2)
    return _get_end_offset(offsets, ROWS, base, index - spec.min_pair_span)


@device_function
def _get_column_size(
    lanes: Lanes, spec: LayoutSpec, offsets: OffsetTables, shape: int, index: int, base: int
) -> int:
    if shape == SEGMENTS or shape >= ONE_PLANE:
        group = ROWS if shape == SEGMENTS else PLANES + shape - ONE_PLANE
        return _get_block_size(lanes, spec, offsets, group, index, base)
    if shape == TRIANGLE:
        return _get_end_offset(offsets, ROWS, ANY_BASE, index)
    if shape == SQUARE:
        return _round_up_to_vectors(lanes, offsets.length)
    return _get_end_offset(
        offsets,
        PLANES + (shape - ALL_PLANES) % 2,
        base if shape >= PAIRED_PLANES else ANY_BASE,
        index,
    )


@device_function(inline=False)
def compute_offset_tables(
    lanes: Lanes, spec: LayoutSpec, offsets: OffsetTables, bases: Buffer
) -> tuple[int, int]:
    """Fill `offsets` for the sequence `bases`. Return the cell count and program size."""
    stride, stop, regions = offsets.stride, PADDING + offsets.length, offsets.regions
    for group in range(VECTORS):
        for partner_code in range(PARTNER_CODE_COUNT):
            end = 0
            for index in range(stride):
                if PADDING <= index < stop and spec.is_stored[partner_code, bases[index]]:
                    end += _get_block_size(lanes, spec, offsets, group, index, bases[index])
                offsets.ends[(group * PARTNER_CODE_COUNT + partner_code) * stride + index] = end
    regions[0], regions[TABLE_REGION] = 0, spec.words.shape[1]
    regions[PROFILE_REGION] = _round_up_to_vectors(lanes, len(spec.constants))
    regions[SERIES_REGION] = regions[PROFILE_REGION] + len(spec.profiles) * stride
    regions[FIRST_MATRIX_REGION] = regions[SERIES_REGION] + spec.series_count * stride
    for matrix in range(len(spec.shapes)):
        columns = offsets.columns + matrix * stride
        ring_size = spec.ring_sizes[matrix]
        end = 0
        max_column_size = 0
        for index in range(stride):
            columns[index] = end
            if PADDING <= index < stop:
                size = _get_column_size(
                    lanes, spec, offsets, spec.shapes[matrix], index, bases[index]
                )
                end, max_column_size = end + size, max(max_column_size, size)
        if ring_size:
            max_column_size += lanes.width  # avoids false sharing between thread groups
            end = ring_size * max_column_size
            for index in range(stride):
                columns[index] = ((index - PADDING) & (ring_size - 1)) * max_column_size
        regions[FIRST_MATRIX_REGION + matrix + 1] = regions[FIRST_MATRIX_REGION + matrix] + end
    program_size = (
        regions[TABLE_REGION] + len(spec.sources) * stride + 2 * (stop // lanes.width + 1)
    )
    for partner_code in range(PARTNER_CODE_COUNT * spec.has_vector_lists):
        program_size += 2 * _get_end_offset(offsets, ROWS, partner_code, stop) // lanes.width
    # Unaligned loads may read past the last row.
    return regions[FIRST_MATRIX_REGION + len(spec.shapes)] + 2 * lanes.width, program_size


@device_function
def get_head_table_shape(length: int, width: int) -> tuple[int, int]:
    """Return the number of lists per key, and the number of words per head table."""
    bucket_count = max(length // width + 1, 4)
    return bucket_count, bucket_count * (length + 2)


@device_function
def _append_row_vectors(lanes: Lanes, code: Buffer, end: int, row: int, length: int) -> int:
    """Append a (row, first lane) pair per vector of a row at `code[end]`. Return the new end."""
    for lane in range(0, length, lanes.width):
        code[end], code[end + 1] = row, lane
        end += 2
    return end


@device_function
def _write_offset_table(
    lanes: Lanes,
    spec: LayoutSpec,
    offsets: OffsetTables,
    source: int,
    vector_list: int,
    table: Buffer,
) -> None:
    """Write the offset table that `source`, an element of `LayoutSpec.sources`, describes."""
    stride, matrix_count = offsets.stride, len(spec.shapes)
    group, partner_code = divmod(source - matrix_count, PARTNER_CODE_COUNT)
    if group == VECTORS:
        for earlier in range(partner_code):
            vector_list += 2 * _get_end_offset(offsets, ROWS, earlier, stride - 1) // lanes.width
    start = 0
    for index in range(stride):
        if source < matrix_count:
            table[index] = offsets.columns[source * stride + index] if source >= 0 else 0
        elif group == VECTORS:
            table[index] = vector_list + 2 * start // lanes.width
            start = _get_end_offset(offsets, ROWS, partner_code, index)
        else:
            table[index], start = start, _get_end_offset(offsets, group, partner_code, index)


@device_function(inline=False)
def relocate_program(
    lanes: Lanes, spec: LayoutSpec, offsets: OffsetTables, bases: Buffer, code: Buffer
) -> None:
    """Write the relocated bytecode, the offset tables and the vector lists to `code`."""
    length, stride, word_count = offsets.length, offsets.stride, spec.words.shape[1]
    words, tables = lanes.buffer(spec.words), code + word_count
    for index in range(word_count):
        code[index] = (
            words[index]
            + words[word_count + index] * stride
            + offsets.regions[words[2 * word_count + index]]
        )
    code[bytecode.LENGTH] = length
    code[bytecode.ROW_VECTORS] = word_count + len(spec.sources) * stride
    code[bytecode.BUCKET_COUNT], code[bytecode.HEAD_TABLE_SIZE] = get_head_table_shape(
        length, lanes.width
    )

    vector_list = end = _append_row_vectors(lanes, code, code[bytecode.ROW_VECTORS], 0, length)
    for partner_code in range(PARTNER_CODE_COUNT * spec.has_vector_lists):
        for row in range(length):
            if spec.is_stored[partner_code, bases[PADDING + row]]:
                end = _append_row_vectors(lanes, code, end, row, row + 1)
    for item in range(len(spec.sources)):
        table, source = tables + item * stride, spec.sources[item]
        _write_offset_table(lanes, spec, offsets, source, vector_list, table)
        group, partner_code = divmod(source - len(spec.shapes), PARTNER_CODE_COUNT)
        if 0 <= group < VECTORS and partner_code != ANY_BASE:
            for index in range(stride):
                if not (
                    PADDING <= index < PADDING + length
                    and spec.is_stored[partner_code, bases[index]]
                ):
                    table[index] = bytecode.ABSENT_OFFSET
    for item in range(len(spec.terms)):
        term = lanes.buffer(spec.terms) + 4 * item
        table, kind, offset, weight = tables + term[0] * stride, term[1], term[2], term[3]
        weight *= stride if kind == BASE_IN_STRIDES else 1
        for index in range(stride):
            base = bases[min(max(index + offset, 0), stride - 1)]
            table[index] += weight * (index - PADDING if kind == INDEX else base)


@device_function
def copy_diagonals(
    spec: LayoutSpec,
    offsets: OffsetTables,
    cells: Buffer,
    matrix: int,
    diagonal_count: int,
    output: Buffer,
) -> None:
    """Set `output[i * diagonal_count + d]` to cell (i, i + d), or to minus infinity if it is
    absent.
    """
    for i in range(offsets.length):
        for distance in range(diagonal_count):
            score = bytecode.NEGATIVE_INFINITY
            if spec.min_pair_span <= distance < offsets.length - i:
                score = cells[get_column_offset(offsets, matrix, i + distance) + i]
            output[i * diagonal_count + distance] = score


@kernel
def read_diagonals(
    lanes: Lanes,
    spec: LayoutSpec,
    words: np.ndarray,
    stride: int,
    cells: np.ndarray,
    matrix: int,
    output: np.ndarray,
) -> None:
    """Set `output[i, d]` to cell (i, i + d) of `matrix`. `output` is int32 (length,
    diagonal_count).
    """
    offsets = view_offset_tables(spec, lanes.buffer(words), len(output), stride)
    copy_diagonals(
        spec, offsets, lanes.buffer(cells), matrix, output.shape[1], lanes.buffer(output)
    )


@kernel
def measure_sequences(
    lanes: Lanes, spec: LayoutSpec, lengths: np.ndarray, bases: np.ndarray, words: np.ndarray
) -> tuple[int, int]:
    """Return the maximum cell count and program size over the sequences.

    `lengths` is (sequence_count,) and `bases` is uint8 (sequence_count, stride). On return, `words`
    holds the offset tables of the last sequence.
    """
    max_cell_count = max_program_size = 0
    stride = bases.shape[1]
    for sequence_index, length in enumerate(lengths):
        offsets = view_offset_tables(spec, lanes.buffer(words), length, stride)
        cell_count, program_size = compute_offset_tables(
            lanes, spec, offsets, lanes.buffer(bases) + sequence_index * stride
        )
        max_cell_count = max(max_cell_count, cell_count)
        max_program_size = max(max_program_size, program_size)
    return max_cell_count, max_program_size
