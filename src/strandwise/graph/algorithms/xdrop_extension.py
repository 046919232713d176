"""Runs X-drop extensions: chooses the integer type, allocates the workspace, and retries.

When the optimal score is known, any alignment that reaches it is optimal, however small X was. An
extension that misses it is repeated with a larger X, so the result is exact and usually cheap.
"""

import threading

import numpy as np

from strandwise.graph.kernels.graph_arrays import GraphArrays
from strandwise.graph.kernels.hits import HIT_DTYPE, HitBatch, mirror_columns
from strandwise.graph.kernels.xdrop_extension import (
    FOUND,
    NOT_FOUND,
    OPERATIONS_FULL,
    STRIP_SIZE,
    UNKNOWN_SCORE,
    WIDENING_FACTOR,
    WORKSPACE_FULL,
    ExtensionTasks,
    run_extensions,
)
from strandwise.graph.kernels.xdrop_strip import (
    ROWS_PER_STRIP,
    STRIP_LANES,
    VISIT_SIZE,
    Workspace,
    WorkspaceCapacity,
)
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.graph.model.linearized_graph import LinearizedGraph
from strandwise.parallel import require_memory
from strandwise.parallel.cancellation import check_cancelled, get_cancel_flag
from strandwise.simd import Lanes, aligned_empty

INITIAL_SLOT_COUNT = 1 << 18  # 32 MB of 16-bit cells, of which only the used pages are touched
RETRY_FACTOR = 3
_DTYPES = (np.int16, np.int32, np.int64)
_OUTCOME_FIELDS = ("score", "start", "end", "operation_start", "operation_end")
_thread_workspaces = threading.local()


def compute_default_xdrop(scheme: AlignmentScheme) -> int:
    """Return an X that allows three mismatches and a gap of five residues."""
    scoring, mismatch_cost = scheme.scoring, scheme.mismatch_cost
    return 3 * mismatch_cost + min(scoring.gap_open + 4 * scoring.gap_extend, 10 * mismatch_cost)


def create_extension_tasks(
    scheme: AlignmentScheme,
    starts: np.ndarray,
    lengths: np.ndarray,
    nodes: np.ndarray,
    first_columns: np.ndarray,
    end_columns: np.ndarray,
    target_scores: np.ndarray | int = UNKNOWN_SCORE,
) -> ExtensionTasks:
    """Return tasks with the default X in every row."""
    tasks = ExtensionTasks(*np.zeros((len(ExtensionTasks._fields), len(starts)), np.int64))
    tasks.start[:], tasks.length[:], tasks.node[:] = starts, lengths, nodes
    tasks.first_column[:], tasks.end_column[:] = first_columns, end_columns
    tasks.target_score[:], tasks.xdrop[:] = target_scores, compute_default_xdrop(scheme)
    return tasks


