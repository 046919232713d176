"""Host code of partial order alignment: buffers, score widths, and the consensus path."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from strandwise.alignment.scoring import Scoring
from strandwise.columns.ragged_array import RaggedArray, gather_ranges, sum_rows
from strandwise.errors import TooLargeError
from strandwise.graph.kernels.poa import add_reads as main_loop
from strandwise.graph.kernels.poa import polishing
from strandwise.graph.kernels.poa.band import ANCHOR_DTYPE, RANKS_PER_BIN, ROW_DTYPE, KmerIndex
from strandwise.graph.kernels.poa.banded_alignment import BandedMatrix, PoaScoring
from strandwise.graph.kernels.poa.graph_update import NODE_COUNT, PoaGraph, reweight_edges
from strandwise.graph.kernels.poa.heaviest_path import EXTENSION_DTYPE, find_heaviest_path
from strandwise.graph.model.partial_order import PartialOrderAlignment
from strandwise.graph.options import ConsensusOptions
from strandwise.parallel.cancellation import check_cancelled, get_cancel_flag
from strandwise.parallel.system_limits import require_memory
from strandwise.seq.alphabet import PROTEIN, Alphabet, reverse_complement
from strandwise.simd import Lanes, aligned_empty

MAX_RESIDUE_COUNT = 2**31 - 1
_MAX_LANE_COUNT = 64
_BYTES_PER_RESIDUE = 20
_INITIAL_CELLS_PER_RESIDUE, _MAX_INITIAL_CELLS = 800, 1 << 25
_NORMALIZE, _COMPLEMENT, _ENCODE = range(3)  # rows of the translation tables
_MAX_QUALITY = 40


def _compute_weights(error_rates: np.ndarray) -> np.ndarray:
    """Return the Phred-scaled odds of the called base against one other base."""
    return np.round(10 * np.log10(3 * (1 - error_rates) / error_rates)).astype(np.uint8)


_QUALITY_WEIGHTS = _compute_weights(10 ** (-np.clip(np.arange(256) - 33, 2, _MAX_QUALITY) / 10))
_WEIGHT_ERROR_RATES = 3 / (3 + 10 ** (np.arange(256) / 10))


@functools.cache
def _get_translation_tables(alphabet: Alphabet) -> np.ndarray:
    """Return [3, 256]: each byte's normalized residue, the complement of that, and its code."""
    normalized = bytes(range(256)).upper()
    for synonym, residue in map(tuple, alphabet.synonyms):
        normalized = normalized.replace(synonym.encode(), residue.encode())
    residues = (alphabet.symbols + alphabet.ambiguous).upper()
    complements = reverse_complement(residues)[::-1] if alphabet.is_nucleic else residues
    complemented = normalized.translate(bytes.maketrans(residues.encode(), complements.encode()))
    tables = bytearray(normalized + complemented + alphabet.encoding_table)
    return np.frombuffer(tables, np.uint8).reshape(3, -1)


@functools.cache
def get_ambiguity_table(alphabet: Alphabet) -> np.ndarray:
    """Return whether each ASCII residue is an ambiguity code."""
    codes = "BJZX" if alphabet.name == PROTEIN.name else alphabet.ambiguous
    return np.isin(np.arange(256), list(codes.encode()))


def convert_qualities(qualities: np.ndarray | None) -> np.ndarray:
    """Return a weight for each Phred+33 quality, or an empty array if they are all equal."""
    if qualities is None or qualities.min() == qualities.max():
        return np.zeros(0, np.uint8)
    return _QUALITY_WEIGHTS.take(qualities)


