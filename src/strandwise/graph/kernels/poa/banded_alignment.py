"""Banded alignment of one read to the partial order graph (Gotoh 1982; Lee et al. 2002).

For node v with predecessors u, and j consumed residues of the read:

    H(v, j) = max(max_u H(u, j - 1) + s(v, j), max_u D(u, j), I(v, j))
    D(v, j) = max(max_u D(u, j) - gap_extend, H(v, j) - gap_open)
    I(v, j) = max over k < j of H(v, k) - gap_open - (j - k - 1) * gap_extend

D(v, j) is the score of the deletion that the successors of v inherit. With two-piece gap costs, D
and I exist once for each piece. Each node has one row, with the lanes along the read, and the row
interleaves vectors of H and of each D. Scores are clamped at `min_score`, which is also the value
of the cells outside the band.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from strandwise.alignment.kernels.affine_cell import advance_gap, compute_cell_score
from strandwise.graph.kernels.poa.band import BAND_ALIGNMENT
from strandwise.graph.kernels.poa.graph_update import NODE_COUNT, SOURCE_NODE, PoaGraph
from strandwise.simd import Lanes, device_function

_SCORE = 0  # the state H. The state D of gap piece p is 1 + p.


class PoaScoring(NamedTuple):
    """The scoring scheme, for one lane type."""

    matrix: np.ndarray  # [code, code]
    codes: np.ndarray  # the code of each ASCII residue
    # One or two (open, extend) pairs. A tuple's length is a compile-time constant.
    gaps: tuple[tuple[int, int], ...]
    min_score: int


class EndPenalties(NamedTuple):
    """The cost of a read's not starting and ending where an earlier read did.

    Starting at an inner node up to `first_rank`, or ending at one from `last_rank`, costs
    `penalty`. An overhang before `first_position` or after `last_position` costs at most that.
    """

    penalty: int
    first_rank: int
    last_rank: int
    first_position: int
    last_position: int


class BandedMatrix(NamedTuple):
    """The buffers for one alignment."""

    rows: np.ndarray  # [node], of ROW_DTYPE
    cells: np.ndarray  # the rows' vectors, in topological order
    profile: np.ndarray  # [code, j]: the code's score against residue j - 1 of the read


@device_function
def compute_gap_cost(scoring: PoaScoring, length: int) -> int:
    """Return the cost of a gap of `length` residues, in its cheaper piece."""
    first, last = scoring.gaps[0], scoring.gaps[-1]
    return min(first[0] + (length - 1) * first[1], last[0] + (length - 1) * last[1])


@device_function
def count_states(scoring: PoaScoring) -> int:
    """Return the number of values that are stored for each cell."""
    return 1 + len(scoring.gaps)


@device_function
def _get_vector_range(lanes: Lanes, row: Any) -> tuple[int, int]:
    """Return the row's band, widened to whole vectors."""
    return row.low & -lanes.width, (row.high + lanes.width - 1) & -lanes.width


@device_function
def _fill_source_row(
    lanes: Lanes, scoring: PoaScoring, ends: EndPenalties, codes: np.ndarray, matrix: BandedMatrix
) -> int:
    """Build the query profile and the row of leading insertions. Return the row's size."""
    matrix.rows[SOURCE_NODE].origin = 0
    _, stop = _get_vector_range(lanes, matrix.rows[SOURCE_NODE])
    for j in range(stop):
        score = max(-compute_gap_cost(scoring, j), scoring.min_score) if j else 0
        score = max(score, -ends.penalty) if j < ends.first_position else score
        offset = j + len(scoring.gaps) * (j & -lanes.width)
        matrix.cells[offset] = score
        for piece, (gap_open, _) in enumerate(scoring.gaps):
            matrix.cells[offset + (1 + piece) * lanes.width] = score - gap_open
    for code in range(len(scoring.matrix)):
        scores, profile = scoring.matrix[code], matrix.profile[code]
        profile[0] = 0
        for j in range(len(codes)):
            profile[j + 1] = scores[codes[j]]
        for j in range(len(codes) + 1, stop):
            profile[j] = 0
    return count_states(scoring) * stop


