"""A lossless k-mer filter for the blocks of the score pass (the pigeonhole principle).

An alignment that loses little score against a perfect match can break only a few of the read's
disjoint k-mers. So of enough of them, one matches a walk exactly, and the whole alignment lies near
it. The index therefore holds the k-mers of every walk, not only those of the haplotypes.

A k-mer that no walk has is broken in every alignment, which bounds the score of the rest of a read,
as in the seed heuristic of A* aligners.
"""

import math

import numpy as np

from strandwise.alignment.modes import LOCAL
from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets, expand_ranges, expand_row_indices
from strandwise.graph.algorithms.exact.block_schedule import BlockSchedule
from strandwise.graph.kernels.graph_arrays import GraphArrays
from strandwise.graph.kernels.minimizers import AMBIGUOUS_BASE
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.graph.model.linearized_graph import build_adjacency

FILTER_KMER_LENGTH = 12
MAX_FILTER_COLUMNS = 2_500_000
MAX_FILTERED_READ_LENGTH = 500
MAX_WALKS_PER_COLUMN, MIN_WALK_LIMIT = 8, 10**6  # a denser graph is not indexed
MAX_WILDCARDS = 4  # ambiguous bases that are expanded in one k-mer
_DISTANCE_STEP = 128  # neighborhoods are cached for multiples of this many columns


