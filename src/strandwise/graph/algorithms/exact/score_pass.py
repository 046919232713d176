"""Chooses a lane layout and an integer type for each read, and launches the score pass."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from strandwise.alignment.modes import GLOBAL, LOCAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets, expand_row_indices
from strandwise.graph.algorithms.exact.block_schedule import BlockSchedule
from strandwise.graph.kernels.best_nodes import BEST_NODE_COUNT
from strandwise.graph.kernels.score_pass import (
    ScoreJobs,
    ScoreRange,
    ScratchLayout,
    build_score_kernel,
    pack_reads,
)
from strandwise.graph.kernels.scoring_types import PADDING_CODE
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.parallel import require_memory
from strandwise.parallel.cancellation import check_cancelled, get_cancel_flag
from strandwise.simd import Lanes, aligned_full, get_current_device

# Vectors in a strip. AVX2 has only 16 vector registers.
AVX2_DEPTH, INTER_SEQUENCE_DEPTH, INTRA_SEQUENCE_DEPTH = 5, 8, 16
PREFIX_SCAN_COST = 16  # of carrying insertions between lanes, in vectors
SWEEPS_PER_BACK_EDGE = 2  # for each back edge that a strip's alignments are expected to take
LENGTH_TOLERANCE_DIVISOR = 32  # reads within 1/32 of each other's length are grouped
MAX_INTER_SEQUENCE_SCRATCH_BYTES = 768 << 20
PRUNED_BAND_FRACTION = 0.1  # of a row, that an intra-sequence job fills after pruning starts
NO_BOUND = -(1 << 59)


class ScoreBounds(NamedTuple):
    """What is known about each read's alignments before the score pass."""

    min_scores: np.ndarray  # (reads,) the lowest score of interest
    columns: np.ndarray  # (reads,) a column near which the read probably aligns
    is_candidate: np.ndarray  # (reads, blocks) or (reads, 1): the blocks that can reach the score
    losses: np.ndarray | None = None  # parallel to the codes: the rest of the read loses this much

    def take(self, indices: np.ndarray) -> "ScoreBounds":
        return ScoreBounds(
            self.min_scores[indices], self.columns[indices], self.is_candidate[indices], self.losses
        )


