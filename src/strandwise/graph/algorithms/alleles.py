"""Finds the alleles in a set of reads by recursive bisection, realigning the reads of each part."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, expand_ranges, take_rows
from strandwise.graph.algorithms.phasing import phase_reads
from strandwise.graph.algorithms.pileup import ProfiledPileup, build_corrected_pileup
from strandwise.graph.algorithms.poa import align_reads, get_ambiguity_table
from strandwise.graph.model.partial_order import AlleleCall, PartialOrderAlignment
from strandwise.graph.options import ConsensusOptions

MIN_ALLELE_FRACTION = 0.1
_MIN_LINKED_FRACTION = 0.04  # smaller groups are split off too, so that they cannot form a mosaic
_LOW_QUALITY_WEIGHT = 18  # Phred 13


class _Cluster(NamedTuple):
    """Reads that are compatible with one haplotype, and their alignment."""

    reads: np.ndarray  # indices in the whole set
    is_member: np.ndarray  # False for a read that is equally compatible with another cluster
    alignment: PartialOrderAlignment
    profiled: ProfiledPileup

    @property
    def consensus(self) -> str:
        return self.profiled.pileup.consensus.tobytes().decode()


class _AlleleFinder:
    def __init__(self, root: PartialOrderAlignment, options: ConsensusOptions) -> None:
        self.root, self.options = root, options
        self.lengths = np.diff(root.offsets)
        # Where reads are shorter than the consensus, a site's depth is below the read count.
        depth = min(len(root.steps) / len(root.consensus_path), len(self.lengths))
        self.min_linked_count = max(round(_MIN_LINKED_FRACTION * depth), 2 if depth <= 8 else 3)
        self.min_unlinked_count = max(round(MIN_ALLELE_FRACTION * depth), 3)
        # Qualities that are all low, as placeholders are, mask nothing.
        self.min_weight = 0.0
        if len(root.weights):
            self.min_weight = min(_LOW_QUALITY_WEIGHT, float(np.quantile(root.weights, 0.9)) / 2)

    def compute_min_allele_size(self, max_size: int) -> float:
        """Return the read count that an allele needs, if the largest has `max_size` reads."""
        return max(min(MIN_ALLELE_FRACTION * np.count_nonzero(self.lengths), max_size / 2), 2)

    def get_steps(self, reads: np.ndarray) -> np.ndarray:
        return expand_ranges(self.root.offsets[reads], self.lengths[reads])

    def build_cluster(
        self, reads: np.ndarray, is_member: np.ndarray, alignment: PartialOrderAlignment
    ) -> _Cluster:
        is_ambiguous = get_ambiguity_table(self.options.scoring.alphabet).take(alignment.residues)
        is_masked = is_ambiguous.take(alignment.steps)
        if len(alignment.weights):
            is_masked |= alignment.weights < self.min_weight
        pileup = build_corrected_pileup(alignment, is_masked, self.options.free_ends)
        return _Cluster(reads, is_member, alignment, pileup)

    def realign_reads(self, reads: np.ndarray, is_member: np.ndarray) -> _Cluster:
        """Align `reads` on their own, on the strands that they have in the root alignment."""
        root = self.root
        sequences = take_rows(RaggedArray(root.residues.take(root.steps), root.offsets), reads)
        weights = root.weights[self.get_steps(reads)] if len(root.weights) else root.weights
        alignment = align_reads(sequences, weights, replace(self.options, strand_count=1))
        return self.build_cluster(reads, is_member, alignment)

    def split_components(self, cluster: _Cluster) -> list[_Cluster]:
        """Separate groups of reads that are unrelated, unless one group has nearly all reads."""
        components = cluster.alignment.components
        if not components.any():
            return []
        sizes = np.bincount(components[cluster.is_member])
        if sizes.max() >= (1 - MIN_ALLELE_FRACTION) * sizes.sum():
            return []
        min_size = self.compute_min_allele_size(sizes.max())
        masks = (components == label for label in np.flatnonzero(sizes >= min_size))
        return [self.realign_reads(cluster.reads[mask], cluster.is_member[mask]) for mask in masks]

    def split_haplotypes(self, cluster: _Cluster) -> list[_Cluster]:
        reads = cluster.reads
        if np.count_nonzero(cluster.is_member) < 2 * self.min_linked_count:
            return []
        min_counts = self.min_linked_count, self.min_unlinked_count
        haplotypes = phase_reads(
            cluster.profiled, self.root.is_reverse[reads], self.options.scoring, *min_counts
        )
        if haplotypes is None:
            return []
        memberships = {side: cluster.is_member & (haplotypes == side) for side in (-1, 1)}
        if min(map(np.count_nonzero, memberships.values())) < self.min_linked_count:
            return []
        return [
            self.realign_reads(reads[haplotypes != -side], is_member[haplotypes != -side])
            for side, is_member in memberships.items()
        ]

    def find_leaves(self, cluster: _Cluster) -> Iterator[_Cluster]:
        stack = [cluster]
        while stack:
            cluster = stack.pop()
            children = self.split_components(cluster) or self.split_haplotypes(cluster)
            stack += children
            if not children:
                yield cluster

    def project_path(self, cluster: _Cluster) -> np.ndarray:
        """Map the cluster's consensus to ascending nodes of the root graph, or -1 where it cannot.

        Each node maps to the deepest root node that one of its residues is in.
        """
        root_nodes = self.root.steps[self.get_steps(cluster.reads)]
        keys = np.zeros(len(cluster.alignment.residues), np.int64)
        depths = np.bincount(root_nodes)
        np.maximum.at(keys, cluster.alignment.steps, depths.take(root_nodes) << 32 | root_nodes)
        nodes = np.where(
            cluster.profiled.nodes < 0, -1, keys[cluster.profiled.nodes].astype(np.int32)
        )
        return np.where(nodes > np.maximum.accumulate(np.r_[-1, nodes[:-1]]), nodes, -1)


def call_alleles(root: PartialOrderAlignment, options: ConsensusOptions) -> list[AlleleCall]:
    """Return the alleles of the reads in `root`, by descending read count.

    A read that fits several alleles is assigned to the first of them. If there are several
    alleles, a read that is empty, unrelated, or in too small a group is assigned to none.
    """
    all_reads = np.arange(len(root.is_reverse))
    if options.merge_alleles:
        return [AlleleCall(root.consensus, root.consensus_path, all_reads)]
    finder = _AlleleFinder(root, options)
    clusters_by_sequence: dict[str, list[_Cluster]] = {}
    for cluster in finder.find_leaves(finder.build_cluster(all_reads, finder.lengths > 0, root)):
        if cluster.alignment is root:
            return [AlleleCall(cluster.consensus, cluster.profiled.nodes, all_reads)]
        clusters_by_sequence.setdefault(cluster.consensus, []).append(cluster)
    members = {
        sequence: np.concatenate([cluster.reads[cluster.is_member] for cluster in clusters])
        for sequence, clusters in clusters_by_sequence.items()
    }
    sequences = sorted(members, key=lambda x: (-len(members[x]), members[x].min()))
    min_size = finder.compute_min_allele_size(len(members[sequences[0]]))
    sequences = [sequence for sequence in sequences if len(members[sequence]) >= min_size]
    allele_indices = np.full(len(all_reads), -1 if len(sequences) > 1 else 0)
    for index, sequence in reversed(list(enumerate(sequences))):
        for cluster in clusters_by_sequence[sequence]:
            allele_indices[cluster.reads[finder.lengths[cluster.reads] > 0]] = index
    calls = [
        AlleleCall(
            sequence,
            finder.project_path(clusters_by_sequence[sequence][0]),
            np.flatnonzero(allele_indices == index),
        )
        for index, sequence in enumerate(sequences)
    ]
    return sorted(calls, key=lambda call: -len(call.reads))
