"""The copies of a nucleotide model in long sequences, by nhmmer's method (Wheeler and Eddy 2013).

Ungapped segments seed windows, which pass through the bias filter and Forward. Each domain of a
window is a hit, scored as if it were alone in a target of the model's maximum length (MAXL).
"""

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets, expand_row_indices
from strandwise.hmm.algorithms.domain_definition import (
    align_envelopes,
    extract_domain_paths,
    find_domains,
    slice_envelopes,
)
from strandwise.hmm.algorithms.search_filters import (
    compute_bias_scores,
    compute_local_scores,
    compute_null_bits,
    find_ssv_seeds,
)
from strandwise.hmm.algorithms.search_query import SSV_P_VALUE, SearchQuery
from strandwise.hmm.algorithms.sequence_chunks import split_with_overlap
from strandwise.hmm.kernels.data_layout import CODE_COUNT
from strandwise.hmm.model.domain_paths import DomainPaths
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import SearchProfile, build_local_profile

_FORWARD_P_VALUE = 3e-5  # nhmmer's F3
# nhmmer's B1 and B3: the residues of a window whose bias counts against SSV and against Forward.
_SSV_BIAS_LENGTH, _FORWARD_BIAS_LENGTH = 110, 1000
_MAX_BIAS_GAIN = 2  # bits; a bias score is never below about -1.44
_WINDOW_STRIDE_FACTOR = 4  # a long window is split every so many maximum hit lengths
_ENVELOPE_MARGIN = 20  # an envelope is trimmed to this many residues around its alignment
_MIN_ALIGNMENT_LENGTH = 8
_BACKGROUND_SMOOTHING = 0.25  # the weight of the uniform background in a hit's own background


def _get_seed_margin(model: Model) -> int:
    """Return the total length of the insertions that a hit may have on each side of its seed."""
    return len(model) // 5 + 100


def get_max_hit_length(model: Model) -> int:
    """Return the overlap of chunks and windows, so that any hit lies wholly in one of them."""
    return len(model) + _get_seed_margin(model)


def _find_seeded_windows(
    model: Model, chunks: EncodedSequences, bias_filter: bool
) -> tuple[np.ndarray, EncodedSequences]:
    """Return each window's chunk, and the windows: the merged surroundings of the SSV seeds."""
    min_bits, margin = (
        model.get_statistics().compute_msv_threshold(SSV_P_VALUE),
        _get_seed_margin(model),
    )
    parents, starts, ends, bits = find_ssv_seeds(model, chunks, model.get_max_length(), min_bits)
    starts, ends = (
        np.maximum(starts - margin, 0),
        np.minimum(ends + margin, chunks.lengths[parents]),
    )
    order = np.lexsort((starts, parents))
    parents, starts, ends, bits = parents[order], starts[order], ends[order], bits[order]
    shifts = compute_offsets(chunks.lengths + 1)[parents]  # keeps the ranges of two chunks apart
    is_first = np.ones(len(parents), bool)
    is_first[1:] = (starts + shifts)[1:] > np.maximum.accumulate(ends + shifts)[:-1]
    firsts = np.flatnonzero(is_first)
    parents, starts = parents[firsts], starts[firsts]
    lengths = np.maximum.reduceat(ends, firsts) - starts
    windows = EncodedSequences(chunks.codes, chunks.starts[parents] + starts, lengths)
    if not bias_filter:
        return parents, windows
    bias_bits = compute_bias_scores(model, windows) * np.minimum(_SSV_BIAS_LENGTH / lengths, 1)
    passes = np.maximum.reduceat(bits, firsts) - bias_bits >= min_bits
    return parents[passes], windows.take(passes)


