"""Converts the tables of a parameter file to score arrays indexed by base code."""

from typing import Any

import numpy as np

from strandwise.rna.model.nucleotides import CANONICAL_PAIRS, CODE_COUNT, encode_bases


def build_pair_score_table(energies: dict[str, Any], units_per_kcal: int) -> np.ndarray:
    """Return scores indexed by a pair's two bases, then by the other bases of its table.

    A non-canonical pair scores minus infinity, and an unknown other base the worst known score.
    """
    trailing_shape = np.shape(energies[CANONICAL_PAIRS[0]])
    table = np.full((CODE_COUNT, CODE_COUNT) + (CODE_COUNT,) * len(trailing_shape), -np.inf)
    for pair in CANONICAL_PAIRS:
        scores = np.round(-units_per_kcal * np.array(energies[pair], float))
        for axis in range(len(trailing_shape)):
            scores = np.concatenate([scores, scores.min(axis, keepdims=True)], axis)
        table[encode_bases(pair)] = scores
    return table


def build_hairpin_table(scores: dict[str, int], size: int) -> np.ndarray:
    """Return the score of each listed hairpin of `size` unpaired bases.

    The index is the `encode_kmers` code of the loop with its closing pair. Unlisted loops score 0.
    """
    table = np.zeros((CODE_COUNT,) * (size + 2), int)
    for loop, score in scores.items():
        if len(loop) == size + 2:
            table[encode_bases(loop)] = score
    return table.ravel()
