"""Builds the pileup of a set of reads, and corrects the consensus from it."""

from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.poa import indel_profile, repeat_polishing
from strandwise.graph.kernels.poa.indel_profile import (
    IndelProfile,
)
from strandwise.graph.kernels.poa.pileup import INSERTED, MAX_REALIGNED_LENGTH, Pileup, build_pileup
from strandwise.graph.kernels.poa.tandem_repeats import KMER_TABLE_SIZE, mark_tandem_repeats
from strandwise.graph.model.partial_order import PartialOrderAlignment


class ProfiledPileup(NamedTuple):
    """A pileup with its indel profile."""

    pileup: Pileup
    nodes: np.ndarray  # [position]: the node of the graph, or -1 for a corrected residue
    profile: IndelProfile
    intervals: np.ndarray  # [position]


def _profile_consensus(
    alignment: PartialOrderAlignment,
    consensus: np.ndarray,
    nodes: np.ndarray,
    is_masked: np.ndarray,
    free_ends: bool,
) -> ProfiledPileup:
    reads, length = alignment.aligned_reads, len(consensus)
    repeat_counts = np.zeros(length + 1, np.int32)
    mark_tandem_repeats(consensus, np.zeros((KMER_TABLE_SIZE, 2), np.int64), repeat_counts)
    residues, positions = reads.residues.take(reads.steps), np.empty(len(reads.steps), np.int32)
    pileup = Pileup(consensus, repeat_counts, residues, positions, is_masked, reads.offsets)
    costs = np.empty(3 * (MAX_REALIGNED_LENGTH + 1) ** 2, np.int16)
    column_positions = np.full(reads.columns[-1] + 1, INSERTED, np.int32)
    build_pileup(reads, nodes, free_ends, column_positions, costs, pileup)

    starts, intervals = np.empty(length + 1, np.int64), np.empty(length, np.int64)
    counters = np.zeros((2, length + 1), np.int64)
    interval_count = indel_profile.choose_intervals(pileup, counters, starts, intervals)
    profile = IndelProfile(
        starts=starts[: interval_count + 1],
        homopolymer_loads=np.zeros(interval_count, np.int64),
        differences=np.zeros((2, interval_count, len(reads.offsets) - 1), np.int32),
        event_counts=np.zeros((interval_count, 2, 2), np.int64),
        depths=np.zeros(interval_count, np.int64),
    )
    indel_profile.measure_indels(pileup, intervals, free_ends, profile)
    return ProfiledPileup(pileup, nodes, profile, intervals)


def _vote_by_quality(pileup: Pileup, weights: np.ndarray) -> np.ndarray:
    """Return the consensus with, at each position, the residue of the greatest total weight."""
    steps, length = np.flatnonzero(pileup.positions != INSERTED), len(pileup.consensus)
    residues = np.flatnonzero(np.bincount(pileup.residues))
    keys = residues.searchsorted(np.arange(256)).take(pileup.residues[steps])
    keys += len(residues) * pileup.positions[steps].astype(np.int64)
    totals = 2 * np.bincount(keys, weights[steps], length * len(residues)).reshape(length, -1)
    totals[np.arange(length), residues.searchsorted(pileup.consensus)] += 1  # breaks ties
    return residues[totals.argmax(axis=1)].astype(np.uint8)


def build_corrected_pileup(
    alignment: PartialOrderAlignment, is_masked: np.ndarray, free_ends: bool
) -> ProfiledPileup:
    """Correct substitutions by quality and repeats by copy number, and return the final pileup.

    `is_masked` marks the steps that are ambiguous or of low quality.
    """
    nodes = alignment.consensus_path
    consensus = alignment.residues[nodes]
    state = _profile_consensus(alignment, consensus, nodes, is_masked, free_ends)
    is_changed = False
    if len(alignment.weights):
        consensus = _vote_by_quality(state.pileup, alignment.weights)
        is_substituted = consensus != state.pileup.consensus
        nodes, is_changed = np.where(is_substituted, -1, nodes), bool(is_substituted.any())
    workspace = repeat_polishing.RepeatWorkspace(
        np.empty(repeat_polishing.MAX_CANDIDATE_LENGTH, np.uint8),
        np.empty((2, repeat_polishing.FRONT_SIZE), np.int32),
        np.empty(len(alignment.is_reverse), np.int64),
        np.empty((repeat_polishing.NEIGHBORHOOD_SIZE, len(alignment.is_reverse)), np.int64),
    )
    corrections = np.empty((len(state.profile.depths), 3), np.int64)
    count = repeat_polishing.find_repeat_corrections(
        state.pileup, state.profile, workspace, corrections
    )
    for start, period, change in corrections[:count][::-1].tolist():
        inserted = np.tile(consensus[start : start + period], max(change, 0))
        stop = start + period * max(-change, 0)
        consensus = np.r_[consensus[:start], inserted, consensus[stop:]]
        nodes = np.r_[nodes[:start], np.full(len(inserted), -1, nodes.dtype), nodes[stop:]]
    return (
        _profile_consensus(alignment, consensus, nodes, is_masked, free_ends)
        if count or is_changed
        else state
    )
