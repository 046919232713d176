"""State paths for multiple alignment. Of several domains in a sequence, the best is aligned."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import sum_rows
from strandwise.hmm.algorithms.kernel_launch import (
    decode_sequences,
    estimate_matrix_bytes,
    score_sequences,
)
from strandwise.hmm.kernels.optimal_accuracy import BOUNDARIES_ONLY, GIVEN_PATH, OPTIMAL_ACCURACY
from strandwise.hmm.model.search_profile import SearchProfile
from strandwise.hmm.model.state_paths import StatePaths, encode_posteriors
from strandwise.parallel import check_cancelled

_SHARD_CELLS = 1 << 23  # enough to amortize the Python overhead of a kernel launch
# Expected matches over the matches on the path, above which a sequence has a second domain.
_SECOND_DOMAIN_RATIO = 1.4


class DecodingSettings(NamedTuple):
    """A glocal profile, and whether to take the Viterbi path instead of the most accurate one."""

    profile: SearchProfile
    viterbi: bool = False


def iter_decoding_shards(sequences: EncodedSequences, node_count: int) -> Iterator[np.ndarray]:
    """Yield the indices of each decoding task, which fill whole groups of lanes."""
    return sequences.iter_shards(64 * min(1 + _SHARD_CELLS // (64 * node_count * node_count), 16))


def _get_max_untrimmed_length(node_count: int) -> int:
    """Return the length above which a sequence is trimmed to a domain, to bound its matrix."""
    return 3 * node_count + 500


def estimate_decoding_bytes(node_count: int, sequences: EncodedSequences) -> int:
    """Return the memory that one thread needs to decode or to train on `sequences`."""
    max_length = min(int(sequences.lengths.max()), _get_max_untrimmed_length(node_count))
    return estimate_matrix_bytes(node_count, max_length)


def _find_best_domains(profile: SearchProfile, sequences: EncodedSequences) -> EncodedSequences:
    """Return the highest-scoring domain of each sequence with a margin, using linear memory."""
    compact, node_count = sequences.compact(), profile.node_count
    decoding = decode_sequences(profile, compact, BOUNDARIES_ONLY)
    starts, lengths, margin = (
        sequences.starts.copy(),
        sequences.lengths.copy(),
        node_count // 2 + 10,
    )
    for index, length in enumerate(sequences.lengths.tolist()):
        residues = slice(decoding.offsets[index], decoding.offsets[index + 1])
        begun = decoding.begins[residues].cumsum(dtype=float)
        ended = decoding.ends[residues].cumsum(dtype=float)
        medians = np.arange(max(1, round(begun[-1]))) + 0.5
        domain_starts = np.minimum(np.searchsorted(begun, medians), length - 1)
        domain_ends = np.clip(np.searchsorted(ended, medians) + 1, domain_starts + 1, length)
        midpoints = (domain_ends[:-1] + domain_starts[1:]) // 2
        domain_starts = np.maximum(domain_starts - margin, np.append(0, midpoints))
        domain_ends = np.minimum(domain_ends + margin, np.append(midpoints, length))
        domain_lengths = np.clip(
            domain_ends - domain_starts, 0, _get_max_untrimmed_length(node_count)
        )
        domains = EncodedSequences(compact.get_sequence(index), domain_starts, domain_lengths)
        best = score_sequences(profile, domains).argmax()
        starts[index], lengths[index] = starts[index] + domain_starts[best], domain_lengths[best]
    return EncodedSequences(sequences.codes, starts, lengths)


def trim_to_best_domain(
    profile: SearchProfile, sequences: EncodedSequences, indices: np.ndarray | None = None
) -> EncodedSequences:
    """Trim the sequences at `indices`, by default the very long ones, to their best domains."""
    if indices is None:
        indices = np.flatnonzero(sequences.lengths > _get_max_untrimmed_length(profile.node_count))
    if not len(indices):
        return sequences
    domains = _find_best_domains(profile, sequences.take(indices))
    starts, lengths = sequences.starts.copy(), sequences.lengths.copy()
    starts[indices], lengths[indices] = domains.starts, domains.lengths
    return EncodedSequences(sequences.codes, starts, lengths)


def decode_shard(settings: DecodingSettings, sequences: EncodedSequences) -> StatePaths:
    """Return the paths of one task's compact sequences."""
    profile, viterbi = settings
    trimmed = trim_to_best_domain(profile, sequences)
    decoding = decode_sequences(profile, trimmed)
    bits = decoding.bits
    path_matches = sum_rows(decoding.path_posteriors * (decoding.nodes >= 0), decoding.offsets)
    has_second_domain = sum_rows(decoding.begins, decoding.offsets) > 1.5
    has_second_domain &= decoding.node_usage.sum(1) > _SECOND_DOMAIN_RATIO * path_matches
    if viterbi or has_second_domain.any():
        trimmed = trim_to_best_domain(profile, trimmed, np.flatnonzero(has_second_domain))
        decoding = decode_sequences(profile, trimmed, GIVEN_PATH if viterbi else OPTIMAL_ACCURACY)
    trimmed_paths = StatePaths(decoding.nodes, encode_posteriors(decoding.path_posteriors), bits)
    paths = StatePaths.create_unmatched(sequences)
    paths.update(trimmed, np.arange(trimmed.size), trimmed_paths)
    return paths


def decode_paths(settings: DecodingSettings, sequences: EncodedSequences) -> StatePaths:
    """Return the paths of any number of compact sequences, computed on this thread."""
    paths = StatePaths.create_unmatched(sequences)
    for shard in iter_decoding_shards(sequences, settings.profile.node_count):
        check_cancelled()
        paths.update(sequences, shard, decode_shard(settings, sequences.take(shard).compact()))
    return paths