@device_function
def _merge_predecessors(
    lanes: Lanes,
    graph: PoaGraph,
    scoring: PoaScoring,
    ends: EndPenalties,
    matrix: BandedMatrix,
    node: int,
    origin: int,
) -> None:
    """Store max_u H(u, j) and max_u D(u, j) in the row of `node`."""
    cells, width = lanes.buffer(matrix.cells), lanes.width
    start, stop = _get_vector_range(lanes, matrix.rows[node])
    min_score = lanes.splat(scoring.min_score)
    can_start = graph.nodes[node].rank <= ends.first_rank
    state_count = count_states(scoring)
    for j in range(start, stop, width):
        for state in range(state_count):
            offset = state_count * j + state * width
            score = min_score
            if can_start:
                score = max(lanes.load(cells, offset), min_score + ends.penalty) - ends.penalty
            lanes.store(cells, origin + offset, score)
    edge_index = graph.nodes[node].first_edge
    while edge_index:
        source_row = matrix.rows[graph.edges[edge_index].source]
        source_start, source_stop = _get_vector_range(lanes, source_row)
        source_origin = source_row.origin
        for j in range(max(start, source_start), min(stop, source_stop), width):
            for state in range(state_count):
                offset = state_count * j + state * width
                score = lanes.load(cells, source_origin + offset)
                lanes.store(cells, origin + offset, max(lanes.load(cells, origin + offset), score))
        edge_index = graph.edges[edge_index].next_edge


@device_function
def _update_row(
    lanes: Lanes, scoring: PoaScoring, matrix: BandedMatrix, node: int, code: int, origin: int
) -> None:
    """Replace the merged predecessor values by H and D. I is computed as a prefix maximum:

    I(j) = max over k < j of (H(k) + k * gap_extend) - j * gap_extend - (gap_open - gap_extend)
    """
    cells, width, row = lanes.buffer(matrix.cells), lanes.width, matrix.rows[node]
    profile = lanes.buffer(matrix.profile) + code * matrix.profile.shape[1]
    has_long_gap = len(scoring.gaps) == 2
    gap_open, gap_extend = lanes.splat(scoring.gaps[0][0]), lanes.splat(scoring.gaps[0][1])
    long_open, long_extend = lanes.splat(scoring.gaps[-1][0]), lanes.splat(scoring.gaps[-1][1])
    ramp, long_ramp = lanes.iota() * gap_extend, lanes.iota() * long_extend
    min_score = previous_merged = prefix = long_prefix = lanes.splat(scoring.min_score)
    start, stop = _get_vector_range(lanes, row)
    for j in range(start, stop, width):
        offset = origin + count_states(scoring) * j
        merged, deletion = lanes.load(cells, offset), lanes.load(cells, offset + width)
        long_deletion = lanes.load(cells, offset + 2 * width) if has_long_gap else min_score
        if width > BAND_ALIGNMENT:
            lane = lanes.iota()
            is_outside = (lane < max(row.low - j, 0)) | (lane >= min(row.high - j, width))
            merged = lanes.select(is_outside, min_score, merged)
            deletion = lanes.select(is_outside, min_score, deletion)
            long_deletion = lanes.select(is_outside, min_score, long_deletion)
        diagonal = lanes.shift_up(merged, previous_merged)
        score = compute_cell_score(diagonal, lanes.load(profile, j), long_deletion, deletion)
        prefix = max(lanes.prefix_max(score + ramp), prefix)
        if has_long_gap:
            long_prefix = max(lanes.prefix_max(score + long_ramp), long_prefix)
            score = max(score, long_prefix - (long_ramp + long_open - long_extend))
            long_prefix = lanes.splat_last(long_prefix) - long_extend * width
        score = max(score, prefix - (ramp + gap_open - gap_extend))
        if width > BAND_ALIGNMENT:
            score = lanes.select(is_outside, min_score, score)
        lanes.store(cells, offset, score)
        lanes.store(cells, offset + width, advance_gap(deletion, score - gap_open, gap_extend))
        if has_long_gap:
            long_deletion = advance_gap(long_deletion, score - long_open, long_extend)
            lanes.store(cells, offset + 2 * width, long_deletion)
        previous_merged, prefix = merged, lanes.splat_last(prefix) - gap_extend * width


@device_function
def _get_cell(
    lanes: Lanes, scoring: PoaScoring, matrix: BandedMatrix, node: int, j: int, state: int
) -> int:
    row = matrix.rows[node]
    if (j < row.low) | (j >= row.high):
        return scoring.min_score
    offset = row.origin + j + len(scoring.gaps) * (j & -lanes.width) + state * lanes.width
    return int64(matrix.cells[np.uint64(offset)])


@device_function(inline=False)
def _score_end(
    lanes: Lanes,
    graph: PoaGraph,
    scoring: PoaScoring,
    ends: EndPenalties,
    matrix: BandedMatrix,
    node: int,
    read_length: int,
) -> tuple[int, int]:
    """Return the best score of an alignment that ends at `node`, and its j before any overhang."""
    record, row = graph.nodes[node], matrix.rows[node]
    best_score, best_j = _get_cell(lanes, scoring, matrix, node, read_length, _SCORE), read_length
    if record.rank < ends.last_rank:
        return best_score if record.end_count else scoring.min_score, best_j
    if not record.end_count:
        return best_score - ends.penalty, best_j
    for j in range(max(row.low, ends.last_position), min(row.high, read_length)):
        score = _get_cell(lanes, scoring, matrix, node, j, _SCORE) - ends.penalty
        if score > best_score:
            best_score, best_j = score, j
    return best_score, best_j


