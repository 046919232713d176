"""Open-addressing hash table that interns names as consecutive integer IDs."""

from typing import NamedTuple, Self

import numpy as np
from numba import int64

from strandwise.simd import device_function, kernel

TABLE_FULL = -1
_ZERO = ord("0")
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class NameTable(NamedTuple):
    """The name with ID n is `data[offsets[n]:offsets[n + 1]]`."""

    slots: np.ndarray  # name ID + 1, or 0 if the slot is empty; the load factor is at most 0.5
    data: np.ndarray
    offsets: np.ndarray
    line_numbers: np.ndarray  # of each name's first occurrence
    size: np.ndarray  # one element: the number of names

    @classmethod
    def allocate(cls, name_capacity: int = 1 << 12, byte_capacity: int = 1 << 16) -> Self:
        """Create an empty table. `name_capacity` must be a power of two."""
        return cls(
            slots=np.zeros(2 * name_capacity, np.int32),
            data=np.empty(byte_capacity, np.uint8),
            offsets=np.zeros(name_capacity + 1, np.int64),
            line_numbers=np.empty(name_capacity, np.int64),
            size=np.zeros(1, np.int64),
        )


def grow_table(table: NameTable) -> NameTable:
    """Return a copy with 4 times the byte capacity, and 4 times the slots if those are full."""
    name_capacity = len(table.line_numbers)
    if table.size[0] == name_capacity:
        name_capacity *= 4
    larger_table = NameTable.allocate(name_capacity, 4 * len(table.data))
    _rehash_names(table, larger_table)
    return larger_table


@device_function(inline=False)
def intern_name(table: NameTable, text: np.ndarray, start: int, stop: int, line_number: int) -> int:
    """Return the ID of the name `text[start:stop]`, inserting it if it is new; or TABLE_FULL.

    The slot is the hash of the name's prefix plus its numeric suffix, so consecutive names such as
    s41 and s42 get adjacent slots and a path is looked up with good cache locality. Collisions are
    resolved by double hashing, whose large stride leaves such a dense run at once.
    """
    prefix_hash = suffix = 0
    for position in range(start, stop):
        digit = int64(text[position]) - _ZERO
        if np.uint64(digit) < np.uint64(10):
            suffix = suffix * 10 + digit
        else:
            prefix_hash += (prefix_hash >> 29) + suffix * 256 + digit
            prefix_hash, suffix = prefix_hash * _HASH_MULTIPLIER, 0
    mask, length = len(table.slots) - 1, stop - start
    slot = ((prefix_hash >> 24) + suffix) & mask
    while table.slots[np.uint64(slot)]:
        name_id = int64(table.slots[np.uint64(slot)]) - 1
        offset = table.offsets[np.uint64(name_id)]
        if table.offsets[np.uint64(name_id + 1)] - offset == length:
            index = 0
            while index < length:
                if table.data[np.uint64(offset + index)] != text[np.uint64(start + index)]:
                    break
                index += 1
            if index == length:
                return name_id
        slot = (slot + ((prefix_hash + suffix + length) * _HASH_MULTIPLIER >> 31 | 1)) & mask
    name_id = table.size[0]
    offset = table.offsets[name_id]
    if name_id == len(table.line_numbers) or offset + length > len(table.data):
        return TABLE_FULL
    for index in range(length):
        table.data[offset + index] = text[start + index]
    table.offsets[name_id + 1] = offset + length
    table.line_numbers[name_id] = line_number
    table.slots[slot] = table.size[0] = name_id + 1
    return name_id


@kernel
def _rehash_names(source: NameTable, target: NameTable) -> None:
    """Insert every name of `source` into the empty table `target`, preserving the IDs."""
    for name_id in range(source.size[0]):
        start, stop = source.offsets[name_id], source.offsets[name_id + 1]
        intern_name(target, source.data, start, stop, source.line_numbers[name_id])
