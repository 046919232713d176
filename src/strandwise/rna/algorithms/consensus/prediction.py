"""From candidate pairs to their probabilities and the maximum expected accuracy structure."""

from collections.abc import Sequence

import numpy as np

from strandwise.rna.algorithms.consensus.features import CandidatePairs, compute_context_features
from strandwise.rna.algorithms.consensus.pair_selection import select_pairs
from strandwise.rna.model.consensus.classifier import PairNetwork

MIN_FIRST_ROUND_PROBABILITY = 0.003
# A pair scores its probability less the threshold. Both values are from cross-validation.
PAIR_THRESHOLD = 0.3
PSEUDOKNOT_PENALTY = 0.5


def run_first_round(
    network: PairNetwork, pairs: CandidatePairs
) -> tuple[CandidatePairs, np.ndarray]:
    """Return the pairs that are plausible by their own features, and their probabilities."""
    probabilities = network.predict(pairs.features)
    is_plausible = probabilities >= MIN_FIRST_ROUND_PROBABILITY
    return pairs.take(is_plausible), probabilities[is_plausible]


def build_round_inputs(pairs: CandidatePairs, previous_probabilities: np.ndarray) -> np.ndarray:
    return np.hstack([pairs.features, compute_context_features(pairs, previous_probabilities)])


def predict_probabilities(
    networks: Sequence[PairNetwork], pairs: CandidatePairs
) -> tuple[CandidatePairs, np.ndarray]:
    """Run each round on the previous one's output (auto-context), and average the last two."""
    pairs, probabilities = run_first_round(networks[0], pairs)
    rounds = [probabilities]
    for network in networks[1:]:
        rounds.append(network.predict(build_round_inputs(pairs, rounds[-1])))
    return pairs, np.mean(rounds[-2:], 0)


def decode_pairs(pairs: CandidatePairs, probabilities: np.ndarray, knots: bool) -> np.ndarray:
    """Return the mask of the pairs of the consensus structure."""
    scores = probabilities - PAIR_THRESHOLD
    return select_pairs(pairs.i, pairs.j, scores, PSEUDOKNOT_PENALTY, knots)
