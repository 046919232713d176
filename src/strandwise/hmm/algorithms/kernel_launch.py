"""Running a profile over sequences: buffer allocation, kernel launch and unpacking of results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.hmm.kernels import data_layout as layout
from strandwise.hmm.kernels.expected_counts import CountOutputs, accumulate_expected_counts
from strandwise.hmm.kernels.forward_scores import compute_forward_scores, compute_viterbi_scores
from strandwise.hmm.kernels.optimal_accuracy import (
    BOUNDARIES_ONLY,
    GIVEN_PATH,
    OPTIMAL_ACCURACY,
    DecodingOutputs,
    decode_posteriors,
)
from strandwise.hmm.kernels.traceback import sample_null2_odds, trace_viterbi_paths
from strandwise.hmm.model.expected_counts import Expectation
from strandwise.hmm.model.search_profile import SearchProfile
from strandwise.parallel import require_memory
from strandwise.simd import Lanes, aligned_empty, get_current_device

_NULL2_SAMPLE_COUNT = 100


def estimate_matrix_bytes(node_count: int, sequence_length: int) -> int:
    """Return the memory that posterior decoding of a group of sequences needs."""
    lanes = Lanes(np.float32)
    vector_count = layout.count_scratch_vectors(
        node_count, sequence_length, node_count, lanes.width
    )
    return vector_count * lanes.nbytes


class _LaneGroups:
    """Sequences sorted by decreasing length into groups of one per lane, with score buffers.

    `target_lengths` configure the flanks, if the sequences are slices of longer targets.
    """

    def __init__(
        self,
        lanes: Lanes,
        profile: SearchProfile,
        sequences: EncodedSequences,
        store_matrix: bool,
        target_lengths: np.ndarray | None = None,
    ) -> None:
        self.lanes, self.profile = lanes, profile
        self.order = np.argsort(-sequences.lengths, kind="stable")
        self.padded_count = lanes.round_up(sequences.size)
        starts = self.to_lane_order(sequences.starts, np.int32)
        lengths = self.to_lane_order(sequences.lengths, np.int32)
        flank_weights = profile.compute_flank_weights(
            lengths if target_lengths is None else self.to_lane_order(target_lengths, np.int64)
        )
        max_length, node_count = int(lengths.max(initial=0)), profile.node_count
        self.targets = layout.PackedTargets(
            sequences.codes,
            starts,
            lengths,
            *flank_weights,
            self.padded_count // lanes.width,
            max_length,
        )
        row_stride = node_count if store_matrix else 0
        vector_count = layout.count_scratch_vectors(node_count, max_length, row_stride, lanes.width)
        self.scratch_size = vector_count * lanes.width
        subject = f"a matrix of {max_length:,} residues by {node_count:,} nodes"
        require_memory(4 * self.scratch_size, subject, "use shorter sequences")
        self.mantissas = np.empty(self.padded_count, np.float32)
        self.exponents = np.empty(self.padded_count, np.int32)

    def to_lane_order(self, values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        reordered = np.zeros(self.padded_count, dtype)
        reordered[: len(self.order)] = values[self.order]
        return reordered

    def to_input_order(self, values: np.ndarray) -> np.ndarray:
        reordered = np.empty_like(values[: len(self.order)])
        reordered[self.order] = values[: len(self.order)]
        return reordered

    def get_bit_scores(self) -> np.ndarray:
        """Return the scores in input order. Without a path, a score is very low but finite."""
        mantissas = np.maximum(self.mantissas.astype(float), 1e-300)
        return self.to_input_order(np.log2(mantissas) + self.exponents)

    def choose_worker_count(self) -> int:
        return get_current_device().choose_worker_count(
            self.targets.group_count, 4 * self.scratch_size
        )

    def launch_kernel(
        self,
        kernel: Callable[..., None],
        worker_count: int,
        *arguments: Any,
        outputs: Sequence[np.ndarray],
    ) -> None:
        """Run `kernel` on the current device, with `arguments` after the common ones."""
        device = get_current_device()
        scratch = device.allocate_scratch(worker_count * self.scratch_size, np.float32)
        common = self.profile.packed, self.targets, scratch, self.scratch_size
        device.launch(kernel, self.lanes, worker_count, *common, *arguments, outputs=outputs)


def score_sequences(
    profile: SearchProfile,
    sequences: EncodedSequences,
    viterbi: bool = False,
    target_lengths: np.ndarray | None = None,
) -> np.ndarray:
    """Return each sequence's Forward score, or its Viterbi score, as log odds in bits."""
    lanes = get_current_device().get_lanes(np.float32)
    groups = _LaneGroups(lanes, profile, sequences, False, target_lengths)
    kernel = compute_viterbi_scores if viterbi else compute_forward_scores
    outputs = groups.mantissas, groups.exponents
    groups.launch_kernel(kernel, groups.choose_worker_count(), *outputs, outputs=outputs)
    return groups.get_bit_scores()


