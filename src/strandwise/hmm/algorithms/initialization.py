"""Initial counts for training, from one sequence of typical length."""

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.hmm.kernels.data_layout import PAD_CODE, TRANSITION_COUNT
from strandwise.hmm.model.background import build_degeneracy_matrix
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.seq import Alphabet

# Surgery shortens a model more reliably than it extends one, so the start must not be a fragment.
_LENGTH_QUANTILE = 0.85
_CANDIDATE_FRACTION = 0.08  # of the weight, nearest that length, from which one sequence is drawn


def _find_weighted_rank(weights: np.ndarray, quantile: float) -> int:
    cumulative_weights = weights.cumsum()
    return int(np.searchsorted(cumulative_weights[:-1], quantile * cumulative_weights[-1]))


def count_typical_sequence(
    sequences: EncodedSequences,
    weights: np.ndarray,
    alphabet: Alphabet,
    node_count: int | None,
    rng: np.random.Generator,
) -> ModelCounts:
    """Return the counts of a random sequence of about `node_count` residues, cut or padded to it.

    With None, the length is a high quantile, weighted by `weights` and by length.
    """
    order = np.argsort(sequences.lengths, kind="stable")
    lengths = sequences.lengths[order]
    capped_lengths = np.minimum(lengths, 2 * lengths[_find_weighted_rank(weights[order], 0.75)])
    target_length = (
        node_count
        or lengths[_find_weighted_rank(weights[order] * capped_lengths, _LENGTH_QUANTILE)]
    )
    nearest = np.argsort(abs(sequences.lengths - target_length), kind="stable")
    rank = _find_weighted_rank(weights[nearest], _CANDIDATE_FRACTION * rng.random())
    codes = sequences.get_sequence(nearest[rank])
    if node_count:
        start = rng.integers(max(1, len(codes) - node_count + 1))
        codes = np.append(codes[start:], np.full(node_count, PAD_CODE))[:node_count]
    transitions = np.zeros((len(codes) + 1, TRANSITION_COUNT))
    return ModelCounts(build_degeneracy_matrix(alphabet)[codes], transitions)
