"""Domain definition and the null2 correction, for the targets that pass a search's filters.

The method is HMMER's (Eddy 2011), except that a multidomain region is split where the posteriors
show one domain ending and the next beginning, instead of by clustering sampled paths.
"""

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets, expand_ranges, sum_rows
from strandwise.hmm.algorithms.kernel_launch import (
    PosteriorDecoding,
    decode_sequences,
    sample_excess_odds,
    score_sequences,
)
from strandwise.hmm.algorithms.search_filters import compute_null_bits
from strandwise.hmm.kernels.envelopes import ENVELOPE_COLUMNS, find_envelopes
from strandwise.hmm.kernels.optimal_accuracy import BOUNDARIES_ONLY
from strandwise.hmm.model.background import build_degeneracy_matrix, get_standard_background
from strandwise.hmm.model.domain_paths import DomainPaths
from strandwise.hmm.model.hit_table import ENVELOPE_DTYPE, TargetScores
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import SearchProfile, build_local_profile
from strandwise.hmm.model.state_paths import encode_posteriors
from strandwise.simd.matmul import matmul

# The log odds of one domain against two, above which HMMER's 200 sampled paths would merge them.
_MERGE_THRESHOLD_BITS = -7
_NULL2_PRIOR_BITS = -8  # HMMER's omega, 1/256


def _get_max_envelope_length(node_count: int) -> int:
    return 4 * node_count + 1000


def slice_envelopes(envelopes: np.ndarray, targets: EncodedSequences) -> EncodedSequences:
    starts = envelopes["envelope_start"]
    lengths = envelopes["envelope_end"] - starts
    return EncodedSequences(targets.codes, targets.starts[envelopes["target"]] + starts, lengths)


def _list_envelopes(boundaries: PosteriorDecoding, node_count: int) -> np.ndarray:
    arguments = (
        boundaries.offsets,
        boundaries.begins,
        boundaries.ends,
        _get_max_envelope_length(node_count),
    )
    envelope_count = find_envelopes(*arguments, np.empty((0, len(ENVELOPE_COLUMNS)), int))
    table = np.empty((envelope_count, len(ENVELOPE_COLUMNS)), int)
    find_envelopes(*arguments, table)
    envelopes = np.zeros(envelope_count, ENVELOPE_DTYPE)
    for name, column in zip(ENVELOPE_COLUMNS, table.T, strict=True):
        envelopes[name] = column
    return envelopes


def align_envelopes(
    profile: SearchProfile,
    envelopes: np.ndarray,
    targets: EncodedSequences,
    target_lengths: np.ndarray,
) -> PosteriorDecoding:
    """Decode each envelope, and fill in its alignment's coordinates and accuracy.

    The alignment is empty if no residue is more likely to be a match than to lie in a flank.
    """
    target_lengths = target_lengths[envelopes["target"]]
    decoding = decode_sequences(
        profile,
        slice_envelopes(envelopes, targets),
        flank_penalty=1,
        target_lengths=target_lengths,
    )
    nodes, offsets = decoding.nodes, decoding.offsets
    matches = np.append(np.flatnonzero(nodes >= 0), len(nodes))
    match_offsets = np.searchsorted(matches, offsets)
    has_match = np.diff(match_offsets) > 0
    first, last = (
        matches[match_offsets[:-1]] * has_match,
        matches[match_offsets[1:] - 1] * has_match,
    )
    shift = envelopes["envelope_start"] - offsets[:-1]
    envelopes["start"], envelopes["end"] = first + shift, last + shift + has_match
    envelopes["model_start"], envelopes["model_end"] = nodes[first], nodes[last] + 1
    envelopes["accuracy"] = sum_rows(decoding.path_posteriors, offsets) / np.diff(offsets)
    return decoding


def _merge_split_domains(
    profile: SearchProfile,
    envelopes: np.ndarray,
    bits: np.ndarray,
    targets: EncodedSequences,
    target_lengths: np.ndarray,
) -> np.ndarray:
    """Merge adjacent envelopes that are plausibly one domain with a long insertion."""
    left, right = envelopes[:-1], envelopes[1:]
    pairs = np.flatnonzero(
        (left["region"] == right["region"])
        & (left["model_start"] < right["model_start"])
        & (left["model_end"] < right["model_end"])
    )
    if not len(pairs):
        return envelopes
    unions = left[pairs]
    unions["envelope_end"] = right["envelope_end"][pairs]
    target_lengths = target_lengths[unions["target"]]
    union_bits = score_sequences(
        profile, slice_envelopes(unions, targets), target_lengths=target_lengths
    )
    merged_pairs = pairs[union_bits > bits[pairs] + bits[pairs + 1] + _MERGE_THRESHOLD_BITS]
    merged = np.delete(envelopes, merged_pairs + 1)
    merged["envelope_end"] = np.delete(envelopes["envelope_end"], merged_pairs)
    return merged


