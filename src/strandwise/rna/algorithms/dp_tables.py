"""The DP matrices of one sequence: allocation, multithreaded fill, and traceback."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import numpy as np

from strandwise.errors import TooLargeError
from strandwise.parallel import Runner, check_cancelled, get_available_memory, get_cancel_flag
from strandwise.rna.algorithms.compiler.program import Program, PseudoknotMode
from strandwise.rna.algorithms.compiler.program_cache import get_program
from strandwise.rna.algorithms.memory_layout import BatchLayout
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels.candidate_lists import get_hit_buffer_size
from strandwise.rna.kernels.fill import STEP_RANGES, fill_matrices
from strandwise.rna.kernels.initialization import initialize_fill
from strandwise.rna.kernels.memory_layout import read_diagonals
from strandwise.rna.kernels.traceback import (
    DERIVATION_SIZE,
    NO_DERIVATION,
    TASK_SIZE,
    list_cell_derivations,
    trace_cell,
)
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.simd import Lanes, aligned_empty

ENTRY_BYTES = 4 * bytecode.ENTRY_SIZE
# The candidate pool is this many times its estimated size. Untouched pages cost no memory.
POOL_CAPACITY_FACTOR = 4
# Buffers of up to this many elements are reused: page faults take a tenth of a small fold's time.
MAX_POOLED_BUFFER_SIZE = 1 << 26
NESTED_CHUNK_SIZE = 384
_buffer_pool: list[np.ndarray] = []


@contextlib.contextmanager
def _borrow_buffer(count: int) -> Iterator[np.ndarray]:
    """Yield `count` uninitialised int32 elements, reusing a pooled buffer if it is large enough."""
    cells = np.empty(0, np.int32)
    with contextlib.suppress(IndexError):
        cells = _buffer_pool.pop()
    if len(cells) < count:
        del cells
        cells = aligned_empty(count, np.int32)
    yield cells[:count]
    if len(cells) <= MAX_POOLED_BUFFER_SIZE:
        _buffer_pool.append(cells)


def get_thread_state_size(program: Program) -> int:
    return STEP_RANGES + 2 * len(program.stage_targets) + 16  # plus padding against false sharing


def create_shared_state(persistent_count: int, column_count: int) -> np.ndarray:
    """Return the initial shared state, for a pool with these capacities in entries."""
    shared_state, start = np.zeros(bytecode.SHARED_STATE_SIZE, np.int64), 1
    column_pools = [
        (bytecode.COLUMN_POOL_USED + group * bytecode.GROUP_STRIDE, column_count)
        for group in (0, 1)
    ]
    for cursor, size in ((bytecode.POOL_USED, persistent_count), *column_pools):
        shared_state[cursor] = shared_state[cursor + bytecode.POOL_START] = start
        shared_state[cursor + bytecode.POOL_END] = start = start + size
    return shared_state


class DpTables:
    """The matrices of one fold. The constructor computes their size and allocates none of them.

    `max_span` is the maximum pseudoknot length, or None for no limit. Cells may be read only inside
    the `fill` context.
    """

    def __init__(
        self,
        model: EnergyModel,
        fold_input: FoldInput,
        mode: PseudoknotMode,
        max_span: int | None = None,
    ) -> None:
        self.fold_input, self.max_span = fold_input, max_span or len(fold_input)
        self.program = get_program(model, mode, fold_input.has_constraints)
        self.lanes = Lanes(np.int32)
        self.layout = BatchLayout(model, self.program, self.lanes, [fold_input])
        self.cells = np.empty(0, np.int32)
        self.thread_states: list[np.ndarray] = []  # for sampling profilers
        self.entry_counts = self.layout.estimate_entry_counts()

    @property
    def required_bytes(self) -> int:
        persistent_count, column_count = self.entry_counts
        return 4 * self.layout.cell_count + ENTRY_BYTES * (persistent_count + 2 * column_count)

    @contextlib.contextmanager
    def fill(
        self,
        schedule: ThreadSchedule,
        write_inputs: Callable[["DpTables"], None] | None = None,
        report: Callable[[float], None] | None = None,
    ) -> Iterator[None]:
        """Fill the matrices and hold them for the duration of the context.

        `write_inputs` may overwrite input cells first. `report` receives the number of completed
        columns. If the candidate pool overflows, the fill is repeated with a larger one.
        """
        self._code = np.empty(self.layout.program_size, np.int64)
        capacity_factor = float(POOL_CAPACITY_FACTOR)
        while True:
            if self.required_bytes * capacity_factor > 4 * MAX_POOLED_BUFFER_SIZE:
                spare_bytes = get_available_memory() - 4 * self.layout.cell_count
                max_factor = spare_bytes / max(1, self.required_bytes - 4 * self.layout.cell_count)
            else:
                max_factor = np.inf
            persistent_count, column_count = (
                int(min(capacity_factor, max_factor) * count) for count in self.entry_counts
            )
            pool_size = bytecode.ENTRY_SIZE * (1 + max(0, persistent_count + 2 * column_count))
            with _borrow_buffer(self.layout.cell_count + pool_size) as memory:
                self.cells = memory[: self.layout.cell_count]
                pool = memory[self.layout.cell_count :]
                self._initialize_cells()
                if write_inputs:
                    write_inputs(self)
                if self._run_kernel(schedule, pool, persistent_count, column_count, report):
                    yield
                    return
            self.cells = pool = memory = np.empty(0, np.int32)
            if capacity_factor >= max_factor:
                raise TooLargeError("its candidate lists exceed the available memory")
            capacity_factor *= POOL_CAPACITY_FACTOR

    def _initialize_cells(self) -> None:
        layout = self.layout
        sequence = layout.offsets, len(self.fold_input), layout.bases, layout.build_inputs()
        initialize_fill(self.lanes, layout.spec, *sequence, self._code, self.cells)

    def _create_thread_state(self) -> np.ndarray:
        state = np.zeros(get_thread_state_size(self.program), np.int64)
        state[bytecode.SPAN] = self.max_span
        return state

    def _run_kernel(
        self,
        schedule: ThreadSchedule,
        pool: np.ndarray,
        persistent_count: int,
        column_count: int,
        report: Callable[[float], None] | None,
    ) -> bool:
        """Run the fill kernel on all threads. Return False if the candidate pool overflowed."""
        length, lanes = len(self.fold_input), self.lanes
        pool[: bytecode.ENTRY_SIZE] = 0
        head_tables = np.zeros(
            self.program.head_table_count * self._code[bytecode.HEAD_TABLE_SIZE] + 1, np.int64
        )
        shared_state = create_shared_state(persistent_count, column_count)
        # A nested fill does little work per cell, so its thread groups synchronise less often.
        chunk_size = lanes.width if self.program.head_table_count else NESTED_CHUNK_SIZE
        threads = schedule.assign_threads(length, chunk_size)
        self.thread_states = [self._create_thread_state() for _ in threads]
        hit_buffer_size = (
            get_hit_buffer_size(length, lanes.width) if self.program.head_table_count else 0
        )

        def run_thread(rank: int) -> None:
            thread_arrays = (
                self.thread_states[rank],
                np.empty(hit_buffer_size, np.int32),
                get_cancel_flag(),
            )
            fill_matrices(
                lanes,
                self._code,
                self.cells,
                pool,
                head_tables,
                shared_state,
                *thread_arrays,
                threads[rank],
            )

        if len(threads) == 1 and report is None:
            run_thread(0)
        else:
            on_poll = (
                (lambda: report(np.sqrt(2 * shared_state[bytecode.PROGRESS]))) if report else None
            )
            Runner(len(threads)).run_thread_team(run_thread, on_poll=on_poll)
        check_cancelled()
        return bool(shared_state[bytecode.STATUS] == bytecode.STATUS_OK)

    def get_score(self, matrix: str, i: int, j: int) -> int | None:
        """Return the score of cell (i, j), or None if it has no derivation."""
        if j - i < self.program.min_pair_span:
            return None
        score = int(self.cells[self.layout.get_cell_offsets(matrix, i, j)])
        return score if score > bytecode.MIN_FINITE_SCORE else None

    def get_cells(self, matrix: str) -> np.ndarray:
        return self.cells[self.layout.get_matrix_slice(matrix)]

    def get_diagonals(self, matrix: str, diagonal_count: int) -> np.ndarray:
        """Return an array whose element [i, d] is cell (i, i + d), for d < `diagonal_count`."""
        length = len(self.fold_input)
        layout = self.layout
        matrix_index = self.program.get_matrix_index(matrix)
        diagonals = np.empty((length, min(diagonal_count, length)), np.int32)
        read_diagonals(
            self.lanes,
            layout.spec,
            layout.offsets,
            layout.stride,
            self.cells,
            matrix_index,
            diagonals,
        )
        return diagonals

    def set_diagonals(self, matrix: str, diagonals: np.ndarray, first: int) -> None:
        """Copy in the `get_diagonals` result of a window that starts at position `first`."""
        rows, distances = np.ogrid[: len(diagonals), : diagonals.shape[1]]
        is_stored = (distances >= self.program.min_pair_span) & (rows + distances < len(diagonals))
        i, distance = np.nonzero(is_stored)
        cells = self.layout.get_cell_offsets(matrix, first + i, first + i + distance)
        self.cells[cells] = diagonals[i, distance]

    def trace_back(
        self, matrix: str, i: int, j: int, partners: np.ndarray
    ) -> list[tuple[str, int, int]]:
        """Write the pairs of cell (i, j) to `partners`.

        Return the (matrix, i, j) of each precomputed pseudoknot in the derivation, whose pairs the
        caller must trace.
        """
        names = list(self.program.matrices)
        tasks = np.empty((2 * len(self.fold_input) + 8, TASK_SIZE), np.int64)
        tasks[0, :3] = names.index(matrix), i, j
        count = trace_cell(
            self.lanes, self._code, self.cells, self._create_thread_state(), tasks, partners
        )
        assert count != NO_DERIVATION, "no rule derives a cell's score"
        return [(names[name], i, j) for name, i, j in tasks[len(tasks) - count :, :3].tolist()]

    def list_derivations(
        self, cell: tuple[int, ...], max_loss: int
    ) -> list[tuple[int, list[tuple[int, ...]]]]:
        """Return the loss and the child cells of each derivation step of `cell` within `max_loss`.

        A cell is a matrix index followed by the cell's indices. The loss is relative to its score.
        """
        task, state = np.array(cell), self._create_thread_state()
        count = 64
        while True:
            rows = np.empty((capacity := count, DERIVATION_SIZE), np.int64)
            count = list_cell_derivations(
                self.lanes, self._code, self.cells, state, task, max_loss, rows
            )
            if count <= capacity:
                break
        axis_counts, derivations = self._axis_counts, []
        for row in rows[:count].tolist():
            starts = range(2, 2 + row[1] * TASK_SIZE, TASK_SIZE)
            derivations.append(
                (
                    row[0],
                    [tuple(row[start : start + 1 + axis_counts[row[start]]]) for start in starts],
                )
            )
        return derivations

    @functools.cached_property
    def _axis_counts(self) -> list[int]:
        return [len(storage.axes) for storage in self.program.matrices.values()]
