"""Anchors: the occurrences of a read's minimizers in the graph, sorted by coordinate.

Each read has an anchor budget, which bounds the time spent in a satellite. Its most frequent
minimizers are omitted, except for a few occurrences wherever the read would have no anchor.
"""

from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.kernels.graph_arrays import COLUMN_SAMPLE_BITS, find_interval_at_column
from strandwise.graph.kernels.integer_casts import to_int64
from strandwise.graph.kernels.minimizer_index import LINEAR_SCAN_LENGTH, MinimizerIndex
from strandwise.graph.kernels.minimizers import WINDOW_SIZE, compute_index_key, find_minimizers
from strandwise.simd import Buffer, Lanes, device_function, kernel

# A long read uses only the minimizers with the lowest hashes, which are about half of them.
MIN_SPARSE_READ_LENGTH = 3000
MAX_HASH, MAX_SPARSE_HASH = 2**32, 2**32 // 8
MIN_OCCURRENCE_LIMIT = 4  # a minimizer with at most this many occurrences ignores the budget
MAX_ANCHOR_GAP, RESCUED_OCCURRENCES = 64, 8

# The fields of an anchor, which describe the last base of the k-mer.
POSITION, COLUMN, COORDINATE = range(3)
ANCHOR_SIZE = 3


class AnchorTable(NamedTuple):
    """Read n has the `counts[n]` anchors from `starts[n]` on."""

    fields: np.ndarray  # (anchors, ANCHOR_SIZE), flat
    starts: np.ndarray  # (reads,)
    counts: np.ndarray  # (reads,)
    is_truncated: np.ndarray  # (reads,) whether anchors were omitted


