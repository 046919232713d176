"""The consensus of one alignment as a task for the scheduler."""

from dataclasses import dataclass

import numpy as np

from strandwise.errors import TooLargeError
from strandwise.parallel import require_memory
from strandwise.rna.algorithms.consensus.features import MIN_PAIR_SPAN, find_candidate_pairs
from strandwise.rna.algorithms.consensus.prediction import decode_pairs, predict_probabilities
from strandwise.rna.algorithms.consensus.row_energies import (
    FOLDED_ROW_COUNT,
    compute_row_probabilities,
)
from strandwise.rna.algorithms.consensus.row_weights import WeightedAlignment
from strandwise.rna.algorithms.long_range.tasks import create_fold_task
from strandwise.rna.algorithms.mfe import FoldTask
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.kernels.column_statistics import COVARIATION
from strandwise.rna.model.consensus.classifier import load_networks
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.energy_model import MAX_SEQUENCE_LENGTH
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import GAP
from strandwise.rna.model.pair_table import list_pairs

BYTES_PER_SQUARED_COLUMN = 450  # the measured peak, for the features of a GC-rich alignment


@dataclass(frozen=True)
class ConsensusPairs:
    """The pairs (i, j) of a structure, as input columns sorted by i, and their support."""

    i: np.ndarray
    j: np.ndarray
    probabilities: np.ndarray
    covariations: np.ndarray


class ConsensusTask:
    """One consensus. `single_row_span` is the pseudoknot limit if there is one distinct row."""

    def __init__(
        self,
        model: DefaultModel,
        alignment: WeightedAlignment,
        knots: bool,
        single_row_span: int | None,
    ) -> None:
        self._model, self.alignment, self._knots = model, alignment, knots
        self._max_row_length = int((alignment.codes != GAP).sum(1).max())
        self._length = max(self._max_row_length, len(alignment.column_indices))
        self._single_fold, self.max_span = None, None if knots else 0
        if len(alignment.codes) == 1:
            fold_input = FoldInput(alignment.states[:, 0], 0, self._length)
            self._single_fold = create_fold_task(model, fold_input, single_row_span)
            self.max_span = single_row_span

    @property
    def required_bytes(self) -> int:
        fold_bytes = self._single_fold.required_bytes if self._single_fold else 0
        return max(fold_bytes, BYTES_PER_SQUARED_COLUMN * self._length**2)

    @property
    def estimated_cost(self) -> float:
        """The approximate time, relative to a fold of 100 nt with pseudoknots."""
        if self._single_fold:
            return self._single_fold.estimated_cost
        kilobases = self._length / 1000
        return 0.1 + FOLDED_ROW_COUNT * (4 * kilobases**2 + 2 * kilobases**3)

    def check_size(self) -> None:
        """Raise TooLargeError if the alignment exceeds the length limit or the available memory."""
        hint = "extract a range of its columns"
        if self._length > MAX_SEQUENCE_LENGTH:
            raise TooLargeError(
                f"its {self._length:,} columns exceed the limit of {MAX_SEQUENCE_LENGTH:,}; {hint}"
            )
        require_memory(self.required_bytes, "it", hint)

    def run(self, schedule: ThreadSchedule) -> ConsensusPairs:
        if self._single_fold:
            return self._fold_single_row(self._single_fold, schedule)
        columns = self.alignment.column_indices
        if len(columns) <= MIN_PAIR_SPAN:
            return ConsensusPairs(columns[:0], columns[:0], np.empty(0), np.empty(0))
        candidates = find_candidate_pairs(self._model, self.alignment)
        candidates, probabilities = predict_probabilities(load_networks(), candidates)
        pairs = candidates.take(is_selected := decode_pairs(candidates, probabilities, self._knots))
        covariations = pairs.statistics[:, COVARIATION]
        return ConsensusPairs(
            columns[pairs.i], columns[pairs.j], probabilities[is_selected], covariations
        )

    def _fold_single_row(self, task: FoldTask, schedule: ThreadSchedule) -> ConsensusPairs:
        """Return the minimum free energy structure, with the ensemble's pair probabilities."""
        result = task.run(schedule)
        assert result  # there are no constraints to violate
        if not result.is_optimal:  # the search found a pseudoknot beyond the limit
            self.max_span = None
        positions = np.array(list_pairs(result.partners), int).reshape(-1, 2)
        i, j = self.alignment.column_indices[positions.T]
        pairs, values = compute_row_probabilities(
            self._model, self.alignment.codes[0], task.max_span
        )
        by_pair = dict(zip(zip(*pairs, strict=True), values, strict=True))
        probabilities = np.array([by_pair.get(pair, 0.0) for pair in zip(i, j, strict=True)])
        return ConsensusPairs(i, j, probabilities, np.zeros(len(i)))
