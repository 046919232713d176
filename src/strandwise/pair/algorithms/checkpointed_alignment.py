"""Alignment of one large pair, in memory linear in the sequence lengths.

The matrix is filled once, storing only the edges of a few hundred tiles. The traceback refills the
tiles that the path crosses, and recurses into a tile that is too large to store.
"""

from collections.abc import Iterator

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION, INSERTION
from strandwise.alignment.modes import GLOBAL, LOCAL, OVERLAP, SEMIGLOBAL
from strandwise.pair.kernels.striped_rows import ROW_PADDING
from strandwise.pair.kernels.tiled_matrix import (
    LINK_FIELDS,
    NO_MIN_SCORE,
    TileGrid,
    compute_edge_bound,
    fill_tiles,
    trace_tiles,
)
from strandwise.pair.kernels.traceback import IN_CELL, TracebackState
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.padded_sequences import pad_codes
from strandwise.pair.model.pair_alignments import TracedPath
from strandwise.parallel import Runner, check_cancelled, get_cancel_flag
from strandwise.simd import Lanes, aligned_empty

TILES_PER_SIDE = 24
MIN_TILE_SIZE = 512
MIN_PRUNED_TILES = 4  # with fewer tiles on a side, a band covers most of them
MAX_STORED_CELLS = 1 << 22


