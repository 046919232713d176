"""Builds the minimizer index of a graph, and looks reads up in it."""

import numpy as np

from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.graph.algorithms.seeded.path_cover import iter_column_runs
from strandwise.graph.kernels.anchors import (
    ANCHOR_SIZE,
    MAX_ANCHOR_GAP,
    MIN_OCCURRENCE_LIMIT,
    RESCUED_OCCURRENCES,
    AnchorTable,
    collect_anchors,
)
from strandwise.graph.kernels.minimizer_index import (
    LINEAR_SCAN_LENGTH,
    MinimizerIndex,
    collect_index_entries,
    compute_node_coordinates,
)
from strandwise.graph.kernels.minimizers import AMBIGUOUS_BASE, SCRATCH_PADDING
from strandwise.graph.model.linearized_graph import LinearizedGraph, build_sampled_index
from strandwise.graph.model.sequence_graph import Graph
from strandwise.parallel import Progress
from strandwise.simd import Lanes

MAX_BUCKET_BITS = 28
MIN_ANCHOR_BUDGET, BASES_PER_ANCHOR = 600, 10


def _collect_entries(
    graph: Graph, linearized: LinearizedGraph, code_bases: np.ndarray
) -> np.ndarray:
    """Return the unsorted entries of the index, with few duplicates."""
    last_keys, chunks = np.zeros(linearized.column_count, np.uint16), []
    with Progress("indexing", unit="seeds") as progress:
        for columns in iter_column_runs(graph, linearized):
            capacity = len(columns) + SCRATCH_PADDING
            entries = np.empty(capacity, np.uint64)
            count = collect_index_entries(
                Lanes(np.uint32),
                linearized.arrays.codes,
                code_bases,
                columns,
                last_keys,
                np.empty(capacity, np.uint8),
                np.empty((3, capacity), np.uint32),
                entries,
            )
            chunks.append(entries[:count].copy())
            progress.advance(count)
    return np.concatenate(chunks)


def build_minimizer_index(
    graph: Graph, linearized: LinearizedGraph, scoring: Scoring
) -> MinimizerIndex:
    """Index `linearized` along the paths of `graph`, and along covers of the other edges."""
    symbols = scoring.alphabet.decode(np.arange(scoring.alphabet.size)).replace("U", "T")
    code_bases = np.array(
        ["ACGT".index(symbol) if symbol in "ACGT" else AMBIGUOUS_BASE for symbol in symbols],
        np.uint8,
    )
    entries = _collect_entries(graph, linearized, code_bases)
    entries.sort()
    entries = entries[np.append(True, entries[1:] != entries[:-1])[: len(entries)]]
    bits = max(1, min(len(entries).bit_length() - 1, MAX_BUCKET_BITS))
    bucket_sizes = np.bincount((entries >> np.uint64(64 - bits)).view(np.int64), None, 1 << bits)
    coordinates = np.empty(linearized.node_count, np.int64)
    compute_node_coordinates(linearized.arrays, coordinates)
    return MinimizerIndex(
        entries=np.append(entries, np.full(LINEAR_SCAN_LENGTH, 2**64 - 1, np.uint64)),
        bucket_offsets=compute_offsets(bucket_sizes).astype(np.uint32),
        bucket_shift=32 - bits,
        code_bases=code_bases,
        node_starts=linearized.arrays.starts,
        sampled_node_index=build_sampled_index(linearized.arrays.starts),
        node_coordinates=coordinates,
    )


def find_anchors(index: MinimizerIndex, reads: EncodedSequences) -> AnchorTable:
    """Return the anchors of each read, within its budget."""
    lengths = reads.lengths
    budgets = np.maximum(MIN_ANCHOR_BUDGET, lengths // BASES_PER_ANCHOR)
    capacities = np.maximum(budgets, MIN_OCCURRENCE_LIMIT * lengths)
    capacities += (lengths // MAX_ANCHOR_GAP + 1) * RESCUED_OCCURRENCES
    starts, counts = np.empty((2, len(lengths)), np.int64)
    fields = np.empty(ANCHOR_SIZE * capacities.sum(), np.int64)
    anchors = AnchorTable(fields, starts, counts, np.zeros(len(lengths), bool))
    collect_anchors(
        Lanes(np.uint32),
        index,
        reads._replace(codes=index.code_bases[reads.codes]),
        np.empty((4, lengths.max() + SCRATCH_PADDING), np.uint32),
        np.empty((2 + ANCHOR_SIZE, capacities.max()), np.int64),
        budgets,
        anchors,
    )
    return anchors
