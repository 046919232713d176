"""The fast stage of a scan: finds the regions in which a local score may first reach a threshold.

Until then, a path scores below the threshold. A rectangle of the matrix whose borders all start at
`threshold - 1` therefore bounds such paths from above, wherever they began, and depends on no other
rectangle. Records are simply concatenated. The first rows and columns of a rectangle, in which the
border's bound has not yet decayed, overlap the previous rectangle and are not reported.

Errors can only be false positives, so the coarse upper bound, which is twice as fast, is used
wherever it produces few of them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.pair.algorithms import inter_sequence
from strandwise.pair.algorithms.inter_sequence import InterSequenceScorer, list_scorers
from strandwise.pair.kernels.inter_sequence import COARSE_TILE, RESTART_FLAG, PassJob
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.simd import Lanes, get_current_device

REGION_HEIGHT, MIN_REGION_WIDTH = 64, 16
COARSE_OVERLAP_FACTOR = 4  # the border's bound decays more slowly under the coarse recurrence
# The time that the coarse bound saves on this many cells pays for examining one more region.
CELLS_PER_REGION = 1 << 19
# The coarse bound is tried on a corner of a rectangle at least MIN_TRIAL_RATIO times larger.
TRIAL_ROWS, TRIAL_COLUMNS, MIN_TRIAL_RATIO = 1 << 10, 1 << 15, 8


class SequenceChunk(NamedTuple):
    """`codes[prefix_length:]` starts at `start`. The prefix overlaps the previous chunk."""

    codes: np.ndarray
    start: int
    prefix_length: int

    @property
    def length(self) -> int:
        return len(self.codes) - self.prefix_length

    def slice(self, start: int, stop: int, overlap: int) -> "SequenceChunk":
        """Return a part with a prefix of up to `overlap`. `start` is 0 or at least `overlap`."""
        prefix_length = overlap if start else min(self.prefix_length, overlap)
        codes = self.codes[self.prefix_length + start - prefix_length : self.prefix_length + stop]
        return SequenceChunk(codes, self.start + start, prefix_length)


class _RowGroup(NamedTuple):
    """Rows that form one job for each partition, and the layout of their maxima."""

    first_row: int
    prefix_length: int
    output_start: int
    band_count: int


@dataclass
class ScanPrefilter:
    """The scheme's rows are reference residues. `overlap` is a multiple of REGION_HEIGHT."""

    scheme: KernelScoring
    threshold: int
    overlap: int
    use_coarse_bound: bool = False  # threads may race on this, as it changes only the speed

    @property
    def max_overlap(self) -> int:
        """The prefix length that a chunk needs for either bound."""
        return COARSE_OVERLAP_FACTOR * self.overlap

    def find_regions(self, reference: SequenceChunk, test: SequenceChunk) -> np.ndarray:
        """Return rows of (reference start, reference end, test start, test end).

        The longer of the two chunks is spread over the lanes.
        """
        if test.length >= reference.length:
            return self._find_with_either_bound(self.scheme, reference, test)
        regions = self._find_with_either_bound(self.scheme.transposed, test, reference)
        return regions[:, [2, 3, 0, 1]]

    def _find_with_either_bound(
        self, scheme: KernelScoring, rows: SequenceChunk, columns: SequenceChunk
    ) -> np.ndarray:
        """Use the coarse bound if it was selective on the last rectangle or on a trial corner."""
        exact = next(x for x in list_scorers(scheme) if x.score_limit >= self.threshold)
        coarse_lanes = Lanes(exact.lanes.dtype, tile=COARSE_TILE)
        coarse = InterSequenceScorer(scheme, coarse_lanes, is_coarse=True)
        if exact.lanes.tile < COARSE_TILE and coarse.score_limit >= self.threshold:
            trial_rows = rows.slice(0, TRIAL_ROWS, self.max_overlap)
            trial_columns = columns.slice(0, TRIAL_COLUMNS, self.max_overlap)
            min_cells = MIN_TRIAL_RATIO * trial_rows.length * trial_columns.length
            if rows.length * columns.length >= min_cells and not self.use_coarse_bound:
                self._try_coarse_bound(coarse, trial_rows, trial_columns)
            if self.use_coarse_bound:
                regions = self._try_coarse_bound(coarse, rows, columns)
                if regions is not None:
                    return regions
        return self._run_scorer(exact, rows, columns)

    def _try_coarse_bound(
        self, scorer: InterSequenceScorer, rows: SequenceChunk, columns: SequenceChunk
    ) -> np.ndarray | None:
        regions = self._run_scorer(scorer, rows, columns)
        is_selective = len(regions) * CELLS_PER_REGION <= rows.length * columns.length
        self.use_coarse_bound = is_selective
        return regions if is_selective else None

    def _run_scorer(
        self, scorer: InterSequenceScorer, rows: SequenceChunk, columns: SequenceChunk
    ) -> np.ndarray:
        """Return rows of (row start, row end, column start, column end)."""
        lane_count, tile = scorer.lanes.width, scorer.lanes.tile
        overlap = self.max_overlap if scorer.is_coarse else self.overlap
        rows, columns = (chunk.slice(0, chunk.length, overlap) for chunk in (rows, columns))
        region_width = max(MIN_REGION_WIDTH, 2 * tile)  # one pass would accumulate its maxima
        partition_count = scorer.count_partitions(columns.length)
        regions_per_lane = -(-columns.length // (partition_count * lane_count * region_width))
        lane_length = regions_per_lane * region_width
        packed = _pack_chunk(scorer, columns, partition_count, lane_length, overlap)
        pass_count, group_count = (
            (overlap + lane_length) // tile,
            (overlap + lane_length) // region_width,
        )
        job_count = -(-rows.length // max(inter_sequence.MAX_JOB_HEIGHT, 16 * overlap))
        job_height = -(-rows.length // (job_count * REGION_HEIGHT)) * REGION_HEIGHT
        jobs, row_groups, output_size = [], [], 0
        for first_row in range(0, rows.length, job_height):
            prefix_length = overlap if first_row else rows.prefix_length
            height = prefix_length + min(job_height, rows.length - first_row)
            band_count = -(-height // REGION_HEIGHT)
            row_groups.append(_RowGroup(first_row, prefix_length, output_size, band_count))
            for partition in range(partition_count):
                job = PassJob(
                    rows.prefix_length + first_row - prefix_length, height, REGION_HEIGHT,
                    prefix_length, partition * pass_count, pass_count, region_width // tile,
                    output_size,
                )  # fmt: skip
                jobs.append(job)
                output_size += group_count * band_count * lane_count
        maxima = get_current_device().copy_to_host(
            scorer.launch_jobs(rows.codes, packed, np.array(jobs), output_size, self.threshold - 1)
        )
        region_arrays = []
        for first_row, prefix_length, output_start, band_count in row_groups:
            shape = partition_count, group_count, band_count, lane_count
            scores = maxima[output_start : output_start + np.prod(shape)].reshape(shape)
            scores = scores[:, overlap // region_width :, prefix_length // REGION_HEIGHT :]
            indices = np.flatnonzero(scores >= scorer.zero + self.threshold)
            partitions, groups, bands, lanes = np.unravel_index(indices, scores.shape)
            tops = first_row + bands * REGION_HEIGHT
            lefts = (partitions * lane_count + lanes) * lane_length + groups * region_width
            corners = [tops, tops + REGION_HEIGHT, lefts, lefts + region_width]
            region_arrays.append(np.column_stack(corners))
        regions = np.concatenate(region_arrays)
        regions = regions[regions[:, 2] < columns.length]
        regions = np.minimum(regions, np.repeat([rows.length, columns.length], 2))
        return regions + np.repeat([rows.start, columns.start], 2)


def _pack_chunk(
    scorer: InterSequenceScorer,
    chunk: SequenceChunk,
    partition_count: int,
    lane_length: int,
    overlap: int,
) -> np.ndarray:
    """Give each lane `lane_length` consecutive residues, preceded by `overlap` earlier ones."""
    starts = np.arange(0, chunk.length, lane_length)
    prefix_lengths = np.minimum(starts + chunk.prefix_length, overlap)
    lengths = prefix_lengths + np.minimum(lane_length, chunk.length - starts)
    partitions, lanes = np.divmod(np.arange(len(starts)), scorer.lanes.width)
    packed = scorer.pack_columns(
        EncodedSequences(chunk.codes, starts + chunk.prefix_length - prefix_lengths, lengths),
        lanes,
        partitions * (overlap + lane_length) + overlap - prefix_lengths,
        partition_count * (overlap + lane_length) // scorer.lanes.tile,
    )
    # A lane that holds the very start of the sequence begins at 0 and not at the bound.
    packed[: np.count_nonzero(prefix_lengths[: scorer.lanes.width] < overlap)] |= RESTART_FLAG
    return packed
