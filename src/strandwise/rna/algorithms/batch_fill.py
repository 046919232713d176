"""Fills many short sequences with one kernel launch, on the CPU or a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from strandwise.parallel import check_cancelled, get_cancel_flag
from strandwise.rna.algorithms.compiler.program import PseudoknotMode
from strandwise.rna.algorithms.compiler.program_cache import get_program
from strandwise.rna.algorithms.dp_tables import DpTables, create_shared_state, get_thread_state_size
from strandwise.rna.algorithms.memory_layout import BatchLayout
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.kernels import batch_fill as kernels
from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels.candidate_lists import get_hit_buffer_size
from strandwise.rna.kernels.memory_layout import get_head_table_shape
from strandwise.rna.kernels.traceback import TASK_SIZE
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.pair_table import NO_PARTNER
from strandwise.simd import Lanes, get_current_device

MAX_LAUNCH_SIZE = 2048
MIN_CPU_LAUNCH_SIZE = 16  # fewer fills do not amortise loading or compiling the batch kernel
POOL_CAPACITY_FACTOR = 2  # a fold that overflows its candidate pool is repeated on its own


@dataclass(frozen=True)
class FillRequest:
    """The parameters shared by a batch of fills.

    Each fill returns the first `diagonal_count` diagonals of `output_matrices`, or, if there are
    none, the optimal score and structure.
    """

    model: EnergyModel
    mode: PseudoknotMode
    max_span: int | None = None
    output_matrices: tuple[str, ...] = ()
    diagonal_count: int = 0


@dataclass(frozen=True)
class FillResult:
    """The output of one fill. `score` is None if no structure exists or none was requested."""

    score: int | None
    partners: np.ndarray
    diagonals: dict[str, np.ndarray]


def is_gpu_device() -> bool:
    return get_current_device().name != "CPU"


def fill_batch(request: FillRequest, fold_inputs: Sequence[FoldInput]) -> list[FillResult]:
    """Fill each input. All must agree in `has_constraints` and be longer than `min_pair_span`."""
    if len(fold_inputs) < MIN_CPU_LAUNCH_SIZE and not is_gpu_device():
        return [_fill_single(request, fold_input) for fold_input in fold_inputs]
    starts = range(0, len(fold_inputs), MAX_LAUNCH_SIZE)
    return [
        result
        for start in starts
        for result in _launch_batch(request, fold_inputs[start : start + MAX_LAUNCH_SIZE])
    ]


def _fill_single(request: FillRequest, fold_input: FoldInput) -> FillResult:
    tables = DpTables(request.model, fold_input, request.mode, request.max_span)
    score, partners = None, np.full(len(fold_input), NO_PARTNER)
    with tables.fill(ThreadSchedule()):
        if (
            not request.output_matrices
            and (score := tables.get_score("w", 0, len(fold_input) - 1)) is not None
        ):
            tables.trace_back("w", 0, len(fold_input) - 1, partners)
        diagonals = {
            name: tables.get_diagonals(name, request.diagonal_count)
            for name in request.output_matrices
        }
    return FillResult(score, partners, diagonals)


def _compute_buffer_sizes(
    layout: BatchLayout, lanes: Lanes, entry_count: int
) -> kernels.BufferSizes:
    program, max_length = layout.program, layout.max_length
    sizes = (
        layout.cell_count,
        bytecode.ENTRY_SIZE * (1 + entry_count),
        get_hit_buffer_size(max_length, lanes.width) if program.head_table_count else 0,
        program.head_table_count * get_head_table_shape.py_func(max_length, lanes.width)[1],
        get_thread_state_size(program),
        TASK_SIZE * (2 * max_length + 8),
        len(layout.offsets),
        layout.program_size,
    )
    return kernels.BufferSizes(*map(lanes.round_up, sizes))


def _launch_batch(request: FillRequest, fold_inputs: Sequence[FoldInput]) -> list[FillResult]:
    device, count = get_current_device(), len(fold_inputs)
    lanes = device.get_lanes(np.int32)
    program = get_program(request.model, request.mode, fold_inputs[0].has_constraints)
    layout = BatchLayout(request.model, program, lanes, fold_inputs)
    persistent_count, column_count = (
        POOL_CAPACITY_FACTOR * estimate for estimate in layout.estimate_entry_counts()
    )
    sizes = _compute_buffer_sizes(layout, lanes, persistent_count + 2 * column_count)
    max_length = layout.max_length
    score_count, word_count = sum(sizes[:3]), sum(sizes[3:]) + bytecode.SHARED_STATE_SIZE
    worker_count = device.choose_worker_count(count, 4 * score_count + 8 * word_count)
    batch = kernels.BatchInputs(
        layout.lengths,
        layout.bases,
        layout.build_inputs(),
        request.max_span or 0,
        program.get_matrix_index("w"),
        np.array([program.get_matrix_index(name) for name in request.output_matrices], int),
        create_shared_state(persistent_count, column_count),
    )
    outputs = kernels.BatchOutputs(
        np.empty(count, int),
        np.empty(count, int),
        np.full((count, max_length), NO_PARTNER),
        np.empty(
            (
                count,
                len(request.output_matrices),
                max_length,
                min(request.diagonal_count, max_length),
            ),
            np.int32,
        ),
    )
    scores = device.allocate_scratch(worker_count * score_count, np.int32)
    words = device.allocate_scratch(worker_count * word_count, np.int64)
    arguments = layout.spec, batch, sizes, scores, words, get_cancel_flag(), outputs
    device.launch(kernels.fill_sequences, lanes, worker_count, *arguments, outputs=outputs)
    check_cancelled()

    results, statuses = [], outputs.statuses.tolist()
    for index, (fold_input, score) in enumerate(
        zip(fold_inputs, outputs.scores.tolist(), strict=True)
    ):
        length = len(fold_input)
        diagonals = {
            name: outputs.diagonals[index, item, :length, :length]
            for item, name in enumerate(request.output_matrices)
        }
        result = FillResult(
            score if score > bytecode.MIN_FINITE_SCORE else None,
            outputs.partners[index, :length],
            diagonals,
        )
        results.append(
            result if statuses[index] == bytecode.STATUS_OK else _fill_single(request, fold_input)
        )
    return results
