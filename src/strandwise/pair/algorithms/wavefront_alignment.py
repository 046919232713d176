"""Aligns the pairs of a batch that are similar enough for wavefronts to beat the matrix."""

import threading

import numpy as np

from strandwise.pair.algorithms.checkpointed_alignment import MAX_STORED_CELLS
from strandwise.pair.kernels.full_matrix import RESULT_FIELDS
from strandwise.pair.kernels.seed_bound import MIN_SEED_LENGTH, SLOTS_PER_SEED
from strandwise.pair.kernels.wavefront_alignment import (
    RESIDUE_PADDING,
    SeedStorage,
    WavefrontLimits,
    align_by_wavefronts,
)
from strandwise.pair.kernels.wavefront_fill import (
    ALIGNED,
    EXTEND,
    OUT_OF_MEMORY,
    WAVEFRONT_FIELDS,
    WavefrontCosts,
    WavefrontStorage,
)
from strandwise.pair.model.pair_alignments import PairAlignments
from strandwise.pair.model.wavefront_costs import build_wavefront_costs
from strandwise.parallel import check_cancelled, get_available_memory
from strandwise.simd import Lanes, aligned_empty

# Finding the seeds costs about 5% of the matrix if h * w / (h + w) is this large.
MIN_CELLS_PER_RESIDUE = 280
MAX_LENGTH = 1 << 28  # rows and diagonals are int32
# One diagonal of a wavefront takes as long as about twelve cells of the matrix, so these are 3% and
# 30% of the matrix's time. Three quarters of the seeds are absent at about 12% divergence.
LIMITS = WavefrontLimits(max_absent_fraction=0.75, trial_work=0.0025, projected_work=0.025)
# Wavefront offsets: those that each thread keeps allocated, and the most for one pair.
CACHED_OFFSET_COUNT, MAX_OFFSET_COUNT = 1 << 22, 3 << 26
MAX_OFFSETS_PER_RESIDUE = 80  # keeps memory linear in the lengths
MAX_CACHED_PAIR_LENGTH = 1 << 19  # longer pairs rarely fit the cached storage
COMPARISON_BYTES = 16  # most runs of identities are short, and wider loads split cache lines


class _StorageBuffers:
    """The arrays behind a `WavefrontStorage`. Only the pages that are used are ever touched."""

    def __init__(self, offset_count: int) -> None:
        self.table = np.empty((offset_count // 64, WAVEFRONT_FIELDS), np.int32)
        self.offsets = aligned_empty(offset_count, np.int32)
        self.gap_offsets = aligned_empty(offset_count // 8, np.int32)

    def get_storage(self, costs: WavefrontCosts, lanes: Lanes) -> WavefrontStorage:
        shape = len(costs.gaps), 1 << int(costs.gaps[:, EXTEND].max()).bit_length()
        # An odd number of vectors keeps the ring's slots in different cache sets.
        pitch = (len(self.gap_offsets) // (shape[0] * shape[1] * lanes.width) - 2 | 1) * lanes.width
        gap_offsets = self.gap_offsets[: shape[0] * shape[1] * pitch].reshape(*shape, pitch)
        return WavefrontStorage(self.table, self.offsets, gap_offsets)


_thread_state = threading.local()


def _get_cached_buffers() -> _StorageBuffers:
    if not hasattr(_thread_state, "buffers"):
        _thread_state.buffers = _StorageBuffers(CACHED_OFFSET_COUNT)
    return _thread_state.buffers


def _allocate_seed_storage(jobs: np.ndarray, strand_count: int) -> SeedStorage:
    max_height, max_width = jobs[:, 1].max(), jobs[:, 3].max()
    seed_count = int(max_height) // MIN_SEED_LENGTH + 2
    return SeedStorage(
        residues=np.empty(max_height + max_width + 2 * RESIDUE_PADDING, np.uint8),
        slots=np.empty(2 * SLOTS_PER_SEED * seed_count, np.int32),
        keys=np.empty(seed_count, np.int64),
        arrays=np.empty((strand_count, 3, seed_count), np.int32),
    )


def _run_kernel(
    alignments: PairAlignments,
    indices: np.ndarray,
    costs: WavefrontCosts,
    limits: WavefrontLimits,
    buffers: _StorageBuffers,
) -> np.ndarray:
    """Store the alignments that are found, and return the status of each of `indices`."""
    check_cancelled()
    lanes, jobs, strand_count = (
        Lanes(np.int32),
        alignments.build_jobs(indices),
        alignments.strand_count,
    )
    results = np.zeros((len(jobs), RESULT_FIELDS), np.int64)
    statuses = np.empty(len(jobs) // strand_count, np.int64)
    align_by_wavefronts(
        lanes, Lanes(np.uint8, COMPARISON_BYTES), costs, limits, alignments.mode, strand_count,
        alignments.queries.codes, alignments.targets.codes, jobs,
        _allocate_seed_storage(jobs, strand_count), buffers.get_storage(costs, lanes),
        alignments.operations, results, statuses,
    )  # fmt: skip
    statuses = statuses.repeat(strand_count)
    alignments.results[indices], alignments.is_pending[indices] = results, statuses != ALIGNED
    return statuses


def align_similar_pairs(alignments: PairAlignments, matrix_speedup: float = 1.0) -> None:
    """Align the pending pairs for which wavefronts are faster, and leave the others pending.

    `matrix_speedup` is the speed of the caller's alternative, relative to the striped matrix.
    """
    heights, widths = alignments.queries.lengths, alignments.targets.lengths
    is_eligible = heights * widths > MIN_CELLS_PER_RESIDUE * matrix_speedup * (heights + widths)
    if not (alignments.trace and is_eligible.any()):
        return
    costs = build_wavefront_costs(alignments.scheme, alignments.mode)
    indices = alignments.select_pending(is_eligible & (heights + widths < MAX_LENGTH))
    if costs is None or not len(indices):
        return
    # Tiles are pruned on the wrong strand, but a small matrix is filled for each strand.
    is_tiled = (heights * widths)[indices].max() > MAX_STORED_CELLS
    matrix_count = 1 if is_tiled else alignments.strand_count
    limits = LIMITS._replace(
        trial_work=LIMITS.trial_work / matrix_speedup,
        projected_work=LIMITS.projected_work * matrix_count / matrix_speedup,
    )
    needs_memory = heights[indices] > MAX_CACHED_PAIR_LENGTH
    if not needs_memory.all():
        statuses = _run_kernel(
            alignments, indices[~needs_memory], costs, limits, _get_cached_buffers()
        )
        needs_memory[~needs_memory] = statuses == OUT_OF_MEMORY
    if needs_memory.any():
        indices = indices[needs_memory]
        offset_count = MAX_OFFSETS_PER_RESIDUE * int((heights + widths)[indices].max())
        offset_count = min(offset_count, MAX_OFFSET_COUNT, get_available_memory() // 8)
        if offset_count > CACHED_OFFSET_COUNT:
            _run_kernel(alignments, indices, costs, limits, _StorageBuffers(offset_count))
