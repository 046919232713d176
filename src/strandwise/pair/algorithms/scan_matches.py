"""Turns the stream of islands into the stream of all matches, in bounded memory.

Hidden matches are sought in windows. A record is cut into segments of a fixed length, and the
matches that start in a segment come from a window that extends it by W, the longest span of a path,
on each side. Every match ends in one of the prefilter's regions, so W columns without a region
separate independent parts of a window; the part before them is finished at once. Results therefore
do not depend on how the test is divided into batches.
"""

from typing import NamedTuple

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, expand_ranges, gather_ranges
from strandwise.pair.algorithms.hidden_matches import (
    ScanWindows,
    find_hidden_matches,
    join_ranges,
    trace_matches,
)
from strandwise.pair.algorithms.scan_islands import IslandFinder
from strandwise.pair.algorithms.scan_setup import ScanSetup
from strandwise.pair.model.padded_sequences import pad_codes
from strandwise.pair.model.traced_matches import COLUMN_END, COLUMN_START, TracedMatches

MIN_SEGMENT_LENGTH = 1 << 18


class _ColumnRanges(NamedTuple):
    """For each record or segment: the matches to report, and the residues that decide them."""

    record_starts: np.ndarray
    report_starts: np.ndarray
    report_stops: np.ndarray
    window_starts: np.ndarray
    window_stops: np.ndarray


