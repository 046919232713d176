"""Karlin-Altschul statistics of local scores: E = K * m * n * exp(-lambda * S)."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from strandwise.alignment.scoring import Scoring, ScoringOptions
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.errors import InputError
from strandwise.pair.algorithms.inter_sequence import compute_local_scores
from strandwise.pair.model.kernel_scoring import KernelScoring, get_kernel_scoring
from strandwise.pair.model.padded_sequences import pad_codes
from strandwise.seq.alphabet import DNA, PROTEIN

# Robinson and Robinson (1991), per 100,000, in the order of PROTEIN.symbols.
_AMINO_ACID_FREQUENCIES = (
    7805, 1925, 5364, 6295, 3856, 7377, 2199, 5142, 5744, 9019,
    2243, 4487, 5203, 4264, 5129, 7120, 5841, 6441, 1330, 3216,
)  # fmt: skip
SAMPLE_LENGTH, SAMPLE_QUERY_COUNT, SAMPLE_TARGET_COUNT = 512, 16, 256
# When lengths are quadrupled, scores grow by a constant in the logarithmic phase and fourfold in
# the linear phase.
MIN_LINEAR_GROWTH = 2.6
LINEAR_PHASE_MESSAGE = (
    "the gap penalties are so low that chance scores grow in proportion to length, "
    "so matches do not stay local and there are no E-values; raise gap_open or gap_extend"
)


@dataclass(frozen=True)
class GumbelParameters:
    """The null distribution of local scores.

    A chance alignment of score S has about `length_slope * S + length_intercept` columns.
    """

    lambda_: float
    k: float
    length_slope: float
    length_intercept: float

    def compute_bit_scores(self, scores: np.ndarray) -> np.ndarray:
        return (self.lambda_ * scores - math.log(self.k)) / math.log(2)

    def compute_search_spaces(
        self, query_lengths: np.ndarray, residue_count: int, record_count: int
    ) -> np.ndarray:
        """Return each query's effective m * n in a database, with BLAST's length adjustment."""
        adjustments, min_lengths = (
            np.zeros(len(query_lengths)),
            np.minimum(query_lengths, 1 / self.k),
        )
        for _ in range(8):
            heights = np.maximum(query_lengths - adjustments, min_lengths)
            widths = np.maximum(residue_count - record_count * adjustments, residue_count / 10)
            spaces = np.maximum(heights * widths, 1)
            scores = np.log(np.maximum(self.k * spaces, 1)) / self.lambda_
            lengths = np.maximum(0, self.length_slope * scores + self.length_intercept)
            adjustments = (adjustments + lengths) / 2
        return spaces

    def compute_evalues(self, scores: np.ndarray, search_space: float) -> np.ndarray:
        return self.k * search_space * np.exp(-self.lambda_ * scores)

    def compute_min_scores(self, evalue: float, search_spaces: Any) -> np.ndarray:
        """Return the lowest positive score whose E-value is `evalue` or less."""
        scores = (np.log(self.k * search_spaces) - math.log(evalue)) / self.lambda_
        return np.ceil(np.maximum(1, scores)).astype(np.int64)


# BLAST's values for the two default schemes.
_PUBLISHED_PARAMETERS = (
    (DNA, GumbelParameters(0.625, 0.41, 0.8, -2)),
    (PROTEIN, GumbelParameters(0.267, 0.041, 1.9, -30)),
)


def get_background(scoring: Scoring) -> np.ndarray:
    """Return the background frequency of each code. Ambiguity codes have 0."""
    frequencies = np.zeros(scoring.alphabet.size)
    if scoring.alphabet.name == PROTEIN.name:
        frequencies[:20] = _AMINO_ACID_FREQUENCIES
    else:
        frequencies[: 4 if scoring.alphabet.is_nucleic else None] = 1
    return frequencies / frequencies.sum()


def get_background_scores(scoring: Scoring) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and the frequencies of the codes whose frequency is above 0."""
    background = get_background(scoring)
    return scoring.matrix[np.ix_(background > 0, background > 0)], background[background > 0]


def solve_ungapped_lambda(scoring: Scoring) -> float:
    """Return the positive root of E[exp(lambda * score)] = 1, for a valid local scheme."""
    matrix, background = get_background_scores(scoring)
    scores, probabilities = matrix.reshape(-1), np.outer(background, background).reshape(-1)
    lambda_ = -math.log(probabilities[scores.argmax()]) / scores.max()
    for _ in range(100):  # Newton's method on a convex function, from above the root
        weights = probabilities * np.exp(lambda_ * scores)
        step = math.log(weights.sum()) * weights.sum() / (weights @ scores)
        lambda_ -= step
        if step < 1e-7 * lambda_:
            break
    return float(lambda_)


