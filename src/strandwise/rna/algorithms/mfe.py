"""The minimum free energy structure of one sequence, by one fill or by windows.

A pseudoknot's score depends only on the bases that it spans. Under a span limit, fills of
overlapping windows therefore give the scores of all pseudoknots. A nested fill of the whole
sequence takes those as input, and each pseudoknot in its optimum is refilled for the traceback.
The gap matrices are never larger than a window.
"""

import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from strandwise.errors import TooLargeError
from strandwise.parallel import Runner, require_memory
from strandwise.rna.algorithms.batch_fill import FillRequest, FillResult, fill_batch
from strandwise.rna.algorithms.compiler.program import PseudoknotMode
from strandwise.rna.algorithms.dp_tables import DpTables
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.algorithms.windowing import (
    CLOSURE_OVERHANG,
    TIME_EXPONENT,
    get_window_length,
    iterate_windows,
)
from strandwise.rna.kernels.bytecode_format import NEGATIVE_INFINITY
from strandwise.rna.model.energy_model import MAX_PSEUDOKNOT_SPAN, MAX_SEQUENCE_LENGTH, EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.pair_table import NO_PARTNER, get_crossing_mask

MIN_PARALLEL_NESTED_LENGTH = 3000  # a second thread does not speed up a shorter nested fill

ProgressCallback = Callable[[float], None]  # receives the completed fraction


@dataclass(frozen=True)
class MfeResult:
    """A structure: its score, in -0.001 kcal/mol, and its pair table.

    `is_optimal` is False if a heuristic search found it.
    """

    score: int
    partners: np.ndarray
    is_optimal: bool = True


