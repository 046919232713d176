"""Packs sequences and their inputs for the fill kernels, and computes the memory that they need."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from strandwise.rna.algorithms.compiler.program import (
    MAX_BASE_OFFSET,
    PROFILE_WIDTH,
    Program,
    TableKind,
)
from strandwise.rna.kernels import initialization
from strandwise.rna.kernels import memory_layout as kernels
from strandwise.rna.kernels.bytecode_format import FIRST_MATRIX_REGION, NEGATIVE_INFINITY, PADDING
from strandwise.rna.kernels.memory_layout import (
    ANY_BASE,
    PARTNER_CODE_COUNT,
    PLANES,
    ROWS,
    VECTORS,
    LayoutSpec,
)
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.grammar.nonterminals import Retention, StorageLayout
from strandwise.rna.model.nucleotides import CAN_PAIR, CODE_COUNT, UNKNOWN_BASE, encode_kmers
from strandwise.simd import Lanes

# Two thread groups fill alternate columns, so a ring buffer holds an even, power-of-two count.
_RING_SIZES = {Retention.TEMPORARY: 2, Retention.THREE_COLUMNS: 4}


def _get_column_shape(storage: StorageLayout) -> int:
    if storage.is_square:
        return kernels.SQUARE
    if storage.axes != "iklj":
        return kernels.SEGMENTS if storage.axes == "ij" else kernels.TRIANGLE
    all_planes = kernels.PAIRED_PLANES if storage.paired_planes else kernels.ALL_PLANES
    shape = kernels.ONE_PLANE if storage.retention is Retention.TEMPORARY else all_planes
    return shape + storage.paired_rows


@functools.lru_cache(64)
def _build_layout_spec(program: Program) -> LayoutSpec:
    storages = list(program.matrices.values())
    sources, terms = np.full(program.table_row_count, -1), list[tuple[int, ...]]()
    for (kind, *parameters), row in program.tables.items():
        if kind is TableKind.MULTIPLE:
            terms.append((row, kernels.INDEX, 0, parameters[0]))
        elif kind is TableKind.BASES:
            terms += [(row, kernels.BASE + parameters[1], *term) for term in parameters[0]]
        elif kind is TableKind.COLUMNS:
            sources[row] = storages.index(parameters[0])
        else:
            group = {TableKind.ROWS: ROWS, TableKind.PLANES: PLANES + parameters[0]}.get(
                kind, VECTORS
            )
            for row_offset, partner_code in enumerate(
                range(CODE_COUNT) if parameters[-1] else [ANY_BASE]
            ):
                sources[row + row_offset] = (
                    len(storages) + group * PARTNER_CODE_COUNT + partner_code
                )
    return LayoutSpec(
        words=np.ascontiguousarray(program.words),
        shapes=np.array([_get_column_shape(storage) for storage in storages]),
        ring_sizes=np.array([_RING_SIZES.get(storage.retention, 0) for storage in storages]),
        sources=sources,
        terms=np.array(terms),
        is_stored=np.vstack([CAN_PAIR, np.ones(CODE_COUNT, np.uint8)]),
        constants=program.constants,
        profiles=program.profiles,
        series_count=len(program.series),
        input_matrix_count=len(program.input_matrices),
        has_vector_lists=int(any(kind is TableKind.VECTORS for kind, *_ in program.tables)),
        min_pair_span=program.min_pair_span,
    )


class BatchLayout:
    """The padded inputs of sequences that share one program.

    `cell_count` and `program_size` are the maxima over the sequences. `offsets` holds the offset
    tables of the last one.
    """

    def __init__(
        self, model: EnergyModel, program: Program, lanes: Lanes, fold_inputs: Sequence[FoldInput]
    ) -> None:
        self.model = model
        self.program = program
        self.fold_inputs = fold_inputs
        self.spec = _build_layout_spec(program)
        self.lengths = np.array([len(fold_input) for fold_input in fold_inputs])
        self.max_length, alignment = int(self.lengths.max()), max(PADDING, lanes.width)
        self.stride = -(-(self.max_length + 2 * PADDING - MAX_BASE_OFFSET) // alignment) * alignment
        self.bases = np.full((len(fold_inputs), self.stride), UNKNOWN_BASE, np.uint8)
        for fold_input, row in zip(fold_inputs, self.bases, strict=True):
            fold_input.copy_to_padded_row(fold_input.codes, row)
        self.offsets = np.empty(kernels.count_offset_words(self.spec, self.stride), np.int64)
        host_lanes = Lanes(lanes.dtype, lanes.nbytes)  # the device's width, compiled for the CPU
        self.cell_count, self.program_size = kernels.measure_sequences(
            host_lanes, self.spec, self.lengths, self.bases, self.offsets
        )

    def estimate_entry_counts(self) -> tuple[int, int]:
        """Estimate the persistent and the per-column candidate list entries of a fill."""
        if not self.program.head_table_count:
            return 0, 0
        length = self.max_length
        pairing_probability = max(map(FoldInput.compute_pairing_probability, self.fold_inputs))
        density = self.model.candidates_per_cell * (8 / 3 * pairing_probability) ** 4
        min_count = 200 * length**2 // 8 + 4096  # each non-empty list takes a whole chunk
        persistent_count, column_count = density * length**4 / 24, 2 * density * length**3 / 6
        return int(persistent_count) + min_count, int(column_count) + min_count

    def build_inputs(self) -> np.ndarray:
        """Return int32 (sequence_count, row_count, stride), as `initialize_fill` reads it."""
        row_count = initialization.FIRST_SERIES + len(self.program.series)
        inputs = np.zeros((len(self.fold_inputs), row_count, self.stride), np.int32)
        inputs[:, initialization.KMER_CODES] = encode_kmers(self.bases, PROFILE_WIDTH)
        series = self.model.compute_series(self.bases)
        if self.fold_inputs[0].has_constraints:
            constraint_rows = [
                fold_input.build_constraint_rows(self.stride) for fold_input in self.fold_inputs
            ]
            unpaired, stacked, downstream, upstream = np.stack(constraint_rows, 1)
            series |= {"unpaired": unpaired, "stacked": stacked}
            inputs[:, initialization.MUST_PAIR_COUNT] = (unpaired < 0).cumsum(1)
            inputs[:, initialization.DOWNSTREAM_PARTNER] = downstream
            inputs[:, initialization.UPSTREAM_PARTNER] = upstream
        for row, (name, is_reversed) in enumerate(self.program.series, initialization.FIRST_SERIES):
            inputs[:, row] = np.maximum(
                series[name][..., :: -1 if is_reversed else 1], NEGATIVE_INFINITY
            )
        return inputs

    def get_cell_offsets(self, matrix: str, i: Any, j: Any) -> Any:
        """Return the offsets in the cell array of cells (i, j), for the last sequence."""
        matrix_index = self.program.get_matrix_index(matrix)
        columns = self.offsets[
            (VECTORS * PARTNER_CODE_COUNT + matrix_index) * self.stride + PADDING :
        ]
        return self.get_matrix_slice(matrix).start + columns[j] + i

    def get_matrix_slice(self, matrix: str) -> slice:
        """Return the slice of the cell array that holds `matrix`, for the last sequence."""
        regions = self.offsets[
            (VECTORS * PARTNER_CODE_COUNT + len(self.program.matrices)) * self.stride :
        ]
        return slice(
            *regions[FIRST_MATRIX_REGION + self.program.get_matrix_index(matrix) :][:2].tolist()
        )
