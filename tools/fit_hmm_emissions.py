"""Fit the emission network of the profile HMM engine to protein families.

Usage: python -m tools.fit_hmm_emissions FAMILY.fa... [--output FILE]

Each family is aligned by `hmm.train`. A training example comes from a subset of its members: one
sequence's nearest relatives, or random ones. The input is the subset's weighted counts. The target
is the expected counts of the other members whose scores under the subset's model are near the
threshold of significance, so that the gradient of the cross entropy approximates that of the number
of members found. Each round recomputes the targets with the previous round's network.
"""

import argparse
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from strandwise import hmm
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import gather_ranges
from strandwise.hmm.algorithms.entropy_weighting import (
    PROTEIN_TARGET_BITS,
    estimate_search_model,
    find_total_weight,
)
from strandwise.hmm.algorithms.kernel_launch import compute_expectation
from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.algorithms.path_counts import count_paths
from strandwise.hmm.algorithms.search_filters import compute_local_scores
from strandwise.hmm.kernels.data_layout import PAD_CODE
from strandwise.hmm.model import emission_network
from strandwise.hmm.model.emission_network import EmissionNetwork
from strandwise.hmm.model.search_profile import build_local_profile
from strandwise.hmm.model.sequence_set import SequenceSet
from strandwise.hmm.model.state_paths import extract_match_columns
from strandwise.seq import PROTEIN

NEAREST_SUBSET_SIZES = (1, 2, 4, 8, 15, 30, 30, 30, 60) * 4
RANDOM_SUBSET_SIZES = (5, 15, 40, 40, 150, 400)
SCORED_MEMBER_COUNT, COUNTED_MEMBER_COUNT = 256, 64
THRESHOLD_BITS, THRESHOLD_WIDTH_BITS = 22, 16  # a Gaussian window on the members' Forward scores
MIN_WINDOW_WEIGHT = 25  # a subset with fewer members in the window gets less weight
ROUND_COUNT, HIDDEN_UNITS = 2, 48
STEP_COUNT, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 3000, 512, 0.01, 7e-4

ESTIMATOR = ParameterEstimator.from_options(hmm.TrainingOptions(), PROTEIN)


class AlignedFamily(NamedTuple):
    sequences: EncodedSequences
    nodes: np.ndarray
    node_count: int


def align_family(path: Path) -> AlignedFamily:
    training = hmm.train(
        path, hmm.TrainingOptions(entropy_weighting=False), insertions=False, threads=1
    )
    sequences = SequenceSet.from_records(training.alignment.records).encoded
    return AlignedFamily(sequences, training.alignment.paths.nodes, len(training.model))


def iter_subsets(family: AlignedFamily, rng: np.random.Generator) -> Iterator[np.ndarray]:
    rows = extract_match_columns(*family)
    is_residue = rows != PAD_CODE
    for size in NEAREST_SUBSET_SIZES:
        query = rng.choice(np.flatnonzero(is_residue.mean(1) > 0.85))
        yield np.argsort(-((rows == rows[query]) & is_residue).sum(1), kind="stable")[:size]
    for size in RANDOM_SUBSET_SIZES:
        yield rng.permutation(len(rows))[:size]


def count_borderline_members(model: hmm.Model, members: EncodedSequences) -> np.ndarray:
    """Return the mean expected emission counts of the members that score near the threshold."""
    profile = build_local_profile(model)
    distances = (compute_local_scores(profile, members) - THRESHOLD_BITS) / THRESHOLD_WIDTH_BITS
    weights = np.exp(-np.square(distances)) + 1e-4
    indices = np.argsort(-weights)[:COUNTED_MEMBER_COUNT]
    weights = weights[indices] / max(weights[indices].sum(), MIN_WINDOW_WEIGHT)
    return compute_expectation(profile, members.take(indices), weights, 1e-3).emission_counts[
        :, :20
    ]


