"""Colinear chaining of anchors, and the selection of the chains to extend.

A chain scores the bases that its anchors cover, minus its gaps. Coordinates are approximate: the
branches of a bubble differ in length, and a cycle has no linear order. So gaps are cheap, and a
chain may cover only part of its alignment.

Anchors on a read's alignments are removed. The rest can form *primary* chains, of minimizers that
no alignment explains, and *secondary* chains, which score nearly as much as the primary chain that
was aligned at the same read positions.
"""

from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.kernels.anchors import ANCHOR_SIZE, COLUMN, COORDINATE, POSITION, AnchorTable
from strandwise.graph.kernels.hits import COLUMN_SHIFT, HitBatch, consumes_read
from strandwise.graph.kernels.integer_casts import to_int64
from strandwise.graph.kernels.minimizers import KMER_LENGTH
from strandwise.simd import Buffer, Lanes, device_function, kernel

MAX_LOOKBACK = 24
MAX_CHAIN_GAP = 10_000
MAX_GAP_COST = 2 * KMER_LENGTH
MAX_SEED_DISTANCE = 48  # the extension starts at an anchor this close to the end of the chain
ANCHOR_TOLERANCE = 8  # columns between an anchor and an alignment, since gap positions can differ
# Limits on a primary chain at read positions that are already aligned.
MIN_REALIGNMENT_SCORE, MAX_BASES_PER_POINT = 5 * KMER_LENGTH // 2, 32
# A secondary chain may trail its primary chain by the margin plus 1/50 of that chain's score.
SECONDARY_MARGIN, SECONDARY_MARGIN_DIVISOR = 3 * KMER_LENGTH, 50
SECONDARIES_SEARCHED = np.iinfo(np.int32).max

# The fields of a seed: the anchor to extend from, and the score of its chain.
SEED_READ, SEED_POSITION, SEED_COLUMN, SEED_SCORE = range(4)
SEED_SIZE = 4


class ChainState(NamedTuple):
    """The progress of chain selection. The first two arrays are parallel to the reads' codes."""

    is_explained: np.ndarray  # the minimizer that ends here lies on an alignment
    primary_scores: np.ndarray  # of the first chain aligned here; 0, or SECONDARIES_SEARCHED
    best_scores: np.ndarray  # (reads,) of the best chain
    untried_scores: np.ndarray  # (reads,) of the best secondary chain that was not extended


class _ChainTable(NamedTuple):
    """One entry for each anchor being chained."""

    anchor_indices: Buffer
    scores: Buffer
    previous: Buffer
    roots: Buffer
    best_ends: Buffer  # at a root, the last entry of its best chain; otherwise -1


@device_function
def _compute_chains(anchors: Buffer, count: int, chains: _ChainTable) -> None:
    """f(i) = max(k, max_j f(j) + min(read gap, graph gap, k) - gap cost), after minimap2."""
    for index in range(count):
        anchor = anchors + ANCHOR_SIZE * chains.anchor_indices[index]
        best_score, previous = KMER_LENGTH, -1
        for candidate in range(index - 1, max(index - MAX_LOOKBACK, 0) - 1, -1):
            earlier = anchors + ANCHOR_SIZE * chains.anchor_indices[candidate]
            read_gap = anchor[POSITION] - earlier[POSITION]
            graph_gap = anchor[COORDINATE] - earlier[COORDINATE]
            if graph_gap > MAX_CHAIN_GAP:
                break
            if graph_gap > 0 and 0 < read_gap <= MAX_CHAIN_GAP:
                cost = min((abs(read_gap - graph_gap) + 3) >> 2, MAX_GAP_COST) + (read_gap >> 7)
                score = chains.scores[candidate] + min(read_gap, graph_gap, KMER_LENGTH) - cost
                if score > best_score:
                    best_score, previous = score, candidate
                if read_gap == graph_gap and read_gap < KMER_LENGTH:
                    break
        root = chains.roots[previous] if previous >= 0 else index
        chains.scores[index], chains.previous[index] = best_score, previous
        chains.roots[index], chains.best_ends[index] = root, -1
        if root == index or best_score > chains.scores[chains.best_ends[root]]:
            chains.best_ends[root] = index


@device_function
def _get_read_position(anchors: Buffer, chains: _ChainTable, index: int) -> int:
    return anchors[ANCHOR_SIZE * chains.anchor_indices[index] + POSITION]


