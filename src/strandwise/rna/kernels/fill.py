"""The bytecode interpreter that fills the DP matrices (Rivas and Eddy, 1999).

The loop order is column j ascending, step l descending, then the stages. Plane (l, j) depends only
on columns up to j - 2 and on steps >= l of column j - 1, so two thread groups can pipeline
alternate columns. The threads of a group synchronise after each level of stages. Within a level
they divide the stage families (POLICY_CODE), the rows (POLICY_DATA) or both (POLICY_HYBRID).
"""

import math

import numpy as np

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function, kernel
from strandwise.rna.kernels.address_evaluation import FillMemory, evaluate_address, evaluate_range
from strandwise.rna.kernels.barrier import BARRIER_COUNT, ThreadAssignment, wait_at_barrier
from strandwise.rna.kernels.candidate_filter import (
    filter_candidates,
    get_head_table,
    list_nonempty_rows,
)
from strandwise.rna.kernels.candidate_lists import append_candidates
from strandwise.rna.kernels.dense_rules import apply_dense_rule, clear_cells
from strandwise.rna.kernels.sparse_rules import (
    apply_dense_rule_at_splits,
    apply_rowwise_rules,
    apply_scatter_rule,
)
from strandwise.simd import Buffer, Lanes
from strandwise.simd.spin_wait import wait_for_count

# Under the hybrid policy a plane of fewer rows than this does not amortise the barriers.
MIN_PARALLEL_ROW_COUNT = 48
# The index in the thread state of each stage's step range, which is evaluated once per column.
STEP_RANGES = BARRIER_COUNT + 1


@device_function
def _run_stage(
    lanes: Lanes,
    memory: FillMemory,
    shared_state: Buffer,
    hits: Buffer,
    stage: Buffer,
    low: int,
    high: int,
) -> None:
    """Execute `stage` on rows `low` to `high`, or on those lanes if its target has no rows."""
    start = evaluate_address(memory.code, stage[bytecode.TARGET], memory.variables)
    if start < 0:
        return
    kind, target = stage[bytecode.KIND], memory.cells + start
    if kind == bytecode.DENSE and not stage[bytecode.R_RANGE]:
        apply_dense_rule(lanes, memory, stage, start, stage[bytecode.CONSTANT], low, high)
    elif kind == bytecode.DENSE:
        apply_dense_rule_at_splits(lanes, memory, stage, start, low, high)
    elif kind == bytecode.CLEAR:
        clear_cells(lanes, memory, stage, target, low, high)
    elif kind == bytecode.SCATTER:
        apply_scatter_rule(lanes, memory, stage, target, low, high)
    elif kind == bytecode.ROWWISE:
        apply_rowwise_rules(lanes, memory, stage, target, low, high)
    else:
        count = filter_candidates(lanes, memory, stage, start, hits)
        lanes.sync()
        if kind == bytecode.COLLECT_ROWS:
            list_nonempty_rows(memory, stage, hits, count)
        elif count:
            append_candidates(lanes, memory, shared_state, stage, start, hits, count)
    lanes.sync()


@device_function
def _get_owner_rank(stage: Buffer, thread: ThreadAssignment) -> int:
    """Return the rank of the thread that executes a stage whose rows are not divided."""
    if thread.policy == bytecode.POLICY_DATA:
        return 0
    return stage[bytecode.FAMILY] % thread.group_size


@device_function
def _run_phase(
    lanes: Lanes,
    memory: FillMemory,
    shared_state: Buffer,
    hits: Buffer,
    cancel_flag: Buffer,
    thread: ThreadAssignment,
    phase: int,
) -> bool:
    """Execute this thread's part of a phase's stages. Return False if the fill was aborted."""
    code, variables = memory.code, memory.variables
    step, stages = variables[bytecode.L], code[phase]
    is_small = thread.policy == bytecode.POLICY_HYBRID and (
        phase != bytecode.STEP_STAGES or step < MIN_PARALLEL_ROW_COUNT
    )
    is_serial = thread.group_size == 1 or is_small
    first_row = int(step * math.sqrt(thread.rank / thread.group_size))  # equal parts of a triangle
    last_row = int(step * math.sqrt((thread.rank + 1) / thread.group_size)) - 1
    level = 0
    for item in range(stages + 1, stages + 1 + code[stages]):
        stage = code + code[item]
        step_range = variables + (STEP_RANGES + 2 * stage[bytecode.STAGE_INDEX])
        if step == variables[bytecode.J]:
            step_range[0], step_range[1] = evaluate_range(
                code, stage[bytecode.STEP_RANGE], variables
            )
        if not step_range[0] <= step <= step_range[1] or (is_serial and thread.rank):
            continue
        low, high = 0, bytecode.MAX_INDEX
        if stage[bytecode.LANE_SCOPE] == bytecode.CHUNK_LANES:
            low, high = step - step % thread.chunk_size, step
        if not is_serial:
            if stage[bytecode.LEVEL] != level and not wait_at_barrier(
                lanes, variables, shared_state, thread, cancel_flag
            ):
                return False
            level = stage[bytecode.LEVEL]
            if stage[bytecode.IS_DIVISIBLE] and thread.policy != bytecode.POLICY_CODE:
                low, high = first_row, last_row
            elif thread.rank != _get_owner_rank(stage, thread):
                continue
        variables[bytecode.CURRENT_STAGE] = stage[bytecode.STAGE_INDEX]
        _run_stage(lanes, memory, shared_state, hits, stage, low, high)
    return wait_at_barrier(lanes, variables, shared_state, thread, cancel_flag)


