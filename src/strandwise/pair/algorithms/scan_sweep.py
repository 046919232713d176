"""The buffers and threads of the kernel `sweep_blocks`."""

import numpy as np

from strandwise.pair.kernels.island_table import WRITER_COUNT, IslandTable
from strandwise.pair.kernels.scan_sweep import FINISHED, SUMMARY_FIELDS, SweepLayout, sweep_blocks
from strandwise.pair.kernels.start_tracking import (
    EDGE_SIZE,
    MAX_SINGLE_START_STRIPS,
    TILE_SIZE,
    SweepParameters,
    SweepScratch,
)
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.parallel import Runner, check_cancelled
from strandwise.simd import Lanes, aligned_empty

MAX_TILES_PER_CALL = 1 << 16
MAX_BLOCKS_PER_CALL = 1 << 16
MIN_STRIPS_PER_THREAD = 24  # in one block; with fewer, the threads mostly wait for each other
MAX_RING_STRIPS = 1 << 19  # limits the threads, each of which needs a ring slot for all strips
SLICE_STRIPS = 4096


class BlockSweeper:
    """Sweeps blocks in order. `filled_count` is the number of filled tiles in the last block.

    The rings have capacity for every strip, but only the pages of filled tiles are touched.
    """

    def __init__(
        self, scheme: KernelScoring, strip_count: int, score_shift: int, thread_count: int = 1
    ) -> None:
        self._lanes = Lanes(np.int64)
        max_threads = min(strip_count // MIN_STRIPS_PER_THREAD, MAX_RING_STRIPS // strip_count - 1)
        self.thread_count = max(1, min(thread_count, max_threads))
        self._scratches = [_allocate_scratch(scheme, score_shift) for _ in range(self.thread_count)]
        ring_shape = self.thread_count + 1, strip_count + 1
        self._edges = aligned_empty((*ring_shape, EDGE_SIZE), np.int64)
        self._summaries = np.empty((*ring_shape, SUMMARY_FIELDS), np.int64)
        self._ring_index = self.filled_count = 0

    def advance(
        self,
        parameters: SweepParameters,
        layout: SweepLayout,
        islands: IslandTable,
        seeds: np.ndarray,
        first_block: int,
        stop_block: int,
    ) -> tuple[int, np.ndarray]:
        """Sweep some of the blocks. Return the next block and, in reverse, the filled tiles."""
        check_cancelled()
        strip_count = len(layout.strip_offsets) - 1
        seeds = seeds[np.searchsorted(seeds, first_block * strip_count) :]
        progress = np.zeros(min(stop_block - first_block, MAX_BLOCKS_PER_CALL) + 1, np.int64)
        progress[0] = FINISHED + self.filled_count
        thread_count = max(1, min(self.thread_count, self.filled_count // MIN_STRIPS_PER_THREAD))
        islands.counters[WRITER_COUNT] = thread_count
        max_tiles = MAX_TILES_PER_CALL
        if thread_count < self.thread_count:  # return early, to see whether more threads can help
            max_tiles = 1 + max_tiles // 32
        filled_tiles = np.empty((max_tiles + strip_count) * parameters.is_reverse, np.int64)

        def run_thread(thread_index: int) -> int:
            return sweep_blocks(
                self._lanes, parameters, layout, islands, self._scratches[thread_index],
                thread_index, thread_count, self._edges, self._summaries, self._ring_index,
                first_block, progress, seeds, max_tiles, filled_tiles,
            )  # fmt: skip

        if thread_count > 1:
            tile_count = Runner(thread_count).run_thread_team(run_thread)[0]
        else:
            tile_count = run_thread(0)
        block_count = int(np.count_nonzero(progress // FINISHED == 1)) - 1
        self._ring_index += block_count
        self.filled_count = int(progress[block_count] - FINISHED)
        return first_block + block_count, filled_tiles[:tile_count]

    def get_last_edges(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return views of the last block's edges and summaries, in slices small enough to copy."""
        slot = self._ring_index % len(self._summaries)
        edges = self._edges[slot, : self.filled_count]
        summaries = self._summaries[slot, : self.filled_count]
        return [
            (edges[start : start + SLICE_STRIPS], summaries[start : start + SLICE_STRIPS])
            for start in range(0, self.filled_count, SLICE_STRIPS)
        ]


def _allocate_scratch(scheme: KernelScoring, score_shift: int) -> SweepScratch:
    profile_rows = scheme.costs.alphabet_size
    score_count = (4 + (2 + profile_rows) * MAX_SINGLE_START_STRIPS) * TILE_SIZE
    return SweepScratch(
        key_table=scheme.get_table(np.int64) << score_shift,
        keys=aligned_empty((9 + profile_rows) * TILE_SIZE, np.int64),
        score_table=scheme.get_table(np.int16),
        scores=aligned_empty(score_count, np.int16),
        test_codes=np.empty(TILE_SIZE, np.uint8),
    )
