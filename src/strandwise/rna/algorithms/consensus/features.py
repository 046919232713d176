"""The inputs of the pair classifier, for each candidate pair of alignment columns."""

from dataclasses import dataclass

import numpy as np

from strandwise.parallel import check_cancelled
from strandwise.rna.algorithms.consensus.row_energies import (
    average_pair_probabilities,
    average_stack_energies,
)
from strandwise.rna.algorithms.consensus.row_weights import WeightedAlignment, count_states
from strandwise.rna.kernels import column_statistics as kernels
from strandwise.rna.model.default.grammar import DefaultModel

MIN_PAIR_SPAN = 3  # in informative columns; rows may have further bases between them
MIN_CANONICAL_FRACTION = 0.25
_MARGIN = 4  # zero rows and columns around a matrix, so that neighbours need no bounds check


@dataclass(frozen=True)
class CandidatePairs:
    """The column pairs (i, j) that enough rows can form.

    Attributes:
        statistics: Shape (pair_count, STATISTIC_COUNT), from `compute_pair_statistics`.
        features: Shape (pair_count, feature_count).
    """

    column_count: int
    i: np.ndarray
    j: np.ndarray
    statistics: np.ndarray
    features: np.ndarray

    def take(self, mask: np.ndarray) -> "CandidatePairs":
        arrays = self.i, self.j, self.statistics, self.features
        return CandidatePairs(self.column_count, *(array[mask] for array in arrays))


def _compute_statistics(alignment: WeightedAlignment, edges: np.ndarray) -> np.ndarray:
    """Return an upper triangular array of shape (column_count, column_count, STATISTIC_COUNT)."""
    column_count = len(alignment.states)
    statistics = np.zeros((column_count, column_count, kernels.STATISTIC_COUNT), np.float32)
    joint = np.empty((kernels.STATE_COUNT + 1,) * 2)
    for column, output in enumerate(statistics):
        check_cancelled()
        kernels.compute_pair_statistics(
            alignment.states, alignment.weights, edges, column, joint, output
        )
    return statistics


def _correct_average_product(information: np.ndarray) -> np.ndarray:
    """Subtract the background of mutual information (Dunn, Wahl and Gloor, 2008)."""
    column_means = information.mean(0) + information.mean(1)
    return information - np.outer(column_means, column_means) / (column_means.mean() + 1e-6)


def _gather_stack_neighbours(
    matrix: np.ndarray, i: np.ndarray, j: np.ndarray, depth: int
) -> np.ndarray:
    """Return `matrix[i + d, j - d]` for d from -depth to depth, along the last axis."""
    offsets = np.arange(-depth, depth + 1)
    return np.pad(matrix, _MARGIN)[i[:, None] + _MARGIN + offsets, j[:, None] + _MARGIN - offsets]


def _describe_helix(matrix: np.ndarray, i: np.ndarray, j: np.ndarray) -> list[np.ndarray]:
    """Return `matrix` at (i, j), at its two stack neighbours, and its mean over 3 beyond each."""
    neighbours = _gather_stack_neighbours(matrix, i, j, 4)
    return [*neighbours[:, 3:6].T, neighbours[:, :3].mean(1), neighbours[:, 6:].mean(1)]


def find_candidate_pairs(model: DefaultModel, alignment: WeightedAlignment) -> CandidatePairs:
    """Compute the features that do not depend on other pairs' predictions."""
    row_probabilities = average_pair_probabilities(model, alignment)
    edges = alignment.build_spanning_tree()
    statistics = _compute_statistics(alignment, edges)
    canonical = np.triu(statistics[..., kernels.CANONICAL], MIN_PAIR_SPAN)
    i, j = np.nonzero(canonical >= MIN_CANONICAL_FRACTION)
    changes = np.log1p(statistics[..., kernels.COMPENSATORY_CHANGES :])
    information = _correct_average_product(statistics[..., kernels.MUTUAL_INFORMATION])
    helix_matrices = [
        *(statistics[..., index] for index in (kernels.CANONICAL, kernels.MISMATCHED)),
        *(statistics[..., index] for index in (kernels.COVARIATION, kernels.EXCESS_CANONICAL)),
        *np.moveaxis(changes, -1, 0),
        *row_probabilities,
        information,
        average_stack_energies(model, alignment),
    ]
    features = [
        *statistics[i, j][:, [kernels.WOBBLE, kernels.STRONG, kernels.HALF_MISSING]].T,
        np.log(j - i),
        j - i == MIN_PAIR_SPAN,
        np.log(row_probabilities[0][i, j] + 1e-4),
    ]
    for matrix in helix_matrices:
        features += _describe_helix(np.triu(matrix, MIN_PAIR_SPAN), i, j)
    frequencies = count_states(alignment.states, alignment.weights)
    base_frequencies = frequencies[:, : kernels.BASE_COUNT]
    entropies = -(base_frequencies * np.log(base_frequencies + 1e-9)).sum(1)
    paired = row_probabilities[0].sum(0) + row_probabilities[0].sum(1)
    for column_values in (entropies, paired, frequencies[:, kernels.MISSING]):
        ends = column_values[i], column_values[j]
        features += [np.minimum(*ends), np.maximum(*ends)]
    alignment_values = np.log1p(len(edges)), entropies.mean(), np.log(len(entropies))
    features += [np.full(len(i), value) for value in alignment_values]
    return CandidatePairs(len(entropies), i, j, statistics[i, j], np.array(features, np.float32).T)


def compute_context_features(pairs: CandidatePairs, probabilities: np.ndarray) -> np.ndarray:
    """Describe each pair's support and competition, given a round's `probabilities`."""
    i, j = pairs.i, pairs.j
    matrix = np.zeros((pairs.column_count,) * 2, np.float32)
    matrix[i, j] = probabilities
    padded, paired = np.pad(matrix, _MARGIN), matrix.sum(0) + matrix.sum(1)
    features = _describe_helix(matrix, i, j)
    features.append(np.log(probabilities + 1e-4))
    for direction in (-1, 1):  # the best pair beyond a bulge or a small interior loop
        steps = direction * np.array([(x, y) for x in range(1, 5) for y in range(1, 5) if x != y])
        neighbours = padded[i[:, None] + _MARGIN + steps[:, 0], j[:, None] + _MARGIN - steps[:, 1]]
        features.append(neighbours.max(1))
    competition = paired[i] - probabilities, paired[j] - probabilities
    features += [np.minimum(*competition), np.maximum(*competition)]
    neighbour_competition = _gather_stack_neighbours(paired[:, None] + paired - 2 * matrix, i, j, 2)
    features.append(neighbour_competition.mean(1))
    # sums[a, b] is the total probability of the pairs (k, l) with k < a and l < b.
    sums = np.pad(matrix.cumsum(0, float).cumsum(1), (1, 0))
    from_left = sums[i, j] - sums[i, i + 1]
    from_right = sums[j, -1] - sums[i + 1, -1] - sums[j, j + 1] + sums[i + 1, j + 1]
    enclosing = sums[i, -1] - sums[i, j + 1]
    crossing = from_left + from_right
    features += [
        np.log(crossing + 0.05),
        np.log1p(np.minimum(from_left, from_right)),
        np.log1p(enclosing),
    ]
    features.append(np.full(len(i), paired.mean()))
    return np.array(features, np.float32).T
