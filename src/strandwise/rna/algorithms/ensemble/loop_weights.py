"""Evaluates the model's loop energies along one sequence, as logarithms of Boltzmann weights."""

from collections.abc import Callable
from typing import Any

import numpy as np

from strandwise.rna.algorithms.energy_evaluation import ArrayScores
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.default.loop_energies import LoopEnergies
from strandwise.rna.model.fold_input import (
    FREE,
    PAIRED,
    PAIRED_DOWNSTREAM,
    PAIRED_UPSTREAM,
    UNPAIRED,
    FoldInput,
)
from strandwise.rna.model.nucleotides import CAN_PAIR, UNKNOWN_BASE

THERMAL_ENERGY = 0.61632  # RT in kcal/mol at 37 degrees Celsius
LOG_WEIGHT_PER_SCORE = 0.001 / THERMAL_ENERGY

# Takes the model's loop energies and arrays of positions, and returns a sum of their terms.
LoopFunction = Callable[..., Any]
# Receives a loop function, the expected number of its uses, and the positions of those uses.
CountRecorder = Callable[[LoopFunction, Any, tuple[np.ndarray, ...]], None]


class LoopWeights:
    """The weights and constraints of one input. Positions count from the start of its region.

    Args:
        pair_log_weights: An optional (n, n) array, added for each pair (i, j) with i < j. It has
            no effect on the choice of candidate stems.
        recorder: If given, the outside pass reports the expected count of every loop to it.
    """

    def __init__(
        self,
        model: DefaultModel,
        fold_input: FoldInput,
        pair_log_weights: np.ndarray | None = None,
        recorder: CountRecorder | None = None,
    ) -> None:
        self.model, self.length, self.recorder = model, len(fold_input), recorder
        self._start, self._pair_log_weights = fold_input.start, pair_log_weights
        padded_codes = np.append(
            fold_input.codes, [UNKNOWN_BASE] * 2
        )  # also at the indices -1 and -2
        self._loops = LoopEnergies(ArrayScores(model, padded_codes, fold_input.probing))
        region = slice(fold_input.start, fold_input.stop)
        self._codes = padded_codes[region]
        self.has_constraints = fold_input.constraints is not None
        marks = (
            np.full(self.length, FREE)
            if fold_input.constraints is None
            else fold_input.constraints[region]
        )
        self.may_be_unpaired = (marks == FREE) | (marks == UNPAIRED)
        self.must_pair_sums = np.append(0, np.cumsum(~self.may_be_unpaired))
        self.forced_partners = np.where(marks >= 0, marks - fold_input.origin, -1)
        self._may_open = np.isin(marks, (FREE, PAIRED, PAIRED_DOWNSTREAM))
        self._may_close = np.isin(marks, (FREE, PAIRED, PAIRED_UPSTREAM))

    def evaluate(self, function: LoopFunction, *positions: np.ndarray) -> Any:
        """Return the log weight of a loop function at each of `positions`."""
        if positions and not positions[0].size:
            return np.empty(0)
        shifted = (position + self._start for position in positions)
        return function(self._loops, *shifted) * LOG_WEIGHT_PER_SCORE

    def get_pair_log_weights(self, i: np.ndarray, j: np.ndarray) -> Any:
        """Return what the pairs (i, j) add, whichever loops they are in."""
        return 0.0 if self._pair_log_weights is None else self._pair_log_weights[i, j]

    def record(self, function: LoopFunction, counts: Any, *positions: np.ndarray) -> None:
        """Report the expected number of uses of a loop function at each of `positions`."""
        if self.recorder:
            self.recorder(
                function, counts, positions and tuple(each + self._start for each in positions)
            )

    def list_pairs(self, start: int, stop: int, max_span: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the admissible pairs (i, j) with start <= j < stop and j - i < max_span, by j."""
        last = np.arange(start, stop)[:, None]
        first = last - np.arange(self.model.min_pair_span, min(max_span, stop))
        is_pair = (first >= 0) & CAN_PAIR[self._codes.take(first, mode="clip"), self._codes[last]]
        i, j = first[is_pair], np.broadcast_to(last, first.shape)[is_pair]
        if not self.has_constraints:
            return i, j
        is_admissible = self.is_admissible(i, j)
        return i[is_admissible], j[is_admissible]

    def is_admissible(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return whether the bases and the constraints allow each pair (i, j)."""
        can_pair = CAN_PAIR[self._codes[i], self._codes[j]] & (j - i >= self.model.min_pair_span)
        return can_pair & (
            (self._may_open[i] & self._may_close[j]) | (self.forced_partners[i] == j)
        )
