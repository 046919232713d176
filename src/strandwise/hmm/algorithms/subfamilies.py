"""Alignment of each cluster of similar sequences with a copy of the model adapted to it.

The copies have the same nodes, and therefore the same match columns. Members of a cluster then
align consistently even where the family's model is uninformative.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import gather_ranges
from strandwise.hmm.algorithms.baum_welch import FittedModel
from strandwise.hmm.algorithms.clustering import cluster_rows
from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.algorithms.path_counts import count_paths
from strandwise.hmm.algorithms.posterior_decoding import DecodingSettings, decode_paths
from strandwise.hmm.algorithms.sharding import compute_sharded_expectation
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.hmm.model.search_profile import SearchProfile, build_glocal_profile
from strandwise.hmm.model.state_paths import StatePaths, extract_match_columns

MIN_SEQUENCES_FOR_SUBFAMILIES = 8
_MEAN_CLUSTER_SIZE = 32  # also the minibatch size of the adaptation
_MAX_CLUSTER_COUNT = 64
_SUBFAMILY_WEIGHT, _FAMILY_WEIGHT = 10, 10  # effective sequences of each in an adapted model


@dataclass(frozen=True)
class FamilyModel:
    """The model that every subfamily starts from, and how to adapt and decode it."""

    fitted: FittedModel
    estimator: ParameterEstimator
    viterbi: bool


class SubfamilyTask(NamedTuple):
    """One cluster's sequences, compact and in random order, and their current paths."""

    sequences: EncodedSequences
    nodes: np.ndarray


def find_subfamilies(
    sequences: EncodedSequences, nodes: np.ndarray, node_count: int
) -> list[np.ndarray]:
    """Return the indices of each cluster's non-empty sequences, shuffled; largest cluster first."""
    rng = np.random.default_rng(0)
    cluster_count = min(sequences.size // _MEAN_CLUSTER_SIZE + 2, _MAX_CLUSTER_COUNT)
    labels = cluster_rows(extract_match_columns(sequences, nodes, node_count), cluster_count, rng)
    order = rng.permutation(np.flatnonzero(sequences.lengths))
    clusters = [order[labels[order] == label] for label in np.unique(labels[order])]
    return sorted(clusters, key=len, reverse=True)


def create_subfamily_task(
    sequences: EncodedSequences, nodes: np.ndarray, indices: np.ndarray
) -> SubfamilyTask:
    members = sequences.take(indices)
    return SubfamilyTask(
        members.compact(), gather_ranges(nodes, members.starts, members.lengths).data
    )


def _adapt_profile(family: FamilyModel, task: SubfamilyTask) -> SearchProfile:
    """Estimate a model from the cluster's current paths, then refine it by one EM step."""
    estimator, members = family.estimator, task.sequences

    def estimate_profile(counts: ModelCounts) -> SearchProfile:
        model = estimator.estimate_model(counts + family.fitted.counts * _FAMILY_WEIGHT)
        return build_glocal_profile(model, estimator.background)

    def create_weights(count: int) -> np.ndarray:
        return np.full(count, min(_SUBFAMILY_WEIGHT / count, 0.5))

    node_count, alphabet = len(family.fitted.model), estimator.alphabet
    profile = estimate_profile(
        count_paths(members, task.nodes, node_count, alphabet, create_weights(members.size))
    )
    batch = members.take(slice(_MEAN_CLUSTER_SIZE))
    expectation = compute_sharded_expectation(profile, batch, create_weights(batch.size))
    return estimate_profile(ModelCounts.from_expectation(expectation, profile, alphabet))


def align_subfamily(family: FamilyModel, task: SubfamilyTask) -> StatePaths:
    """Return the paths of one cluster's sequences under its adapted model."""
    return decode_paths(
        DecodingSettings(_adapt_profile(family, task), family.viterbi), task.sequences
    )
