"""Initialises a fill's cell array: constants, sequence profiles, series and constraint matrices."""

import numpy as np

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function, kernel
from strandwise.rna.kernels.bytecode_format import PADDING, PROFILE_REGION, SERIES_REGION
from strandwise.rna.kernels.memory_layout import (
    LayoutSpec,
    OffsetTables,
    get_column_offset,
    relocate_program,
    view_offset_tables,
)
from strandwise.simd import Buffer, Lanes

# Rows of `inputs`, by position: the code of the k-mer that starts there, the cumulative count of
# bases that must pair, and the allowed 3' and 5' partner. The program's series follow.
KMER_CODES, MUST_PAIR_COUNT, DOWNSTREAM_PARTNER, UPSTREAM_PARTNER, FIRST_SERIES = range(5)
ANY_PARTNER, NO_ALLOWED_PARTNER = -1, -2
# The input matrices, in the order in which model/constraint_terms.py declares them.
PAIR_ALLOWED, UNPAIRED_BETWEEN, UNPAIRED_BY_LENGTH = range(3)


@device_function
def _copy_vectors(lanes: Lanes, target: Buffer, source: Buffer, length: int) -> None:
    for index in range(0, length, lanes.width):
        lanes.store(target, index, lanes.load(source, index))


@device_function
def _write_constraints(lanes: Lanes, offsets: OffsetTables, inputs: Buffer, cells: Buffer) -> None:
    """Fill the three constraint matrices with 0 where allowed and minus infinity elsewhere."""
    rows, stride = inputs + PADDING, offsets.stride
    must_pair = rows + MUST_PAIR_COUNT * stride
    downstream_partners = rows + DOWNSTREAM_PARTNER * stride
    for j in range(offsets.length):
        upstream_partner = lanes.splat(rows[UPSTREAM_PARTNER * stride + j])
        for lane in range(0, offsets.length, lanes.width):
            i, must_pair_counts = lanes.iota() + lane, lanes.load(must_pair, lane)
            may_be_unpaired = lanes.load(must_pair, lane + j) == must_pair_counts
            offset = get_column_offset(offsets, UNPAIRED_BY_LENGTH, j) + lane
            lanes.store(cells, offset, lanes.select(may_be_unpaired, 0, bytecode.NEGATIVE_INFINITY))
            if lane <= j:
                partner = lanes.load(downstream_partners, lane)
                allowed = (partner == j) | (partner == ANY_PARTNER)
                allowed &= (upstream_partner == i) | (upstream_partner == ANY_PARTNER)
                offset = get_column_offset(offsets, PAIR_ALLOWED, j) + lane
                lanes.store(cells, offset, lanes.select(allowed, 0, bytecode.NEGATIVE_INFINITY))
                may_be_unpaired = (i >= j - 1) | (must_pair_counts == must_pair[j - 1])
                offset = get_column_offset(offsets, UNPAIRED_BETWEEN, j) + lane
                lanes.store(
                    cells, offset, lanes.select(may_be_unpaired, 0, bytecode.NEGATIVE_INFINITY)
                )


@device_function(inline=False)
def write_inputs(
    lanes: Lanes, spec: LayoutSpec, offsets: OffsetTables, inputs: Buffer, cells: Buffer
) -> None:
    """Write everything in `cells` that precedes the first computed matrix."""
    stride, profiles = offsets.stride, spec.profiles
    _copy_vectors(lanes, cells, lanes.buffer(spec.constants), len(spec.constants))
    profile_cells = cells + offsets.regions[PROFILE_REGION]
    for row in range(len(profiles)):
        scores = lanes.buffer(profiles) + row * profiles.shape[1]
        for index in range(0, stride, lanes.width):
            lanes.store(
                profile_cells, row * stride + index, lanes.gather(scores, lanes.load(inputs, index))
            )
    series = inputs + FIRST_SERIES * stride
    _copy_vectors(lanes, cells + offsets.regions[SERIES_REGION], series, spec.series_count * stride)
    if spec.input_matrix_count:
        _write_constraints(lanes, offsets, inputs, cells)


@kernel
def initialize_fill(
    lanes: Lanes,
    spec: LayoutSpec,
    offset_words: np.ndarray,
    length: int,
    bases: np.ndarray,
    inputs: np.ndarray,
    code: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Relocate the bytecode into `code` and write the inputs to `cells`, for one sequence.

    `offset_words` holds the sequence's offset tables, `bases` is uint8 (stride,), and `inputs` is
    int32 (FIRST_SERIES + series_count, stride).
    """
    offsets = view_offset_tables(spec, lanes.buffer(offset_words), length, bases.size)
    relocate_program(lanes, spec, offsets, lanes.buffer(bases), lanes.buffer(code))
    write_inputs(lanes, spec, offsets, lanes.buffer(inputs), lanes.buffer(cells))