@device_function
def _reset_column_lists(memory: FillMemory, shared_state: Buffer) -> None:
    """Empty the candidate lists that last one column, and release their part of the pool."""
    code = memory.code
    lists = code[bytecode.COLUMN_LISTS]
    for item in range(lists + 1, lists + 1 + code[lists]):
        heads = memory.head_tables + get_head_table(code, code[item], memory.variables)
        for head in range((memory.variables[bytecode.J] + 1) * code[bytecode.BUCKET_COUNT]):
            heads[head] = 0
    cursor = bytecode.COLUMN_POOL_USED + bytecode.GROUP_STRIDE * (memory.variables[bytecode.J] & 1)
    shared_state[cursor] = shared_state[cursor + bytecode.POOL_START]


@device_function
def count_steps_before(column: int) -> int:
    return column * (column + 1) // 2


@device_function
def fill_columns(
    lanes: Lanes,
    code: Buffer,
    cells: Buffer,
    pool: Buffer,
    head_tables: Buffer,
    shared_state: Buffer,
    variables: Buffer,
    hits: Buffer,
    cancel_flag: Buffer,
    thread: ThreadAssignment,
) -> None:
    """Execute one thread's part of a fill. Progress counts the steps of all columns so far."""
    memory = FillMemory(code, cells, variables, pool, head_tables)
    progress_index = bytecode.PROGRESS + thread.group * bytecode.GROUP_STRIDE
    other_progress_index = (
        bytecode.PROGRESS + (thread.group_count - 1 - thread.group) * bytecode.GROUP_STRIDE
    )
    other_progress, status = shared_state + other_progress_index, shared_state + bytecode.STATUS
    has_step_stages = code[code[bytecode.STEP_STAGES]] > 0
    for column in range(thread.group, code[bytecode.LENGTH], thread.group_count):
        variables[bytecode.J] = column
        if thread.rank == 0:
            _reset_column_lists(memory, shared_state)
        step = column
        while step >= 0:
            variables[bytecode.L] = step
            chunk_start = step - step % thread.chunk_size
            starts_chunk = step == column or step % thread.chunk_size == thread.chunk_size - 1
            required_progress = count_steps_before(column) - (chunk_start if starts_chunk else step)
            if lanes.atomic_load(cancel_flag, 0) or lanes.atomic_load(status, 0):
                return
            first_phase = bytecode.COLUMN_STAGES if step == column else bytecode.CHUNK_STAGES
            for phase in range(first_phase, bytecode.STEP_STAGES + 1):
                if phase == bytecode.CHUNK_STAGES:
                    if not wait_for_count(
                        lanes, other_progress, required_progress, cancel_flag, status
                    ):
                        return
                    if not starts_chunk:
                        continue
                if not _run_phase(lanes, memory, shared_state, hits, cancel_flag, thread, phase):
                    return
            step = step if has_step_stages else chunk_start
            if thread.rank == 0:
                increment = count_steps_before(column + 1) - step - shared_state[progress_index]
                lanes.atomic_add(shared_state, progress_index, increment)
            step -= 1


@kernel
def fill_matrices(
    lanes: Lanes,
    code: np.ndarray,
    cells: np.ndarray,
    pool: np.ndarray,
    head_tables: np.ndarray,
    shared_state: np.ndarray,
    thread_state: np.ndarray,
    hits: np.ndarray,
    cancel_flag: np.ndarray,
    thread: ThreadAssignment,
) -> None:
    """Compute `M[cell] = max over M's rules and their split points of the sum of the rule's terms`.

    Every thread of a fill calls this once. It returns early if `cancel_flag[0]` or the shared
    status is set.

    Args:
        lanes: int32 lanes.
        code: int64 (program_size,), from `relocate_program`.
        cells: int32 (cell_count,), with the inputs written. Receives the matrices.
        pool: int32 (ENTRY_SIZE * pool_capacity,), for candidate lists. Entry 0 must be zero.
        head_tables: int64 (head_table_count * HEAD_TABLE_SIZE,), zeroed.
        shared_state: int64 (SHARED_STATE_SIZE,).
        thread_state: int64 (STEP_RANGES + 2 * stage_count,), zeroed except at SPAN.
        hits: int32 (get_hit_buffer_size(length, lanes.width),), thread-local.
        cancel_flag: One element.
        thread: This thread's group and rank.
    """
    fill_columns(
        lanes,
        lanes.buffer(code),
        lanes.buffer(cells),
        lanes.buffer(pool),
        lanes.buffer(head_tables),
        lanes.buffer(shared_state),
        lanes.buffer(thread_state),
        lanes.buffer(hits),
        lanes.buffer(cancel_flag),
        thread,
    )
