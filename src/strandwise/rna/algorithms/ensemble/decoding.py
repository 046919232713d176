"""The maximum expected accuracy structure, from pair probabilities.

Accuracy is that of the generalised centroid estimator (Hamada et al., 2009): a predicted pair of
probability p gains p - PAIR_THRESHOLD. As in IPknot (Sato et al., 2011), a structure is the union
of two non-crossing layers. Each layer is optimised exactly given the other, until neither changes.
"""

import numpy as np

from strandwise.rna.algorithms.ensemble.partition_function import Marginals
from strandwise.rna.kernels.ensemble.nested_matching import select_nested_pairs
from strandwise.rna.model.pair_table import NO_PARTNER

PAIR_THRESHOLD = 0.3
# A pair of the second layer must cross another pair with this probability. Helices that only
# exclude each other would otherwise be combined into a pseudoknot that the ensemble does not hold.
MIN_CROSSING_PROBABILITY = 0.1
REQUIRED_BASE_GAIN = 1000.0  # for each base that a constraint marks as paired


def _select_layer(
    pairs: np.ndarray, gains: np.ndarray, other_layer: np.ndarray, length: int
) -> np.ndarray:
    """Return the indices of the best non-crossing pairs that share no base with `other_layer`."""
    is_free = np.ones(length, bool)
    is_free[pairs[other_layer]] = False
    candidates = np.flatnonzero((gains > 0) & is_free[pairs].all(1))
    candidates = candidates[np.argsort(pairs[candidates, 1], kind="stable")]
    offsets, is_selected = (
        np.searchsorted(pairs[candidates, 1], np.arange(length + 1)),
        np.zeros(len(candidates), bool),
    )
    best, stack = np.empty(length + 1), np.empty((length + 1, 2), np.int64)
    select_nested_pairs(pairs[candidates, 0], offsets, gains[candidates], best, stack, is_selected)
    return candidates[is_selected]


def decode_structure(
    marginals: Marginals, may_be_unpaired: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the structure's pair table, and the probability of each base's state in it."""
    pairs, probabilities, length = marginals.pairs, marginals.probabilities, len(may_be_unpaired)
    required_bases = (~may_be_unpaired[pairs]).sum(1)
    gains = probabilities - PAIR_THRESHOLD + REQUIRED_BASE_GAIN * required_bases
    crossing_gains = gains * (
        marginals.crossing_probabilities >= np.minimum(MIN_CROSSING_PROBABILITY, probabilities / 2)
    )
    no_pairs = np.empty(0, np.intp)
    selected = nested = _select_layer(pairs, gains, no_pairs, length)
    for initial_layer in (nested, no_pairs) if (crossing_gains > 0).any() else ():
        first_layer, total_gain = initial_layer, -np.inf
        while True:
            second_layer = _select_layer(pairs, crossing_gains, first_layer, length)
            first_layer = _select_layer(pairs, gains, second_layer, length)
            layers = np.concatenate([first_layer, second_layer])
            if gains[layers].sum() <= total_gain:
                break
            total_gain = gains[layers].sum() + 1e-9
            selected = layers if total_gain > gains[selected].sum() + 1e-6 else selected
    partners, confidence = np.full(length, NO_PARTNER), marginals.unpaired_probabilities.copy()
    partners[pairs[selected]] = pairs[selected, ::-1]
    confidence[pairs[selected]] = probabilities[selected, None]
    return partners, confidence