@dataclass(frozen=True)
class _KernelVariant:
    """An integer type and a lane layout."""

    lanes: Lanes
    intra_sequence: bool

    @property
    def depth(self) -> int:
        """The number of vectors in a strip."""
        if self.intra_sequence or self.lanes.tile >= INTRA_SEQUENCE_DEPTH:
            return INTRA_SEQUENCE_DEPTH
        return AVX2_DEPTH if self.lanes.nbytes == 32 else INTER_SEQUENCE_DEPTH

    @property
    def reads_per_job(self) -> int:
        return 1 if self.intra_sequence else self.lanes.width

    @property
    def rows_per_strip(self) -> int:
        return self.depth * self.lanes.width // self.reads_per_job

    def count_strips(self, mode: int, lengths: np.ndarray) -> np.ndarray:
        """Global mode also needs row 0, for deletions before the first residue."""
        return -(-(lengths + (mode == GLOBAL)) // self.rows_per_strip)

    def expand_to_lanes(self, values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """Convert one value for each read to one vector for each job."""
        if self.intra_sequence:
            return np.repeat(values, self.lanes.width).astype(dtype)
        return np.pad(values, (0, -len(values) % self.lanes.width), "edge").astype(dtype)


def _bound_negative_score(schedule: BlockSchedule, scheme: AlignmentScheme, length: int) -> int:
    """Return how far below zero minus infinity must lie, never to be mistaken for a score."""
    if scheme.mode == LOCAL:
        return 0
    bound = scheme.costs.gap_opens[-1] + (length - 1) * scheme.costs.gap_extends[0] + 1
    if scheme.mode == GLOBAL:
        bound += int(scheme.compute_gap_cost(len(schedule.graph.codes)))
        bound += length * scheme.max_residue_score
    return bound


def _fit_score_range(
    schedule: BlockSchedule, scheme: AlignmentScheme, variant: _KernelVariant, length: int
) -> ScoreRange | None:
    """Return the score range for reads of up to `length`, or None if they could overflow."""
    lanes, intra_sequence, depth = variant.lanes, variant.intra_sequence, variant.depth
    if lanes.dtype == np.int8 and (intra_sequence or scheme.mode != LOCAL):
        return None
    limits, costs = np.iinfo(lanes.dtype.name), scheme.costs
    lane_extension = costs.gap_extends[0] * depth * intra_sequence
    headroom = max(costs.gap_opens[-1], -scheme.scoring.min_score, lane_extension)
    floor = limits.min + headroom
    zero = floor + _bound_negative_score(schedule, scheme, length)
    max_values = (
        zero + length * costs.max_residue_score + lane_extension * lanes.width,
        floor + costs.gap_opens[-1] + scheme.secondary_margin,
        headroom,
        costs.max_residue_score,
    )
    max_row = length + depth * lanes.width * intra_sequence + depth
    if max(max_values) > limits.max or (scheme.mode != LOCAL and max_row >= limits.max):
        return None
    return ScoreRange(floor, zero, scheme.secondary_margin)


def _choose_narrowest_variant(
    schedule: BlockSchedule, scheme: AlignmentScheme, intra_sequence: bool, length: int
) -> _KernelVariant:
    device = get_current_device()
    for dtype in device.integer_types:
        variant = _KernelVariant(device.get_lanes(dtype), intra_sequence)
        if _fit_score_range(schedule, scheme, variant, length):
            return variant
    return _KernelVariant(device.get_lanes(np.int64), intra_sequence)


def _compute_scratch_layout(
    schedule: BlockSchedule,
    scheme: AlignmentScheme,
    variant: _KernelVariant,
    job_count: int,
    max_strips: int,
) -> ScratchLayout:
    lanes, reads_per_job = variant.lanes, variant.reads_per_job
    node_count, alphabet_size = len(schedule.arrays.slots), len(scheme.scoring.matrix)
    slot_count = schedule.strip_slot_count + schedule.full_slot_count * max_strips
    state_count = 1 + len(scheme.costs.gap_opens)
    boundary_rows_offset = slot_count * (state_count * variant.depth + 1) * lanes.width
    boundary_rows_size = lanes.round_up(
        2 * state_count * reads_per_job * schedule.max_block_columns
    )
    node_scores_offset = boundary_rows_offset + boundary_rows_size
    profile_offset = node_scores_offset + lanes.round_up(node_count * reads_per_job)
    return ScratchLayout(
        job_count=job_count,
        block_count=len(schedule.arrays.block_starts) - 1,
        node_count=node_count,
        strip_slot_count=schedule.strip_slot_count,
        max_block_columns=schedule.max_block_columns,
        alphabet_size=alphabet_size,
        boundary_rows_offset=boundary_rows_offset,
        node_scores_offset=node_scores_offset,
        profile_offset=profile_offset,
        size=profile_offset + alphabet_size * variant.depth * lanes.width,
    )


def _build_jobs(
    schedule: BlockSchedule,
    scheme: AlignmentScheme,
    variant: _KernelVariant,
    score_range: ScoreRange,
    reads: EncodedSequences,
    min_secondary_scores: np.ndarray,
    bounds: ScoreBounds,
) -> ScoreJobs:
    lanes, depth = variant.lanes, variant.depth
    job_starts = np.arange(0, len(reads.lengths), variant.reads_per_job)
    strip_counts = variant.count_strips(scheme.mode, np.maximum.reduceat(reads.lengths, job_starts))
    strip_offsets = compute_offsets(strip_counts)
    codes = aligned_full((strip_offsets[-1] * depth, lanes.width), PADDING_CODE, np.uint8)
    pack_reads(reads, strip_offsets, depth, variant.intra_sequence, codes)
    row_counts = np.repeat(strip_counts, lanes.width) * variant.rows_per_strip
    first_rows = variant.expand_to_lanes(reads.lengths, np.int64) + 1 - row_counts
    if variant.intra_sequence:
        first_rows += np.tile(np.arange(lanes.width) * depth, len(strip_counts))
    min_score = score_range.floor - score_range.zero
    clipped = np.clip(min_secondary_scores, min_score, reads.lengths * scheme.max_residue_score)
    # A cell matters only if it can reach `min_scores` when every remaining residue matches.
    strip_jobs = expand_row_indices(strip_offsets)
    remaining_rows = (
        strip_offsets[1:][strip_jobs] - np.arange(len(strip_jobs))
    ) * variant.rows_per_strip
    min_live_scores = variant.expand_to_lanes(bounds.min_scores, np.int64).reshape(-1, lanes.width)[
        strip_jobs
    ]
    min_live_scores += score_range.zero - remaining_rows[:, None] * scheme.max_residue_score
    if bounds.losses is not None:
        starts, lengths = (
            variant.expand_to_lanes(values, np.int64).reshape(-1, lanes.width)[strip_jobs]
            for values in (reads.starts, reads.lengths)
        )
        min_live_scores += bounds.losses[starts + (lengths - remaining_rows[:, None]).clip(0)]
    is_candidate = np.empty((len(job_starts), len(schedule.arrays.block_starts) - 1), np.uint8)
    is_candidate[:] = np.logical_or.reduceat(bounds.is_candidate, job_starts)
    return ScoreJobs(
        strip_offsets,
        codes.ravel(),
        first_rows.astype(lanes.dtype),
        variant.expand_to_lanes(clipped + score_range.zero, lanes.dtype),
        min_live_scores.clip(score_range.floor, np.iinfo(lanes.dtype.name).max)
        .astype(lanes.dtype)
        .ravel(),
        is_candidate.ravel(),
    )


def _launch_kernel(
    schedule: BlockSchedule,
    scheme: AlignmentScheme,
    variant: _KernelVariant,
    reads: EncodedSequences,
    min_secondary_scores: np.ndarray,
    bounds: ScoreBounds,
) -> np.ndarray:
    """Return (reads, BEST_NODE_COUNT, 2) nodes and scores."""
    device, dtype = get_current_device(), variant.lanes.dtype
    score_range = _fit_score_range(schedule, scheme, variant, int(reads.lengths.max()))
    assert score_range is not None
    jobs = _build_jobs(schedule, scheme, variant, score_range, reads, min_secondary_scores, bounds)
    job_count, max_strips = len(jobs.strip_offsets) - 1, int(np.diff(jobs.strip_offsets).max())
    layout = _compute_scratch_layout(schedule, scheme, variant, job_count, max_strips)
    require_memory(layout.size * dtype.itemsize, "its score pass")
    worker_count = device.choose_worker_count(job_count, layout.size * dtype.itemsize)
    best_nodes = np.empty(job_count * variant.reads_per_job * BEST_NODE_COUNT * 2, np.int64)
    device.launch(
        build_score_kernel(variant.intra_sequence, variant.depth),
        variant.lanes,
        worker_count,
        schedule.graph,
        schedule.arrays,
        jobs,
        scheme.build_score_table(dtype),
        scheme.costs,
        score_range,
        layout,
        device.allocate_scratch(worker_count * layout.size, dtype),
        np.zeros(worker_count * schedule.max_block_columns, np.uint8),
        get_cancel_flag(),
        best_nodes,
        outputs=[best_nodes],
    )
    check_cancelled()
    return best_nodes.reshape(-1, BEST_NODE_COUNT, 2)[: len(reads.lengths)]


def _is_inter_sequence_faster(
    schedule: BlockSchedule,
    scheme: AlignmentScheme,
    inter: _KernelVariant,
    lengths: np.ndarray,
    full_fraction: float,
) -> bool:
    """Estimate whether one job of `inter` beats an intra-sequence job for each of the reads.

    Pruning leaves `full_fraction` of the rows whole. Of the rest, an inter-sequence job fills about
    half, because its reads lie on different diagonals.
    """
    strip_count = int(inter.count_strips(scheme.mode, lengths[0]))
    scratch_size = _compute_scratch_layout(schedule, scheme, inter, 1, strip_count).size
    if scratch_size * inter.lanes.dtype.itemsize > MAX_INTER_SEQUENCE_SCRATCH_BYTES:
        return False
    intra = _choose_narrowest_variant(schedule, scheme, True, int(lengths[0]))
    vector_count = intra.count_strips(scheme.mode, lengths).sum() * (intra.depth + PREFIX_SCAN_COST)
    sweep_count = 1 + SWEEPS_PER_BACK_EDGE * schedule.back_edges_per_column * intra.rows_per_strip
    inter_fraction = (1 + full_fraction) / 2
    intra_fraction = min(
        1, full_fraction + PRUNED_BAND_FRACTION + intra.rows_per_strip / lengths[0]
    )
    inter_cost = strip_count * inter.depth * inter_fraction
    return bool(inter_cost <= vector_count * sweep_count * intra_fraction)


def _group_reads_by_variant(
    schedule: BlockSchedule,
    scheme: AlignmentScheme,
    lengths: np.ndarray,
    intra_sequence: bool | None,
    full_fraction: float,
) -> dict[_KernelVariant, list[np.ndarray]]:
    """Return the indices into the descending `lengths` that each kernel variant takes."""
    groups: dict[_KernelVariant, list[np.ndarray]] = {}
    start, ascending = 0, -lengths
    while start < len(lengths):
        length = int(lengths[start])
        variant = _choose_narrowest_variant(schedule, scheme, False, length)
        width = variant.lanes.width
        job_lengths = lengths[start : start + width]
        min_similar_length = length - length // LENGTH_TOLERANCE_DIVISOR
        similar_count = int(np.searchsorted(ascending, -min_similar_length, "right")) - start
        count = max(similar_count - similar_count % width, len(job_lengths))
        if intra_sequence or (
            intra_sequence is None
            and not _is_inter_sequence_faster(schedule, scheme, variant, job_lengths, full_fraction)
        ):
            variant = _choose_narrowest_variant(schedule, scheme, True, length)
            count = similar_count
        groups.setdefault(variant, []).append(np.arange(start, start + count))
        start += count
    return groups


def _group_similar_reads(
    scheme: AlignmentScheme,
    variant: _KernelVariant,
    lengths: np.ndarray,
    bounds: ScoreBounds,
    indices: np.ndarray,
) -> np.ndarray:
    """Reorder `indices` so that the reads of an inter-sequence job are pruned in the same tiles.

    A job fills whole rows until its read with the largest score deficit can be pruned, and then the
    tiles near any of its reads. So reads are split into classes by deficit, then sorted by column.
    Reads with few candidate blocks are sorted by column alone.
    """
    deficits = lengths[indices] * scheme.max_residue_score - bounds.min_scores[indices]
    length_classes = (4 * np.log2(lengths[indices])).astype(np.int64)
    is_filtered = ~bounds.is_candidate[indices].all(axis=1)
    keys = np.where(is_filtered, bounds.columns[indices], -deficits)
    indices = indices[np.lexsort((keys, is_filtered, -length_classes))]
    jobs_per_class = math.isqrt(len(indices) // variant.reads_per_job) + 1
    classes = np.arange(len(indices)) // (jobs_per_class * variant.reads_per_job)
    return indices[np.lexsort((bounds.columns[indices], classes))]


def find_best_nodes(
    schedule: BlockSchedule,
    scheme: AlignmentScheme,
    reads: EncodedSequences,
    min_secondary_scores: np.ndarray,
    intra_sequence: bool | None = None,
    bounds: ScoreBounds | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes in which each read's best alignments end, and their scores.

    Args:
        schedule: The graph and its schedule.
        scheme: The scores and the mode.
        reads: The reads.
        min_secondary_scores: For each read, the score that all nodes but the first must reach.
        intra_sequence: Forces a lane layout, which does not change the result.
        bounds: Allows pruning. Nodes that score less than `bounds.min_scores` are not returned.

    Returns:
        Two (reads, BEST_NODE_COUNT) arrays, with node -1 for none. The first node has the optimum
        and is the lowest of equal ones. The others are within `scheme.secondary_margin` of it.
    """
    order = np.argsort(-reads.lengths, kind="stable")
    order = order[reads.lengths[order] > 0]
    best_nodes = np.full((len(reads.lengths), BEST_NODE_COUNT, 2), -1, np.int64)
    is_bounded, count = bounds is not None, len(reads.lengths)
    bounds = bounds or ScoreBounds(
        np.full(count, NO_BOUND), np.zeros(count), np.ones((count, 1), bool)
    )
    min_scores = bounds.min_scores
    perfect_score = max(reads.lengths.sum() * scheme.max_residue_score, 1)
    first_losses = 0 if bounds.losses is None else bounds.losses[reads.starts[order]].sum()
    full_fraction = 1 - min_scores.clip(0).sum() / max(perfect_score - first_losses, 1)
    groups = _group_reads_by_variant(
        schedule, scheme, reads.lengths[order], intra_sequence, max(full_fraction, 0)
    )
    for variant, ranks in groups.items():
        indices = order[np.concatenate(ranks)]
        if is_bounded and not variant.intra_sequence:
            indices = _group_similar_reads(scheme, variant, reads.lengths, bounds, indices)
        best_nodes[indices] = _launch_kernel(
            schedule,
            scheme,
            variant,
            reads.take(indices),
            min_secondary_scores[indices],
            bounds.take(indices),
        )
    nodes, scores = best_nodes[..., 0], best_nodes[..., 1]
    nodes[scores < min_scores[:, None]] = -1
    if scheme.mode == GLOBAL:  # a sink that no source reaches has a score near minus infinity
        max_costs = scheme.compute_gap_cost(reads.lengths)
        max_costs += scheme.compute_gap_cost(len(schedule.graph.codes))
        nodes[scores < -max_costs[:, None]] = -1
    return nodes, scores