def _compute_null2_scores(
    model: Model,
    profile: SearchProfile,
    envelopes: np.ndarray,
    targets: EncodedSequences,
    node_usage: np.ndarray,
) -> np.ndarray:
    """Return each envelope's log odds under the mean emissions of the states that it uses.

    In a multidomain region, the mean is taken separately over each domain of sampled paths.
    """
    sequences = slice_envelopes(envelopes, targets).compact()
    odds = model.emissions / get_standard_background(model.alphabet)
    excess_odds = np.einsum("ka,ca->kc", odds - 1, build_degeneracy_matrix(model.alphabet))
    code_excess = matmul(node_usage, excess_odds) / sequences.lengths[:, None]
    residue_excess = code_excess[
        np.repeat(np.arange(sequences.size), sequences.lengths), sequences.codes
    ]
    first_envelopes = np.flatnonzero(np.diff(envelopes["region"], prepend=-1))
    offsets = compute_offsets(sequences.lengths)
    region_lengths = np.diff(offsets[[*first_envelopes, -1]])
    is_sampled = envelopes["is_multidomain"][first_envelopes] > 0
    is_sampled &= region_lengths <= _get_max_envelope_length(len(model))
    if is_sampled.any():
        regions = EncodedSequences(sequences.codes, offsets[first_envelopes], region_lengths).take(
            is_sampled
        )
        target_lengths = targets.lengths[envelopes["target"][first_envelopes[is_sampled]]]
        regions.scatter(
            sample_excess_odds(profile, regions, target_lengths, excess_odds), residue_excess
        )
    return sum_rows(np.log2(np.maximum(1 + residue_excess, 1e-12)), offsets)


def _compute_bias(null2_bits: np.ndarray) -> np.ndarray:
    return np.logaddexp2(0, null2_bits + _NULL2_PRIOR_BITS)


def find_domains(
    profile: SearchProfile, targets: EncodedSequences, target_lengths: np.ndarray
) -> tuple[PosteriorDecoding, np.ndarray, PosteriorDecoding]:
    """Return the multihit decoding of the targets, their envelopes, and the decoding of those.

    Envelopes are scored as parts of targets of `target_lengths`.
    """
    boundaries, unihit = decode_sequences(profile, targets, BOUNDARIES_ONLY), profile.to_unihit()
    envelopes = _list_envelopes(boundaries, profile.node_count)
    decoding = align_envelopes(unihit, envelopes, targets, target_lengths)
    envelopes = _merge_split_domains(unihit, envelopes, decoding.bits, targets, target_lengths)
    if len(envelopes) < len(decoding.bits):
        decoding = align_envelopes(unihit, envelopes, targets, target_lengths)
    return boundaries, envelopes, decoding


def extract_domain_paths(
    envelopes: np.ndarray,
    targets: EncodedSequences,
    decoding: PosteriorDecoding,
    is_selected: np.ndarray,
) -> DomainPaths:
    """Return the aligned part of the decoding of each envelope under `is_selected`."""
    envelopes = envelopes[is_selected]
    starts, lengths = envelopes["start"], envelopes["end"] - envelopes["start"]
    codes = targets.codes[expand_ranges(targets.starts[envelopes["target"]] + starts, lengths)]
    residues = expand_ranges(
        decoding.offsets[:-1][is_selected] + starts - envelopes["envelope_start"], lengths
    )
    return DomainPaths(
        lengths,
        codes,
        decoding.nodes[residues],
        encode_posteriors(decoding.path_posteriors[residues]),
    )


def define_domains(
    model: Model, targets: EncodedSequences, store_paths: bool = False
) -> TargetScores:
    """Find and align the domains of each protein, and correct all scores for composition."""
    profile = build_local_profile(model)
    boundaries, envelopes, decoding = find_domains(profile, targets, targets.lengths)
    parents, envelope_lengths = envelopes["target"], np.diff(decoding.offsets)
    null_bits = compute_null_bits(targets.lengths)
    null2_bits = _compute_null2_scores(model, profile, envelopes, targets, decoding.node_usage)
    loop_bits = np.log2(targets.lengths / (targets.lengths + 3))  # per residue outside a domain
    flank_bits = (targets.lengths[parents] - envelope_lengths) * loop_bits[parents]
    envelopes["bias"] = _compute_bias(null2_bits)
    envelopes["score"] = decoding.bits + (flank_bits - null_bits[parents]) - envelopes["bias"]

    def sum_by_target(values: np.ndarray) -> np.ndarray:
        return np.bincount(parents, values, targets.size)

    biases = _compute_bias(sum_by_target(null2_bits))
    scores = boundaries.bits - 1 - null_bits - biases
    # Biased segments elsewhere must not mask true domains, so their sum is used if it is higher.
    is_true = decoding.bits > null2_bits
    domain_lengths = sum_by_target(envelope_lengths * is_true)
    domain_biases = _compute_bias(sum_by_target(null2_bits * is_true))
    domain_sums = (
        sum_by_target(decoding.bits * is_true) + (targets.lengths - domain_lengths) * loop_bits
    )
    domain_sums -= null_bits + domain_biases
    use_sum = (domain_lengths > 0) & (domain_sums > scores)
    is_aligned = envelopes["end"] > envelopes["start"]
    paths = extract_domain_paths(envelopes, targets, decoding, is_aligned & store_paths)
    envelopes = envelopes[is_aligned]
    return TargetScores(
        np.where(use_sum, domain_sums, scores),
        np.where(use_sum, domain_biases, biases),
        sum_rows(boundaries.begins, boundaries.offsets),
        np.bincount(envelopes["target"], minlength=targets.size),
        envelopes,
        paths,
    )
