"""The main loop of partial order alignment: orient each read, align it, and add it to the graph."""

from typing import NamedTuple

import numpy as np
from numba import int64

from strandwise.graph.kernels.poa.band import (
    BAND_ALIGNMENT,
    MAX_RECTANGLE_CELLS,
    KmerIndex,
    chain_anchors,
    compute_band,
    index_kmers,
)
from strandwise.graph.kernels.poa.banded_alignment import (
    BandedMatrix,
    EndPenalties,
    PoaScoring,
    compute_gap_cost,
    count_states,
    fill_matrix,
    trace_back,
)
from strandwise.graph.kernels.poa.graph_update import NODE_COUNT, PoaGraph, add_aligned_read
from strandwise.simd import Lanes, device_function, kernel

DONE, MATRIX_TOO_SMALL, SCORE_OVERFLOW, CANCELLED = range(4)  # status codes
# Indices into `ReadQueue.state`. STALL_COUNT is the number of deferrals since a read was added.
QUEUE_HEAD, QUEUE_TAIL, STALL_COUNT, COMPONENT, REQUIRED_SIZE = range(5)
_MAX_DEFERRALS_PER_READ = 8
_INITIAL_MARGIN, _MARGIN_GROWTH, _MAX_MARGIN = 12, 4, 200
_MAX_END_GAP_LENGTH = 129
# Without a chain, a strand needs this ratio and excess of k-mer hits over the other strand.
_MIN_STRAND_RATIO, _MIN_STRAND_EXCESS = 4, 20
_MAX_UNBANDED_CELLS = 1 << 15


class ReadQueue(NamedTuple):
    """The reads, their results, and the state from which `add_reads` resumes.

    Strand 1 of `residues` and `codes` is the reverse complement of the whole of strand 0.
    """

    residues: np.ndarray  # [strand, position]
    codes: np.ndarray  # [strand, position]
    offsets: np.ndarray  # [read + 1]
    paths: np.ndarray  # [position]: the node of each residue of the aligned strand
    is_reverse: np.ndarray  # [read]
    scores: np.ndarray  # [read]
    components: np.ndarray  # [read]: reads with different labels are unrelated
    queue: np.ndarray  # a ring buffer of read indices, initially full
    state: np.ndarray
    anchors: np.ndarray  # [strand, anchor]
    fenwick_tree: np.ndarray


class PoaParameters(NamedTuple):
    """The options that do not affect the score of a cell."""

    exact: bool
    free_ends: bool
    max_substitution_score: int
    may_overflow: bool


@kernel
def encode_strands(
    data: np.ndarray, tables: np.ndarray, residues: np.ndarray, codes: np.ndarray
) -> None:
    """Fill `residues` and `codes`, both [strand, position], from the ASCII bytes `data`.

    `tables` is [3, 256]: the normalized residue, its complement, and the code. `bytes.translate`
    would hold the GIL.
    """
    for strand in range(len(residues)):
        for position, byte in enumerate(data[::-1] if strand else data[::1]):
            residues[strand, position] = residue = tables[strand, byte]
            codes[strand, position] = tables[2, residue]


@device_function
def _get_read_slice(reads: ReadQueue, read: int, strand: int) -> slice:
    start, stop, total = reads.offsets[read], reads.offsets[read + 1], reads.offsets[-1]
    return slice(total - stop, total - start) if strand else slice(start, stop)


@device_function
def _choose_end_penalties(
    graph: PoaGraph,
    scoring: PoaScoring,
    parameters: PoaParameters,
    anchors: np.ndarray,
    last_anchor: int,
    read_length: int,
    is_related: bool,
) -> EndPenalties:
    """Score an unmatched end beyond the outermost anchors as a gap, with a cap on its cost.

    Free ends would let a read slide along a tandem repeat. Without the cap, the few residues at
    the end of the graph would be scattered over a long overhang, wherever they happen to match.
    """
    node_count = graph.counts[NODE_COUNT]
    if not parameters.free_ends:
        return EndPenalties(0, -1, node_count, 0, read_length)
    if not is_related:
        return EndPenalties(0, node_count, 0, 0, read_length)
    penalty = min(
        compute_gap_cost(scoring, _MAX_END_GAP_LENGTH),
        parameters.max_substitution_score * read_length // 4,
    )
    if not last_anchor:
        return EndPenalties(penalty, node_count, 0, read_length, 1)
    first, last = anchors[last_anchor], anchors[last_anchor]
    while first.predecessor:
        first = anchors[first.predecessor]
    return EndPenalties(
        penalty,
        int64(first.rank),
        int64(last.rank),
        int64(first.read_position),
        int64(last.read_position),
    )