class FoldTask:
    """One minimum free energy fold, with estimates of its time and memory.

    `max_span` is the maximum pseudoknot length: 0 for a nested fold, or None for no limit.
    """

    def __init__(self, model: EnergyModel, fold_input: FoldInput, max_span: int | None) -> None:
        self.model, self.fold_input, self.max_span = model, fold_input, max_span
        self.mode = PseudoknotMode.NONE if max_span == 0 else PseudoknotMode.FILLED
        self._window_length = 0
        if max_span and get_window_length(max_span) < len(fold_input):
            self.mode, self._window_length = PseudoknotMode.PRECOMPUTED, get_window_length(max_span)
        self.prefilled: FillResult | None = None

    def _create_tables(self) -> DpTables:
        return DpTables(self.model, self.fold_input, self.mode, self.max_span)

    @functools.cached_property
    def _window_bytes(self) -> int:
        if not (self.max_span and self._window_length):
            return 0
        windows = iterate_windows(self.fold_input, self.max_span)
        densest = max(windows, key=FoldInput.compute_pairing_probability)
        return DpTables(self.model, densest, PseudoknotMode.FILLED, self.max_span).required_bytes

    @functools.cached_property
    def required_bytes(self) -> int:
        """The memory needed with one window at a time."""
        if len(self.fold_input) > MAX_SEQUENCE_LENGTH:
            return sys.maxsize
        if len(self.fold_input) == 0:
            return 0
        return self._create_tables().required_bytes + self._window_bytes

    @functools.cached_property
    def estimated_cost(self) -> float:
        """The approximate time, relative to a fold of 100 nt with pseudoknots."""
        length = len(self.fold_input)
        gap_cost = 0.0 if self.max_span == 0 else (length / 100) ** TIME_EXPONENT
        if self.max_span and self._window_length:
            window_count = length / (self._window_length - self.max_span)
            gap_cost = window_count * (self._window_length / 100) ** TIME_EXPONENT
        return gap_cost + (length / 1000) ** 3 + (length / 1000) ** 2 + length / 10_000

    def check_size(self) -> None:
        """Raise TooLargeError if the fold exceeds a length limit or the available memory."""
        length = len(self.fold_input)
        if length > MAX_SEQUENCE_LENGTH:
            raise TooLargeError(
                f"its {length:,} bases exceed the limit of {MAX_SEQUENCE_LENGTH:,}; "
                "fold a --region, or use `rna scan`"
            )
        hint = "fold a --region"
        if self.max_span != 0:
            hint = "set a smaller --max-knot-span, use --no-knots, or " + hint
        require_memory(self.required_bytes, "it", hint)
        if self.max_span != 0 and (self._window_length or length) > MAX_PSEUDOKNOT_SPAN:
            raise TooLargeError(f"pseudoknots may span at most {MAX_PSEUDOKNOT_SPAN} bases; {hint}")

    def run(
        self, schedule: ThreadSchedule, report: ProgressCallback | None = None
    ) -> MfeResult | None:
        """Return the optimum, or None if no structure satisfies the constraints.

        The open chain has score 0 and wins ties.
        """
        length, optimum = len(self.fold_input), None
        if self.prefilled:
            if self.prefilled.score is not None:
                optimum = MfeResult(self.prefilled.score, self.prefilled.partners)
        elif length > self.model.min_pair_span:
            optimum = self._fill_and_trace(schedule, report)
        if (optimum is None or optimum.score <= 0) and self.fold_input.allows_open_chain:
            return MfeResult(0, np.full(length, NO_PARTNER))
        return optimum

    def compute_gain(self, optimum: MfeResult, schedule: ThreadSchedule) -> int | None:
        """Return how much more `optimum`, the result of `run`, scores than the best nested fold.

        The result is None if no nested structure satisfies the constraints.
        """
        if not get_crossing_mask(optimum.partners).any():
            return 0
        nested = FoldTask(self.model, self.fold_input, 0).run(schedule)
        return None if nested is None else optimum.score - nested.score

    def _fill_and_trace(
        self, schedule: ThreadSchedule, report: ProgressCallback | None
    ) -> MfeResult | None:
        length, tables = len(self.fold_input), self._create_tables()
        write_inputs = report_columns = None
        if self._window_length:
            write_inputs = functools.partial(self.write_pseudoknots, schedule.threads, report)
        elif report:
            exponent = 3 if self.max_span == 0 else TIME_EXPONENT
            report_columns = lambda count: report((count / length) ** exponent)  # noqa: E731
        fill_schedule = schedule
        if self.mode is not PseudoknotMode.FILLED:  # no planes: only columns can be pipelined
            is_parallel = length >= MIN_PARALLEL_NESTED_LENGTH
            fill_schedule = ThreadSchedule(min(schedule.threads, 2) if is_parallel else 1)
        partners = np.full(length, NO_PARTNER)
        with tables.fill(fill_schedule, write_inputs, report_columns):
            score = tables.get_score("w", 0, length - 1)
            if score is None:
                return None
            pseudoknots = tables.trace_back("w", 0, length - 1, partners)
        for matrix, i, j in pseudoknots:
            local_partners = self._trace_pseudoknot(matrix, i, j, schedule)
            partners[i : j + 1] = np.where(
                local_partners < 0, partners[i : j + 1], local_partners + i
            )
        return MfeResult(score, partners)

    def write_pseudoknots(
        self, thread_count: int, report: ProgressCallback | None, tables: DpTables
    ) -> None:
        """Fill every window, and copy its pseudoknot scores into `tables`."""
        assert self.max_span
        matrices = tuple(tables.program.closure_matrices)
        for matrix in matrices:
            tables.get_cells(matrix)[:] = NEGATIVE_INFINITY
        windows = list(iterate_windows(self.fold_input, self.max_span))
        diagonal_count = self.max_span + CLOSURE_OVERHANG
        request = FillRequest(
            self.model, PseudoknotMode.FILLED, self.max_span, matrices, diagonal_count
        )
        results = Runner(thread_count).map(
            _fill_window, request, windows, lambda _: self._window_bytes
        )
        for count, (window, result) in enumerate(zip(windows, results, strict=True), 1):
            for matrix, diagonals in result.diagonals.items():
                tables.set_diagonals(matrix, diagonals, window.origin - self.fold_input.origin)
            if report:
                report(count / len(windows))

    def _trace_pseudoknot(
        self, matrix: str, i: int, j: int, schedule: ThreadSchedule
    ) -> np.ndarray:
        """Refill bases i..j, and return the pair table of cell (i, j) relative to i."""
        region = self.fold_input.extract_region(i, j + 1)
        partners = np.full(len(region), NO_PARTNER)
        tables = DpTables(self.model, region, PseudoknotMode.FILLED, self.max_span)
        with tables.fill(schedule):
            tables.trace_back(matrix, 0, len(region) - 1, partners)
        return partners


def _fill_window(request: FillRequest, window: FoldInput) -> FillResult:
    return fill_batch(request, [window])[0]


def prefill_tasks(tasks: Iterable[FoldTask]) -> None:
    """Batch the fills of the tasks that need no windows, so that their `run` returns at once."""
    batches = defaultdict(list)
    for task in tasks:
        is_windowed = task.mode is PseudoknotMode.PRECOMPUTED
        if not is_windowed and len(task.fold_input) > task.model.min_pair_span:
            request = FillRequest(task.model, task.mode, task.max_span)
            batches[request, task.fold_input.has_constraints].append(task)
    for (request, _), batch in batches.items():
        results = fill_batch(request, [task.fold_input for task in batch])
        for task, result in zip(batch, results, strict=True):
            task.prefilled = result
