"""Synchronisation of the threads that share one fill."""

from typing import NamedTuple

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function
from strandwise.simd import Buffer, Lanes
from strandwise.simd.spin_wait import wait_for_count

# The index in the thread state, after the scratch area, of the number of barriers passed.
BARRIER_COUNT = bytecode.SCRATCH + 3 * bytecode.MAX_STREAMS


class ThreadAssignment(NamedTuple):
    """A thread's group, its rank within that group, and how the group divides work."""

    group: int
    group_count: int
    rank: int
    group_size: int
    policy: int
    chunk_size: int  # cells of a column that one run of the chunk stages covers


@device_function
def wait_at_barrier(
    lanes: Lanes,
    thread_state: Buffer,
    shared_state: Buffer,
    thread: ThreadAssignment,
    cancel_flag: Buffer,
) -> bool:
    """Spin until all threads of `thread.group` arrive. Return False if the fill aborts."""
    if thread.group_size == 1:
        return True
    counter_index = bytecode.ARRIVAL_COUNT + thread.group * bytecode.GROUP_STRIDE
    thread_state[BARRIER_COUNT] += 1
    lanes.atomic_add(shared_state, counter_index, 1)
    expected_count = thread_state[BARRIER_COUNT] * thread.group_size
    counter, status = shared_state + counter_index, shared_state + bytecode.STATUS
    return wait_for_count(lanes, counter, expected_count, cancel_flag, status)
