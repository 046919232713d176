"""The scores of HMMER's acceleration pipeline (Eddy 2011): SSV, the bias filter and Forward."""

import math

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.hmm.algorithms.kernel_launch import score_sequences
from strandwise.hmm.kernels import ssv_filter
from strandwise.hmm.kernels.bias_filter import score_biased_null
from strandwise.hmm.kernels.data_layout import CODE_COUNT
from strandwise.hmm.model.background import build_degeneracy_matrix, get_standard_background
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import SearchProfile, compute_log_odds
from strandwise.simd import Lanes

_UNITS_PER_BIT = 3  # HMMER's quantization, so that the STATS lines of its files apply
_SEED_LEAD_LENGTH = 200  # residues before a block in which a segment that ends in it may start
_FLANK_LOOP_BITS = 3 / np.log(2)  # the total cost of the flanks' self-loops, at any target length


def compute_null_bits(lengths: np.ndarray) -> np.ndarray:
    """Return the log probability of each length under HMMER's geometric null model."""
    lengths = np.maximum(lengths, 1)
    return lengths * np.log2(lengths / (lengths + 1)) - np.log2(lengths + 1)


def compute_local_scores(
    profile: SearchProfile, targets: EncodedSequences, viterbi: bool = False
) -> np.ndarray:
    """Return HMMER's bit scores for a local profile, before the null2 correction."""
    return score_sequences(profile, targets, viterbi) - 1 - compute_null_bits(targets.lengths)


class _SsvProfile:
    """A model's quantized match scores, laid out for the kernels of `ssv_filter.py`."""

    def __init__(self, model: Model) -> None:
        node_count, self.lanes = len(model), Lanes(np.int8)
        self.period = period = node_count + ssv_filter.SEPARATOR_COLUMNS
        pass_count = math.ceil(period / (ssv_filter.MAX_VECTOR_COUNT * self.lanes.width))
        self._vector_count = math.ceil(period / (pass_count * self.lanes.width))
        scores = np.full((CODE_COUNT, period), -128, np.int8)
        quantized = np.rint(compute_log_odds(model).T * (_UNITS_PER_BIT / np.log(2)))
        scores[:, :node_count] = quantized.clip(-128, 127)
        diagonal_count = pass_count * self._vector_count * self.lanes.width
        self.scores = np.tile(scores, 1 + math.ceil(diagonal_count / period))
        # Converts a kernel's score to one that includes the cost of entering the model.
        self.offset_units = 128 + np.rint(
            _UNITS_PER_BIT * np.log2(2 / (node_count * (node_count + 1)))
        )

    def score_segments(
        self, targets: EncodedSequences, block_count: int | None = None
    ) -> np.ndarray:
        """Return the bits of the best segment of each target, or of each block of each."""
        best_scores = np.full(targets.size if block_count is None else block_count, -128, np.int8)
        kernel = ssv_filter.build_ssv_kernel(self._vector_count)
        kernel(self.lanes, self.scores, self.period, *targets, block_count is not None, best_scores)
        return (best_scores + self.offset_units) / _UNITS_PER_BIT


def _compute_length_terms(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bits that an MSV score adds for each segment, and once for the whole target."""
    flank_exit_bits = np.rint(_UNITS_PER_BIT * np.log2(3 / (lengths + 3))) / _UNITS_PER_BIT
    return flank_exit_bits - 1, flank_exit_bits - _FLANK_LOOP_BITS - compute_null_bits(lengths)


class SsvFilter:
    """The ungapped filter for a set of targets, with the terms that all models share."""

    def __init__(self, targets: EncodedSequences) -> None:
        self._targets = targets
        self._segment_bits, self._target_bits = _compute_length_terms(targets.lengths)

    def compute_scores(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's bit score, and whether more segments could raise its MSV score."""
        segment_bits = _SsvProfile(model).score_segments(self._targets) + self._segment_bits
        return segment_bits + self._target_bits, segment_bits > 0


def find_ssv_seeds(
    model: Model, targets: EncodedSequences, window_length: int, min_bits: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Find the ungapped segments of long targets that score `min_bits` in a `window_length`.

    Returns, for each block that has any: its target; the start and the end of the range that the
    model covers when it is laid along their diagonals; and the best score.
    """
    profile, length_bits = _SsvProfile(model), sum(_compute_length_terms(np.array(window_length)))
    period = profile.period
    block_offsets = compute_offsets(-(-targets.lengths // period))
    bits = profile.score_segments(targets, block_offsets[-1]) + length_bits
    blocks = np.flatnonzero(bits >= min_bits)
    parents = np.searchsorted(block_offsets, blocks, "right") - 1
    block_starts = (blocks - block_offsets[parents]) * period
    starts = np.maximum(block_starts - min(period, _SEED_LEAD_LENGTH), 0)
    lengths = np.minimum(block_starts + period, targets.lengths[parents]) - starts
    origins = np.column_stack([lengths, np.full_like(lengths, -period)])  # an empty range
    min_score = (
        int(np.clip((min_bits - length_bits) * _UNITS_PER_BIT - profile.offset_units + 128, 1, 255))
        - 128
    )
    ssv_filter.locate_segments(
        profile.lanes,
        profile.scores,
        period,
        targets.codes,
        targets.starts[parents] + starts,
        lengths,
        min_score,
        origins,
    )
    origins.sort(axis=1)  # if a segment started too early to be found again, this covers any
    return parents, starts + origins[:, 0], starts + origins[:, 1] + len(model), bits[blocks]


def compute_bias_scores(model: Model, targets: EncodedSequences) -> np.ndarray:
    """Return the bits that each target scores merely for segments of the model's composition.

    As in HMMER, a model without a COMPO line has a composition of zero and penalizes no target.
    """
    membership = build_degeneracy_matrix(model.alphabet) > 0
    composition = model.composition * model.has_composition
    background = get_standard_background(model.alphabet)
    odds = (membership @ composition + 1e-30) / (membership @ background + 1e-30)
    bits = np.empty(targets.size)
    score_biased_null(targets.codes, targets.starts, targets.lengths, odds, len(model) / 8, bits)
    return bits
