"""What the energy model says about an alignment: weighted means over a diverse sample of rows."""

import numpy as np

from strandwise.rna.algorithms.consensus.row_weights import WeightedAlignment
from strandwise.rna.algorithms.long_range.tasks import create_ensemble_task
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import GAP

# More rows, or ensembles with pseudoknots, measured no better on the training families.
FOLDED_ROW_COUNT = 6
MIN_PROBABILITY = 1e-4


def compute_row_probabilities(
    model: DefaultModel, row: np.ndarray, max_span: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column pairs, of shape (2, pair_count), and probabilities of a row's ensemble."""
    columns = np.flatnonzero(row != GAP)
    fold_input = FoldInput(row[columns], 0, len(columns))
    solution = create_ensemble_task(
        model, fold_input, max_span, min_probability=MIN_PROBABILITY
    ).run()
    assert solution  # there are no constraints to violate
    return columns[solution.pairs.T], solution.probabilities


def average_pair_probabilities(model: DefaultModel, alignment: WeightedAlignment) -> np.ndarray:
    """Return the mean nested pair probability and its mean fourth root, for each column pair.

    The shape is (2, n, n), for the n informative columns.
    """
    column_count = len(alignment.column_indices)
    informative_indices = np.full(alignment.codes.shape[1], -1)
    informative_indices[alignment.column_indices] = np.arange(column_count)
    means = np.zeros((2, column_count + 1, column_count + 1), np.float32)  # index -1 is discarded
    for row, weight in alignment.iter_representatives(FOLDED_ROW_COUNT):
        pairs, probabilities = compute_row_probabilities(model, alignment.codes[row], max_span=0)
        i, j = informative_indices[pairs]
        means[:, i, j] += weight * np.array([probabilities, probabilities**0.25])
    return means[:, :-1, :-1]


def average_stack_energies(model: DefaultModel, alignment: WeightedAlignment) -> np.ndarray:
    """Return the mean energy in kcal/mol of stacking (i + 1, j - 1) on (i, j), where both pair."""
    energies = np.nan_to_num(model.parameters.arrays["stack"] / -1000, posinf=0)
    means = np.zeros((len(alignment.column_indices),) * 2, np.float32)
    for row, weight in alignment.iter_representatives(FOLDED_ROW_COUNT):
        before, after = alignment.states[:-1, row], alignment.states[1:, row]
        means[:-1, 1:] += weight * energies[before[:, None], after, before, after[:, None]]
    return means