def _select_windows(
    model: Model, profile: SearchProfile, chunks: EncodedSequences, query: SearchQuery
) -> tuple[np.ndarray, EncodedSequences]:
    """Return each window's chunk, and the windows of bounded length that pass the filters."""
    parents, windows = np.arange(chunks.size), chunks
    if query.filters:
        parents, windows = _find_seeded_windows(model, chunks, query.bias_filter)
    overlap = get_max_hit_length(model)
    indices, starts, lengths = split_with_overlap(
        windows.lengths, _WINDOW_STRIDE_FACTOR * overlap, overlap
    )
    parents, windows = (
        parents[indices],
        EncodedSequences(chunks.codes, windows.starts[indices] + starts, lengths),
    )
    if not query.filters or not windows.size:
        return parents, windows
    min_bits = model.get_statistics().compute_forward_threshold(_FORWARD_P_VALUE)
    bits = compute_local_scores(profile, windows)
    if query.bias_filter:
        indices = np.flatnonzero(bits >= min_bits - _MAX_BIAS_GAIN)
        scales = np.minimum(_FORWARD_BIAS_LENGTH / lengths[indices], 1)
        bits[indices] -= compute_bias_scores(model, windows.take(indices)) * scales
    return parents[bits >= min_bits], windows.take(bits >= min_bits)


def _compute_composition_bias(envelopes: EncodedSequences, nodes: np.ndarray) -> np.ndarray:
    """Return the bits that each domain's matches lose against its envelope's own composition."""
    compact = envelopes.compact()
    keys = (
        expand_row_indices(np.append(compact.starts, len(nodes))) * np.int64(CODE_COUNT)
        + compact.codes
    )
    counts, match_counts = (
        np.bincount(keys, weights, compact.size * CODE_COUNT).reshape(-1, CODE_COUNT)[:, :4]
        for weights in (None, nodes >= 0)
    )
    frequencies = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    odds = _BACKGROUND_SMOOTHING + (1 - _BACKGROUND_SMOOTHING) * frequencies / 0.25
    return np.maximum((match_counts * np.log2(odds)).sum(1), 0)


def find_copies(
    model: Model, chunks: EncodedSequences, query: SearchQuery, min_score: float
) -> tuple[np.ndarray, DomainPaths] | None:
    """Return the envelopes that reach `min_score`, relative to their chunks, and their paths."""
    profile, max_length = build_local_profile(model), model.get_max_length()
    parents, windows = _select_windows(model, profile, chunks, query)
    if not windows.size:
        return None
    target_lengths = np.full(windows.size, max_length)
    _, envelopes, decoding = find_domains(profile, windows, target_lengths)
    starts = np.maximum(envelopes["envelope_start"], envelopes["start"] - _ENVELOPE_MARGIN)
    ends = np.minimum(envelopes["envelope_end"], envelopes["end"] + _ENVELOPE_MARGIN)
    is_trimmed = (envelopes["end"] > envelopes["start"]) & (
        ends - starts < np.diff(decoding.offsets)
    )
    if is_trimmed.any():
        envelopes["envelope_start"][is_trimmed], envelopes["envelope_end"][is_trimmed] = (
            starts[is_trimmed],
            ends[is_trimmed],
        )
        decoding = align_envelopes(profile.to_unihit(), envelopes, windows, target_lengths)
    envelope_lengths = np.diff(decoding.offsets)
    flank_bits = np.maximum(max_length - envelope_lengths, 0) * np.log2(
        max_length / (max_length + 2)
    )
    null_bits = compute_null_bits(np.maximum(envelope_lengths, max_length))
    envelopes["bias"] = _compute_composition_bias(
        slice_envelopes(envelopes, windows), decoding.nodes
    )
    envelopes["score"] = decoding.bits + flank_bits - null_bits - envelopes["bias"]
    is_hit = (envelopes["score"] >= min_score) & (
        envelopes["end"] - envelopes["start"] >= _MIN_ALIGNMENT_LENGTH
    )
    paths = extract_domain_paths(envelopes, windows, decoding, is_hit & query.store_paths)
    envelopes = envelopes[is_hit]
    shifts = (windows.starts - chunks.starts[parents])[envelopes["target"]]
    for name in ("start", "end", "envelope_start", "envelope_end"):
        envelopes[name] += shifts
    envelopes["target"] = parents[envelopes["target"]]
    return (envelopes, paths) if len(envelopes) else None