def build_examples(family: AlignedFamily, network: EmissionNetwork, seed: int) -> np.ndarray:
    """Return one example per subset and node: the features, then 20 target counts."""
    rng, examples = np.random.default_rng(seed), []
    for subset in iter_subsets(family, rng):
        sequences = family.sequences.take(subset)
        nodes = gather_ranges(family.nodes, sequences.starts, sequences.lengths).data
        counts = count_paths(sequences.compact(), nodes, family.node_count, PROTEIN)
        total_weight = find_total_weight(
            counts.emissions, ESTIMATOR, PROTEIN_TARGET_BITS, len(subset)
        )
        features = emission_network.compute_column_features(counts.emissions, total_weight)
        model = estimate_search_model(counts, ESTIMATOR, len(subset), network=network)
        others = rng.permutation(np.setdiff1d(np.arange(family.sequences.size), subset))
        targets = count_borderline_members(
            model, family.sequences.take(others[:SCORED_MEMBER_COUNT])
        )
        examples.append(np.hstack([features, targets]).astype(np.float32))
    return np.concatenate(examples)


def create_identity_network() -> EmissionNetwork:
    """Return the network that leaves the Blocks9 log odds unchanged."""
    feature_count = emission_network.compute_column_features(np.zeros((1, 20)), 1).shape[1]
    return EmissionNetwork(
        np.zeros((feature_count, 20)), np.zeros((feature_count, 1)), np.zeros((1, 20))
    )


def compute_gradients(parameters: list[np.ndarray], examples: np.ndarray) -> list[np.ndarray]:
    """Return the gradient of the mean cross entropy for the skip, hidden and output weights."""
    (skip, hidden, output), features, targets = parameters, examples[:, :-20], examples[:, -20:]
    activations = np.maximum(features @ hidden, 0)
    log_odds = features[:, :20] + features @ skip + activations @ output
    probabilities = emission_network.convert_to_probabilities(log_odds).astype(np.float32)
    errors = (probabilities * targets.sum(1, keepdims=True) - targets) / len(examples)
    return [
        features.T @ errors,
        features.T @ (errors @ output.T * (activations > 0)),
        activations.T @ errors,
    ]


def fit_network(examples: np.ndarray) -> EmissionNetwork:
    """Minimize the cross entropy with Adam, an L2 penalty and a linearly decaying learning rate."""
    rng, feature_count = np.random.default_rng(0), examples.shape[1] - 20
    hidden = rng.normal(0, 0.05, (feature_count, HIDDEN_UNITS)).astype(np.float32)
    parameters = [
        np.zeros((feature_count, 20), np.float32),
        hidden,
        np.zeros((HIDDEN_UNITS, 20), np.float32),
    ]
    means, variances = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    for step in range(1, STEP_COUNT):
        gradients = compute_gradients(
            parameters, examples[rng.integers(len(examples), size=BATCH_SIZE)]
        )
        learning_rate = LEARNING_RATE * (1 - step / STEP_COUNT)
        for array, gradient, mean, variance in zip(
            parameters, gradients, means, variances, strict=True
        ):
            gradient += WEIGHT_DECAY * array
            mean += 0.1 * (gradient - mean)
            variance += 0.01 * (np.square(gradient) - variance)
            array -= learning_rate * mean / (np.sqrt(variance / (1 - 0.99**step)) + 1e-8)
    is_used = np.abs(parameters[2]).max(1) > 1e-3  # weight decay silences some hidden units
    return EmissionNetwork(parameters[0], parameters[1][:, is_used], parameters[2][is_used])


def format_network(network: EmissionNetwork) -> str:
    """Return JSON with one matrix row per line."""
    sections = []
    for name, matrix in network._asdict().items():
        rows = (
            json.dumps(row, separators=(",", ":"))
            for row in (matrix.astype(float).round(3) + 0.0).tolist()
        )
        sections.append(f'"{name}": [\n' + ",\n".join(rows) + "\n]")
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+", type=Path, help="files of unaligned proteins")
    parser.add_argument("--output", type=Path, default=emission_network.PARAMETER_PATH)
    arguments = parser.parse_args()
    logging.getLogger("strandwise").setLevel(logging.ERROR)
    families, network = list(map(align_family, arguments.families)), create_identity_network()
    for seed in range(ROUND_COUNT):
        network = fit_network(
            np.concatenate([build_examples(family, network, seed) for family in families])
        )
    arguments.output.write_text(format_network(network))


if __name__ == "__main__":
    main()