@device_function
def _pop_best_chain(
    anchors: Buffer,
    count: int,
    chains: _ChainTable,
    primary_scores: Buffer,
    secondary: bool,
    min_realignment_score: int,
) -> int:
    """Remove the best chain that qualifies for extension. Returns its last entry, or -1."""
    best_end, best_score = -1, 0
    for root in range(count):
        end = chains.best_ends[root]
        if end < 0 or chains.scores[end] <= best_score:
            continue
        first = _get_read_position(anchors, chains, root)
        last = _get_read_position(anchors, chains, end)
        primary_score = to_int64(primary_scores[(first + last) // 2])
        if not primary_score:
            min_score = SECONDARIES_SEARCHED if secondary else KMER_LENGTH
        elif secondary:
            min_score = primary_score - SECONDARY_MARGIN - primary_score // SECONDARY_MARGIN_DIVISOR
        else:
            min_score = max(min_realignment_score, (last - first) // MAX_BASES_PER_POINT)
        if chains.scores[end] >= min_score:
            best_end, best_score = end, chains.scores[end]
    if best_end >= 0:
        chains.best_ends[chains.roots[best_end]] = -1
    return best_end


@kernel
def select_seeds(
    lanes: Lanes,
    reads: EncodedSequences,
    active_reads: np.ndarray,
    anchor_table: AnchorTable,
    state: ChainState,
    secondary: bool,
    quotas: np.ndarray,
    scratch: np.ndarray,
    seeds: np.ndarray,
) -> int:
    """Write a seed for up to `quotas[read]` primary or secondary chains of each active read.

    `scratch` is (5, maximum anchors of a read + 1), and `seeds` is (capacity, SEED_SIZE). Returns
    the number of seeds.
    """
    chains = _ChainTable(
        lanes.buffer(scratch[0]),
        lanes.buffer(scratch[1]),
        lanes.buffer(scratch[2]),
        lanes.buffer(scratch[3]),
        lanes.buffer(scratch[4]),
    )
    seed_count = 0
    for read in active_reads:
        anchors = lanes.buffer(anchor_table.fields) + ANCHOR_SIZE * anchor_table.starts[read]
        is_explained = lanes.buffer(state.is_explained) + reads.starts[read]
        primary_scores, count = lanes.buffer(state.primary_scores) + reads.starts[read], 0
        for index in range(anchor_table.counts[read]):
            position = anchors[ANCHOR_SIZE * index + POSITION]
            if secondary:
                is_eligible = 0 < primary_scores[position] < SECONDARIES_SEARCHED
            else:
                is_eligible = not is_explained[position]
            chains.anchor_indices[count] = index
            count += is_eligible and anchors[ANCHOR_SIZE * index + COLUMN] >= 0
        _compute_chains(anchors, count, chains)
        for rank in range(quotas[read] + secondary):
            min_score = min(state.best_scores[read], MIN_REALIGNMENT_SCORE)
            index = _pop_best_chain(anchors, count, chains, primary_scores, secondary, min_score)
            if index < 0:
                break
            score, last_position = chains.scores[index], _get_read_position(anchors, chains, index)
            if rank == quotas[read]:
                state.untried_scores[read] = max(state.untried_scores[read], score)
                break
            state.best_scores[read] = max(state.best_scores[read], score)
            while True:
                anchor = anchors + ANCHOR_SIZE * chains.anchor_indices[index]
                seeds[seed_count, SEED_POSITION] = anchor[POSITION]
                seeds[seed_count, SEED_COLUMN] = anchor[COLUMN]
                anchor[COLUMN], index = -1, chains.previous[index]  # never extended twice
                if (
                    index < 0
                    or last_position - _get_read_position(anchors, chains, index)
                    > MAX_SEED_DISTANCE
                ):
                    break
            seeds[seed_count, SEED_READ], seeds[seed_count, SEED_SCORE] = read, score
            seed_count += 1
        if secondary:
            for position in range(reads.lengths[read]):
                primary_scores[position] = SECONDARIES_SEARCHED if primary_scores[position] else 0
    return seed_count


@kernel
def remove_covered_anchors(
    lanes: Lanes,
    reads: EncodedSequences,
    hits: HitBatch,
    chain_scores: np.ndarray,
    anchor_table: AnchorTable,
    state: ChainState,
    scratch: np.ndarray,
) -> None:
    """Remove the anchors that lie on `hits`, and record in `state` which positions they align.

    `chain_scores` is (hits,), and `scratch` is (maximum read length + 1,).
    """
    operations, aligned_columns = lanes.buffer(hits.operations), lanes.buffer(scratch)
    for index, hit in enumerate(hits.rows):
        read_start, position = reads.starts[hit.read], hit.start
        primary_scores = lanes.buffer(state.primary_scores) + read_start
        for offset in range(hit.operation_start, hit.operation_end):
            aligned_columns[position] = operations[offset] >> COLUMN_SHIFT
            position += consumes_read(operations[offset])
        for position in range(hit.start, hit.end):
            old_score = primary_scores[position]
            primary_scores[position] = old_score if old_score else chain_scores[index]
        anchors = lanes.buffer(anchor_table.fields) + ANCHOR_SIZE * anchor_table.starts[hit.read]
        remaining_count = 0
        for offset in range(0, ANCHOR_SIZE * anchor_table.counts[hit.read], ANCHOR_SIZE):
            position, column = anchors[offset + POSITION], anchors[offset + COLUMN]
            if (
                hit.start <= position < hit.end
                and abs(aligned_columns[position] - column) <= ANCHOR_TOLERANCE
            ):
                state.is_explained[read_start + position] = True
            elif column >= 0:
                for field in range(ANCHOR_SIZE):
                    anchors[ANCHOR_SIZE * remaining_count + field] = anchors[offset + field]
                remaining_count += 1
        anchor_table.counts[hit.read] = remaining_count
