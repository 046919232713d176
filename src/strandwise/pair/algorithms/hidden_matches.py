"""Finds the matches that a stronger match's island hides or truncates.

In each round, the residue pairs of the matches found so far are masked and the islands are found
again. A match that lies within reach of a stronger one of its round may be truncated, so it is
not masked until a later round, as Waterman and Eggert's method would have it.
"""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.modes import GLOBAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import expand_ranges, gather_ranges
from strandwise.pair.algorithms.batch_alignment import align_pairs
from strandwise.pair.algorithms.checkpointed_alignment import iter_matrices
from strandwise.pair.algorithms.scan_islands import IslandFinder
from strandwise.pair.algorithms.scan_setup import ScanSetup
from strandwise.pair.algorithms.waterman_eggert import choose_tile_size
from strandwise.pair.kernels.full_matrix import FIRST_OPERATION
from strandwise.pair.kernels.tiled_matrix import NO_MIN_SCORE
from strandwise.pair.model.pair_alignments import PairAlignments, TracedPath
from strandwise.pair.model.traced_matches import (
    COLUMN_END,
    COLUMN_START,
    ROW_END,
    ROW_START,
    SCORE,
    TracedMatches,
    build_masked_lists,
)

MAX_ROUNDS = 16


class ScanWindows(NamedTuple):
    """Independent parts of the test, concatenated. Window n is `offsets[n]` to `offsets[n + 1]`.

    `codes` is padded, and each of the prefilter's `regions` lies within one window.
    """

    codes: np.ndarray
    offsets: np.ndarray
    regions: np.ndarray

    def find_windows(self, columns: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, columns, "right") - 1


