"""A small neural network that predicts the residues of a column in remote homologs.

It plays the part of context-specific pseudocounts (Biegert and Soding 2009): its input describes a
column and its neighbours, and its output corrects the log odds of the Blocks9 estimate.
`tools/fit_hmm_emissions.py` fits the parameters in `emission_network.json`.
"""

import functools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scoring_matrices import ScoringMatrix

from strandwise.hmm.model.background import get_canonical_residues, get_standard_background
from strandwise.hmm.model.dirichlet_priors import BLOCKS9
from strandwise.seq import PROTEIN
from strandwise.simd.matmul import matmul

PARAMETER_PATH = Path(__file__).with_suffix(".json")

_BACKGROUND = get_standard_background(PROTEIN)
_BLOSUM62_NATS_PER_UNIT = 0.32
# The distances of the neighbours that share features: adjacent, one side of a strand, of a helix.
_CONTEXT_DISTANCES = ((1,), (2,), (3, 4))
_CONTEXT_RADIUS = 5


class EmissionNetwork(NamedTuple):
    """A perceptron with one ReLU layer and a linear skip connection.

    Attributes:
        skip: (features, 20).
        hidden: (features, units).
        output: (units, 20).
    """

    skip: np.ndarray
    hidden: np.ndarray
    output: np.ndarray

    def predict_log_odds(self, features: np.ndarray) -> np.ndarray:
        """Return unnormalized log odds in nats, (nodes, 20), from `compute_column_features`."""
        activations = np.maximum(matmul(features, self.hidden), 0)
        return features[:, :20] + matmul(features, self.skip) + matmul(activations, self.output)


@functools.cache
def load_emission_network() -> EmissionNetwork:
    parameters = json.loads(PARAMETER_PATH.read_text())
    return EmissionNetwork(*(np.array(parameters[name]) for name in EmissionNetwork._fields))


@functools.cache
def _get_substitution_probabilities() -> np.ndarray:
    """Return P(column residue | row residue) as BLOSUM62 implies it."""
    scores = np.array(ScoringMatrix.from_name("BLOSUM62").shuffle(get_canonical_residues(PROTEIN)))
    probabilities = _BACKGROUND * np.exp(_BLOSUM62_NATS_PER_UNIT * scores)
    return probabilities / probabilities.sum(1, keepdims=True)


def _average_neighbours(values: np.ndarray, distances: tuple[int, ...]) -> np.ndarray:
    """Average the rows at these distances on both sides. Rows beyond the ends count as zero."""
    padded, total = (
        np.zeros((len(values) + 2 * _CONTEXT_RADIUS, values.shape[1])),
        np.zeros_like(values),
    )
    padded[_CONTEXT_RADIUS:-_CONTEXT_RADIUS] = values
    for distance in distances:
        for start in (_CONTEXT_RADIUS - distance, _CONTEXT_RADIUS + distance):
            total += padded[start : start + len(values)]
    return total / (2 * len(distances))


def compute_column_features(counts: np.ndarray, total_weight: float) -> np.ndarray:
    """Return the network's input, (nodes, features). The first 20 are the Blocks9 log odds.

    `counts` is (nodes, 20), for sequence weights that sum to 1. `total_weight` is the effective
    number of sequences from entropy weighting.
    """
    occupancy = counts.sum(1, keepdims=True)
    frequencies = (counts + 1e-3 * _BACKGROUND) / (occupancy + 1e-3)
    soft, sharp = (
        BLOCKS9.compute_posterior_mean(counts * total_weight * factor) for factor in (1, 4)
    )
    substituted = np.log(matmul(frequencies, _get_substitution_probabilities()) / _BACKGROUND)
    entropy = -(frequencies * np.log(frequencies)).sum(1, keepdims=True)
    conservation = np.hstack([entropy - entropy.mean(), 1 - occupancy])
    return np.hstack(
        [
            np.log(soft / _BACKGROUND),
            np.log(sharp / soft),
            substituted,
            2 * np.sqrt(frequencies),
            *(_average_neighbours(substituted, distances) for distances in _CONTEXT_DISTANCES),
            conservation,
            2 * _average_neighbours(conservation, (1,)),
            2 * _average_neighbours(conservation, (1, 2, 3, 4, 5)),
            np.full_like(entropy, entropy.mean() - 1),
            np.ones_like(entropy),
        ]
    )


def convert_to_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Normalize each row of log odds, (nodes, 20), to emission probabilities."""
    probabilities = _BACKGROUND * np.exp(log_odds - log_odds.max(1, keepdims=True))
    return probabilities / probabilities.sum(1, keepdims=True)
