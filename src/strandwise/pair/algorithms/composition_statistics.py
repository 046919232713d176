"""Composition-based E-values.

Two sequences that are rich in the same residues have a smaller lambda. For each query, a histogram
counts the database's residues by the ratio of their target's lambda to the background lambda, and
the E-value is a sum over that histogram.
"""

import numpy as np

from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.pair.algorithms.karlin_altschul import (
    GumbelParameters,
    get_background,
    get_background_scores,
    solve_ungapped_lambda,
)
from strandwise.pair.kernels.sequence_statistics import count_codes
from strandwise.simd.matmul import matmul

LAMBDA_RATIOS = np.linspace(0.5, 1, 51)  # the bins of a histogram
PSEUDOCOUNT = 20  # residues at background frequencies, added to each sequence
# The gapped lambda falls faster than the ungapped one. Fitted to shuffled protein databases.
GAPPED_EXPONENT = 1.5
# Far in the tail the sum would depend on the most biased target alone, where the fit is poor.
MAX_CORRECTION_FACTOR = 1000


def _compute_frequencies(sequences: EncodedSequences, background: np.ndarray) -> np.ndarray:
    counts = np.zeros((sequences.size, len(background)), np.int64)
    count_codes(*sequences, counts)
    smoothed = counts[:, background > 0] + PSEUDOCOUNT * background[background > 0]
    return smoothed / smoothed.sum(1, keepdims=True)


def build_ratio_histograms(
    scoring: Scoring, queries: EncodedSequences, targets: EncodedSequences
) -> np.ndarray:
    """Return target residue counts of shape (queries, len(LAMBDA_RATIOS)).

    Lambda is the root of log(E[exp(x * score)]) / x, which is nearly linear in x. It is estimated
    from the secant through the background lambda and three quarters of it.
    """
    background = get_background(scoring)
    scaled_scores = get_background_scores(scoring)[0] * solve_ungapped_lambda(scoring)
    query_frequencies = _compute_frequencies(queries, background)
    target_frequencies = _compute_frequencies(targets, background).T
    upper, lower = (
        np.log(matmul(matmul(query_frequencies, np.exp(x * scaled_scores)), target_frequencies)) / x
        for x in (1, 0.75)
    )
    ratios = np.clip(1 - 0.25 * upper / np.maximum(upper - lower, 1e-9), 0, 1) ** GAPPED_EXPONENT
    bins = np.rint((ratios - LAMBDA_RATIOS[0]) / (LAMBDA_RATIOS[1] - LAMBDA_RATIOS[0]))
    bins = np.maximum(bins, 0).astype(np.intp)
    return np.array([np.bincount(row, targets.lengths, len(LAMBDA_RATIOS)) for row in bins])


def compute_adjusted_evalues(
    gumbel: GumbelParameters, scores: np.ndarray, search_space: float, histogram: np.ndarray
) -> np.ndarray:
    """Return the E-values of one query's scores, given its histogram over the whole database."""
    unique_scores, inverse = np.unique(scores, return_inverse=True)
    by_ratio = gumbel.compute_evalues(np.outer(unique_scores, LAMBDA_RATIOS), search_space)
    evalues = (by_ratio * (histogram / histogram.sum())).sum(1)
    limits = MAX_CORRECTION_FACTOR * gumbel.compute_evalues(unique_scores, search_space)
    return np.minimum(evalues, limits)[inverse]
