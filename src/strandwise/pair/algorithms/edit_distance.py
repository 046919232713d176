"""Aligns pairs by edit distance with the bit-parallel kernel."""

import numpy as np

from strandwise.alignment.modes import GLOBAL
from strandwise.pair.kernels.bit_parallel import (
    OUT_OF_MEMORY,
    SKEW,
    WORD_BITS,
    BitParallelScratch,
    align_bit_parallel,
)
from strandwise.pair.kernels.full_matrix import RESULT_FIELDS
from strandwise.pair.model.pair_alignments import PairAlignments
from strandwise.parallel import check_cancelled, get_cancel_flag, require_memory
from strandwise.simd import Lanes, aligned_empty

SPEEDUP_OVER_MATRIX = 12
INITIAL_CHECKPOINT_BYTES = 1 << 18


def _allocate_scratch(
    alignments: PairAlignments, jobs: np.ndarray, lanes: Lanes, checkpoint_bytes: int
) -> BitParallelScratch:
    height, width = int(jobs[:, 1].max()), int(jobs[:, 3].max())
    row_size, strip_height = width + 2 * SKEW * lanes.width, WORD_BITS * lanes.width
    # A traceback window is no wider than the band, nor than a strip's height plus the distance.
    max_window = checkpoint_bytes if alignments.mode == GLOBAL else height + strip_height
    window = min(width, max_window) + SKEW * lanes.width
    return BitParallelScratch(
        match_masks=aligned_empty(
            (alignments.scheme.costs.alphabet_size + 1) * lanes.width, np.uint64
        ),
        codes=np.empty(row_size, np.uint8),
        differences=np.empty(row_size, np.int8),
        checkpoints=np.empty(checkpoint_bytes, np.int8),
        corners=np.empty(height // WORD_BITS + 1, np.int64),
        trace=aligned_empty(2 * window * lanes.width, np.uint64),
    )


def align_by_edit_distance(alignments: PairAlignments) -> None:
    """Align the pending pairs in which neither sequence is empty."""
    indices = alignments.select_pending(alignments.queries.lengths * alignments.targets.lengths > 0)
    lanes, jobs = Lanes(np.uint64), alignments.build_jobs(indices)
    results = np.zeros((len(jobs), RESULT_FIELDS), np.int64)
    start, checkpoint_bytes = 0, INITIAL_CHECKPOINT_BYTES
    while start < len(jobs):
        status, finished_count, required_bytes = align_bit_parallel(
            lanes, alignments.mode, alignments.strand_count, alignments.queries.codes,
            alignments.targets.codes, jobs[start:],
            _allocate_scratch(alignments, jobs[start:], lanes, checkpoint_bytes),
            alignments.operations, results[start:], get_cancel_flag(),
        )  # fmt: skip
        check_cancelled()
        start += finished_count
        if status == OUT_OF_MEMORY:
            require_memory(required_bytes, "the edit-distance traceback", "split the sequences")
            checkpoint_bytes = 16 * required_bytes if required_bytes < 1 << 24 else required_bytes
    alignments.results[indices], alignments.is_pending[indices] = results, False
