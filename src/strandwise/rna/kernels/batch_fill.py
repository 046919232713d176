"""Lays out, fills and traces back many short sequences, one per CPU thread or GPU warp."""

from typing import NamedTuple

import numpy as np

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import kernel
from strandwise.rna.kernels.barrier import ThreadAssignment
from strandwise.rna.kernels.fill import fill_columns
from strandwise.rna.kernels.initialization import write_inputs
from strandwise.rna.kernels.memory_layout import (
    LayoutSpec,
    compute_offset_tables,
    copy_diagonals,
    get_column_offset,
    relocate_program,
    view_offset_tables,
)
from strandwise.rna.kernels.traceback import trace_derivation
from strandwise.simd import Lanes


class BufferSizes(NamedTuple):
    """Element counts of one worker's buffers. The first three are int32, the others int64."""

    cells: int
    pool: int
    hits: int
    head_tables: int
    thread_state: int
    tasks: int
    offsets: int
    program: int


class BatchInputs(NamedTuple):
    """The sequences of a launch. If `output_matrices` is empty, `start_matrix` is traced back."""

    lengths: np.ndarray  # (sequence_count,)
    bases: np.ndarray  # (sequence_count, stride)
    inputs: np.ndarray  # (sequence_count, input_row_count, stride)
    span: int  # the maximum pseudoknot span, or 0 for no limit
    start_matrix: int
    output_matrices: np.ndarray
    initial_shared_state: np.ndarray


class BatchOutputs(NamedTuple):
    """The results of a launch, each indexed by sequence first."""

    statuses: np.ndarray
    scores: np.ndarray
    partners: np.ndarray  # (sequence_count, max_length)
    diagonals: np.ndarray  # (sequence_count, output_matrix_count, max_length, diagonal_count)


@kernel
def fill_sequences(
    lanes: Lanes,
    worker: int,
    worker_count: int,
    spec: LayoutSpec,
    batch: BatchInputs,
    sizes: BufferSizes,
    score_scratch: np.ndarray,
    word_scratch: np.ndarray,
    cancel_flag: np.ndarray,
    outputs: BatchOutputs,
) -> None:
    """Run the recurrence of `fill_matrices` on sequences `worker`, `worker + worker_count`, ...

    `score_scratch` (int32) and `word_scratch` (int64) hold the buffers of `sizes` for every worker.
    A sequence whose candidate pool overflows gets STATUS_POOL_FULL and no result.
    """
    cells = lanes.buffer(score_scratch) + worker * (sizes.cells + sizes.pool + sizes.hits)
    pool, hits = cells + sizes.cells, cells + (sizes.cells + sizes.pool)
    offset_tables_start = (
        sizes.head_tables + sizes.thread_state + bytecode.SHARED_STATE_SIZE + sizes.tasks
    )
    head_tables = lanes.buffer(word_scratch) + worker * (
        offset_tables_start + sizes.offsets + sizes.program
    )
    thread_state = head_tables + sizes.head_tables
    code = head_tables + (offset_tables_start + sizes.offsets)
    shared_state = thread_state + sizes.thread_state
    tasks = thread_state + (sizes.thread_state + bytecode.SHARED_STATE_SIZE)
    statuses, cancel_buffer = lanes.buffer(outputs.statuses), lanes.buffer(cancel_flag)
    _, input_row_count, stride = batch.inputs.shape
    _, output_matrix_count, max_length, diagonal_count = outputs.diagonals.shape
    for sequence_index in range(worker, len(batch.lengths), worker_count):
        length = batch.lengths[sequence_index]
        bases = lanes.buffer(batch.bases) + sequence_index * stride
        offsets = view_offset_tables(spec, head_tables + offset_tables_start, length, stride)
        compute_offset_tables(lanes, spec, offsets, bases)
        relocate_program(lanes, spec, offsets, bases, code)
        inputs = lanes.buffer(batch.inputs) + sequence_index * input_row_count * stride
        write_inputs(lanes, spec, offsets, inputs, cells)
        for index in range(0, sizes.head_tables + sizes.thread_state, lanes.width):
            lanes.store(head_tables, index, 0)
        lanes.store(pool, 0, 0)
        lanes.sync()
        for index in range(bytecode.SHARED_STATE_SIZE):
            shared_state[index] = batch.initial_shared_state[index]
        thread_state[bytecode.SPAN] = batch.span or length
        thread = ThreadAssignment(0, 1, 0, 1, bytecode.POLICY_HYBRID, length + 1)
        fill_columns(
            lanes,
            code,
            cells,
            pool,
            head_tables,
            shared_state,
            thread_state,
            hits,
            cancel_buffer,
            thread,
        )
        statuses[sequence_index] = shared_state[bytecode.STATUS]
        if shared_state[bytecode.STATUS] != bytecode.STATUS_OK or lanes.atomic_load(
            cancel_buffer, 0
        ):
            continue
        for item in range(output_matrix_count):
            diagonals = (
                lanes.buffer(outputs.diagonals)
                + (sequence_index * output_matrix_count + item) * max_length * diagonal_count
            )
            copy_diagonals(
                spec, offsets, cells, batch.output_matrices[item], diagonal_count, diagonals
            )
        score = (
            bytecode.NEGATIVE_INFINITY
            if output_matrix_count
            else cells[get_column_offset(offsets, batch.start_matrix, length - 1)]
        )
        lanes.buffer(outputs.scores)[sequence_index] = score
        if score > bytecode.MIN_FINITE_SCORE:
            tasks[0], tasks[1], tasks[2] = batch.start_matrix, 0, length - 1
            pairs = lanes.buffer(outputs.partners) + sequence_index * max_length
            if trace_derivation(code, cells, thread_state, tasks, sizes.tasks, pairs) != 0:
                statuses[sequence_index] = bytecode.STATUS_TRACEBACK_FAILED
