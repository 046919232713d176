"""The exact stage of a scan, as a stream: test residues and regions go in, and matches come out.

An island (Altschul et al. 2001) is the set of cells whose best paths share a start, and its peak is
a match. Rows count along the whole `ScanReference`, and columns along all residues fed so far.
"""

import numpy as np

from strandwise.columns.ragged_array import expand_ranges
from strandwise.errors import InputError
from strandwise.pair.algorithms.scan_sweep import BlockSweeper
from strandwise.pair.kernels import island_table, scan_sweep
from strandwise.pair.kernels.island_table import build_island_table
from strandwise.pair.kernels.scan_sweep import SweepLayout
from strandwise.pair.kernels.start_tracking import EDGE_SIZE, NO_START, TILE_SIZE, SweepParameters
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.scan_reference import ScanReference, sort_unique, split_into_tiles
from strandwise.pair.model.traced_matches import COLUMN_END, COLUMN_START, MATCH_FIELDS

KEY_BITS = 62
MAX_EPOCH_LENGTH = 1 << 40  # columns between two renumberings of the start ids
_NO_MASKED_CELLS = (np.empty(0, np.int32),) * 2


def _expand_inclusive_ranges(
    firsts: np.ndarray, lasts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return every integer from `firsts[n]` to `lasts[n]`, and the n of each."""
    counts = lasts - firsts + 1
    return expand_ranges(firsts, counts), np.arange(len(counts)).repeat(counts)


class IslandFinder:
    """Finds the islands whose peak reaches `thresholds[n]`, for sequence n of the reference.

    The scheme's rows are reference residues. The regions that are fed must cover every cell in
    which a path first reaches `filter_threshold`, or its sequence's threshold if that is lower.

    Attributes:
        max_span: The most test residues that a path with a positive score can cover.
        test_codes: The retained residues, from column `first_column` to `column_count`.
        final_column: All islands that start before this column have been returned.
    """

    def __init__(
        self,
        scheme: KernelScoring,
        reference: ScanReference,
        thresholds: np.ndarray,
        filter_threshold: int,
        thread_count: int = 1,
    ) -> None:
        self._reference, self._thresholds = reference, thresholds
        costs, max_substitution = scheme.costs, scheme.scoring.max_score
        self.max_span = int(scheme.compute_max_span(reference.sequences.lengths.max()))
        shift = KEY_BITS - (reference.max_score + costs.overflow_margin).bit_length()
        id_pitch, self._strip_count = reference.length + TILE_SIZE + 1, len(reference.strips[0]) - 1
        id_columns = ((1 << shift) - 4 * self._strip_count * EDGE_SIZE) // id_pitch - 4 * TILE_SIZE
        self._epoch_length = min(id_columns, MAX_EPOCH_LENGTH)
        if self._epoch_length < TILE_SIZE:
            raise InputError("the reference is too long for scores this large; scan it in parts")
        tile_growth = TILE_SIZE * max(max_substitution, costs.gap_extend)
        int16_range = 2 * (np.iinfo(np.int16).max - costs.overflow_margin - tile_growth - 2)
        min_threshold = int(thresholds.min(initial=filter_threshold))
        self._parameters = SweepParameters(
            costs, min_threshold, shift, 0, id_pitch, False, int16_range
        )
        reverse_cap = filter_threshold + max_substitution
        self._reverse_parameters = SweepParameters(costs, reverse_cap, 0, 0, 0, True, 0)
        self._sweeper = BlockSweeper(scheme.transposed, self._strip_count, shift, thread_count)
        self._reverse_sweeper = BlockSweeper(scheme.transposed, self._strip_count, 0)
        self._free_peak_count = 2 * TILE_SIZE * TILE_SIZE * self._sweeper.thread_count
        no_peaks = np.empty((0, island_table.PEAK_FIELDS), np.int64)
        self._islands = build_island_table(no_peaks, self._free_peak_count)
        # Start ids count from `_epoch_column`. The first ids index earlier (column, row) starts.
        self._epoch_column, self._earlier_starts = 0, np.empty((0, 2), np.int64)
        self.column_count = self.first_column = self.final_column = 0
        self._masked_cells = _NO_MASKED_CELLS
        self.test_codes = np.empty(0, np.uint8)
        # The blocks that have not been swept, and their seed tiles.
        self._block_offsets, self._block_continues = np.zeros(1, np.int64), np.zeros(1, bool)
        self._seeds = np.empty(0, np.int64)

    def feed(
        self,
        codes: np.ndarray,
        record_starts: np.ndarray,
        regions: np.ndarray,
        resumes_record: bool,
        ends_record: bool,
    ) -> np.ndarray:
        """Consume test residues, and return the matches that no later match can precede.

        `record_starts` and the columns of `regions` count from the start of `codes`.
        `resumes_record` is set if the first record continues the last one fed, and `ends_record` if
        the last record ends with `codes`.
        """
        offset = self.column_count
        retained_count = min(len(self.test_codes), 2 * (self.max_span + TILE_SIZE)) * resumes_record
        retained = self.test_codes[len(self.test_codes) - retained_count :]
        self.test_codes = np.concatenate([retained, codes]) if retained_count else codes
        self.first_column, self.column_count = offset - retained_count, offset + len(codes)
        # A region that is fed later cannot need a seed before `sweep_stop`.
        sweep_stop = self.column_count
        if not ends_record:
            is_resumed = resumes_record and len(record_starts) == 1
            last_record_start = 0 if is_resumed else offset + int(record_starts[-1])
            sweep_stop = max(self.column_count - self.max_span, last_record_start)
        is_idle = not (len(regions) or len(self._seeds) or self._sweeper.filled_count)
        if is_idle and (skipped_count := min(max(sweep_stop - offset, 0), len(codes))):
            self._block_offsets = self._block_offsets[-1:] + skipped_count
            self._block_continues = self._block_continues[-1:]
            record_starts, resumes_record = np.maximum(record_starts, skipped_count)[-1:], False
        self._append_blocks(offset, record_starts, resumes_record)
        if len(regions):
            tiles = self._find_region_tiles(regions + np.array([0, 0, offset, offset]))
            self._seeds = sort_unique(np.concatenate([self._seeds, self._find_seeds(tiles)]))
        self._sweep(max(0, int(np.searchsorted(self._block_offsets, sweep_stop, "right")) - 1))
        if ends_record or not self._block_continues[0]:
            self._sweeper.filled_count = 0
        self.final_column = int(self._block_offsets[0])
        return self._pop_final_matches()

    def find_masked_islands(
        self,
        codes: np.ndarray,
        record_starts: np.ndarray,
        regions: np.ndarray,
        first_links: np.ndarray,
        links: np.ndarray,
    ) -> np.ndarray:
        """Return the matches of whole records without their masked cells, in columns of `codes`."""
        offset, self._masked_cells = self.column_count, (first_links, links)
        matches = self.feed(codes, record_starts, regions, resumes_record=False, ends_record=True)
        matches[:, [COLUMN_START, COLUMN_END]] -= offset
        self._masked_cells = _NO_MASKED_CELLS
        return matches

    def _append_blocks(self, offset: int, record_starts: np.ndarray, resumes_record: bool) -> None:
        starts, continues = split_into_tiles(record_starts, self.column_count - offset)
        continues[:1] |= resumes_record and (len(record_starts) == 1 or record_starts[1] > 0)
        self._block_offsets = np.concatenate(
            [self._block_offsets[:-1], offset + starts, [self.column_count]]
        )
        self._block_continues = np.concatenate([self._block_continues[:-1], continues, [False]])

    def _find_region_tiles(self, regions: np.ndarray) -> np.ndarray:
        """Return the sorted indices of the tiles that `regions` overlap."""
        corners = regions - np.array([0, 1, 0, 1])
        strip_ranges = np.searchsorted(self._reference.strips[0], corners[:, :2], "right") - 1
        block_ranges = np.searchsorted(self._block_offsets, corners[:, 2:], "right") - 1
        strips, region_indices = _expand_inclusive_ranges(*strip_ranges.T)
        blocks, strip_indices = _expand_inclusive_ranges(*block_ranges[region_indices].T)
        return sort_unique(blocks * self._strip_count + strips[strip_indices])

    def _find_seeds(self, tiles: np.ndarray) -> np.ndarray:
        """Return the tiles that a path may cross before it reaches the threshold in `tiles`."""
        block_count = len(self._block_offsets) - 1
        layout = SweepLayout(
            *self._reference.reversed_layout, self.test_codes, len(self.test_codes) - 1, -1,
            self.column_count - self._block_offsets[::-1], self._block_continues[::-1].copy(),
            *_NO_MASKED_CELLS,
        )  # fmt: skip
        last_tile = block_count * self._strip_count - 1
        reverse_seeds, seed_arrays = last_tile - tiles[::-1], []
        block = self._reverse_sweeper.filled_count = 0
        while block < block_count:
            block, filled_tiles = self._reverse_sweeper.advance(
                self._reverse_parameters, layout, self._islands, reverse_seeds, block, block_count
            )
            seed_arrays.append(last_tile - filled_tiles)
        return np.concatenate(seed_arrays)

    def _sweep(self, block_count: int) -> None:
        """Sweep the first `block_count` pending blocks and remove them."""
        block = 0
        while block < block_count:
            column = int(self._block_offsets[block])
            if column + TILE_SIZE - self._epoch_column > self._epoch_length:
                self._renumber_starts(column)
            offsets = self._block_offsets - self._epoch_column
            layout = SweepLayout(
                self._reference.sequences.codes, *self._reference.strips, self.test_codes,
                self._epoch_column - self.first_column, 1, offsets, self._block_continues,
                *self._masked_cells,
            )  # fmt: skip
            epoch_stop = int(np.searchsorted(offsets, self._epoch_length, "right")) - 1
            parameters = self._parameters._replace(first_id=len(self._earlier_starts))
            block, _ = self._sweeper.advance(
                parameters, layout, self._islands, self._seeds, block, min(block_count, epoch_stop)
            )
            capacity = len(self._islands.peaks)
            if len(self._get_peaks()) + self._free_peak_count > capacity:
                self._islands = build_island_table(self._get_peaks(), capacity)
        self._block_offsets = self._block_offsets[block_count:]
        self._block_continues = self._block_continues[block_count:]
        tile_count = block_count * self._strip_count
        self._seeds = self._seeds[self._seeds >= tile_count] - tile_count

    def _get_peaks(self) -> np.ndarray:
        return self._islands.peaks[: self._islands.counters[island_table.PEAK_COUNT]]

    def _decode_starts(self, start_ids: np.ndarray) -> np.ndarray:
        """Return the (column, row) of each start."""
        first_id = len(self._earlier_starts)
        starts = np.column_stack(np.divmod(start_ids - first_id, self._parameters.id_pitch))
        starts[:, 0] += self._epoch_column
        starts[start_ids < first_id] = self._earlier_starts[start_ids[start_ids < first_id]]
        return starts

    def _renumber_starts(self, column: int) -> None:
        """Renumber the starts in use from 0, in order, so that new ids can count from `column`."""
        shift, peaks = self._parameters.score_shift, self._get_peaks()
        id_mask, last_edges = (1 << shift) - 1, self._sweeper.get_last_edges()
        edge_ids = [sort_unique(keys[keys > id_mask] & id_mask) for keys, _ in last_edges]
        used_ids = sort_unique(np.concatenate([[0], peaks[:, island_table.START_ID], *edge_ids]))
        self._earlier_starts = self._decode_starts(used_ids)
        for keys, summaries in last_edges:
            summaries[:, scan_sweep.START_ID] = NO_START
            first_rows = self._reference.strips[0][summaries[:, scan_sweep.STRIP], None]
            empty_keys = len(used_ids) + first_rows + np.tile(np.arange(1, TILE_SIZE + 1), 2)
            empty_keys[:, TILE_SIZE:] -= self._parameters.costs.gap_open << shift
            renumbered_keys = keys & ~id_mask | np.searchsorted(used_ids, keys & id_mask)
            keys[:] = np.where(keys > id_mask, renumbered_keys, empty_keys)
        peaks[:, island_table.START_ID] = np.searchsorted(used_ids, peaks[:, island_table.START_ID])
        peaks[:, island_table.COLUMN] -= column - self._epoch_column
        self._islands, self._epoch_column = build_island_table(peaks, self._free_peak_count), column

    def _pop_final_matches(self) -> np.ndarray:
        """Remove the islands that start before every live path, and return their matches."""
        id_mask, peaks = (1 << self._parameters.score_shift) - 1, self._get_peaks()
        live_ids = [
            (keys & id_mask).min(where=keys > id_mask, initial=id_mask)
            for keys, _ in self._sweeper.get_last_edges()
        ]
        if (first_live_id := min(live_ids, default=id_mask)) < id_mask:
            self.final_column = int(self._decode_starts(np.array([first_live_id]))[0, 0])
        if not len(peaks):
            return np.empty((0, MATCH_FIELDS), np.int64)
        starts = self._decode_starts(peaks[:, island_table.START_ID])
        is_final = starts[:, 0] < self.final_column
        self._islands = build_island_table(peaks[~is_final], self._free_peak_count)
        _, scores, columns, rows = peaks.T
        is_final &= scores >= self._thresholds[self._reference.find_sequences(rows)]
        fields = [starts[:, 1], rows + 1, starts[:, 0], columns + self._epoch_column + 1, scores]
        return np.column_stack(fields)[is_final]