def _follow_edges(graph: GraphArrays, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each edge that leaves one of `nodes`, its index into `nodes` and its target."""
    starts = graph.successor_offsets[nodes]
    degrees = graph.successor_offsets[nodes + 1] - starts
    indices = expand_row_indices(compute_offsets(degrees))
    return indices, graph.successors[expand_ranges(starts, degrees)]


def _compute_breaking_cost(scheme: AlignmentScheme, code_bases: np.ndarray) -> float:
    """Return the minimum score lost for each k-mer that edits or whole clipping break."""
    costs, is_base = scheme.costs, code_bases < AMBIGUOUS_BASE
    is_mismatch = is_base & is_base[:, None] & (code_bases != code_bases[:, None])
    return min(
        costs.max_residue_score - int(scheme.scoring.matrix[is_mismatch].max()),
        costs.gap_opens[0],
        (costs.gap_opens[0] + costs.gap_extends[-1]) / 2 + costs.max_residue_score,  # spans two
        FILTER_KMER_LENGTH * costs.max_residue_score / 2,
    )


class BlockFilter:
    """The blocks in which each k-mer of any walk starts.

    Args:
        schedule: The graph and its blocks.
        scoring: The scores of the alignments to filter.
        code_bases: The base, 0 to 3 or AMBIGUOUS_BASE, of each residue code.
        excluded_nodes: Nodes whose walks are too many to index. The blocks in which such walks
            start are candidates for every read.
    """

    def __init__(
        self,
        schedule: BlockSchedule,
        scoring: Scoring,
        code_bases: np.ndarray,
        excluded_nodes: np.ndarray,
    ) -> None:
        self._graph, self._code_bases = schedule.graph, code_bases
        self._scheme = AlignmentScheme(scoring, LOCAL)
        self._breaking_cost = _compute_breaking_cost(self._scheme, code_bases)
        self._node_blocks = expand_row_indices(schedule.arrays.block_starts)
        self._is_unindexed = np.zeros(len(schedule.arrays.block_starts) - 1, bool)
        self._neighborhoods: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._entries = self._index_walks(excluded_nodes)  # sorted: k-mer << 32 | block

    def _count_tolerated_wildcards(self) -> float:
        """Return how many ambiguous bases a k-mer can align to for less than the breaking cost."""
        is_base, scheme = self._code_bases < AMBIGUOUS_BASE, self._scheme
        scores = scheme.scoring.matrix[np.ix_(is_base, ~is_base)]
        loss = scheme.max_residue_score - int(scores.max())
        return math.ceil(self._breaking_cost / loss) - 1 if loss > 0 else math.inf

    def _index_walks(self, excluded_nodes: np.ndarray) -> np.ndarray:
        graph, max_wildcards = self._graph, self._count_tolerated_wildcards()
        column_nodes, bases = expand_row_indices(graph.starts), self._code_bases[graph.codes]
        is_excluded = np.isin(column_nodes, excluded_nodes)
        if max_wildcards > MAX_WILDCARDS:
            is_excluded |= bases == AMBIGUOUS_BASE
        ends_node = np.append(np.diff(column_nodes) > 0, True)
        columns, keys = np.arange(len(bases)), self._node_blocks[column_nodes].astype(np.int64)
        wildcard_counts = np.zeros(len(bases), np.int8)
        for position in range(FILTER_KMER_LENGTH):
            if position:
                inner, last = (
                    np.flatnonzero(~ends_node[columns]),
                    np.flatnonzero(ends_node[columns]),
                )
                indices, nodes = _follow_edges(graph, column_nodes[columns[last]])
                parents = np.append(inner, last[indices])
                columns = np.append(columns[inner] + 1, graph.starts[nodes])
                keys, wildcard_counts = keys[parents], wildcard_counts[parents]
            if len(keys) > MAX_WALKS_PER_COLUMN * len(bases) + MIN_WALK_LIMIT:
                self._is_unindexed[:] = True
                return np.zeros(0, np.int64)
            self._is_unindexed[keys[is_excluded[columns]] & 0xFFFFFFFF] = True
            is_wildcard = bases[columns] == AMBIGUOUS_BASE
            wildcard_counts += is_wildcard
            keep = ~is_excluded[columns] & (wildcard_counts <= max_wildcards)
            known, wildcards = (
                np.flatnonzero(keep & ~is_wildcard),
                np.flatnonzero(keep & is_wildcard),
            )
            parents = np.append(known, np.repeat(wildcards, 4))
            next_bases = np.append(bases[columns[known]], np.tile(np.arange(4), len(wildcards)))
            columns, wildcard_counts = columns[parents], wildcard_counts[parents]
            keys = keys[parents] | next_bases << 32 + 2 * position
        keys.sort()
        return keys[np.diff(keys, prepend=-1) > 0]

    def _find_neighborhoods(self, distance: int) -> tuple[np.ndarray, np.ndarray]:
        """Return as CSR the blocks within `distance` columns before or after each block."""
        graph, node_blocks = self._graph, self._node_blocks
        lengths, block_count = np.diff(graph.starts), len(self._is_unindexed)
        sources, nodes = expand_row_indices(graph.successor_offsets), graph.successors
        is_crossing = node_blocks[sources] != node_blocks[nodes]
        origins, nodes = node_blocks[sources[is_crossing]].astype(np.int64), nodes[is_crossing]
        distances, pairs = (
            np.zeros(len(nodes), np.int64),
            [np.arange(block_count) * (1 + (1 << 32))],
        )
        while len(nodes):  # breadth-first, keeping the shortest walk from each block to each node
            pairs.append(np.unique(origins << 32 | node_blocks[nodes]))
            order = np.argsort(distances, kind="stable")
            order = order[np.unique((origins << 32 | nodes)[order], return_index=True)[1]]
            order = order[distances[order] + lengths[nodes[order]] <= distance]
            indices, successors = _follow_edges(graph, nodes[order])
            parents = order[indices]
            origins, distances = origins[parents], distances[parents] + lengths[nodes[parents]]
            nodes = successors
        keys = np.unique(np.concatenate(pairs))
        ends = keys >> 32, keys & 0xFFFFFFFF
        return build_adjacency(block_count, np.concatenate(ends), np.concatenate(ends[::-1]))

    def _find_kmer_entries(
        self, codes: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the first entry, entry count and unambiguity of the k-mers at `starts`."""
        offsets = np.arange(FILTER_KMER_LENGTH)
        bases = self._code_bases[codes.take(starts[..., None] + offsets, mode="clip")]
        keys = (bases & 3).astype(np.int64) @ (1 << 32 + 2 * offsets)
        firsts, ends = np.searchsorted(self._entries, [keys, keys + (1 << 32)])
        return firsts, ends - firsts, bases.max(axis=-1) < AMBIGUOUS_BASE

    def bound_remaining_losses(self, reads: EncodedSequences) -> np.ndarray:
        """Return, parallel to `reads.codes`, a bound on the score that a read's suffix loses."""
        losses = np.zeros(len(reads.codes), np.int64)
        if self._is_unindexed.any() or self._breaking_cost <= 0:
            return losses
        kmer_counts = reads.lengths // FILTER_KMER_LENGTH
        ranks = expand_ranges(np.zeros_like(kmer_counts), kmer_counts)
        starts = np.repeat(reads.starts, kmer_counts) + FILTER_KMER_LENGTH * ranks
        _, counts, is_valid = self._find_kmer_entries(reads.codes, starts)
        absent_before = compute_offsets(is_valid & (counts == 0))
        read_ends = np.repeat(np.cumsum(kmer_counts), kmer_counts)
        absent_after = absent_before[read_ends] - absent_before[1:]
        # An open gap can break the first k-mer almost for free, and clipping the last.
        kmer_losses = ((absent_after - 2).clip(0) * self._breaking_cost).astype(np.int64)
        losses[starts[:, None] + np.arange(FILTER_KMER_LENGTH)] = kmer_losses[:, None]
        return losses

    def find_candidate_blocks(self, reads: EncodedSequences, min_scores: np.ndarray) -> np.ndarray:
        """Return the (reads, blocks) mask of the blocks that can hold a score of `min_scores`."""
        is_candidate = np.ones((len(reads.lengths), len(self._is_unindexed)), bool)
        scheme, breaking_cost = self._scheme, self._breaking_cost
        if breaking_cost <= 0:
            return is_candidate
        deficits = (reads.lengths * scheme.max_residue_score - min_scores).clip(0)
        # Clipping can break one more k-mer at each end of the read almost for free.
        required_counts = deficits // breaking_cost + 3
        indices = np.flatnonzero(
            (required_counts <= reads.lengths // FILTER_KMER_LENGTH)
            & (reads.lengths <= MAX_FILTERED_READ_LENGTH)
        )
        if not len(indices):
            return is_candidate
        reads, required_counts = reads.take(indices), required_counts[indices]
        kmer_ends = np.arange(FILTER_KMER_LENGTH, reads.lengths.max() + 1, FILTER_KMER_LENGTH)
        starts = reads.starts[:, None] + kmer_ends - FILTER_KMER_LENGTH
        firsts, counts, is_valid = self._find_kmer_entries(reads.codes, starts)
        is_valid &= kmer_ends <= reads.lengths[:, None]
        ranks = np.lexsort((counts, ~is_valid)).argsort()  # the rarest valid k-mers are used
        is_filtered = is_valid.sum(axis=1) >= required_counts
        counts *= (ranks < required_counts[:, None]) & is_filtered[:, None]
        blocks = self._entries[expand_ranges(firsts.ravel(), counts.ravel())] & 0xFFFFFFFF
        rows = np.repeat(indices, counts.sum(axis=1))

        max_span = (reads.lengths + deficits[indices] // scheme.costs.gap_extends[-1]).max()
        distance = -(-int(max_span) // _DISTANCE_STEP) * _DISTANCE_STEP
        if distance not in self._neighborhoods:
            self._neighborhoods[distance] = self._find_neighborhoods(distance)
        offsets, neighbors = self._neighborhoods[distance]
        degrees = np.diff(offsets)
        is_near_unindexed = np.zeros(len(degrees), bool)
        is_near_unindexed[neighbors[np.repeat(self._is_unindexed, degrees)]] = True
        is_candidate[indices[is_filtered]] = is_near_unindexed
        nearby = neighbors[expand_ranges(offsets[blocks], degrees[blocks])]
        is_candidate[np.repeat(rows, degrees[blocks]), nearby] = True
        return is_candidate
