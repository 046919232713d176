"""The derivations of a filled grammar as a hypergraph, across the windows of a long sequence."""

import bisect
import contextlib
import functools
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from strandwise.parallel import check_cancelled, get_available_memory
from strandwise.rna.algorithms.compiler.program import Program, PseudoknotMode
from strandwise.rna.algorithms.compiler.program_cache import get_program
from strandwise.rna.algorithms.dp_tables import DpTables
from strandwise.rna.algorithms.mfe import FoldTask, ProgressCallback
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.algorithms.windowing import iterate_windows
from strandwise.rna.kernels.bytecode_format import NEGATIVE_INFINITY
from strandwise.rna.model.pair_table import NO_PARTNER

NESTED = -1  # the table index of the nested fill of the whole sequence
MAX_CACHED_WINDOWS = 8

# A cell is (table index, matrix index, *indices). Other table indices are windows, whose cells'
# indices are relative to the window.
Cell = tuple[int, ...]


class Edge(NamedTuple):
    """One rule at one choice of split points. `loss` is how far it scores below its cell."""

    loss: int
    children: list[Cell]


class DerivationGraph(contextlib.ExitStack):
    """A context that fills the matrices of `task`, and lists the derivations of their cells.

    A pseudoknot is an input cell of the nested fill. Its only edge leads to the same cell in a
    window, whose matrices are refilled on demand and cached.

    Args:
        task: The fold. Its model must have one pseudoknot matrix, named "knot".
        schedule: The threads of each fill.
        report: Receives the completed fraction of the windows.
        unpaired_score: If given, pseudoknot cells that merely absorb an unpaired base of this score
            are removed. That keeps the optimum, but may lose other structures.
    """

    def __init__(
        self,
        task: FoldTask,
        schedule: ThreadSchedule,
        report: ProgressCallback | None,
        unpaired_score: int | None = None,
    ) -> None:
        super().__init__()
        self._task, self._schedule, self._report = task, schedule, report
        self._unpaired_score, self.length = unpaired_score, len(task.fold_input)
        self._windows = [task.fold_input]
        if task.max_span and task.mode is PseudoknotMode.PRECOMPUTED:
            self._windows = list(iterate_windows(task.fold_input, task.max_span))
        self._starts = [window.origin - task.fold_input.origin for window in self._windows]
        self._window_tables: OrderedDict[int, tuple[DpTables, contextlib.ExitStack]] = OrderedDict()
        self._pseudoknot_partners: dict[tuple[int, int], np.ndarray] = {}

    def fill(self) -> int | None:
        """Fill the matrices, and return the best score of a structure with at least one pair."""
        task, has_pseudoknots = self._task, self._task.max_span != 0
        mode = PseudoknotMode.PRECOMPUTED if has_pseudoknots else PseudoknotMode.NONE
        self._nested = DpTables(task.model, task.fold_input, mode, task.max_span)
        self._matrix_names = list(self._nested.program.matrices)
        self.root: Cell = (NESTED, self._matrix_names.index("w"), 0, self.length - 1)
        write_inputs = self._write_pseudoknots if has_pseudoknots else None
        self.enter_context(self._nested.fill(ThreadSchedule(), write_inputs))
        return self._nested.get_score("w", 0, self.length - 1)

    def _write_pseudoknots(self, tables: DpTables) -> None:
        diagonal_count = self._task.max_span or self.length
        if len(self._windows) > 1:
            self._task.write_pseudoknots(self._schedule.threads, self._report, tables)
        else:
            tables.get_cells("knot")[:] = NEGATIVE_INFINITY
            diagonals = self._get_window_tables(0).get_diagonals("knot", diagonal_count)
            tables.set_diagonals("knot", diagonals, 0)
        if self._unpaired_score is not None:
            scores = tables.get_diagonals("knot", diagonal_count)
            unpaired = self._task.fold_input.score_unpaired(self._unpaired_score)
            last = np.minimum(
                np.add.outer(range(self.length), range(1, scores.shape[1])), self.length - 1
            )
            absorbed = np.maximum(
                scores[1:, :-1] + unpaired[:-1, None], scores[:-1, :-1] + unpaired[last[:-1]]
            )
            scores[:-1, 1:][scores[:-1, 1:] <= absorbed] = NEGATIVE_INFINITY
            tables.set_diagonals("knot", scores, 0)

    def _get_window_tables(self, index: int) -> DpTables:
        if index not in self._window_tables:
            task = self._task
            tables = DpTables(
                task.model, self._windows[index], PseudoknotMode.FILLED, task.max_span
            )
            is_full = len(self._window_tables) >= MAX_CACHED_WINDOWS
            is_full |= 4 * tables.required_bytes > get_available_memory()
            if is_full and self._window_tables:
                self._window_tables.popitem(last=False)[1][1].close()
            context = self.enter_context(contextlib.ExitStack())
            context.enter_context(tables.fill(self._schedule))
            self._window_tables[index] = tables, context
        self._window_tables.move_to_end(index)
        return self._window_tables[index][0]

    def _find_window(self, position: int) -> tuple[int, int]:
        """Return the index and start of the window that holds the pseudoknots from `position`."""
        index = bisect.bisect_right(self._starts, position) - 1
        return index, self._starts[index]

    def is_pseudoknot(self, cell: Cell) -> bool:
        return cell[0] == NESTED and self._matrix_names[cell[1]] == "knot"

    def list_edges(self, cell: Cell, max_loss: int) -> list[Edge]:
        """Return the edges of `cell` that lose at most `max_loss`."""
        check_cancelled()
        if self.is_pseudoknot(cell):
            index, start = self._find_window(cell[2])
            return [Edge(0, [(index, self._knot_matrix_index, cell[2] - start, cell[3] - start)])]
        table_index = cell[0]
        tables = self._nested if table_index == NESTED else self._get_window_tables(table_index)
        return [
            Edge(loss, [(table_index, *child) for child in children])
            for loss, children in tables.list_derivations(cell[1:], max_loss)
        ]

    @functools.cached_property
    def _window_program(self) -> Program:
        task = self._task
        return get_program(task.model, PseudoknotMode.FILLED, task.fold_input.has_constraints)

    @functools.cached_property
    def _knot_matrix_index(self) -> int:
        return self._window_program.get_matrix_index("knot")

    def list_pairs(self, cell: Cell) -> list[tuple[int, int]]:
        """Return the pairs that every derivation of `cell` has at its own indices."""
        program = self._nested.program if cell[0] == NESTED else self._window_program
        start = 0 if cell[0] == NESTED else self._starts[cell[0]]
        axes = program.paired_axes[cell[1]]
        return [(start + cell[2 + left], start + cell[2 + right]) for left, right in axes]

    def trace_back(self, cell: Cell, partners: np.ndarray) -> None:
        """Write the best structure of a cell of the nested fill to `partners`."""
        _, matrix_index, i, j = cell
        for _, first, last in self._nested.trace_back(
            self._matrix_names[matrix_index], i, j, partners
        ):
            if (first, last) not in self._pseudoknot_partners:
                index, start = self._find_window(first)
                local = np.full(len(self._windows[index]), NO_PARTNER)
                self._get_window_tables(index).trace_back(
                    "knot", first - start, last - start, local
                )
                local = local[first - start : last + 1 - start]
                self._pseudoknot_partners[first, last] = np.where(
                    local < 0, NO_PARTNER, local + start
                )
            partners[first : last + 1] = self._pseudoknot_partners[first, last]
