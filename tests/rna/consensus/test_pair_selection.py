import itertools

import numpy as np
import pytest

from strandwise.rna.algorithms.consensus import pair_selection
from strandwise.rna.model.pair_table import build_pair_table, list_pseudoknots

PENALTY = 0.3


def score_structure(scores_by_pair, knots):
    """Return the score of a set of pairs, or minus infinity if it is not a structure."""
    columns = [column for pair in scores_by_pair for column in pair]
    if len(set(columns)) < len(columns):
        return -np.inf
    pseudoknot_count = len(list_pseudoknots(build_pair_table(scores_by_pair, 40)))
    if pseudoknot_count and not knots:
        return -np.inf
    return sum(scores_by_pair.values()) - PENALTY * pseudoknot_count


def select(scores_by_pair, knots):
    pairs = sorted(scores_by_pair)
    scores = np.array([scores_by_pair[pair] for pair in pairs])
    mask = pair_selection.select_pairs(*np.array(pairs).T, scores, PENALTY, knots)
    return {pair: scores_by_pair[pair] for pair in itertools.compress(pairs, mask)}


@pytest.mark.parametrize("knots", [False, True])
def test_selection_equals_exhaustive_search(knots):
    rng = np.random.default_rng(0)
    for _ in range(60):
        scores_by_pair = {}
        for _ in range(4):  # four helices cannot leave the Rivas-Eddy class
            i, j = sorted(rng.choice(np.arange(2, 24), 2, replace=False).tolist())
            for depth in range(rng.integers(1, 3)):
                scores_by_pair[i - depth, j + depth] = rng.integers(-10, 70) / 100
        items = scores_by_pair.items()
        subsets = (x for size in range(9) for x in itertools.combinations(items, size))
        expected = max(score_structure(dict(subset), knots) for subset in subsets)
        assert score_structure(select(scores_by_pair, knots), knots) == pytest.approx(expected)


def test_an_oversized_component_keeps_its_best_pairs(monkeypatch):
    monkeypatch.setattr(pair_selection, "MAX_COMPONENT_LENGTH", 12)
    weak_pairs = {(i, i + 7): 0.1 + i / 1000 for i in range(30)}
    assert {(0, 20), (10, 30)} <= set(select(weak_pairs | {(0, 20): 2, (10, 30): 2}, True))