def _get_workspace(
    dtype: type, piece_count: int, slot_count: int, node_count: int, read_length: int
) -> tuple[Workspace, WorkspaceCapacity]:
    """Each thread reuses its initial workspace, as page faults cost more than a short alignment."""
    capacity = WorkspaceCapacity(slot_count, slot_count // 2, (1 + piece_count) * slot_count)
    is_initial, key = slot_count == INITIAL_SLOT_COUNT, f"{dtype.__name__}_{piece_count}"
    workspace = vars(_thread_workspaces).get(key) if is_initial else None
    if workspace is None:
        cell_count, long_slot_count = STRIP_LANES * slot_count, (piece_count - 1) * slot_count
        require_memory((1 + piece_count) * cell_count * np.dtype(dtype).itemsize, "its traceback")
        workspace = Workspace(
            cells=aligned_empty(2 * cell_count, dtype),
            insertions=np.empty(slot_count, dtype),
            long_deletions=aligned_empty(STRIP_LANES * long_slot_count, dtype),
            long_insertions=np.empty(long_slot_count, dtype),
            visits=np.empty(VISIT_SIZE * capacity.visits, np.int64),
            node_visits=np.empty(0, np.int32),
            queue=np.empty(capacity.visits, np.int64),
            frontiers=np.empty(capacity.frontiers, np.int64),
            strips=None,
        )
    if len(workspace.node_visits) < node_count:
        workspace = workspace._replace(node_visits=np.zeros(node_count, np.int32))
    if is_initial:
        setattr(_thread_workspaces, key, workspace)
    strips = np.empty(STRIP_SIZE * (read_length // ROWS_PER_STRIP + 2), np.int64)
    return workspace._replace(strips=strips), capacity


def _choose_dtype_indices(scheme: AlignmentScheme, tasks: ExtensionTasks) -> np.ndarray:
    """Return for each task the narrowest of `_DTYPES` in which a strip's scores cannot overflow."""
    costs = scheme.costs
    max_penalty = max(costs.gap_opens[-1], -scheme.scoring.min_score)
    range_per_row = costs.max_residue_score + 2 * costs.gap_extends[0] + max_penalty
    factors = np.where(tasks.target_score == UNKNOWN_SCORE, WIDENING_FACTOR, 1)
    max_xdrops = np.maximum(tasks.xdrop * factors, tasks.wide_xdrop)
    limits = [np.iinfo(dtype).max // 4 for dtype in _DTYPES]
    return np.searchsorted(limits, max_xdrops + 2 * STRIP_LANES * range_per_row)


def extend_forward(
    graph: GraphArrays, scheme: AlignmentScheme, read_codes: np.ndarray, tasks: ExtensionTasks
) -> HitBatch:
    """Return a hit for each task, with operations from its far end to the origin, or with none."""
    padded_codes = np.concatenate([read_codes, np.zeros(STRIP_LANES, np.uint8)])
    outcomes = np.zeros((len(tasks.start), 1 + len(_OUTCOME_FIELDS)), np.int64)
    operations = np.empty(int(tasks.length.sum() * 1.25) + 1024, np.int64)
    pending, slot_count, operation_count = np.arange(len(outcomes)), INITIAL_SLOT_COUNT, 0
    while len(pending):
        dtype_indices = _choose_dtype_indices(scheme, tasks)[pending]
        for dtype_index in np.unique(dtype_indices).tolist():
            dtype, indices = _DTYPES[dtype_index], pending[dtype_indices == dtype_index]
            max_length = int(tasks.length[indices].max())
            operation_count = run_extensions(
                Lanes(dtype, STRIP_LANES * np.dtype(dtype).itemsize),
                graph,
                scheme.build_score_table(dtype, scheme.scoring.gap_extend),
                padded_codes,
                tasks,
                indices,
                scheme.costs,
                np.iinfo(dtype).min // 8 * 5,  # minus infinity, with headroom below it
                *_get_workspace(
                    dtype, len(scheme.costs.gap_opens), slot_count, len(graph.is_source), max_length
                ),
                get_cancel_flag(),
                outcomes,
                operations,
                operation_count,
            )
        check_cancelled()
        statuses = outcomes[pending, 0]
        missed_target = (statuses == NOT_FOUND) & (tasks.target_score[pending] != UNKNOWN_SCORE)
        tasks.xdrop[pending[missed_target]] *= RETRY_FACTOR
        if (statuses == WORKSPACE_FULL).any():
            slot_count *= 2
        if (statuses == OPERATIONS_FULL).any():
            operations = np.concatenate([operations, np.empty(len(operations), np.int64)])
        pending = pending[missed_target | (statuses >= WORKSPACE_FULL)]
    rows = np.zeros(len(outcomes), HIT_DTYPE)
    for field, values in zip(_OUTCOME_FIELDS, outcomes.T[1:], strict=True):
        rows[field] = values
    is_found = outcomes[:, 0] == FOUND
    rows["operation_end"] = np.where(is_found, rows["operation_end"], rows["operation_start"])
    return HitBatch(rows, operations[:operation_count])


def extend_backward(
    graph: LinearizedGraph, scheme: AlignmentScheme, read_codes: np.ndarray, tasks: ExtensionTasks
) -> HitBatch:
    """Align each task from its last residue, at the origin. Operations are in read order."""
    column_count, lengths = graph.column_count, tasks.length
    reversed_tasks = tasks._replace(
        start=len(read_codes) - tasks.start - lengths,
        node=graph.node_count - 1 - tasks.node,
        first_column=column_count - tasks.end_column,
        end_column=column_count - tasks.first_column,
        wide_start=lengths - tasks.wide_end,
        wide_end=lengths - tasks.wide_start,
    )
    hits = extend_forward(graph.reversed_arrays, scheme, read_codes[::-1], reversed_tasks)
    rows = hits.rows
    rows["start"], rows["end"] = lengths - rows["end"], lengths - rows["start"]
    mirror_columns(hits.operations, column_count - 1)
    return hits
