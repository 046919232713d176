import itertools

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import mutual_info_score

from strandwise.rna.algorithms.consensus.row_weights import weight_alignment
from strandwise.rna.kernels import column_statistics as kernels
from strandwise.rna.model.nucleotides import CAN_PAIR


def test_statistics_equal_their_definitions():
    rng = np.random.default_rng(0)
    columns, weights = rng.integers(0, 5, (8, 30), np.uint8), np.full(30, 1 / 30)
    edges, statistics = rng.integers(0, 30, (40, 2)), np.zeros((8, kernels.STATISTIC_COUNT), "f4")
    kernels.compute_pair_statistics(columns, weights, edges, 0, np.empty((6, 6)), statistics)
    for right, actual in zip(columns[1:], statistics[1:], strict=True):
        left = columns[0]
        can_pair, has_bases = CAN_PAIR[left, right], np.maximum(left, right) < 4
        distances = (left[:, None] != left).astype(int) + (right[:, None] != right)
        distances *= np.outer(can_pair, can_pair)
        information = mutual_info_score(left[has_bases], right[has_bases]) * has_bases.mean()
        breaks = (can_pair[edges].sum(1) == 1) & has_bases[edges].all(1)
        expected = {
            kernels.CANONICAL: can_pair.mean(),
            kernels.MISMATCHED: (has_bases & ~can_pair).mean(),
            kernels.COVARIATION: distances.mean(),
            kernels.MUTUAL_INFORMATION: information,
            kernels.COMPENSATORY_CHANGES: (distances[tuple(edges.T)] == 2).sum(),
            kernels.CONSISTENT_CHANGES: (distances[tuple(edges.T)] == 1).sum(),
            kernels.BREAKING_CHANGES: breaks.sum(),
        }
        assert actual[list(expected)] == pytest.approx(list(expected.values()), abs=1e-6)


def test_spanning_tree_has_the_minimum_length():
    alignment = weight_alignment(np.random.default_rng(1).integers(0, 4, (25, 40), np.uint8))
    distances = (alignment.codes[:, None] != alignment.codes).sum(2)
    edges = alignment.build_spanning_tree()
    assert set(itertools.chain(*edges)) == set(range(25))
    assert distances[tuple(edges.T)].sum() == minimum_spanning_tree(distances).sum()