def _compute_path_weights(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Weight each base by its read's mean error rate, unless its own quality is far lower.

    A deletion has no quality. Weighting paths by base qualities alone would therefore favor
    deletions over the correct bases that happen to have a low quality.
    """
    lengths = np.diff(offsets)
    error_rates = (
        sum_rows(_WEIGHT_ERROR_RATES.take(weights), offsets)[lengths > 0] / lengths[lengths > 0]
    )
    read_weights = _compute_weights(error_rates)
    path_weights = np.minimum(np.repeat(read_weights, lengths[lengths > 0]), 2 * weights + 3)
    # All but clearly worse bases get one weight, so that ties are still decided by path length.
    full_weight = max(int(0.7 * np.quantile(read_weights, 0.9)), 1)
    return np.where(path_weights < 0.65 * full_weight, path_weights, full_weight).astype(np.uint8)


def _reverse_rows(values: np.ndarray, offsets: np.ndarray, is_reverse: np.ndarray) -> np.ndarray:
    """Reverse the values of the reads in the mask `is_reverse`. An empty array stays empty."""
    if not len(values) or not is_reverse.any():
        return values
    starts = np.where(is_reverse, 2 * len(values) - offsets[1:], offsets[:-1])
    return gather_ranges(np.r_[values, values[::-1]], starts, np.diff(offsets)).data


def _create_queue(
    reads: RaggedArray, options: ConsensusOptions, read_order: np.ndarray
) -> main_loop.ReadQueue:
    lengths, tables = np.diff(reads.offsets), _get_translation_tables(options.scoring.alphabet)
    residues, codes = np.empty((2, options.strand_count, len(reads.data)), np.uint8)
    main_loop.encode_strands(reads.data, tables, residues, codes)
    nonempty_reads = read_order[lengths[read_order] > 0]
    return main_loop.ReadQueue(
        residues=residues,
        codes=codes,
        offsets=reads.offsets.copy(),
        paths=np.zeros(len(reads.data), np.uint32),
        is_reverse=np.zeros(len(reads), np.bool_),
        scores=np.zeros(len(reads), np.int64),
        components=np.zeros(len(reads), np.int64),
        queue=nonempty_reads,
        state=np.array([0, len(nonempty_reads), 0, 0, 0]),
        anchors=np.empty((2, lengths.max() + 1), ANCHOR_DTYPE),
        fenwick_tree=np.empty(len(reads.data) // RANKS_PER_BIN + 3, np.int32),
    )


def _list_gap_pieces(scoring: Scoring) -> tuple[tuple[int, int], ...]:
    short_gap = scoring.gap_open, scoring.gap_extend
    return (short_gap, scoring.long_gap) if scoring.long_gap else (short_gap,)


def _iterate_score_types(scoring: Scoring, max_length: int) -> Iterator[tuple[Lanes, int]]:
    """Yield the lane types that hold the maximum score, narrowest first, each with its minimum."""
    headroom = 2 * _list_gap_pieces(scoring)[-1][0] + 2 * _MAX_LANE_COUNT * scoring.gap_extend
    for dtype in (np.int16, np.int32, np.int64):
        limit = min(int(np.iinfo(dtype).max), 2**62) - headroom - abs(scoring.min_score)
        if max(scoring.max_score, 0) * (max_length + 1) < limit:
            yield Lanes(dtype), -limit


def _add_queued_reads(
    graph: PoaGraph, index: KmerIndex, queue: main_loop.ReadQueue, options: ConsensusOptions
) -> None:
    """Run the kernel until the queue is empty, enlarging the matrix or the score type on demand."""
    scoring, max_length = options.scoring, queue.anchors.shape[1] - 1
    rows = np.empty(len(graph.nodes), ROW_DTYPE)
    codes = _get_translation_tables(scoring.alphabet)[_ENCODE]
    max_step_cost = max(scoring.gap_open, abs(scoring.min_score), scoring.max_score)
    matrix_size = min(_INITIAL_CELLS_PER_RESIDUE * max_length, _MAX_INITIAL_CELLS)
    for lanes, min_score in _iterate_score_types(scoring, max_length):
        kernel_scoring = PoaScoring(scoring.matrix, codes, _list_gap_pieces(scoring), min_score)
        may_overflow = max_step_cost * (len(graph.nodes) + 2 * max_length) >= -min_score
        parameters = main_loop.PoaParameters(
            options.exact, options.free_ends, max(scoring.max_score, 0), may_overflow
        )
        profile_shape = len(scoring.matrix), lanes.round_up(max_length + _MAX_LANE_COUNT)
        profile = aligned_empty(profile_shape, lanes.dtype)
        while True:
            matrix = BandedMatrix(rows, aligned_empty(matrix_size, lanes.dtype), profile)
            status = main_loop.add_reads(
                lanes, graph, index, kernel_scoring, parameters, queue, matrix, get_cancel_flag()
            )
            del matrix  # before a larger one is allocated
            check_cancelled()
            if status == main_loop.DONE:
                return
            if status == main_loop.SCORE_OVERFLOW:
                break
            required_size = int(queue.state[main_loop.REQUIRED_SIZE])
            hint = "omit the exact option" if options.exact else "use shorter reads"
            require_memory(required_size * lanes.dtype.itemsize, "the alignment matrix", hint)
            matrix_size = required_size + required_size // 4


def _trim_to_majority(path: np.ndarray, reads: polishing.AlignedReads) -> np.ndarray:
    """Remove the ends of `path` that fewer than half of the reads span."""
    boundaries = np.unique(reads.offsets)
    first_columns = np.sort(reads.columns[reads.steps[boundaries[:-1]]])
    last_columns = np.sort(reads.columns[reads.steps[boundaries[1:] - 1]])
    first, last = first_columns[(len(first_columns) - 1) // 2], last_columns[len(last_columns) // 2]
    trimmed = path[(reads.columns[path] >= first) & (reads.columns[path] <= last)]
    return trimmed if len(trimmed) else path


def _polish_consensus(path: np.ndarray, reads: polishing.AlignedReads) -> np.ndarray:
    polished_path = np.empty(len(reads.residues), np.int32)
    length = polishing.polish_path(
        reads,
        np.bincount(reads.steps),
        path,
        reads.offsets[:-1].copy(),
        np.empty(polishing.MAX_CANDIDATES, polishing.CANDIDATE_DTYPE),
        np.zeros(256, np.int64),
        polished_path,
    )
    return polished_path[:length].copy()


def align_in_order(
    reads: RaggedArray, weights: np.ndarray, options: ConsensusOptions, read_order: np.ndarray
) -> PartialOrderAlignment:
    """Add the reads to a graph in `read_order`, and find its consensus path.

    The reads must contain at least one residue, and only residues of the alphabet. `weights`
    comes from `convert_qualities`, and affects the consensus but not the alignment.

    Raises:
        TooLargeError: The graph or the alignment matrix does not fit in memory.
    """
    residue_count, alphabet = len(reads.data), options.scoring.alphabet
    if residue_count > MAX_RESIDUE_COUNT:
        raise TooLargeError(f"the set has over {MAX_RESIDUE_COUNT:,} residues; use fewer reads")
    require_memory(_BYTES_PER_RESIDUE * residue_count, "the graph", "use fewer reads")
    graph, queue = PoaGraph.allocate(residue_count), _create_queue(reads, options, read_order)
    residue_bits = 2 if alphabet.is_nucleic else max(len(alphabet.symbols) - 1, 1).bit_length()
    index = KmerIndex.allocate(residue_bits, int(np.diff(reads.offsets).max()))
    _add_queued_reads(graph, index, queue, options)

    weights, read_weight = _reverse_rows(weights, queue.offsets, queue.is_reverse), 1
    path_weights = weights
    if len(weights):
        path_weights = _compute_path_weights(weights, queue.offsets)
        reweight_edges(graph, queue.paths, queue.offsets, path_weights)
        read_weight = int(path_weights.mean())
    node_count = graph.counts[NODE_COUNT]
    path, extensions = np.empty(node_count, np.int32), np.zeros((2, node_count), EXTENSION_DTYPE)
    path_length = find_heaviest_path(
        graph, options.free_ends, read_weight, extensions[0], extensions[1], path
    )
    # Renumber the nodes by rank, without the source node.
    order, nodes = graph.order[1:node_count], graph.nodes[:node_count]
    ranks = nodes["rank"].astype(np.int32) - 1
    aligned_reads = polishing.AlignedReads(
        residues=nodes["residue"].take(order).astype(np.uint8),
        columns=np.cumsum(nodes["column"].take(order) == order, dtype=np.int32) - 1,
        steps=ranks.take(queue.paths),
        offsets=queue.offsets,
        weights=path_weights,
    )
    path = ranks.take(path[:path_length])
    if not options.free_ends:
        path = _trim_to_majority(path, aligned_reads)
    path = _polish_consensus(path, aligned_reads)
    aligned_reads = aligned_reads._replace(weights=weights)
    return PartialOrderAlignment(
        *aligned_reads, queue.components, queue.is_reverse, queue.scores, path
    )


def _reverse_complement_alignment(
    alignment: PartialOrderAlignment, alphabet: Alphabet
) -> PartialOrderAlignment:
    last_node, is_nonempty = len(alignment.residues) - 1, np.diff(alignment.offsets) > 0
    return replace(
        alignment,
        residues=_get_translation_tables(alphabet)[_COMPLEMENT][alignment.residues[::-1]],
        columns=alignment.columns[-1] - alignment.columns[::-1],
        steps=_reverse_rows(last_node - alignment.steps, alignment.offsets, is_nonempty),
        weights=_reverse_rows(alignment.weights, alignment.offsets, is_nonempty),
        is_reverse=alignment.is_reverse ^ is_nonempty,
        consensus_path=last_node - alignment.consensus_path[::-1],
    )


def align_reads(
    reads: RaggedArray, weights: np.ndarray, options: ConsensusOptions
) -> PartialOrderAlignment:
    """Return the partial order alignment of `reads`, on the strand of the first read.

    In global mode, reads are added by increasing distance from the median length. Reads aligned to
    a longer allele would scatter their deletions over a repeat, so that none of their edges would
    outweigh that allele.
    """
    if options.free_ends:
        return align_in_order(reads, weights, options, np.arange(len(reads)))
    lengths = np.diff(reads.offsets)
    median_length = np.quantile(lengths[lengths > 0], 0.5, method="higher")
    read_order = np.argsort(np.abs(lengths - median_length), kind="stable")
    alignment = align_in_order(reads, weights, options, read_order)
    if alignment.is_reverse[np.argmax(lengths > 0)]:
        return _reverse_complement_alignment(alignment, options.scoring.alphabet)
    return alignment