class MatchFinder:
    """The exact stage of a scan. Columns count along all residues fed so far."""

    def __init__(self, setup: ScanSetup, filter_threshold: int, thread_count: int) -> None:
        self._setup, self._thread_count = setup, thread_count
        self._islands, self._masked_islands = (
            IslandFinder(
                setup.scheme, setup.reference, setup.thresholds, filter_threshold, thread_count
            )
            for _ in range(2)
        )
        self._span = self._islands.max_span
        self._segment_length = max(2 * self._span, MIN_SEGMENT_LENGTH)
        # What is retained of the last record: its residues from `_first_column` on, and their
        # regions and islands. Matches that start before `_report_start` have been returned.
        self._record_start = self._first_column = self._report_start = 0
        self._codes, self._regions = np.empty(0, np.uint8), np.empty((0, 4), np.int64)
        self._pending = TracedMatches.concatenate([])

    def feed(
        self,
        codes: np.ndarray,
        record_starts: np.ndarray,
        regions: np.ndarray,
        resumes_record: bool,
        ends_record: bool,
    ) -> TracedMatches:
        """Like `IslandFinder.feed`, but columns of the result count from the start of `codes`.

        With merged gaps there are no hidden matches, and paths are traced only for CIGARs.
        """
        offset = self._islands.column_count
        matches = self._islands.feed(codes, record_starts, regions, resumes_record, ends_record)
        is_idle = not (len(matches) or len(regions) or len(self._regions) or self._pending.size)
        cut = min(self._islands.column_count - self._span, self._islands.final_column)
        if is_idle and not ends_record and cut >= offset + record_starts[-1]:
            if len(record_starts) > 1 or not resumes_record:
                self._record_start = offset + int(record_starts[-1])
            self._codes, self._first_column, self._report_start = codes[cut - offset :], cut, cut
            return self._pending
        if self._setup.scheme.merged_gaps and not self._setup.cigar:
            no_paths = RaggedArray(codes[:0], np.zeros(len(matches) + 1, np.int64))
            return TracedMatches(matches, no_paths).shift_columns(-offset)
        islands = TracedMatches.concatenate([])
        if len(matches):
            first_column, test_codes = (
                self._islands.first_column,
                pad_codes(self._islands.test_codes),
            )
            matches[:, [COLUMN_START, COLUMN_END]] -= first_column
            islands = trace_matches(self._setup, matches, test_codes, self._thread_count)
            islands = islands.shift_columns(first_column)
        if self._setup.scheme.merged_gaps:
            return islands.shift_columns(-offset)
        self._codes = np.concatenate([self._codes, codes]) if len(self._codes) else codes
        self._regions = np.concatenate([self._regions, regions + np.array([0, 0, offset, offset])])
        self._regions = self._regions[np.argsort(self._regions[:, 2], kind="stable")]
        pending = TracedMatches.concatenate([self._pending, islands])
        self._pending = pending.take(np.argsort(pending.matches[:, COLUMN_START], kind="stable"))
        starts, stops = record_starts + offset, np.append(record_starts[1:], len(codes)) + offset
        records = _ColumnRanges(*np.array([starts, starts, stops, starts, stops]))
        if resumes_record:
            records.record_starts[0], records.report_starts[0] = (
                self._record_start,
                self._report_start,
            )
            records.window_starts[0] = self._first_column
        retained_start = int(stops[-1]) if ends_record else self._limit_open_record(records)
        finished = self._finish_ranges(records) if self._pending.size else self._pending
        self._record_start, self._report_start = records.record_starts[-1], records.report_stops[-1]
        self._codes, self._first_column = (
            self._codes[retained_start - self._first_column :],
            retained_start,
        )
        self._regions = self._regions[self._regions[:, 3] > retained_start]
        self._pending = self._pending.take(self._pending.matches[:, COLUMN_END] > retained_start)
        return finished.shift_columns(-offset)

    def _limit_open_record(self, records: _ColumnRanges) -> int:
        """Cut the last record's ranges to what is final, and return the first column to retain."""
        record_start, report_start, column_count, window_start, _ = (int(x[-1]) for x in records)
        final_column, span = self._islands.final_column, self._span
        gap_starts = np.maximum.accumulate(np.append(window_start, self._regions[:, 3]))
        cuts = np.minimum(np.append(self._regions[:, 2], column_count) - span, final_column)
        cut = int(cuts.max(where=cuts >= gap_starts, initial=window_start))
        segment_count = (final_column - span - record_start) // self._segment_length
        segment_stop = record_start + segment_count * self._segment_length
        records.report_stops[-1] = max(cut, segment_stop, report_start)
        records.window_stops[-1] = cut if cut >= max(segment_stop, report_start) else column_count
        return max(cut, segment_stop - span)

    def _split_into_segments(self, records: _ColumnRanges) -> _ColumnRanges:
        length, origins = self._segment_length, records.record_starts
        firsts, lasts = (
            (records.report_starts - origins) // length,
            (records.report_stops - 1 - origins) // length,
        )
        counts = (lasts - firsts + 1) * (records.report_stops > records.report_starts)
        origins, report_starts, report_stops, window_starts, window_stops = np.repeat(
            records, counts, 1
        )
        starts = origins + expand_ranges(firsts, counts) * length
        return _ColumnRanges(
            origins,
            np.maximum(report_starts, starts),
            np.minimum(report_stops, starts + length),
            np.maximum(window_starts, starts - self._span),
            np.minimum(window_stops, starts + length + self._span),
        )

    def _gather_windows(self, starts: np.ndarray, stops: np.ndarray) -> ScanWindows:
        codes = gather_ranges(self._codes, starts - self._first_column, stops - starts)
        max_width = np.diff(self._regions[:, 2:]).max(initial=0)
        window_indices, indices = join_ranges(self._regions[:, 2], starts - max_width, stops)
        regions, starts, stops = (
            self._regions[indices],
            starts[window_indices, None],
            stops[window_indices, None],
        )
        regions[:, 2:] = (
            regions[:, 2:].clip(starts, stops) - starts + codes.offsets[window_indices, None]
        )
        return ScanWindows(
            pad_codes(codes.data), codes.offsets, regions[regions[:, 3] > regions[:, 2]]
        )

    def _finish_ranges(self, records: _ColumnRanges) -> TracedMatches:
        """Return the islands and the hidden matches that start in the records' report ranges."""
        segments, pending = self._split_into_segments(records), self._pending
        starts, ends = pending.matches[:, COLUMN_START], pending.matches[:, COLUMN_END]
        earliest_starts = np.maximum(segments.window_starts - self._span, segments.record_starts)
        segment_indices, indices = join_ranges(starts, earliest_starts, segments.window_stops)
        is_inside = ends[indices] > segments.window_starts[segment_indices]
        used_segments, window_indices = np.unique(segment_indices[is_inside], return_inverse=True)
        islands = pending.take(
            (starts >= records.report_starts[0]) & (starts < records.report_stops[-1])
        )
        if not len(used_segments):
            return islands
        segments = _ColumnRanges(*(field[used_segments] for field in segments))
        windows = self._gather_windows(segments.window_starts, segments.window_stops)
        shifts = windows.offsets[:-1] - segments.window_starts
        first_round = pending.take(indices[is_inside]).shift_columns(shifts[window_indices])
        hidden = find_hidden_matches(
            self._setup, self._masked_islands, windows, first_round, window_indices
        )
        window_indices = windows.find_windows(hidden.matches[:, COLUMN_START])
        hidden = hidden.shift_columns(-shifts[window_indices])
        starts = hidden.matches[:, COLUMN_START]
        is_reported = starts >= segments.report_starts[window_indices]
        is_reported &= starts < segments.report_stops[window_indices]
        if not is_reported.any():
            return islands
        matches = TracedMatches.concatenate([islands, hidden.take(is_reported)])
        return matches.take(
            np.unique(matches.matches[:, : COLUMN_END + 1], axis=0, return_index=True)[1]
        )
