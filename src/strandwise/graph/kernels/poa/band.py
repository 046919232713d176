"""Banding by k-mer chaining: selects the cells to compute when a read is aligned to the graph.

Between two anchors the band is the whole rectangle plus a margin. It is therefore narrow where the
read agrees with the graph, and as wide as a long insertion, deletion or repeat requires.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import uint32

from strandwise.graph.kernels.poa.graph_update import NODE_COUNT, SOURCE_NODE, PoaGraph
from strandwise.simd import device_function

BAND_ALIGNMENT = 32  # band limits are multiples of this, so results do not depend on vector width
MAX_RECTANGLE_CELLS = 1 << 24  # a larger rectangle is narrowed to a strip along its diagonal
RANKS_PER_BIN = 16  # resolution of the Fenwick tree
_MIN_STRIP_MARGINS = 24  # half-width of such a strip, in margins
_REPETITIVE = SOURCE_NODE  # replaces the node of a k-mer that occurs at several positions
_MAX_SAME_LOCUS_DISTANCE = 8
_MIN_ANCHOR_SPACING = 6
_MAX_PREDECESSORS = 8
_REPEAT_MASK_STEP, _MAX_REPEAT_MASK = 12, 96  # residues without anchors after repetitive k-mers
_MAX_GAP_COST = 48
_HASH_MULTIPLIER = 0x9E3779B1

KMER_DTYPE = np.dtype([("key", np.uint32), ("node", np.uint32)])  # key is k-mer + 1, or 0 if empty
ANCHOR_DTYPE = np.dtype(
    [(name, np.int32) for name in ("read_position", "rank", "diagonal", "score", "predecessor")]
)
# A node's band is the cells `low <= j < high`; `origin` is the offset that cell 0 would have.
ROW_DTYPE = np.dtype([("origin", np.int64), ("low", np.int32), ("high", np.int32)])


class KmerIndex(NamedTuple):
    """A direct-mapped hash table from k-mer to its middle node. Collisions evict the old entry."""

    table: np.ndarray
    k: int
    residue_bits: int
    hash_shift: int

    @classmethod
    def allocate(cls, residue_bits: int, max_read_length: int) -> Self:
        """Choose k so that a random k-mer occurs in a read with probability under 1/400."""
        k = max(-(-(400 * max_read_length).bit_length() // residue_bits), 6)
        table_bits = min((6 * max_read_length).bit_length(), 28)
        table = np.zeros(1 << table_bits, KMER_DTYPE)
        return cls(table, min(k, 31 // residue_bits), residue_bits, 32 - table_bits)


@device_function
def _roll_kmer(index: KmerIndex, kmer: int, code: int) -> int:
    return (kmer << index.residue_bits ^ code) & (1 << index.k * index.residue_bits) - 1


@device_function
def _hash_kmer(index: KmerIndex, kmer: int) -> int:
    return uint32((kmer * _HASH_MULTIPLIER & 0xFFFFFFFF) >> index.hash_shift)


@device_function(inline=False)
def index_kmers(graph: PoaGraph, index: KmerIndex, codes: np.ndarray, path: np.ndarray) -> None:
    """Insert the k-mers of a read, whose residue `codes[i]` is in node `path[i]`."""
    kmer = 0
    for position in range(len(path)):
        kmer = _roll_kmer(index, kmer, codes[position])
        if position >= index.k - 1:
            entry, node = index.table[_hash_kmer(index, kmer)], path[position - index.k // 2]
            distance = abs(graph.nodes[entry.node].position - graph.nodes[node].position)
            is_other_locus = (entry.node == _REPETITIVE) | (distance > _MAX_SAME_LOCUS_DISTANCE)
            entry.node = _REPETITIVE if (entry.key == kmer + 1) & is_other_locus else node
            entry.key = kmer + 1


@device_function
def _try_predecessor(anchors: np.ndarray, predecessor: int, anchor_index: int, k: int) -> None:
    previous, anchor = anchors[predecessor], anchors[anchor_index]
    gap_cost = min(abs(anchor.diagonal - previous.diagonal), _MAX_GAP_COST)
    score = previous.score + min(anchor.read_position - previous.read_position, k) - gap_cost
    if (previous.rank < anchor.rank) & (score > anchor.score):
        anchor.score, anchor.predecessor = score, predecessor


@device_function
def _query_tree(anchors: np.ndarray, tree: np.ndarray, bin_count: int) -> int:
    """Return the highest-scoring anchor in the first `bin_count` rank bins of the Fenwick tree."""
    best = 0
    while bin_count:
        if anchors[tree[bin_count]].score > anchors[best].score:
            best = tree[bin_count]
        bin_count &= bin_count - 1
    return best


@device_function
def _update_tree(anchors: np.ndarray, tree: np.ndarray, anchor_index: int) -> None:
    slot = anchors[anchor_index].rank // RANKS_PER_BIN + 1
    while slot < len(tree) and anchors[tree[slot]].score < anchors[anchor_index].score:
        tree[slot] = anchor_index
        slot += slot & -slot


@device_function(inline=False)
def chain_anchors(
    graph: PoaGraph, index: KmerIndex, codes: np.ndarray, anchors: np.ndarray, tree: np.ndarray
) -> tuple[int, int]:
    """Find a read's anchors and chain them. Anchor 0 is a sentinel.

        f(a) = max(k, max over earlier b of f(b) + min(position(a) - position(b), k) - gap(a, b))

    gap is the difference of the diagonals, capped at _MAX_GAP_COST. Anchors that follow a
    repetitive k-mer are masked: in a repeat, an apparently unique k-mer is usually an error that
    two reads have in different copies.

    Returns the last anchor of the best chain, or 0 if none is significant, and the k-mer hit count.
    """
    tree = tree[: graph.counts[NODE_COUNT] // RANKS_PER_BIN + 2]
    for slot in range(len(tree)):
        tree[slot] = 0
    anchors[0].score = kmer = best = hit_count = mask_end = 0
    anchor_count, next_position = 1, index.k - 1
    for position in range(len(codes)):
        kmer = _roll_kmer(index, kmer, codes[position])
        if position < next_position:
            continue
        entry = index.table[_hash_kmer(index, kmer)]
        if entry.key != kmer + 1:
            continue
        hit_count += 1
        if entry.node == _REPETITIVE:
            mask_end = min(max(mask_end, position) + _REPEAT_MASK_STEP, position + _MAX_REPEAT_MASK)
        if position < mask_end:
            continue
        anchor, node = anchors[anchor_count], graph.nodes[entry.node]
        anchor.read_position, anchor.rank = position - index.k // 2 + 1, node.rank
        anchor.diagonal, anchor.score, anchor.predecessor = node.position - position, index.k, 0
        for predecessor in range(anchor_count - 1, max(anchor_count - _MAX_PREDECESSORS, 0), -1):
            _try_predecessor(anchors, predecessor, anchor_count, index.k)
        if anchor.score < anchors[best].score - _MAX_GAP_COST + index.k:
            distant_predecessor = _query_tree(anchors, tree, anchor.rank // RANKS_PER_BIN)
            if distant_predecessor:
                _try_predecessor(anchors, distant_predecessor, anchor_count, index.k)
        _update_tree(anchors, tree, anchor_count)
        if anchor.score > anchors[best].score:
            best = anchor_count
        anchor_count, next_position = anchor_count + 1, position + _MIN_ANCHOR_SPACING
    # A chain that covers up to 3k residues may be a random match.
    return best if anchors[best].score > 3 * index.k else 0, hit_count


@device_function(inline=False)
def compute_band(
    graph: PoaGraph,
    anchors: np.ndarray,
    last_anchor: int,
    read_length: int,
    margin: int,
    rows: np.ndarray,
) -> int:
    """Set each node's band in `rows`, around the chain that ends at `last_anchor`.

    Cell j of a row has consumed j residues of the read. A `margin` of `read_length` gives the full
    matrix. Returns the number of cells.
    """
    row_end = (read_length + BAND_ALIGNMENT) & -BAND_ALIGNMENT
    rows[SOURCE_NODE].low, rows[SOURCE_NODE].high = 0, row_end
    cell_count, stop_rank, right, anchor = (
        row_end,
        graph.counts[NODE_COUNT],
        read_length,
        last_anchor,
    )
    while stop_rank > 1:
        start_rank, left = (
            (anchors[anchor].rank, anchors[anchor].read_position) if anchor else (1, 0)
        )
        height = stop_rank - start_rank
        half_width = max(MAX_RECTANGLE_CELLS // (2 * height), _MIN_STRIP_MARGINS * margin)
        half_width += (right - left) // height
        low, high = max(left - margin, 0), min(right + margin + 1, row_end)
        for rank in range(start_rank, stop_rank):
            row, row_low, row_high = rows[graph.order[rank]], low, high
            if half_width < right - left:
                middle = left + (rank - start_rank) * (right - left) // height
                row_low, row_high = (
                    max(middle - half_width, low),
                    min(middle + half_width + 1, high),
                )
            row.low = row_low & -BAND_ALIGNMENT
            row.high = (row_high + BAND_ALIGNMENT - 1) & -BAND_ALIGNMENT
            cell_count += row.high - row.low
        stop_rank, right, anchor = start_rank, left, anchors[anchor].predecessor if anchor else 0
    return cell_count
