"""Samples reads with sequencing errors from the paths of a graph."""

import numpy as np

from strandwise.columns.ragged_array import (
    RaggedArray,
    compute_offsets,
    expand_ranges,
    gather_ranges,
)
from strandwise.columns.string_array import StringArray, concatenate_columns
from strandwise.graph.algorithms.simulation.pangenome import BASES
from strandwise.graph.model.sequence_graph import Graph
from strandwise.graph.model.simulated_reads import SimulatedReadBatch

_SUBSTITUTION_FRACTION, _INSERTION_FRACTION = 0.4, 0.25  # of the errors; the rest are deletions
_BASE_CODES = np.frombuffer(bytes(max(b"ACGT".find(byte), 0) for byte in range(256)), np.uint8)


def _add_errors(rng: np.random.Generator, reads: RaggedArray, error_rate: float) -> RaggedArray:
    """Mutate reads of base codes, except for the first base of each, and convert them to ASCII."""
    codes, samples = reads.data.copy(), rng.random(len(reads.data), np.float32)
    samples[reads.offsets[:-1]] = np.maximum(samples[reads.offsets[:-1]], error_rate)
    is_substitution = samples < error_rate * _SUBSTITUTION_FRACTION
    codes[is_substitution] ^= rng.integers(1, 4, is_substitution.sum(), np.uint8)
    insertion_threshold = error_rate * (_SUBSTITUTION_FRACTION + _INSERTION_FRACTION)
    is_insertion = ~is_substitution & (samples < insertion_threshold)
    copy_counts = (is_substitution | (samples >= error_rate)) + 2 * is_insertion
    positions, codes = compute_offsets(copy_counts), np.repeat(codes, copy_counts)
    codes[positions[:-1][is_insertion]] = rng.integers(0, 4, is_insertion.sum(), np.uint8)
    return RaggedArray(BASES[codes], positions[reads.offsets])


def _gather_codes(graph: Graph, handles: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the base codes along `handles`, whose nodes have these `lengths`."""
    is_reverse = np.repeat(handles & 1 == 1, lengths)
    starts = graph.sequences.offsets[handles >> 1]
    # A range of negated positions runs backwards once its absolute value is taken.
    positions = np.abs(expand_ranges(np.where(handles & 1, 1 - starts - lengths, starts), lengths))
    codes = _BASE_CODES[graph.sequences.data[positions]]
    return np.where(is_reverse, 3 - codes, codes)


def _sample_from_path(
    rng: np.random.Generator,
    graph: Graph,
    path_index: int,
    read_count: int,
    read_length: int,
    error_rate: float,
    strand_count: int,
) -> SimulatedReadBatch:
    steps, node_lengths = graph.paths[path_index], graph.lengths
    step_positions = compute_offsets(node_lengths.take(steps >> 1))
    read_length = min(read_length, int(step_positions[-1]))
    starts = rng.integers(0, step_positions[-1] - read_length + 1, read_count)
    ends, is_reverse = starts + read_length, rng.integers(0, strand_count, read_count)
    first_steps = np.searchsorted(step_positions, starts, "right") - 1
    stop_steps = np.searchsorted(step_positions, ends)
    step_counts = stop_steps - first_steps
    indices = np.abs(expand_ranges(np.where(is_reverse, 1 - stop_steps, first_steps), step_counts))
    handles = steps[indices] ^ np.repeat(is_reverse, step_counts)
    span_starts, span_ends = step_positions[first_steps], step_positions[stop_steps]
    node_offsets = np.where(is_reverse, span_ends - ends, starts - span_starts)
    codes = _gather_codes(graph, handles, node_lengths[handles >> 1])
    code_starts = compute_offsets(span_ends - span_starts)[:-1] + node_offsets
    reads = gather_ranges(codes, code_starts, np.full(read_count, read_length))
    sequences = StringArray.from_rows(_add_errors(rng, reads, error_rate))
    path_indices = np.full(read_count, path_index)
    return SimulatedReadBatch(
        sequences, path_indices, starts, ends, is_reverse, node_offsets, step_counts, handles
    )


def sample_reads(
    rng: np.random.Generator,
    graph: Graph,
    read_count: int,
    read_length: int,
    error_rate: float,
    strand_count: int,
) -> SimulatedReadBatch:
    """Sample reads from uniformly chosen paths. A path shorter than `read_length` is read whole."""
    path_indices = rng.integers(0, len(graph.paths), read_count)
    batches = [
        _sample_from_path(rng, graph, path_index, count, read_length, error_rate, strand_count)
        for path_index, count in enumerate(np.bincount(path_indices, minlength=1).tolist())
        if count or not read_count
    ]
    batch_columns = zip(*(vars(batch).values() for batch in batches), strict=True)
    *columns, step_counts, handles = map(concatenate_columns, batch_columns)
    order = np.argsort(np.argsort(path_indices, kind="stable"))
    columns = [column[order] for column in (*columns, step_counts)]
    columns.append(gather_ranges(handles, compute_offsets(step_counts)[order], columns[-1]).data)
    return SimulatedReadBatch(*columns)
