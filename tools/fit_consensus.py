"""Fit the pair classifier of `rna consensus` to alignments with a known structure.

Usage: python -m tools.fit_consensus TRAINING.sto [--cross-validate]

It needs scikit-learn. Each alignment is used whole, as a random subset of its rows, and as a row
with its nearest relatives, so that the classifier also learns from shallow alignments.
"""

import argparse
import dataclasses
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier

from strandwise import rna
from strandwise.rna.algorithms.consensus import prediction
from strandwise.rna.algorithms.consensus.features import CandidatePairs, find_candidate_pairs
from strandwise.rna.algorithms.consensus.row_weights import weight_alignment
from strandwise.rna.formats.alignments import read_rna_alignments
from strandwise.rna.model.consensus.classifier import WEIGHTS_PATH, PairNetwork
from strandwise.rna.model.pair_table import (
    build_pair_table,
    format_dot_bracket,
    get_crossing_mask,
    parse_dot_bracket,
)
from strandwise.rna.model.registry import load_model

ROUND_COUNT, NETWORKS_PER_ROUND, UNITS_PER_NETWORK = 4, 3, 16
L2_PENALTY, EPOCH_COUNT = 0.3, 12
SUBSET_ROW_COUNTS = (2, 3, 5, 10)
PSEUDOKNOT_FAMILY_WEIGHT = 3
# The first round sees this fraction of the false pairs that the energy model also rejects.
EASY_NEGATIVE_RATE = 0.03
LOG_PROBABILITY_FEATURE, EASY_LOG_PROBABILITY = 5, -5
FOLD_COUNT = 3


class Example(NamedTuple):
    family_index: int
    is_whole: bool
    column_indices: np.ndarray
    pairs: CandidatePairs
    partners: np.ndarray

    @property
    def weight(self) -> float:
        """The weight of each pair, which limits the influence of long RNAs."""
        factor = PSEUDOKNOT_FAMILY_WEIGHT if get_crossing_mask(self.partners).any() else 1
        return factor / np.sqrt(10 + (self.partners >= 0).sum() / 2)

    def get_labels(self, pairs: CandidatePairs) -> np.ndarray:
        return self.partners[self.column_indices[pairs.i]] == self.column_indices[pairs.j]


def generate_examples(path: Path, rng: np.random.Generator) -> Iterator[Example]:
    for index, (_, alignment, codes) in enumerate(read_rna_alignments(path)):
        partners = parse_dot_bracket(alignment.column_annotations["SS_cons"])
        whole = weight_alignment(codes)
        random_rows = rng.permutation(whole.codes)[: SUBSET_ROW_COUNTS[index % 4]]
        nearest_rows = whole.codes[np.argsort(whole.distances[0])[: SUBSET_ROW_COUNTS[index % 3]]]
        for weighted in (whole, weight_alignment(random_rows), weight_alignment(nearest_rows)):
            pairs = find_candidate_pairs(load_model("default"), weighted)
            yield Example(index, weighted is whole, weighted.column_indices, pairs, partners)


def fit_network(parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> PairNetwork:
    """Fit to (features, labels, weights), and merge several networks by their mean log odds."""
    features, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    means, deviations = features.mean(0), features.std(0) + 1e-3
    standardized, weights = (features - means) / deviations, np.float32(weights / weights.mean())
    options = {"batch_size": 512, "max_iter": EPOCH_COUNT, "learning_rate_init": 2e-3}
    fits = [
        MLPClassifier([UNITS_PER_NETWORK], alpha=L2_PENALTY, random_state=seed, **options).fit(
            standardized, labels, sample_weight=weights
        )
        for seed in range(NETWORKS_PER_ROUND)
    ]
    hidden_weights = np.hstack([fit.coefs_[0] for fit in fits]) / deviations[:, None]
    return PairNetwork(
        hidden_weights,
        np.hstack([fit.intercepts_[0] for fit in fits]) - means @ hidden_weights,
        np.hstack([fit.coefs_[1][:, 0] for fit in fits]) / len(fits),
        np.mean([fit.intercepts_[1] for fit in fits]),
    )


def fit_rounds(examples: list[Example], rng: np.random.Generator) -> list[PairNetwork]:
    parts = []
    for example in examples:
        features, labels = example.pairs.features, example.get_labels(example.pairs)
        is_hard = labels | (features[:, LOG_PROBABILITY_FEATURE] > EASY_LOG_PROBABILITY)
        rates = np.where(is_hard, 1, EASY_NEGATIVE_RATE)
        is_drawn = rng.random(len(rates)) < rates
        parts.append((features[is_drawn], labels[is_drawn], example.weight / rates[is_drawn]))
    networks = [fit_network(parts)]
    states = [prediction.run_first_round(networks[0], example.pairs) for example in examples]
    while len(networks) < ROUND_COUNT:
        parts = [
            (
                prediction.build_round_inputs(pairs, probabilities),
                example.get_labels(pairs),
                np.full(len(probabilities), example.weight),
            )
            for example, (pairs, probabilities) in zip(examples, states, strict=True)
        ]
        networks.append(fit_network(parts))
        states = [
            (pairs, networks[-1].predict(inputs))
            for (pairs, _), (inputs, _, _) in zip(states, parts, strict=True)
        ]
    return networks


def describe_accuracy(predictions: list[np.ndarray], references: list[np.ndarray]) -> str:
    """Return the mean accuracy over families, from pair tables by column."""
    predicted, known = (
        [rna.Structure(str(n), "N" * len(x), format_dot_bracket(x)) for n, x in enumerate(tables)]
        for tables in (predictions, references)
    )
    comparisons = list(rna.compare(predicted, known))[: len(known)]
    knotted = [row for row, x in zip(comparisons, known, strict=True) if x.crossing_pairs]
    nested = [row for row, x in zip(comparisons, known, strict=True) if not x.crossing_pairs]
    return (
        f"F1, pseudoknotted {np.mean([row.f1 for row in knotted]):.3f}; "
        f"crossing pairs {np.mean([row.crossing_f1 for row in knotted]):.3f}; "
        f"nested {np.mean([row.f1 for row in nested]):.3f}; "
        f"nested given a pseudoknot {np.mean([row.crossing_f1 is not None for row in nested]):.0%}"
    )


def cross_validate(examples: list[Example], rng: np.random.Generator) -> None:
    predictions, references = [], []
    for fold in range(FOLD_COUNT):
        networks = fit_rounds([x for x in examples if x.family_index % FOLD_COUNT != fold], rng)
        for example in examples:
            if example.is_whole and example.family_index % FOLD_COUNT == fold:
                pairs, probabilities = prediction.predict_probabilities(networks, example.pairs)
                pairs = pairs.take(prediction.decode_pairs(pairs, probabilities, knots=True))
                columns = example.column_indices[np.column_stack([pairs.i, pairs.j])]
                predictions.append(build_pair_table(columns, len(example.partners)))
                references.append(example.partners)
    print(describe_accuracy(predictions, references))


def write_networks(networks: list[PairNetwork]) -> None:
    round_values = np.vectorize(lambda value: float(f"{value:.5g}"))
    rounds = [
        {name: round_values(array).tolist() for name, array in dataclasses.asdict(network).items()}
        for network in networks
    ]
    WEIGHTS_PATH.write_text(json.dumps(rounds, separators=(",", ":")) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("alignments", type=Path)
    parser.add_argument("--cross-validate", action="store_true")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")
    examples = list(generate_examples(arguments.alignments, rng))
    write_networks(fit_rounds(examples, rng))
    if arguments.cross_validate:
        cross_validate(examples, rng)


if __name__ == "__main__":
    main()
