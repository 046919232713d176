"""Aligns many pairs, each with the fastest exact method for its size and divergence."""

from dataclasses import replace
from typing import Any

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, INSERTION
from strandwise.alignment.modes import GLOBAL, SEMIGLOBAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.pair.algorithms import checkpointed_alignment
from strandwise.pair.algorithms.edit_distance import SPEEDUP_OVER_MATRIX, align_by_edit_distance
from strandwise.pair.algorithms.pruned_alignment import align_large_pair
from strandwise.pair.algorithms.wavefront_alignment import align_similar_pairs
from strandwise.pair.kernels.full_matrix import RESULT_FIELDS, align_batch
from strandwise.pair.kernels.striped_rows import ROW_PADDING
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.pair_alignments import PairAlignments, TracedPath
from strandwise.parallel import check_cancelled
from strandwise.simd import get_current_device

MAX_UNTRACED_CELLS = 1 << 28
MAX_UNTILED_WIDTH = 1 << 15  # a longer row would not stay in a core's cache


def compute_scratch_size(
    alphabet_size: int, state_count: int, height: Any, width: Any, trace: bool
) -> Any:
    """Return the scratch elements that `full_matrix` needs, for scalar or array sizes."""
    row_count = alphabet_size + state_count * (1 + trace * height)
    return 6 * (height + ROW_PADDING) + row_count * (width + ROW_PADDING)


def align_pairs(
    scheme: KernelScoring,
    mode: int,
    queries: EncodedSequences,
    targets: EncodedSequences,
    *,
    trace: bool = True,
    strand_count: int = 1,
    thread_count: int = 1,
    known_scores: np.ndarray | None = None,
) -> PairAlignments:
    """Align padded sequences. `PairAlignments` describes the arguments and the result."""
    alignments = PairAlignments.allocate(scheme, mode, queries, targets, strand_count, trace)
    alignments = replace(alignments, known_scores=known_scores)
    if scheme.is_edit_distance:
        if mode != GLOBAL:  # in global mode, the bit-parallel band already follows the distance
            align_similar_pairs(alignments, SPEEDUP_OVER_MATRIX)
        align_by_edit_distance(alignments)
    else:
        align_similar_pairs(alignments)
    align_by_matrix(alignments, thread_count)
    return alignments


def align_by_matrix(alignments: PairAlignments, thread_count: int) -> None:
    """Align all pending pairs by dynamic programming over the matrix."""
    scheme, is_pending, strand_count = (
        alignments.scheme,
        alignments.is_pending,
        alignments.strand_count,
    )
    if not is_pending.any():
        return
    heights, widths = alignments.queries.lengths, alignments.targets.lengths
    max_cells = checkpointed_alignment.MAX_STORED_CELLS if alignments.trace else MAX_UNTRACED_CELLS
    is_small = (heights * (widths + ROW_PADDING) <= max_cells) & (widths <= MAX_UNTILED_WIDTH)
    required_ranges = scheme.compute_required_range(alignments.mode, heights, widths)
    for dtype in (np.int16, np.int32):
        max_value = np.iinfo(dtype).max
        indices = np.flatnonzero(is_pending & is_small & (required_ranges < max_value))
        if len(indices):
            alignments.results[indices] = _align_small_pairs(alignments, indices, dtype)
            is_pending[indices] = alignments.scores[indices] >= max_value - scheme.overflow_margin
    for query in np.unique(np.flatnonzero(is_pending) // strand_count).tolist():
        large_indices = []
        for index in range(query * strand_count, (query + 1) * strand_count):
            if heights[index] and widths[index]:
                large_indices.append(index)
            else:
                alignments.store_path(index, _build_gap_path(alignments, index))
        if large_indices:
            align_large_pair(alignments, large_indices, thread_count)
    is_pending[:] = False


def _align_small_pairs(alignments: PairAlignments, indices: np.ndarray, dtype: type) -> np.ndarray:
    """Launch `align_batch` on the current device, and return the results of `indices`."""
    check_cancelled()
    device, jobs = get_current_device(), alignments.build_jobs(indices)
    lanes, costs, trace = device.get_lanes(dtype), alignments.scheme.costs, alignments.trace
    state_count = 3 if costs.long_gap_open else 2
    sizes = compute_scratch_size(costs.alphabet_size, state_count, jobs[:, 1], jobs[:, 3], trace)
    scratch_size = lanes.round_up(int(sizes.max()))
    worker_count = device.choose_worker_count(len(jobs), scratch_size * lanes.dtype.itemsize)
    results = np.empty(len(jobs) * RESULT_FIELDS, np.int64)
    device.launch(
        align_batch, lanes, worker_count, costs, alignments.mode, trace,
        alignments.scheme.get_table(dtype), alignments.queries.codes, alignments.targets.codes,
        jobs.reshape(-1), len(jobs), device.allocate_scratch(scratch_size * worker_count, dtype),
        scratch_size, alignments.operations, results, outputs=(alignments.operations, results),
    )  # fmt: skip
    return results.reshape(-1, RESULT_FIELDS)


def _build_gap_path(alignments: PairAlignments, index: int) -> TracedPath:
    """Return the alignment of a pair in which one sequence is empty."""
    height = int(alignments.queries.lengths[index]) * (alignments.mode in (SEMIGLOBAL, GLOBAL))
    width = int(alignments.targets.lengths[index]) * (alignments.mode == GLOBAL)
    score = -int(alignments.scheme.scoring.compute_gap_cost(height + width))
    operations = np.full(height + width, INSERTION if height else DELETION, np.uint8)
    return TracedPath(score, 0, height, 0, width, operations)