def compute_expectation(
    profile: SearchProfile,
    sequences: EncodedSequences,
    weights: np.ndarray,
    min_posterior: float = 1e-8,
) -> Expectation:
    """Run Forward-Backward and sum the weighted counts of cells above `min_posterior`."""
    lanes, node_count = get_current_device().get_lanes(np.float32), profile.node_count
    groups = _LaneGroups(lanes, profile, sequences, store_matrix=True)
    worker_count, padded_node_count = groups.choose_worker_count(), node_count + lanes.width
    emissions = np.zeros((worker_count, layout.CODE_COUNT, padded_node_count), np.float32)
    transitions = np.zeros((worker_count, node_count, layout.COUNTS_PER_NODE), np.float32)
    flanks = [np.empty(groups.padded_count, np.float32) for _ in range(2)]
    arrays = emissions.ravel(), transitions.ravel(), groups.mantissas, groups.exponents, *flanks
    arguments = groups.to_lane_order(weights, np.float32), min_posterior
    outputs = CountOutputs(padded_node_count, *arrays)
    groups.launch_kernel(
        accumulate_expected_counts, worker_count, *arguments, outputs, outputs=arrays
    )
    # Each count lacks the weight of its transition. Most have the same column as that weight.
    factors = profile.packed.weights.reshape(node_count, -1).astype(float)
    factors[:, layout.INSERTED_RESIDUES] = factors[:, layout.INSERT_OPEN]
    factors[:, layout.MATCH_STEPS] = 1
    return Expectation(
        emissions.sum(0, dtype=float)[:, :node_count].T,
        transitions.sum(0, dtype=float) * factors,
        groups.get_bit_scores(),
        groups.to_input_order(np.stack(flanks, 1)) / np.maximum(weights, 1e-30)[:, None],
    )


@dataclass(frozen=True)
class PosteriorDecoding:
    """The arrays of `DecodingOutputs`, in input order, and each sequence's Forward score."""

    offsets: np.ndarray
    begins: np.ndarray
    ends: np.ndarray
    nodes: np.ndarray
    path_posteriors: np.ndarray
    node_usage: np.ndarray
    bits: np.ndarray


def decode_sequences(
    profile: SearchProfile,
    sequences: EncodedSequences,
    mode: int = OPTIMAL_ACCURACY,
    flank_penalty: float = 0.0,
    target_lengths: np.ndarray | None = None,
) -> PosteriorDecoding:
    """Run posterior decoding in a `mode` of `optimal_accuracy.py`. GIVEN_PATH uses Viterbi's."""
    lanes, has_path = Lanes(np.float32), mode != BOUNDARIES_ONLY
    groups = _LaneGroups(lanes, profile, sequences, has_path, target_lengths)
    offsets = compute_offsets(sequences.lengths)
    begins, ends = np.empty(offsets[-1], np.float32), np.empty(offsets[-1], np.float32)
    nodes = np.full(offsets[-1] * has_path, layout.UNMATCHED, np.int32)
    posteriors = np.empty(len(nodes), np.float32)
    usage = np.zeros((groups.padded_count, profile.node_count * has_path), np.float32)
    lane_offsets = groups.to_lane_order(offsets[:-1], np.int64)
    outputs = DecodingOutputs(
        lane_offsets,
        begins,
        ends,
        nodes,
        posteriors,
        usage.ravel(),
        groups.mantissas,
        groups.exponents,
    )
    scratch = aligned_empty(groups.scratch_size, np.float32)
    if mode == GIVEN_PATH:
        trace_viterbi_paths(lanes, profile.packed, groups.targets, scratch, outputs)
    decode_posteriors(lanes, profile.packed, groups.targets, scratch, mode, flank_penalty, outputs)
    usage, bits = groups.to_input_order(usage), groups.get_bit_scores()
    return PosteriorDecoding(offsets, begins, ends, nodes, posteriors, usage, bits)


def sample_excess_odds(
    profile: SearchProfile,
    regions: EncodedSequences,
    target_lengths: np.ndarray,
    excess_odds: np.ndarray,
) -> np.ndarray:
    """Return each residue's null2 odds minus 1, averaged over sampled paths through `regions`."""
    lanes, offsets = Lanes(np.float32), compute_offsets(regions.lengths)
    groups = _LaneGroups(lanes, profile, regions, True, target_lengths)
    scratch, residue_sums = aligned_empty(groups.scratch_size, np.float32), np.zeros(offsets[-1])
    sample_null2_odds(
        lanes,
        profile.packed,
        groups.targets,
        scratch,
        _NULL2_SAMPLE_COUNT,
        excess_odds.astype(np.float32).ravel(),
        groups.to_lane_order(offsets[:-1], np.int64),
        residue_sums,
        groups.mantissas,
    )
    return residue_sums / _NULL2_SAMPLE_COUNT
