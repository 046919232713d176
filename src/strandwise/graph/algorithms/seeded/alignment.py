"""The seeded method: chains of anchors give the origins of X-drop extensions.

An extension first runs from a late anchor of a chain to the best end, then back from that end
through the whole read. It is not constrained by the anchors, so it follows cycles and inversions.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from strandwise.alignment.modes import LOCAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.algorithms.mapping_quality import compute_mapping_qualities
from strandwise.graph.algorithms.null_model import NullModel
from strandwise.graph.algorithms.seeded.minimizer_index import find_anchors
from strandwise.graph.algorithms.xdrop_extension import (
    compute_default_xdrop,
    create_extension_tasks,
    extend_backward,
    extend_forward,
)
from strandwise.graph.kernels.alignment_merging import merge_intersecting_hits
from strandwise.graph.kernels.anchors import AnchorTable
from strandwise.graph.kernels.chaining import (
    ANCHOR_TOLERANCE,
    SEED_SIZE,
    ChainState,
    remove_covered_anchors,
    select_seeds,
)
from strandwise.graph.kernels.hits import (
    HitBatch,
    assign_primary_hits,
    concatenate_hits,
    mark_missed_anchors,
    reverse_operations,
)
from strandwise.graph.kernels.minimizer_index import MinimizerIndex
from strandwise.graph.kernels.minimizers import KMER_LENGTH
from strandwise.graph.kernels.xdrop_extension import WIDENING_FACTOR, ExtensionTasks
from strandwise.graph.kernels.xdrop_strip import ROWS_PER_STRIP
from strandwise.graph.model.kernel_scoring import (
    MAX_MAPPING_QUALITY,
    QUALITY_PER_MISMATCH,
    AlignmentScheme,
)
from strandwise.graph.model.linearized_graph import LinearizedGraph
from strandwise.simd import Lanes

# Rounds of chain selection that find no new part of a read. A long read gets more.
BASE_ROUND_COUNT, BASES_PER_EXTRA_ROUND = 4, 10_000
# Secondary chains to extend in each round: about SECONDARY_BASE_BUDGET bases of them.
MIN_SECONDARIES, MAX_SECONDARIES, SECONDARY_BASE_BUDGET = 2, 8, 4000
MAX_BRIDGE_CELLS = 2 * 10**8
MAX_GAP_OVERESTIMATE = 2


def _rank_hits(hits: HitBatch) -> tuple[HitBatch, np.ndarray]:
    """Sort by read and descending score. Also returns the index of each hit's primary hit."""
    rows = hits.rows
    hits = hits.take(np.lexsort((rows["operation_start"], -rows["score"], rows["read"])))
    primaries = np.empty(len(rows), np.int64)
    assign_primary_hits(hits.rows, primaries)
    return hits, primaries


def _create_chain_state(reads: EncodedSequences) -> ChainState:
    return ChainState(
        np.zeros(len(reads.codes), bool),
        np.zeros(len(reads.codes), np.int32),
        *np.zeros((2, len(reads.lengths)), np.int64),
    )


