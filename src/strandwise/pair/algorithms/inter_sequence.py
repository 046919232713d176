"""Packs sequences into lanes and launches the inter-sequence kernel, widening on overflow."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from strandwise.alignment.modes import LOCAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets, expand_ranges
from strandwise.pair.algorithms.batch_alignment import align_pairs
from strandwise.pair.kernels.inter_sequence import (
    PADDING_CODE,
    RESTART_FLAG,
    LaneScoring,
    PassJob,
    get_scoring_kernel,
)
from strandwise.pair.kernels.lane_packing import (
    assign_to_lanes,
    gather_columns,
    interleave_sequences,
)
from strandwise.pair.kernels.striped_rows import TABLE_WIDTH
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.parallel import check_cancelled
from strandwise.simd import Lanes, aligned_full, get_current_device

# An element type is used only if it can hold this many times the highest substitution score.
MIN_RANGE_IN_MATCHES = 10
# The time of a cell in `align_pairs`, relative to an inter-sequence cell of one byte.
STRIPED_CELL_COST = 5
# A GPU warp takes a partition of this many residues for each lane. A core takes one partition.
PARTITION_LENGTH = 2048
# The profile of a larger tile, as on a GPU, would not fit in cache.
MAX_PROFILED_TILE = 15
# Long targets are cut into chunks to fill the lanes, at this many times the length of a path.
CHUNK_STEP_IN_SPANS, MIN_CHUNK_STEP = 12, 2048
INT8_MAX = 127
MAX_JOB_HEIGHT = 4096  # the most rows whose edges stay in a core's cache


@dataclass(frozen=True)
class InterSequenceScorer:
    """Local scores in one element type: exact below `score_limit`, unless `is_coarse`."""

    scheme: KernelScoring
    lanes: Lanes
    is_coarse: bool = False

    @functools.cached_property
    def zero(self) -> int:
        """The stored value of the score 0."""
        scoring = self.scheme.scoring
        headroom = max(scoring.gap_open + scoring.gap_extend, -scoring.min_score, 1)
        return int(np.iinfo(self.lanes.dtype.name).min) + headroom

    @functools.cached_property
    def score_limit(self) -> int:
        growth_per_pass = self.lanes.tile * max(self.scheme.scoring.max_score, 1)
        return int(np.iinfo(self.lanes.dtype.name).max) - growth_per_pass - self.zero

    def pack_columns(
        self,
        sequences: EncodedSequences,
        lane_indices: np.ndarray,
        first_columns: np.ndarray,
        pass_count: int,
    ) -> np.ndarray:
        """Return codes of shape (columns, lanes), flat, with each sequence along its lane."""
        width = self.lanes.width
        packed = aligned_full(pass_count * self.lanes.tile * width, PADDING_CODE, np.uint8)
        starts = first_columns * width + lane_indices
        interleave_sequences(Lanes(np.uint8), *sequences, starts, width, packed)
        return packed

    def launch_jobs(
        self,
        row_codes: np.ndarray,
        packed_columns: np.ndarray,
        jobs: np.ndarray,
        output_size: int,
        ceiling: int,
    ) -> Any:
        """Run `PassJob` rows, and return their maxima plus `zero`, in the device's scratch.

        Scores are cut to `ceiling`, which is at most `score_limit`, after each pass.
        """
        check_cancelled()
        device, lanes, scheme = get_current_device(), self.lanes, self.scheme
        costs = scheme.costs
        fits_in_bytes = max(scheme.scoring.max_score, -scheme.scoring.min_score) <= INT8_MAX
        can_look_up = fits_in_bytes and costs.alphabet_size < TABLE_WIDTH
        use_profile = lanes.tile <= MAX_PROFILED_TILE or not can_look_up
        profile_rows = int(row_codes.max(initial=0)) + 1 if use_profile else 1
        scratch_size = (profile_rows * lanes.tile + 2 * int(jobs[:, 1].max())) * lanes.width
        worker_count = device.choose_worker_count(len(jobs), scratch_size * lanes.dtype.itemsize)
        maxima = device.allocate_scratch(output_size, lanes.dtype)
        scoring = LaneScoring(
            costs.gap_open, costs.gap_extend, profile_rows, self.zero, self.zero + ceiling
        )
        # One gap state needs fewer instructions, so it is also used where it changes no score.
        merged_gaps = self.is_coarse or scheme.merged_gaps or scheme.gap_models_agree
        device.launch(
            get_scoring_kernel(merged_gaps, use_profile, self.is_coarse), lanes, worker_count,
            scoring, scheme.get_table(lanes.dtype), row_codes, packed_columns, jobs.reshape(-1),
            len(jobs), device.allocate_scratch(scratch_size * worker_count, lanes.dtype),
            scratch_size, maxima,
        )  # fmt: skip
        return maxima

    def count_partitions(self, residue_count: int) -> int:
        """Return the number of partitions that keeps the device's workers busy."""
        max_count = max(1, residue_count // (PARTITION_LENGTH * self.lanes.width))
        return get_current_device().choose_worker_count(max_count, 0)

    def select_for_lanes(self, lengths: np.ndarray) -> np.ndarray:
        """Return the indices of the sequences to put in lanes, longest first.

        A sequence much longer than the others would leave lanes idle, and is left to `align_pairs`.
        """
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        sorted_lengths = np.append(lengths[order], 0)
        striped_totals = np.cumsum(sorted_lengths) - sorted_lengths
        lane_totals = np.maximum(
            sorted_lengths.sum() - striped_totals, sorted_lengths * self.lanes.width
        )
        costs = striped_totals * STRIPED_CELL_COST + lane_totals * self.lanes.dtype.itemsize
        return order[np.argmin(costs) :]

    def compute_scores(self, queries: EncodedSequences, targets: EncodedSequences) -> np.ndarray:
        """Return local scores of shape (queries, targets). An overflow is `score_limit` or more."""
        tile, width = self.lanes.tile, self.lanes.width
        pass_counts = -(-targets.lengths // tile)
        partition_count = min(self.count_partitions(int(targets.lengths.sum())), targets.size)
        lane_indices, first_passes = np.empty((2, targets.size), np.int64)
        offsets = np.zeros(partition_count + 1, np.int64)
        assign_to_lanes(pass_counts, offsets, np.empty(width, np.int64), lane_indices, first_passes)
        packed = self.pack_columns(targets, lane_indices, first_passes * tile, offsets[-1])
        packed[first_passes * tile * width + lane_indices] |= RESTART_FLAG
        query_pitch = int(offsets[-1]) * width
        job_queries = np.argsort(-queries.lengths, kind="stable").repeat(partition_count)
        job_partitions = np.arange(len(job_queries)) % partition_count
        heights = queries.lengths[job_queries]
        fields: dict[str, Any] = {
            "first_row": queries.starts[job_queries],
            "height": heights,
            "band_height": heights,
            "has_open_top": 0,
            "first_pass": offsets[job_partitions],
            "pass_count": np.diff(offsets)[job_partitions],
            "group_size": 1,
            "output_start": job_queries * query_pitch + offsets[job_partitions] * width,
        }
        jobs = np.column_stack(np.broadcast_arrays(*PassJob(**fields)))
        maxima = self.launch_jobs(
            queries.codes, packed, jobs, queries.size * query_pitch, self.score_limit
        )
        last_passes = (first_passes + pass_counts - 1) * width + lane_indices
        scores = self._gather_maxima(maxima, queries.size, query_pitch, last_passes)
        return scores - np.int64(self.zero)

    def _gather_maxima(
        self, maxima: Any, row_count: int, row_size: int, indices: np.ndarray
    ) -> np.ndarray:
        """Copy only the columns at `indices` to the host. There are many more on the device."""
        device = get_current_device()
        lanes = device.get_lanes(np.int32)
        padded_indices = np.resize(indices.astype(np.int32), lanes.round_up(len(indices)))
        size = row_count * len(padded_indices)
        gathered = device.allocate_scratch(size, self.lanes.dtype)
        worker_count = device.choose_worker_count(size // lanes.width, 0)
        device.launch(
            gather_columns,
            lanes,
            worker_count,
            maxima,
            padded_indices,
            row_count,
            row_size,
            gathered,
        )
        return device.copy_to_host(gathered).reshape(row_count, -1)[:, : len(indices)]


def list_scorers(scheme: KernelScoring) -> list[InterSequenceScorer]:
    """Return a scorer for each element type of the device that suits `scheme`, narrowest first."""
    device, min_range = get_current_device(), MIN_RANGE_IN_MATCHES * scheme.scoring.max_score
    scorers = (
        InterSequenceScorer(scheme, device.get_lanes(dtype)) for dtype in device.integer_types
    )
    return [scorer for scorer in scorers if scorer.zero <= 0 and scorer.score_limit > min_range]


def split_into_chunks(
    targets: EncodedSequences, max_span: int, step_in_spans: int
) -> tuple[EncodedSequences, np.ndarray]:
    """Cut long targets into chunks that overlap by `max_span`, so that each path lies in one.

    Also returns the index of each target's first chunk.
    """
    step = max(step_in_spans * max_span, MIN_CHUNK_STEP)
    counts = np.maximum(-(-(targets.lengths - max_span) // step), 1)
    offsets = expand_ranges(0 * counts, counts) * step
    lengths = np.minimum(targets.lengths.repeat(counts) - offsets, step + max_span)
    chunks = EncodedSequences(targets.codes, targets.starts.repeat(counts) + offsets, lengths)
    return chunks, compute_offsets(counts)[:-1]


def compute_local_scores(
    scheme: KernelScoring, queries: EncodedSequences, targets: EncodedSequences
) -> np.ndarray:
    """Return the exact local scores of non-empty queries, of shape (queries, targets)."""
    max_span = int(scheme.compute_max_span(queries.lengths.max(initial=0)))
    chunks, first_chunks = split_into_chunks(targets, max_span, CHUNK_STEP_IN_SPANS)
    scores = _score_chunks(scheme, queries, chunks)
    return np.maximum.reduceat(scores, first_chunks, 1) if chunks.size > targets.size else scores


def _score_chunks(
    scheme: KernelScoring, queries: EncodedSequences, targets: EncodedSequences
) -> np.ndarray:
    scores = np.zeros((queries.size, targets.size), np.int64)
    is_pending = np.tile(targets.lengths > 0, (queries.size, 1))
    query_groups = [np.arange(queries.size)]
    for scorer in list_scorers(scheme):
        for group in query_groups:
            pending = np.flatnonzero(is_pending[group[0]])
            selected = pending[scorer.select_for_lanes(targets.lengths[pending])]
            if len(selected):
                group_scores = scorer.compute_scores(queries.take(group), targets.take(selected))
                cells = np.ix_(group, selected)
                scores[cells], is_pending[cells] = group_scores, group_scores >= scorer.score_limit
        # Each query now has its own overflowed targets, and a few would not fill the wider lanes.
        query_groups = list(np.flatnonzero(is_pending.sum(1) > scorer.lanes.width // 2)[:, None])
    query_indices, target_indices = np.nonzero(is_pending)
    pairs = queries.take(query_indices), targets.take(target_indices)
    scores[query_indices, target_indices] = align_pairs(scheme, LOCAL, *pairs, trace=False).scores
    return scores