@device_function(inline=False)
def _align_read(
    lanes: Lanes,
    graph: PoaGraph,
    scoring: PoaScoring,
    parameters: PoaParameters,
    reads: ReadQueue,
    read: int,
    strand: int,
    last_anchor: int,
    is_related: bool,
    matrix: BandedMatrix,
    cancel_flag: np.ndarray,
) -> int:
    """Store the read's score and path, widening the band while the path touches its edge."""
    codes = reads.codes[strand][_get_read_slice(reads, read, strand)]
    path, anchors = reads.paths[_get_read_slice(reads, read, 0)], reads.anchors[strand]
    length, node_count = len(codes), graph.counts[NODE_COUNT]
    is_unbanded = parameters.exact or node_count * length <= _MAX_UNBANDED_CELLS
    margin, has_path = length if is_unbanded else _INITIAL_MARGIN, False
    ends = _choose_end_penalties(
        graph, scoring, parameters, anchors, last_anchor, length, is_related
    )
    while True:
        cell_count = compute_band(graph, anchors, last_anchor, length, margin, matrix.rows)
        if has_path and (margin > _MAX_MARGIN or cell_count > 2 * MAX_RECTANGLE_CELLS):
            return DONE
        padding = node_count * 2 * lanes.width if lanes.width > BAND_ALIGNMENT else 0
        reads.state[REQUIRED_SIZE] = count_states(scoring) * (cell_count + padding)
        if reads.state[REQUIRED_SIZE] > len(matrix.cells):
            return MATRIX_TOO_SMALL
        score, node, j = fill_matrix(lanes, graph, scoring, ends, codes, matrix, cancel_flag)
        if lanes.atomic_load(cancel_flag, 0):
            return CANCELLED
        # A lower score may belong to a path that starts at a clamped cell.
        if score > scoring.min_score + parameters.max_substitution_score * length:
            reads.scores[read], has_path = score, True
            hit_band_edge = trace_back(lanes, graph, scoring, ends, matrix, node, j, path)
            if not hit_band_edge or margin >= length:
                return DONE
        elif parameters.may_overflow:
            return SCORE_OVERFLOW
        margin *= _MARGIN_GROWTH


@device_function
def _choose_strand(
    graph: PoaGraph, index: KmerIndex, reads: ReadQueue, read: int
) -> tuple[int, int, bool]:
    """Return the strand with more k-mer support, its last anchor, and whether it is decisive."""
    best_strand = last_anchor = best_support = max_hits = min_hits = 0
    for strand in range(len(reads.codes)):
        codes = reads.codes[strand][_get_read_slice(reads, read, strand)]
        anchor, hits = chain_anchors(graph, index, codes, reads.anchors[strand], reads.fenwick_tree)
        support = reads.anchors[strand, anchor].score + hits
        if support > best_support:
            best_strand, last_anchor, best_support = strand, anchor, support
        max_hits, min_hits = max(max_hits, hits), min(max_hits, hits)
    is_related = last_anchor > 0 or max_hits > _MIN_STRAND_RATIO * min_hits + _MIN_STRAND_EXCESS
    return best_strand, last_anchor, is_related


@kernel
def add_reads(
    lanes: Lanes,
    graph: PoaGraph,
    index: KmerIndex,
    scoring: PoaScoring,
    parameters: PoaParameters,
    reads: ReadQueue,
    matrix: BandedMatrix,
    cancel_flag: np.ndarray,
) -> int:
    """Add the queued reads to `graph`, and return a status code.

    After any status but DONE, another call resumes at the same read. After MATRIX_TOO_SMALL,
    `reads.state[REQUIRED_SIZE]` is the length that `matrix.cells` needs.

    A read that shares too few k-mers with the graph is deferred while other reads can be added. If
    it then has a negative score, it starts a new component.
    """
    capacity, state = len(reads.queue), reads.state
    while state[QUEUE_HEAD] < state[QUEUE_TAIL]:
        read = reads.queue[state[QUEUE_HEAD] % capacity]
        strand, last_anchor, is_related = _choose_strand(graph, index, reads, read)
        is_first = graph.counts[NODE_COUNT] == 1
        has_budget = state[QUEUE_TAIL] < (1 + _MAX_DEFERRALS_PER_READ) * capacity
        is_stalled = state[STALL_COUNT] == state[QUEUE_TAIL] - state[QUEUE_HEAD]
        if not (is_first or is_related or is_stalled) and (has_budget or state[STALL_COUNT] > 0):
            # Later reads may bridge the gap between this read and the graph.
            reads.queue[state[QUEUE_TAIL] % capacity] = read
            state[STALL_COUNT] += 1
            state[QUEUE_TAIL] += 1
            state[QUEUE_HEAD] += 1
            continue
        # If the strand is unknown, align the reverse, the forward, and the reverse again if it won.
        # An unrelated read, with negative scores on both strands, stays forward.
        is_strand_unknown, reverse_score = len(reads.codes) == 2 and not is_related, 0
        for attempt in range(0 if is_first else 3 if is_strand_unknown else 1):
            if is_strand_unknown:
                if attempt == 2 and (reads.scores[read] >= reverse_score or reverse_score < 0):
                    break
                strand, reverse_score = 1 - attempt % 2, reads.scores[read]
            status = _align_read(
                lanes,
                graph,
                scoring,
                parameters,
                reads,
                read,
                strand,
                last_anchor,
                is_related,
                matrix,
                cancel_flag,
            )
            if status != DONE:
                return status
        # Once deferral has stopped, the remaining reads cannot be labeled one by one.
        if not is_related and reads.scores[read] < 0 and (is_stalled or not state[COMPONENT]):
            state[COMPONENT] += 1
        reads.is_reverse[read], reads.components[read] = strand, state[COMPONENT]
        state[STALL_COUNT] = 0
        path = reads.paths[_get_read_slice(reads, read, 0)]
        add_aligned_read(graph, reads.residues[strand][_get_read_slice(reads, read, strand)], path)
        index_kmers(graph, index, reads.codes[strand][_get_read_slice(reads, read, strand)], path)
        state[QUEUE_HEAD] += 1
    return DONE
