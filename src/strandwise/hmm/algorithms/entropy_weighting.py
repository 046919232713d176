"""From an alignment to the model that is saved for search.

A model that fits its training sequences closely misses their remote homologs. Entropy weighting
(Johnson 2006, as in HMMER) therefore sets the match states' mean relative entropy to a target.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.kernels.data_layout import MD, MI
from strandwise.hmm.model import dirichlet_priors as priors
from strandwise.hmm.model import emission_network
from strandwise.hmm.model.background import get_canonical_residues
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.hmm.model.profile_hmm import Model
from strandwise.seq import PROTEIN

PROTEIN_TARGET_BITS, NUCLEOTIDE_TARGET_BITS = 0.57, 0.62
_MIN_EXPECTED_BITS = 40  # the least expected score (HMMER's esigma); it sharpens short models
_MIN_TOTAL_WEIGHT = 0.05
_LOG_ODDS_SCALE_RANGE = 0.5, 2.5
_SEARCH_STEPS = 5
_COMPOSITION_DISCOUNT = 0.3
# Remote homologs have more and longer gaps than the sequences of one alignment.
_REMOTE_TRANSITION_PRIOR = np.array([0.8, 0.04, 0.033, 0.15, 0.3, 0.6, 0.9])
_HYDROPHOBIC = [get_canonical_residues(PROTEIN).index(residue) for residue in "CFILMVWY"]
_HYDROPHOBIC_GAP_PENALTY = 4  # nats per unit of hydrophobic fraction


def _compute_mean_entropy(emissions: np.ndarray, background: np.ndarray) -> float:
    return float((emissions * np.log2(np.maximum(emissions, 1e-30) / background)).sum(1).mean())


def _solve_increasing(
    function: Callable[[float], float], target: float, low: float, high: float
) -> float:
    """Return the x in [low, high] where an increasing, positive function is nearest `target`.

    The method is regula falsi on logarithmic axes, where relative entropy is close to linear.
    """

    def compute_error(x: float) -> float:
        return float(np.log(max(function(x), 1e-9) / max(target, 1e-9)))

    if (high_error := compute_error(high)) <= 0 or high <= low:
        return high
    if (low_error := compute_error(low)) >= 0:
        return low
    for _ in range(_SEARCH_STEPS):
        x = low * (high / low) ** (low_error / (low_error - high_error))
        if (error := compute_error(x)) > 0:
            high, high_error, low_error = x, error, low_error / 2  # the Illinois modification
        else:
            low, low_error = x, error
        if abs(error) < 0.01:
            break
    return x


def find_total_weight(
    counts: np.ndarray, estimator: ParameterEstimator, target_bits: float, max_weight: float
) -> float:
    """Return the effective sequence number at which mean emission `counts` give `target_bits`."""

    def compute_entropy(weight: float) -> float:
        return _compute_mean_entropy(
            estimator.estimate_emissions(counts * weight), estimator.background
        )

    return _solve_increasing(compute_entropy, target_bits, _MIN_TOTAL_WEIGHT, max_weight)


def _predict_emissions(
    counts: np.ndarray,
    estimator: ParameterEstimator,
    target_bits: float,
    max_weight: float,
    network: emission_network.EmissionNetwork,
) -> np.ndarray:
    """Return the network's emissions, with the log odds scaled to reach `target_bits`."""
    feature_weight = find_total_weight(counts, estimator, PROTEIN_TARGET_BITS, max_weight)
    features = emission_network.compute_column_features(counts, feature_weight)
    log_odds, background = (
        network.predict_log_odds(features),
        estimator.background,
    )
    # Part of the family's overall composition is removed, since shuffled members share it.
    composition = emission_network.convert_to_probabilities(log_odds).mean(0)
    log_odds -= _COMPOSITION_DISCOUNT * np.log(composition / background)
    # The model is never sharper than the counts at their full weight would make it.
    max_bits = _compute_mean_entropy(estimator.estimate_emissions(counts * max_weight), background)

    def compute_entropy(scale: float) -> float:
        return _compute_mean_entropy(
            emission_network.convert_to_probabilities(log_odds * scale), background
        )

    scale = _solve_increasing(compute_entropy, min(target_bits, max_bits), *_LOG_ODDS_SCALE_RANGE)
    return emission_network.convert_to_probabilities(log_odds * scale)


def _build_remote_transition_prior(emissions: np.ndarray) -> np.ndarray:
    """Return pseudocounts for each node. Gaps open more often in hydrophilic segments (loops)."""
    hydrophobicity = emissions[:, _HYDROPHOBIC].sum(1)
    smoothed = np.convolve(
        np.pad(hydrophobicity - hydrophobicity.mean(), 2), np.full(4, 0.25), "valid"
    )
    factors = np.exp(-_HYDROPHOBIC_GAP_PENALTY * smoothed)
    pseudocounts = np.tile(_REMOTE_TRANSITION_PRIOR, (len(factors), 1))
    pseudocounts[:, [MI, MD]] *= (factors / factors.mean())[:, None]
    return pseudocounts


def estimate_search_model(
    counts: ModelCounts,
    estimator: ParameterEstimator,
    max_weight: float,
    target_bits: float | None = None,
    network: emission_network.EmissionNetwork | None = None,
) -> Model:
    """Return an uncalibrated model with `target_bits` per node, from weighted mean `counts`.

    The counts get a total weight of at most `max_weight`. For protein, the priors that are at their
    defaults are replaced by ones fitted to remote homologs. `network` is for fitting it.
    """
    node_count, is_protein = len(counts), not estimator.alphabet.is_nucleic
    if target_bits is None:
        entry_bits = np.log2(node_count * (node_count + 1) / 2)
        default_bits = PROTEIN_TARGET_BITS if is_protein else NUCLEOTIDE_TARGET_BITS
        target_bits = max(default_bits, (_MIN_EXPECTED_BITS + entry_bits) / node_count)
    total_weight = find_total_weight(counts.emissions, estimator, target_bits, max_weight)
    if estimator.has_default_protein_emission_prior:
        network = network or emission_network.load_emission_network()
        emissions = _predict_emissions(
            counts.emissions, estimator, target_bits, max_weight, network
        )
    else:
        emissions = estimator.estimate_emissions(counts.emissions * total_weight)
    if is_protein and tuple(estimator.transition_pseudocounts) == priors.PROTEIN_TRANSITION_PRIOR:
        estimator = replace(
            estimator, transition_pseudocounts=_build_remote_transition_prior(emissions)
        )
    transitions = estimator.estimate_transitions(counts.transitions * total_weight)
    model = Model("", estimator.alphabet, emissions, transitions, effective_sequences=total_weight)
    # The consensus is the most frequent residue, which pseudocounts may no longer rank first.
    consensus = model.format_consensus((counts.emissions + 1e-6 * emissions).argmax(1))
    return replace(model, annotations={"CONS": consensus})