@device_function
def _find_lower_bound(entries: Buffer, low: int, high: int, key: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if to_int64(entries[middle] >> np.uint64(32)) < key:
            low = middle + 1
        else:
            high = middle
    return low


@device_function
def _look_up_keys(
    lanes: Lanes, index: MinimizerIndex, key_count: int, keys: Buffer, first_entries: Buffer
) -> None:
    """Write each key's first entry, and replace the key by its number of entries."""
    bucket_offsets, entries = lanes.buffer(index.bucket_offsets), lanes.buffer(index.entries)
    for minimizer in range(key_count):
        first_entries[minimizer] = bucket_offsets[keys[minimizer] >> index.bucket_shift]
        lanes.prefetch(entries, first_entries[minimizer])
    for minimizer in range(key_count):
        key = to_int64(keys[minimizer])
        end = to_int64(bucket_offsets[(key >> index.bucket_shift) + 1])
        first = to_int64(first_entries[minimizer])
        if end - first > LINEAR_SCAN_LENGTH:
            first = _find_lower_bound(entries, first, end, key)
            equal_count = _find_lower_bound(entries, first, end, key + 1) - first
        else:  # branch-free, because the comparisons are unpredictable
            lower_count = equal_count = 0
            for entry in range(first, first + LINEAR_SCAN_LENGTH):
                entry_key = to_int64(entries[entry] >> np.uint64(32))
                lower_count += entry_key < key
                equal_count += entry_key == key
            first += lower_count
        first_entries[minimizer], keys[minimizer] = first, min(equal_count, end - first)


@device_function
def _choose_occurrence_limit(occurrences: Buffer, minimizer_count: int, budget: int) -> int:
    """Return a limit such that the minimizers within it have at most `budget` occurrences."""
    limit = 0
    for minimizer in range(minimizer_count):
        limit = max(limit, min(to_int64(occurrences[minimizer]), budget))
    while limit > MIN_OCCURRENCE_LIMIT:
        total = 0
        for minimizer in range(minimizer_count):
            total += occurrences[minimizer] * (occurrences[minimizer] <= limit)
        if total <= budget:
            break
        limit = max(limit * 2 // 3, MIN_OCCURRENCE_LIMIT)
    return max(limit, MIN_OCCURRENCE_LIMIT)


@device_function
def _sort_by_coordinate(anchors: Buffer, count: int, order: Buffer, scratch: Buffer) -> Buffer:
    """Stable bottom-up merge sort. Returns whichever of the two buffers holds the permutation."""
    for index in range(count):
        order[index] = index
    run_length = 1
    while run_length < count:
        for start in range(0, count, 2 * run_length):
            left, right = start, min(start + run_length, count)
            middle, end = right, min(start + 2 * run_length, count)
            for index in range(start, end):
                takes_right = left == middle or (
                    right < end
                    and anchors[ANCHOR_SIZE * order[right] + COORDINATE]
                    < anchors[ANCHOR_SIZE * order[left] + COORDINATE]
                )
                scratch[index] = order[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
        order, scratch, run_length = scratch, order, 2 * run_length
    return order


@kernel
def collect_anchors(
    lanes: Lanes,
    index: MinimizerIndex,
    reads: EncodedSequences,
    minimizer_scratch: np.ndarray,
    anchor_scratch: np.ndarray,
    budgets: np.ndarray,
    anchors: AnchorTable,
) -> None:
    """Fill `anchors` for `reads`, whose codes are bases.

    `minimizer_scratch` is (4, padded read length) uint32, `anchor_scratch` is
    (2 + ANCHOR_SIZE, maximum anchors of a read) int64, and `budgets` is (reads,).
    """
    hashes, window_minima = lanes.buffer(minimizer_scratch[0]), lanes.buffer(minimizer_scratch[1])
    positions, keys = lanes.buffer(minimizer_scratch[2]), lanes.buffer(minimizer_scratch[3])
    occurrences, first_entries = keys, window_minima  # the buffers are reused after the lookup
    unsorted = lanes.buffer(anchor_scratch) + 2 * anchor_scratch.shape[1]
    fields, total_count = lanes.buffer(anchors.fields), 0
    for read, length in enumerate(reads.lengths):
        bases = lanes.buffer(reads.codes) + reads.starts[read]
        max_hash = MAX_HASH if length < MIN_SPARSE_READ_LENGTH else MAX_SPARSE_HASH
        key_count = 0
        for minimizer in range(
            find_minimizers(lanes, bases, length, hashes, window_minima, positions)
        ):
            kmer_hash = hashes[WINDOW_SIZE + positions[minimizer]]
            positions[key_count] = positions[minimizer]
            keys[key_count] = compute_index_key(kmer_hash)
            lanes.prefetch(index.bucket_offsets, keys[key_count] >> index.bucket_shift)
            key_count += kmer_hash <= max_hash
        _look_up_keys(lanes, index, key_count, keys, first_entries)
        limit = _choose_occurrence_limit(occurrences, key_count, budgets[read])
        count, last_position = 0, -MAX_ANCHOR_GAP
        for minimizer in range(key_count):
            entry_count, position = to_int64(occurrences[minimizer]), to_int64(positions[minimizer])
            if entry_count > limit:
                anchors.is_truncated[read] = True
                is_rescued = position - last_position >= MAX_ANCHOR_GAP
                entry_count = min(entry_count, RESCUED_OCCURRENCES) * is_rescued
            for entry in range(first_entries[minimizer], first_entries[minimizer] + entry_count):
                anchor = unsorted + ANCHOR_SIZE * count
                anchor[POSITION] = last_position = position
                anchor[COLUMN] = to_int64(index.entries[entry]) & 0xFFFFFFFF
                lanes.prefetch(index.sampled_node_index, anchor[COLUMN] >> COLUMN_SAMPLE_BITS)
                count += 1
        for offset in range(0, ANCHOR_SIZE * count, ANCHOR_SIZE):
            column = unsorted[offset + COLUMN]
            node = find_interval_at_column(column, index.node_starts, index.sampled_node_index)
            node_offset = column - index.node_starts[node]
            unsorted[offset + COORDINATE] = index.node_coordinates[node] + node_offset
        order = _sort_by_coordinate(
            unsorted, count, lanes.buffer(anchor_scratch[0]), lanes.buffer(anchor_scratch[1])
        )
        for rank in range(count):
            for field in range(ANCHOR_SIZE):
                value = unsorted[ANCHOR_SIZE * order[rank] + field]
                fields[ANCHOR_SIZE * (total_count + rank) + field] = value
        anchors.starts[read], anchors.counts[read] = total_count, count
        total_count += count
