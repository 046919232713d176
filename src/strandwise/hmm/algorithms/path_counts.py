"""Emission and transition counts along fixed state paths of compact sequences."""

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.hmm.algorithms.sequence_weights import (
    compute_code_counts,
    compute_maximum_entropy_weights,
)
from strandwise.hmm.kernels.alignment_counts import count_transitions
from strandwise.hmm.kernels.data_layout import TRANSITION_COUNT
from strandwise.hmm.model.background import build_degeneracy_matrix
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.hmm.model.state_paths import extract_match_columns
from strandwise.seq import Alphabet
from strandwise.simd.matmul import matmul


def count_paths(
    sequences: EncodedSequences,
    nodes: np.ndarray,
    node_count: int,
    alphabet: Alphabet,
    weights: np.ndarray | None = None,
) -> ModelCounts:
    """Return the weighted counts. By default the weights maximize entropy, and sum to 1."""
    rows = extract_match_columns(sequences, nodes, node_count)
    if weights is None:
        weights = compute_maximum_entropy_weights(rows, alphabet)
    transitions = np.zeros((node_count + 1, TRANSITION_COUNT))
    count_transitions(nodes, compute_offsets(sequences.lengths), weights, transitions)
    emissions = matmul(compute_code_counts(rows, weights), build_degeneracy_matrix(alphabet))
    return ModelCounts(emissions, transitions)