def _validate_local_scheme(scoring: Scoring) -> None:
    if scoring.long_gap:
        raise InputError("scan and search do not support gap_open2 and gap_extend2; use align")
    matrix, background = get_background_scores(scoring)
    if (expected_score := background @ matrix @ background) >= -1e-12:
        raise InputError(
            f"two random residues score {abs(expected_score):+.2f} on average, so unrelated "
            "sequences would match from end to end; make the expected score negative with higher "
            "mismatch penalties"
        )
    if matrix.max() <= 0:
        raise InputError("no residue pair has a positive score, so nothing can match")


def _sample_sequences(
    rng: np.random.Generator, background: np.ndarray, count: int
) -> EncodedSequences:
    codes = rng.choice(len(background), count * SAMPLE_LENGTH, p=background).astype(np.uint8)
    return EncodedSequences.from_lengths(pad_codes(codes), np.full(count, SAMPLE_LENGTH))


def _fit_gumbel(scores: np.ndarray, initial_lambda: float) -> tuple[float, float]:
    """Return the maximum-likelihood lambda and mode, by damped fixed-point iteration."""
    excesses, lambda_ = scores - scores.min(), initial_lambda
    for _ in range(60):
        weights = np.exp(-lambda_ * excesses)
        scale = max(excesses.mean() - weights @ excesses / weights.sum(), 0.1 / initial_lambda)
        lambda_ = math.sqrt(lambda_ / scale)
    return lambda_, scores.min() - math.log(np.exp(-lambda_ * excesses).mean()) / lambda_


def simulate_parameters(scheme: KernelScoring) -> GumbelParameters | None:
    """Fit the scores of random pairs, with the edge correction of Altschul et al. (2001).

    Returns None if the scheme is in the linear phase.
    """
    scoring, rng = scheme.scoring, np.random.default_rng(0)
    queries = _sample_sequences(rng, get_background(scoring), SAMPLE_QUERY_COUNT)
    targets = _sample_sequences(rng, get_background(scoring), SAMPLE_TARGET_COUNT)
    scores = compute_local_scores(scheme, queries, targets).reshape(-1)
    quarters = (sample._replace(lengths=sample.lengths // 4) for sample in (queries, targets))
    if scores.mean() > MIN_LINEAR_GROWTH * compute_local_scores(scheme, *quarters).mean():
        return None
    ungapped_lambda = solve_ungapped_lambda(scoring)
    fitted_lambda, mode = _fit_gumbel(scores, ungapped_lambda)
    matrix, background = get_background_scores(scoring)
    ungapped_slope = 1 / (background @ (matrix * np.exp(ungapped_lambda * matrix)) @ background)
    lambda_, slope = min(fitted_lambda, ungapped_lambda), ungapped_slope
    for _ in range(2):
        # The fifth power follows the published values for BLOSUM62 and for DNA.
        slope = min(ungapped_slope * (ungapped_lambda / lambda_) ** 5, SAMPLE_LENGTH * lambda_ / 10)
        lambda_ = min(fitted_lambda - 2 * slope / SAMPLE_LENGTH, ungapped_lambda)
    intercept = max(-2 * scoring.gap_open * max(slope - ungapped_slope, 0), -slope * mode / 2)
    effective_length = max(SAMPLE_LENGTH - (slope * mode + intercept), SAMPLE_LENGTH / 4)
    # The 0.5 is a continuity correction: scores are integers, and E counts scores of S or more.
    k = math.exp(lambda_ * (mode + 0.5)) / effective_length**2
    return GumbelParameters(lambda_, k, slope, intercept)


@dataclass(frozen=True)
class _CacheKey:
    """Compares equal for schemes that score random sequences identically."""

    scheme: KernelScoring

    @functools.cached_property
    def _signature(self) -> tuple[object, ...]:
        scoring = self.scheme.scoring
        matrix, background = get_background_scores(scoring)
        merging_matters = self.scheme.merged_gaps and matrix.min() < -2 * scoring.gap_extend
        gaps = scoring.gap_open, scoring.gap_extend, merging_matters
        return matrix.tobytes(), background.max(), scoring.alphabet.is_nucleic, *gaps

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _CacheKey) and self._signature == other._signature

    def __hash__(self) -> int:
        return hash(self._signature)


@functools.lru_cache(64)
def _look_up_or_simulate(key: _CacheKey) -> GumbelParameters | None:
    for alphabet, parameters in _PUBLISHED_PARAMETERS:
        is_comparable = key.scheme.scoring.alphabet.is_nucleic == alphabet.is_nucleic
        if is_comparable and key == _CacheKey(get_kernel_scoring(ScoringOptions(), alphabet)):
            return parameters
    return simulate_parameters(key.scheme)


def get_gumbel_parameters(scheme: KernelScoring) -> GumbelParameters | None:
    """Return the parameters at background frequencies, or None in the linear phase.

    Raises:
        InputError: The expected substitution score is not negative, or no score is positive.
    """
    _validate_local_scheme(scheme.scoring)
    return _look_up_or_simulate(_CacheKey(scheme))