def _compute_quality_caps(anchors: AnchorTable, state: ChainState) -> np.ndarray:
    """Where loci were left unexplored, limit mapping quality by the best chain's score margin."""
    margins = state.best_scores - state.untried_scores - KMER_LENGTH * anchors.is_truncated
    caps = (margins * QUALITY_PER_MISMATCH // KMER_LENGTH).clip(0)
    return np.where(anchors.is_truncated | (state.untried_scores > 0), caps, MAX_MAPPING_QUALITY)


@dataclass(frozen=True)
class SeededAligner:
    """Finds alignments to one graph under one scheme by seeding, chaining and extension."""

    graph: LinearizedGraph
    index: MinimizerIndex
    scheme: AlignmentScheme
    null_model: NullModel

    def align_reads(self, reads: EncodedSequences, min_scores: np.ndarray) -> HitBatch:
        """Return each read's best hit if it reaches `min_scores`, and other significant parts."""
        scheme, anchors = self.scheme, find_anchors(self.index, reads)
        state = _create_chain_state(reads)
        thresholds = self.null_model.distribution.compute_thresholds(reads.lengths)
        thresholds = np.maximum(min_scores, thresholds)
        hits, _ = _rank_hits(self._extend_chains(reads, anchors, state, thresholds))
        hits, primaries = _rank_hits(self._merge_hits(reads, hits))
        is_part = primaries == np.arange(len(primaries))
        is_part &= hits.rows["score"] >= thresholds[hits.rows["read"]]
        if len((bridges := self._bridge_gaps(reads, hits.take(is_part))).rows):
            hits, primaries = _rank_hits(concatenate_hits([hits, bridges]))

        rows, read_indices = hits.rows, hits.rows["read"]
        null_scores = self.null_model.assess_hits(scheme, reads, hits)
        rows["mapping_quality"] = np.minimum(
            compute_mapping_qualities(scheme, hits, primaries, null_scores),
            _compute_quality_caps(anchors, state)[read_indices],
        )
        rows["is_optimal"] = rows["score"] == reads.lengths[read_indices] * scheme.max_residue_score
        is_best = np.diff(read_indices, prepend=-1) > 0
        required = np.where(is_best, min_scores[read_indices], thresholds[read_indices])
        return hits.take((rows["score"] >= required) & (primaries == np.arange(len(rows))))

    def extend_best_chains(self, reads: EncodedSequences) -> HitBatch:
        """Return the alignments from each read's best chain alone, without mapping qualities."""
        anchors, count = find_anchors(self.index, reads), len(reads.lengths)
        seeds = np.empty((count, SEED_SIZE), np.int64)
        seed_count = select_seeds(
            Lanes(np.int32),
            reads,
            np.arange(count),
            anchors,
            _create_chain_state(reads),
            False,
            np.ones(count, np.int64),
            np.empty((5, anchors.counts.max() + 1), np.int64),
            seeds,
        )
        if not seed_count:
            return concatenate_hits([])
        seed_reads, positions, columns, _ = seeds[:seed_count].T.copy()
        hits = self._extend_seeds(reads.take(seed_reads), positions, columns)
        hits.rows["read"] = seed_reads[hits.rows["read"]]
        return hits.take(hits.is_aligned)

    def _create_tasks(
        self, starts: np.ndarray, lengths: np.ndarray, columns: np.ndarray
    ) -> ExtensionTasks:
        nodes = self.graph.find_nodes(columns)
        return create_extension_tasks(self.scheme, starts, lengths, nodes, columns, columns + 1)

    def _extend_prefixes(
        self, reads: EncodedSequences, indices: np.ndarray, ends: np.ndarray, columns: np.ndarray
    ) -> HitBatch:
        """Align the first `ends` residues of the reads at `indices` backwards from `columns`."""
        tasks = self._create_tasks(reads.starts[indices], ends, columns)
        hits = extend_backward(self.graph, self.scheme, reads.codes, tasks)
        hits.rows["read"] = indices
        return hits

    def _extend_seeds(
        self, reads: EncodedSequences, positions: np.ndarray, columns: np.ndarray
    ) -> HitBatch:
        """Align each read from one anchor.

        If the backward extension from the end misses the anchor, an alignment that is forced
        through the anchor is returned as well.
        """
        indices, is_local = np.arange(len(positions)), self.scheme.mode == LOCAL
        tasks = self._create_tasks(reads.starts + positions, reads.lengths - positions, columns)
        suffixes = extend_forward(self.graph.arrays, self.scheme, reads.codes, tasks)
        is_aligned, last_columns = suffixes.is_aligned, columns.copy()
        last_columns[is_aligned] = suffixes.take(is_aligned).get_first_columns()
        fallback_lengths = 1 if is_local else tasks.length
        ends = positions + np.where(is_aligned, suffixes.rows["end"], fallback_lengths)
        hits = self._extend_prefixes(reads, indices, ends, last_columns)
        is_missed = np.empty(len(positions), bool)
        mark_missed_anchors(hits, positions, columns, ANCHOR_TOLERANCE, is_missed)
        if not is_local or not is_missed.any():
            return hits
        rows = suffixes.rows
        rows["read"], rows["start"], rows["end"] = indices, positions, ends
        reverse_operations(suffixes)
        prefixes = self._extend_prefixes(
            reads, indices[is_missed], positions[is_missed] + 1, columns[is_missed]
        )
        halves = concatenate_hits([prefixes, suffixes.take(is_missed)])
        halves = halves.take(np.argsort(halves.rows["read"], kind="stable"))
        return concatenate_hits([hits, self._merge_hits(reads, halves)])

    def _extend_chains(
        self,
        reads: EncodedSequences,
        anchors: AnchorTable,
        state: ChainState,
        thresholds: np.ndarray,
    ) -> HitBatch:
        """Extend each read's best primary chain, then its secondary chains, and repeat."""
        lanes, lengths = Lanes(np.int32), reads.lengths
        chain_scratch = np.empty((5, anchors.counts.max() + 1), np.int64)
        column_scratch = np.empty(lengths.max() + 1, np.int64)
        secondary_quotas = (SECONDARY_BASE_BUDGET // lengths).clip(MIN_SECONDARIES, MAX_SECONDARIES)
        round_limits = BASE_ROUND_COUNT + lengths // BASES_PER_EXTRA_ROUND
        active, batches = np.flatnonzero(anchors.counts), []
        for step in itertools.count():
            secondary = step % 2 == 1
            quotas = secondary_quotas if secondary else np.ones(len(lengths), np.int64)
            seeds = np.empty((quotas[active].sum(), SEED_SIZE), np.int64)
            seed_count = select_seeds(
                lanes, reads, active, anchors, state, secondary, quotas, chain_scratch, seeds
            )
            seed_reads, positions, columns, chain_scores = seeds[:seed_count].T.copy()
            if seed_count:
                hits = self._extend_seeds(reads.take(seed_reads), positions, columns)
                batches.append(hits := hits.take(hits.is_aligned))
                rows, hit_chain_scores = hits.rows, chain_scores[hits.rows["read"]]
                rows["read"] = seed_reads[rows["read"]]
                if step and not secondary:
                    middles = reads.starts[rows["read"]] + (rows["start"] + rows["end"]) // 2
                    is_new_part = state.primary_scores[middles] == 0
                    is_new_part &= rows["score"] >= thresholds[rows["read"]]
                    round_limits[rows["read"][is_new_part]] += 1
                remove_covered_anchors(
                    lanes, reads, hits, hit_chain_scores, anchors, state, column_scratch
                )
            if not secondary:
                active = seed_reads[step // 2 < round_limits[seed_reads]]
            if not len(active):
                break
        return concatenate_hits(batches)

    def _merge_hits(self, reads: EncodedSequences, hits: HitBatch) -> HitBatch:
        """Merge the hits of a read that share a cell. `hits` are sorted by read."""
        if np.diff(hits.rows["read"]).all():
            return hits
        scorer = self.scheme.build_operation_scorer(self.graph.arrays.codes)
        operation_count = capacity = len(hits.operations)
        while True:
            capacity *= 4
            merged = HitBatch(hits.rows.copy(), np.empty(capacity, np.int64))
            merged.operations[:operation_count] = hits.operations
            keep = np.ones(len(hits.rows), bool)
            end = merge_intersecting_hits(scorer, reads, merged, operation_count, keep)
            if end >= 0:
                return HitBatch(merged.rows[keep], merged.operations[:end])

    def _get_coordinates(self, columns: np.ndarray) -> np.ndarray:
        nodes = self.graph.find_nodes(columns)
        return self.index.node_coordinates[nodes] + columns - self.index.node_starts[nodes]

    def _bridge_gaps(self, reads: EncodedSequences, parts: HitBatch) -> HitBatch:
        """Realign across the gaps between colinear parts of a read, with an X that spans them."""
        scheme = self.scheme
        parts = parts.take(np.lexsort((parts.rows["start"], parts.rows["read"])))
        left, right = parts.rows[:-1], parts.rows[1:]
        last_columns = parts.get_last_columns()
        read_gaps = right["start"] - left["end"]
        graph_gaps = self._get_coordinates(parts.get_first_columns()[1:])
        graph_gaps -= self._get_coordinates(last_columns[:-1])
        gap_costs = scheme.compute_gap_cost(np.abs(read_gaps - graph_gaps))
        is_joinable = left["read"] == right["read"]
        # Coordinates follow the longest branches, so they can overestimate a deletion.
        max_costs = np.minimum(left["score"], right["score"])
        is_joinable &= gap_costs < MAX_GAP_OVERESTIMATE * max_costs
        # There is one task for each run of joinable gaps, from the end of its last part.
        first_gaps = np.flatnonzero(is_joinable & ~np.append(False, is_joinable[:-1]))
        last_gaps = np.flatnonzero(is_joinable & ~np.append(is_joinable[1:], False))
        if not len(first_gaps):
            return concatenate_hits([])
        xdrops = np.minimum(gap_costs, max_costs) + np.abs(read_gaps) * scheme.mismatch_cost // 4
        xdrops += WIDENING_FACTOR * compute_default_xdrop(scheme)
        recovery_rows = xdrops // max(scheme.max_residue_score, 1)
        wide_starts = (np.minimum(left["end"], right["start"]) - recovery_rows)[first_gaps]
        wide_ends = np.maximum(left["end"], right["start"])[last_gaps] + 2 * ROWS_PER_STRIP
        xdrops = np.maximum.reduceat(xdrops * is_joinable, first_gaps)
        keep = (wide_ends - wide_starts) * (
            xdrops // scheme.costs.gap_extends[-1]
        ) <= MAX_BRIDGE_CELLS
        last_parts = last_gaps[keep] + 1
        last_rows = parts.rows[last_parts]
        tasks = self._create_tasks(
            reads.starts[last_rows["read"]], last_rows["end"], last_columns[last_parts]
        )
        tasks.wide_start[:], tasks.wide_end[:] = wide_starts[keep], wide_ends[keep]
        tasks.wide_xdrop[:] = xdrops[keep]
        hits = extend_backward(self.graph, scheme, reads.codes, tasks)
        hits.rows["read"] = last_rows["read"]
        return hits.take(hits.rows["score"] > last_rows["score"])