@device_function(inline=False)
def fill_matrix(
    lanes: Lanes,
    graph: PoaGraph,
    scoring: PoaScoring,
    ends: EndPenalties,
    codes: np.ndarray,
    matrix: BandedMatrix,
    cancel_flag: np.ndarray,
) -> tuple[int, int, int]:
    """Fill the band. Return the best score, its end node and its j. A tie goes to the last rank."""
    used_size = _fill_source_row(lanes, scoring, ends, codes, matrix)
    best_score, best_node, best_j = scoring.min_score, SOURCE_NODE, 0
    for rank in range(graph.counts[NODE_COUNT]):
        node = graph.order[np.uint64(rank)]
        start, stop = _get_vector_range(lanes, matrix.rows[node])
        if rank:
            matrix.rows[node].origin = origin = used_size - count_states(scoring) * start
            used_size += count_states(scoring) * (stop - start)
            _merge_predecessors(lanes, graph, scoring, ends, matrix, node, origin)
            code = scoring.codes[graph.nodes[node].residue]
            _update_row(lanes, scoring, matrix, node, code, origin)
        if matrix.rows[node].high > len(codes):
            score, j = _score_end(lanes, graph, scoring, ends, matrix, node, len(codes))
            if score >= best_score:
                best_score, best_node, best_j = score, int64(node), j
        if lanes.atomic_load(cancel_flag, 0):
            break
    return best_score, best_node, best_j


@device_function
def _find_predecessor(
    lanes: Lanes,
    graph: PoaGraph,
    scoring: PoaScoring,
    ends: EndPenalties,
    matrix: BandedMatrix,
    node: int,
    j: int,
    state: int,
    expected: int,
) -> int:
    """Return the predecessor whose cell j equals `expected`, by the heaviest edge; or -1."""
    predecessor, max_weight, edge_index = -1, 0, graph.nodes[node].first_edge
    while edge_index:
        edge = graph.edges[edge_index]
        if (
            edge.weight > max_weight
            and _get_cell(lanes, scoring, matrix, edge.source, j, state) == expected
        ):
            predecessor, max_weight = int64(edge.source), int64(edge.weight)
        edge_index = edge.next_edge
    if predecessor < 0 and graph.nodes[node].rank <= ends.first_rank:
        start_score = _get_cell(lanes, scoring, matrix, SOURCE_NODE, j, state) - ends.penalty
        return SOURCE_NODE if start_score == expected else -1
    return predecessor


@device_function(inline=False)
def trace_back(
    lanes: Lanes,
    graph: PoaGraph,
    scoring: PoaScoring,
    ends: EndPenalties,
    matrix: BandedMatrix,
    node: int,
    j: int,
    path: np.ndarray,
) -> bool:
    """Trace back from cell (`node`, `j`), and set `path[i]` to the node of residue i, or 0.

    Ties prefer a match or mismatch, then a deletion, then an insertion. Returns whether the path
    touched the edge of the band.
    """
    for index in range(len(path)):
        path[index] = 0
    state, hit_band_edge = _SCORE, False
    score = _get_cell(lanes, scoring, matrix, node, j, _SCORE)
    while node != SOURCE_NODE:
        row, source = matrix.rows[node], -1
        hit_band_edge |= (0 < row.low >= j - 1) | (len(path) >= row.high <= j + 1)
        if state != _SCORE:  # `score` is D(node, j)
            gap_open, gap_extend = scoring.gaps[state - 1]
            cell_score = _get_cell(lanes, scoring, matrix, node, j, _SCORE)
            if score == cell_score - gap_open:
                state, score = _SCORE, cell_score
            else:
                score += gap_extend
        if j and state == _SCORE:
            diagonal = score - matrix.profile[scoring.codes[graph.nodes[node].residue], j]
            source = _find_predecessor(
                lanes, graph, scoring, ends, matrix, node, j - 1, _SCORE, diagonal
            )
            if source >= 0:
                j, score = j - 1, diagonal
                path[j] = node
        is_extension = state != _SCORE
        while source < 0 and (is_extension or state < len(scoring.gaps)):
            state += not is_extension
            source = _find_predecessor(lanes, graph, scoring, ends, matrix, node, j, state, score)
            if is_extension:
                break
        if source >= 0:
            hit_band_edge |= (source == SOURCE_NODE) & (row.low > 0)
            node = source
            continue
        state, insertion_end = _SCORE, j
        while j:  # find the cell at which the insertion opened
            j -= 1
            cell_score = _get_cell(lanes, scoring, matrix, node, j, _SCORE)
            if cell_score - compute_gap_cost(scoring, insertion_end - j) == score:
                score = cell_score
                break
    return hit_band_edge
