"""E-value calibration from the scores of random sequences (Eddy 2008)."""

from dataclasses import replace

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.hmm.algorithms.search_filters import SsvFilter, compute_local_scores
from strandwise.hmm.model.background import get_standard_background
from strandwise.hmm.model.profile_hmm import Model, ScoreStatistics
from strandwise.hmm.model.search_profile import build_local_profile

_SAMPLE_COUNT = 256
_GUMBEL_LENGTH, _FORWARD_LENGTH = 200, 100  # of the random sequences
_FORWARD_TAIL_MASS = 0.04


def _fit_gumbel_location(scores: np.ndarray, slope: float) -> float:
    """Return the maximum likelihood location of a Gumbel distribution with a known slope."""
    return float(scores.min() - np.log(np.exp(-slope * (scores - scores.min())).mean()) / slope)


def _fit_gumbel_slope(scores: np.ndarray) -> float:
    """Return the maximum likelihood slope, by damped fixed-point iteration from the moments."""
    scale = max(scores.std() * np.sqrt(6) / np.pi, 1e-3)
    for _ in range(20):
        weights = np.exp((scores.min() - scores) / scale)
        scale = max((scale + scores.mean() - scores @ weights / weights.sum()) / 2, 1e-3)
    return float(1 / scale)


def calibrate_model(model: Model) -> Model:
    """Return a copy of `model` with `statistics`."""
    background, rng = get_standard_background(model.alphabet), np.random.default_rng(0)
    codes = rng.choice(len(background), _SAMPLE_COUNT * _GUMBEL_LENGTH, p=background).astype(
        np.uint8
    )
    starts, profile = np.arange(_SAMPLE_COUNT) * _GUMBEL_LENGTH, build_local_profile(model)
    gumbel_sample = EncodedSequences(codes, starts, np.full(_SAMPLE_COUNT, _GUMBEL_LENGTH))
    forward_sample = EncodedSequences(codes, starts, np.full(_SAMPLE_COUNT, _FORWARD_LENGTH))
    lambda_ = float(np.log(2) + 1.44 / max(model.information.sum(), 1))
    forward_scores = compute_local_scores(profile, forward_sample)
    slope = _fit_gumbel_slope(forward_scores)
    tail_offset = np.log(-np.log1p(-_FORWARD_TAIL_MASS)) / slope
    tail_start = _fit_gumbel_location(forward_scores, slope) - tail_offset
    statistics = ScoreStatistics(
        msv_mu=_fit_gumbel_location(SsvFilter(gumbel_sample).compute_scores(model)[0], lambda_),
        viterbi_mu=_fit_gumbel_location(
            compute_local_scores(profile, gumbel_sample, viterbi=True), lambda_
        ),
        forward_tau=float(tail_start + np.log(_FORWARD_TAIL_MASS) / lambda_),
        lambda_=lambda_,
    )
    return replace(model, statistics=statistics)
