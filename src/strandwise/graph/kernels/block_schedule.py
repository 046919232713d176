"""The score pass's schedule as its kernel takes it, and the allocator of its column slots."""

from typing import NamedTuple

import numpy as np

from strandwise.simd import kernel

# Node flags.
FEEDS_CYCLE = 1  # an increase in the node's last column makes other sections stale
CROSSES_BLOCKS = 2  # a successor is in another block, so the node's slot holds every strip
STARTS_COMPONENT = 4


class ScheduleArrays(NamedTuple):
    """The blocks, sections and column slots of a graph's nodes."""

    block_starts: np.ndarray  # (blocks + 1,) first node of each block
    flags: np.ndarray  # (nodes,) uint8
    slots: np.ndarray  # (nodes,) slot of the node's last column, or -1
    section_starts: np.ndarray  # (sections + 1,) first node of each section
    sections: np.ndarray  # (nodes,) section of each node
    entry_offsets: np.ndarray  # (blocks + 1,) into `entry_nodes`
    entry_nodes: np.ndarray  # the predecessors that each block has in earlier blocks
    exit_offsets: np.ndarray  # (blocks + 1,) into `exit_nodes`
    exit_nodes: np.ndarray  # the nodes of each block that have CROSSES_BLOCKS


@kernel
def allocate_slots(
    first_uses: np.ndarray,
    last_uses: np.ndarray,
    order_by_last_use: np.ndarray,
    free_slots: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Linear-scan allocation of live ranges that are sorted by first use. Returns the slot count.

    All arrays are (ranges,). `free_slots` is scratch, and `slots` is the output.
    """
    slot_count = free_count = expired_count = 0
    for index, first_use in enumerate(first_uses):
        while last_uses[order_by_last_use[expired_count]] < first_use:
            free_slots[free_count] = slots[order_by_last_use[expired_count]]
            free_count += 1
            expired_count += 1
        if free_count:
            free_count -= 1
            slots[index] = free_slots[free_count]
        else:
            slots[index] = slot_count
            slot_count += 1
    return slot_count
