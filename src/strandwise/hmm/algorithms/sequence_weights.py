"""Sequence weights, which keep over-represented sequences from dominating a model.

`rows` is (sequences, nodes) of residue codes, with PAD_CODE for a gap.
"""

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.hmm.kernels.alignment_counts import count_codes, sum_code_values
from strandwise.hmm.kernels.data_layout import CODE_COUNT
from strandwise.hmm.kernels.kmer_redundancy import find_median_kmer_counts
from strandwise.hmm.model.background import get_canonical_residues
from strandwise.seq import Alphabet

_PROTEIN_KMER_LENGTH, _NUCLEOTIDE_KMER_LENGTH = 5, 12
_MAX_COPY_COUNT = 1023
_MAX_HASH_BITS = 24
_MAX_ENTROPY_ITERATIONS = 6
_MAX_WEIGHT_RATIO = 4  # to the position-based weight, so that an unrelated sequence cannot dominate


def compute_redundancy_weights(sequences: EncodedSequences, alphabet: Alphabet) -> np.ndarray:
    """Return 1 / (the number of near-copies) of each unaligned sequence, itself included."""
    hash_bits = min(int(sequences.lengths.sum()).bit_length() + 2, _MAX_HASH_BITS)
    kmer_length = _NUCLEOTIDE_KMER_LENGTH if alphabet.is_nucleic else _PROTEIN_KMER_LENGTH
    table, histogram = np.zeros(1 << hash_bits, np.int16), np.empty(_MAX_COPY_COUNT + 1, np.int32)
    copy_counts = np.empty(sequences.size)
    find_median_kmer_counts(*sequences, kmer_length, table, histogram, copy_counts)
    return 1 / copy_counts


def draw_weighted_sample(
    weights: np.ndarray, max_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return distinct indices, each with a probability proportional to its weight (at most 1).

    The sample has `max_size` entries, or the sum of the weights if that is smaller.
    """
    order, total_weight = rng.permutation(len(weights)), weights.sum()
    size = max(1, min(max_size, int(total_weight)))
    positions = (np.arange(size) + rng.random()) * (total_weight / size)  # systematic sampling
    return order[np.searchsorted(weights[order].cumsum()[:-1], positions)]


def compute_code_counts(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted count of each code at each node, (nodes, CODE_COUNT)."""
    counts = np.zeros((rows.shape[1], CODE_COUNT))
    count_codes(rows, weights, counts)
    return counts


def _sum_over_residues(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum `values`, (nodes, residues), along each row. Gaps and degenerate codes add nothing."""
    sums = np.empty(len(rows))
    sum_code_values(rows, np.pad(values, ((0, 0), (0, CODE_COUNT - values.shape[1]))), sums)
    return sums


def compute_position_based_weights(rows: np.ndarray, alphabet: Alphabet) -> np.ndarray:
    """Return Henikoff and Henikoff's (1994) weights, per residue as in HMMER. They sum to 1."""
    counts = compute_code_counts(rows, np.ones(len(rows)))[
        :, : len(get_canonical_residues(alphabet))
    ]
    distinct_counts = np.count_nonzero(counts, 1, keepdims=True)
    lengths = np.maximum(_sum_over_residues(rows, np.ones_like(counts)), 1)
    weights = (
        _sum_over_residues(rows, 1 / np.maximum(counts * distinct_counts, 1)) / lengths + 1e-12
    )
    return weights / weights.sum()


def compute_maximum_entropy_weights(rows: np.ndarray, alphabet: Alphabet) -> np.ndarray:
    """Return weights that sum to 1 and approach those of Krogh and Mitchison (1995).

    Position-based weights overrate near-copies, each of which has a few rare residues. Starting
    from them, exponentiated gradient steps move weight to the rows that fit the profile worst.
    """
    weights = compute_position_based_weights(rows, alphabet)
    max_weights, residue_count = _MAX_WEIGHT_RATIO * weights, len(get_canonical_residues(alphabet))
    lengths = np.maximum(_sum_over_residues(rows, np.ones((rows.shape[1], residue_count))), 1)
    for _ in range(_MAX_ENTROPY_ITERATIONS):
        counts = compute_code_counts(rows, weights)[:, :residue_count]
        frequencies = counts / np.maximum(counts.sum(1, keepdims=True), 1e-12)
        log_likelihoods = _sum_over_residues(rows, np.log(frequencies + 1e-4)) / lengths
        weights = np.minimum(
            weights * np.exp(weights @ log_likelihoods - log_likelihoods), max_weights
        )
        weights /= weights.sum()
    return weights
