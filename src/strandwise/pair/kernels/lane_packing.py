"""Moves sequences into the lanes of `inter_sequence`, and its scores out of them."""

import numpy as np

from strandwise.simd import Lanes, kernel


@kernel
def assign_to_lanes(
    lengths: np.ndarray,
    partition_offsets: np.ndarray,
    lane_loads: np.ndarray,
    lane_indices: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Distribute sequences round-robin to partitions, and greedily to the least loaded lane.

    Writes each sequence's lane and start, and `partition_offsets` (partitions + 1), all in the unit
    of `lengths`. `lane_loads` is scratch with one entry for each lane.
    """
    partition_count, lane_count = len(partition_offsets) - 1, len(lane_loads)
    for partition in range(partition_count):
        end = partition_offsets[partition]
        for lane in range(lane_count):
            lane_loads[lane] = end * lane_count + lane  # the minimum then identifies its lane
        for sequence in range(partition, len(lengths), partition_count):
            min_load = lane_loads[0]
            for lane in range(lane_count):
                min_load = min(min_load, lane_loads[lane])
            starts[sequence], lane_indices[sequence] = divmod(min_load, lane_count)
            lane_loads[lane_indices[sequence]] += lengths[sequence] * lane_count
            end = max(end, starts[sequence] + lengths[sequence])
        partition_offsets[partition + 1] = end


@kernel
def interleave_sequences(
    lanes: Lanes,
    codes: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    packed_starts: np.ndarray,
    lane_count: int,
    packed: np.ndarray,
) -> None:
    """Copy sequence n to every `lane_count`-th byte of `packed`, from `packed_starts[n]` on."""
    for sequence in range(len(starts)):
        source = lanes.buffer(codes) + starts[sequence]
        target = lanes.buffer(packed) + packed_starts[sequence]
        for position in range(lengths[sequence]):
            target[position * lane_count] = source[position]


@kernel
def gather_columns(
    lanes: Lanes,
    worker_index: int,
    worker_count: int,
    matrix: np.ndarray,
    indices: np.ndarray,
    row_count: int,
    row_size: int,
    gathered: np.ndarray,
) -> None:
    """Write `matrix[:, indices]` for a flat (row_count, row_size) matrix.

    The length of `indices` is a multiple of the lane count.
    """
    vectors_per_row = len(indices) // lanes.width
    for vector in range(worker_index, row_count * vectors_per_row, worker_count):
        row, row_vector = divmod(vector, vectors_per_row)
        columns = lanes.load(indices, row_vector * lanes.width)
        values = lanes.gather(lanes.buffer(matrix) + row * row_size, columns)
        lanes.store(gathered, vector * lanes.width, values)