def join_ranges(
    sorted_values: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index pairs (range, value) for which the value lies in the half-open range."""
    firsts, lasts = np.searchsorted(sorted_values, starts), np.searchsorted(sorted_values, stops)
    counts = np.maximum(lasts - firsts, 0)
    return np.arange(len(counts)).repeat(counts), expand_ranges(firsts, counts)


def _align_ranges(
    setup: ScanSetup, matches: np.ndarray, test_codes: np.ndarray, thread_count: int
) -> PairAlignments:
    rows, columns = matches[:, ROW_START], matches[:, COLUMN_START]
    references = EncodedSequences(setup.reference.sequences.codes, rows, matches[:, ROW_END] - rows)
    tests = EncodedSequences(test_codes, columns, matches[:, COLUMN_END] - columns)
    return align_pairs(
        setup.scheme,
        GLOBAL,
        references,
        tests,
        thread_count=thread_count,
        known_scores=matches[:, SCORE],
    )


def _collect_paths(matches: np.ndarray, alignments: PairAlignments) -> TracedMatches:
    starts = alignments.results[:, FIRST_OPERATION]
    lengths = alignments.operation_stops - starts
    return TracedMatches(matches, gather_ranges(alignments.operations, starts, lengths))


def trace_matches(
    setup: ScanSetup, matches: np.ndarray, test_codes: np.ndarray, thread_count: int
) -> TracedMatches:
    """A match's path is the global alignment of its two ranges. `test_codes` is padded."""
    return _collect_paths(matches, _align_ranges(setup, matches, test_codes, thread_count))


def _trace_with_mask(
    alignments: PairAlignments, index: int, rows: np.ndarray, columns: np.ndarray
) -> TracedPath:
    """Align pair `index` again without the cells at `rows` and `columns`."""
    query, target = alignments.queries.get_sequence(index), alignments.targets.get_sequence(index)
    tile_size = choose_tile_size(len(query), len(target))
    matrix = next(iter_matrices(alignments.scheme, GLOBAL, query, target, tile_size))
    height, tile_count = matrix.grid.height, matrix.best_cells.shape[1]
    tile_columns, offsets = np.divmod(columns, tile_size)
    first_links, links = build_masked_lists(
        tile_columns * height + rows, offsets, tile_count * height
    )
    matrix.grid = matrix.grid._replace(first_links=first_links.reshape(-1, height), links=links)
    matrix.fill(1, GLOBAL, int(alignments.scores[index]) if matrix.can_prune else NO_MIN_SCORE)
    return matrix.trace_path(GLOBAL, matrix.find_end(GLOBAL))


def _trace_masked_matches(
    setup: ScanSetup, matches: np.ndarray, test_codes: np.ndarray, masked_cells: np.ndarray
) -> TracedMatches:
    """Trace around `masked_cells`, which are sorted values of `column * reference length + row`."""
    alignments, pitch = _align_ranges(setup, matches, test_codes, 1), setup.reference.length
    indices, rows, columns = _collect_paths(matches, alignments).list_pairs()
    cells = columns * pitch + rows
    is_masked = masked_cells.take(np.searchsorted(masked_cells, cells), mode="clip") == cells
    for index in np.unique(indices[is_masked]).tolist():
        row_start, row_end, column_start, column_end, alignments.scores[index] = matches[index]
        first, last = np.searchsorted(masked_cells, [column_start * pitch, column_end * pitch])
        columns, rows = np.divmod(masked_cells[first:last], pitch)
        is_inside = (rows >= row_start) & (rows < row_end)
        rows, columns = rows[is_inside] - row_start, columns[is_inside] - column_start
        alignments.store_path(index, _trace_with_mask(alignments, index, rows, columns))
    return _collect_paths(matches, alignments)


def _is_overshadowed(
    setup: ScanSetup, matches: np.ndarray, window_indices: np.ndarray
) -> np.ndarray:
    """Return whether each match ends where the island of a stronger one in its window may reach."""
    row_starts, row_ends, column_starts, column_ends, scores = matches.T
    reaches, order = scores // setup.scheme.costs.gap_extend, np.argsort(column_ends)
    strong, weak = join_ranges(column_ends[order], column_starts, column_ends + reaches)
    weak, sequences = order[weak], setup.reference.find_sequences(row_starts)
    diagonals = np.array([column_starts - row_starts, column_ends - row_ends])
    is_reached = (
        (scores[strong] > scores[weak])
        & (window_indices[strong] == window_indices[weak])
        & (sequences[strong] == sequences[weak])
        & (row_ends[weak] >= row_starts[strong])
        & (row_ends[weak] < (row_ends + reaches)[strong])
        & (diagonals[1, weak] > (diagonals.min(0) - reaches)[strong])
        & (diagonals[1, weak] < (diagonals.max(0) + reaches)[strong])
    )
    return np.bincount(weak[is_reached], minlength=len(matches)) > 0


def find_hidden_matches(
    setup: ScanSetup,
    finder: IslandFinder,
    windows: ScanWindows,
    islands: TracedMatches,
    window_indices: np.ndarray,
) -> TracedMatches:
    """Return the matches of all later rounds, which may repeat some of `islands`.

    `islands` are the matches of the first round. Each belongs to the window at `window_indices`,
    and may extend beyond it.
    """
    pitch, offsets = setup.reference.length, windows.offsets
    is_settled = ~_is_overshadowed(setup, islands.matches, window_indices)
    settled, window_indices = islands.take(is_settled), window_indices[is_settled]
    masked_cells, regions, rounds = np.empty(0, np.int64), windows.regions, []
    for round_index in range(MAX_ROUNDS):
        indices, rows, columns = settled.list_pairs()
        is_inside = windows.find_windows(columns) == window_indices[indices]
        masked_cells = np.sort(np.concatenate([masked_cells, (columns * pitch + rows)[is_inside]]))
        regions = regions[np.isin(windows.find_windows(regions[:, 2]), window_indices)]
        masked_lists = build_masked_lists(*np.divmod(masked_cells, pitch), offsets[-1])
        matches = finder.find_masked_islands(
            windows.codes[: offsets[-1]], offsets[:-1], regions, *masked_lists
        )
        if not len(matches):
            break
        window_indices = windows.find_windows(matches[:, COLUMN_START])
        is_settled = ~_is_overshadowed(setup, matches, window_indices) | (
            round_index == MAX_ROUNDS - 1
        )
        settled = _trace_masked_matches(setup, matches[is_settled], windows.codes, masked_cells)
        window_indices = window_indices[is_settled]
        rounds.append(settled)
    return TracedMatches.concatenate(rounds)