def _choose_tile_shape(height: int, width: int) -> list[int]:
    """Choose square tiles whose edges total about TILES_PER_SIDE times the two lengths."""
    size = max(MIN_TILE_SIZE, 2 * height * width // (TILES_PER_SIDE * (height + width)))
    multiple = min(ROW_PADDING, MIN_TILE_SIZE)
    return [-(-min(size, length) // multiple) * multiple for length in (height, width)]


def _sum_suffix_gains(best_scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    gains = np.zeros(len(codes) + 1, np.int64)
    np.cumsum(np.maximum(best_scores, 0).take(codes[::-1]), out=gains[-2::-1])
    return gains


class CheckpointedMatrix:
    """A matrix that stores the edges of its tiles.

    `top` (states, width) and `left` (states, height + 1) are its borders, as H and the gap states.
    The edges of a tile that has not been filled hold the floor, which is below every true score.
    """

    def __init__(
        self,
        scheme: KernelScoring,
        is_local: bool,
        row_codes: np.ndarray,
        column_codes: np.ndarray,
        top: np.ndarray,
        left: np.ndarray,
        tile_size: int | None = None,
    ) -> None:
        self.scheme, self.lanes = scheme, Lanes(top.dtype)
        height, width = len(row_codes), len(column_codes)
        tile_height, tile_width = (
            [tile_size] * 2 if tile_size else _choose_tile_shape(height, width)
        )
        tile_rows, tile_columns = -(-height // tile_height), -(-width // tile_width)
        floor, matrix = 0 if is_local else scheme.compute_floor(top.dtype), scheme.scoring.matrix
        top_edges = np.full((tile_rows + 1, len(top), tile_columns * tile_width), floor, top.dtype)
        left_edges = np.full((tile_columns + 1, len(left), height + 1), floor, top.dtype)
        top_edges[0, :, :width], left_edges[0] = top, left
        self.can_prune = min(tile_rows, tile_columns) >= MIN_PRUNED_TILES
        no_gains = np.empty(0, np.int64)
        self.grid = TileGrid(
            costs=scheme.costs,
            floor=floor,
            table=scheme.get_table(top.dtype),
            row_codes=row_codes,
            column_codes=pad_codes(column_codes),
            height=height,
            width=width,
            tile_height=tile_height,
            tile_width=tile_width,
            top_edges=top_edges,
            left_edges=left_edges,
            first_links=np.zeros((1, height), np.int32),
            links=np.zeros(LINK_FIELDS, np.int32),
            row_gains=_sum_suffix_gains(matrix.max(1), row_codes) if self.can_prune else no_gains,
            column_gains=_sum_suffix_gains(matrix.max(0), column_codes)
            if self.can_prune
            else no_gains,
        )
        self.is_stale = np.ones((tile_rows + 1, tile_columns + 1), bool)
        self.best_cells = np.zeros((tile_rows, tile_columns, 3), np.int64)

    def _allocate_scratch(self, stored_rows: int) -> np.ndarray:
        grid = self.grid
        row_count = grid.costs.alphabet_size + grid.top_edges.shape[1] * stored_rows
        size = 3 * (grid.tile_height + ROW_PADDING) + row_count * (grid.tile_width + ROW_PADDING)
        return aligned_empty(size, self.lanes.dtype)

    @property
    def max_gain(self) -> int:
        """The most that residue pairs can add to any path."""
        return int(min(self.grid.row_gains[0], self.grid.column_gains[0]))

    def compute_score_bound(self, mode: int) -> int:
        """Return an upper bound on the optimal score, from the borders alone."""
        grid = self.grid
        top_bound = compute_edge_bound(grid, mode, True, 0, 1, grid.width + 1)
        return max(top_bound, compute_edge_bound(grid, mode, False, 0, 0, grid.height + 1))

    def measure_frontier(self, mode: int) -> tuple[int, float]:
        """Return the score bound where the filled tiles end, and how far along the matrix that is.

        Both are measured along the shorter sequence.
        """
        grid, is_filled = self.grid, ~self.is_stale[:-1, :-1]
        is_top = grid.height <= grid.width
        edge_index = int(np.flatnonzero(is_filled.any(int(is_top))).max(initial=0)) + 1
        bound = compute_edge_bound(
            grid, mode, is_top, edge_index, 1, max(grid.height, grid.width) + 1
        )
        position = edge_index * (grid.tile_height if is_top else grid.tile_width)
        return bound, min(position / min(grid.height, grid.width), 1)

    def fill(self, thread_count: int = 1, mode: int = LOCAL, min_score: int = NO_MIN_SCORE) -> bool:
        """Fill the stale tiles that a path of `min_score` or more may cross.

        Returns False if a score overflowed the element type.
        """
        finished_counts = np.zeros(len(self.best_cells) + 1, np.int64)
        thread_count = min(thread_count, *self.best_cells.shape[:2])

        def run_thread(thread_index: int) -> None:
            fill_tiles(
                self.lanes, self.grid, mode, min_score, thread_index, thread_count, self.is_stale,
                self.best_cells, finished_counts, get_cancel_flag(), self._allocate_scratch(1),
            )  # fmt: skip

        if thread_count > 1:
            Runner(thread_count).run_thread_team(run_thread)
        else:
            run_thread(0)
        check_cancelled()
        return not finished_counts[-1]

    def find_end(self, mode: int) -> TracebackState:
        """Return the end of the best path. Ties go to the first row, then the first column."""
        grid = self.grid
        if mode == LOCAL:
            cells = self.best_cells[self.best_cells[..., 0] == self.best_cells[..., 0].max()]
            score, row, column = min(cells.tolist()) if cells[0, 0] else (0, 0, 0)
        else:
            last_row = np.append(grid.left_edges[0, 0, -1], grid.top_edges[-1, 0, : grid.width])
            column = grid.width if mode == GLOBAL else int(last_row.argmax())
            score, row = int(last_row[column]), grid.height
        if mode == OVERLAP:
            last_column = grid.left_edges[-1, 0, 1 : grid.height]
            if score <= last_column.max(initial=0):
                row, column = int(last_column.argmax()) + 1 if len(last_column) else 0, grid.width
                score = int(last_column.max(initial=0))
            if score == 0:
                row = column = 0
        return TracebackState(row, column, score, IN_CELL, row + column, 0)

    def _trace_to_border(self, state: TracebackState, operations: np.ndarray) -> TracebackState:
        grid = self.grid
        if grid.tile_height * grid.tile_width <= MAX_STORED_CELLS:
            scratch = self._allocate_scratch(grid.tile_height + 1)
            return trace_tiles(self.lanes, grid, state, operations, scratch)
        while state.row and state.column and state.score != grid.floor:
            tile_row = (state.row - 1) // grid.tile_height
            tile_column = (state.column - 1) // grid.tile_width
            row, column = tile_row * grid.tile_height, tile_column * grid.tile_width
            tile = CheckpointedMatrix(
                self.scheme,
                grid.floor == 0,
                grid.row_codes[row : state.row],
                grid.column_codes[column : state.column],
                grid.top_edges[tile_row, :, column : state.column],
                grid.left_edges[tile_column, :, row : state.row + 1],
            )
            tile.fill(1, GLOBAL, state.score if tile.can_prune else NO_MIN_SCORE)
            state = state._replace(row=state.row - row, column=state.column - column)
            state = tile._trace_to_border(state, operations)
            state = state._replace(row=state.row + row, column=state.column + column)
        return state

    def trace_path(self, mode: int, end: TracebackState) -> TracedPath:
        """Return the path that ends at `end`, a result of `find_end`."""
        operations = np.empty(end.operation_index, np.uint8)
        start = self._trace_to_border(end, operations)
        row, column, index = start.row, start.column, start.operation_index
        if mode in (SEMIGLOBAL, GLOBAL):
            operations[index - row : index], index, row = INSERTION, index - row, 0
        if mode == GLOBAL:
            operations[index - column : index], index, column = DELETION, index - column, 0
        return TracedPath(end.score, row, end.row, column, end.column, operations[index:])


def _build_border(scheme: KernelScoring, is_free: bool, length: int, dtype: type) -> np.ndarray:
    """Return H and the gap states along a border of the matrix, starting at the corner."""
    scoring = scheme.scoring
    scores: np.ndarray = np.zeros(length + 1, dtype)
    if not is_free:
        scores -= scoring.compute_gap_cost(np.arange(length + 1, dtype=dtype)).astype(dtype)
    opening_penalties = [0, scoring.gap_open, *(scoring.long_gap or ())[:1]]
    return np.array([scores - penalty for penalty in opening_penalties], dtype)


def iter_matrices(
    scheme: KernelScoring,
    mode: int,
    row_codes: np.ndarray,
    column_codes: np.ndarray,
    tile_size: int | None = None,
) -> Iterator[CheckpointedMatrix]:
    """Yield unfilled matrices of two non-empty sequences, each of a wider element type."""
    height, width = len(row_codes), len(column_codes)
    for dtype in (np.int16, np.int32, np.int64):
        if scheme.compute_required_range(mode, height, width) < np.iinfo(dtype).max:
            top = _build_border(scheme, mode != GLOBAL, width, dtype)[:, 1:]
            left = _build_border(scheme, mode in (LOCAL, OVERLAP), height, dtype)
            yield CheckpointedMatrix(
                scheme, mode == LOCAL, row_codes, column_codes, top, left, tile_size
            )
