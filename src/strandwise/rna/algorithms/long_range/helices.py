"""Ranks helices of any span as the crossing stem of a pseudoknot.

A helix scores its stacks, less the cost of opening each strand in the nested ensemble.
"""

from typing import Any, NamedTuple

import numpy as np

from strandwise.rna.algorithms.ensemble.loop_weights import LoopWeights
from strandwise.rna.algorithms.ensemble.partition_function import Marginals

MIN_HELIX_LENGTH, MAX_HELIX_LENGTH = 3, 16
MIN_OPEN_PROBABILITY = 1e-9
COLUMNS_PER_BATCH = 256


class Helix(NamedTuple):
    """The pairs (i + t, j - t) for t < length."""

    i: int
    j: int
    length: int

    def list_bases(self) -> np.ndarray:
        """Return the bases from 5' to 3', so that the reversed array holds their partners."""
        return np.r_[self.i : self.i + self.length, self.j - self.length + 1 : self.j + 1]


def _get_stack_energy(loops: Any, i: np.ndarray, j: np.ndarray) -> Any:
    return loops.score_band_stack(i, j)


def _get_outer_end_energy(loops: Any, i: np.ndarray, j: np.ndarray) -> Any:
    return loops.score_band_outer_end(i, j)


def _get_inner_end_energy(loops: Any, i: np.ndarray, j: np.ndarray) -> Any:
    return loops.score_band_inner_end(i, j)


def _score_helices(weights: LoopWeights, nested: Marginals, start: int, stop: int) -> np.ndarray:
    """Return rows (score, i, j, length) for the helices with start <= j < stop."""
    i, j = weights.list_pairs(start, stop, weights.length)
    pair_keys = np.append(
        nested.pairs[:, 0] * weights.length + nested.pairs[:, 1], weights.length**2
    )
    scores, open_5, open_3 = (
        weights.evaluate(_get_outer_end_energy, i, j),
        np.ones(len(i)),
        np.ones(len(i)),
    )
    rows = [np.empty((0, 4))]
    for length in range(1, MAX_HELIX_LENGTH + 1):
        # A base that already has this partner need not be opened.
        indices = pair_keys.searchsorted(keys := i * weights.length + j)
        own = np.append(nested.probabilities, 0)[indices] * (pair_keys[indices] == keys)
        open_5 = np.minimum(open_5, nested.unpaired_probabilities[i] + own)
        open_3 = np.minimum(open_3, nested.unpaired_probabilities[j] + own)
        if length >= MIN_HELIX_LENGTH:
            opening = np.log(np.maximum(open_5 * open_3, MIN_OPEN_PROBABILITY))
            totals = scores + weights.evaluate(_get_inner_end_energy, i, j) + opening
            columns = totals, i - length + 1, j + length - 1, np.full(len(i), length)
            rows.append(np.column_stack(columns)[totals > 0])
        is_extended = weights.is_admissible(i + 1, j - 1)
        i, j, scores, open_5, open_3 = (
            each[is_extended] for each in (i, j, scores, open_5, open_3)
        )
        scores += weights.evaluate(_get_stack_energy, i, j)
        i, j = i + 1, j - 1
    return np.concatenate(rows)


def rank_helices(weights: LoopWeights, nested: Marginals, max_count: int) -> list[Helix]:
    """Return up to `max_count` helices, best first, of which no two share a pair."""
    starts = range(0, weights.length, COLUMNS_PER_BATCH)
    rows = np.concatenate(
        [
            _score_helices(weights, nested, start, min(start + COLUMNS_PER_BATCH, weights.length))
            for start in starts
        ]
    )
    helices: list[Helix] = []
    listed_pairs: set[tuple[int, int]] = set()
    for row in rows[np.argsort(-rows[:, 0], kind="stable"), 1:].astype(int):
        helix = Helix(*row.tolist())
        pairs = {(helix.i + offset, helix.j - offset) for offset in range(helix.length)}
        if listed_pairs.isdisjoint(pairs):
            listed_pairs |= pairs
            helices.append(helix)
            if len(helices) == max_count:
                break
    return helices
